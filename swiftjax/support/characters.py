"""Apply a rule to every character of a text at once."""

import sys
from collections.abc import Callable

import numpy as np
from jaxtyping import Int, UInt32


class CharacterTable:
    """Remembers a rule's answer, which is never 0, for each character that it has met."""

    def __init__(self, rule: Callable[[str], int], kind: type = np.uint8) -> None:
        self._rule = rule
        self._answers: np.ndarray = np.zeros(sys.maxunicode + 1, kind)

    def __call__(self, codes: UInt32[np.ndarray, " characters"]) -> Int[np.ndarray, " characters"]:
        found = self._answers.take(codes)
        if found.all():
            return found
        for code in np.unique(codes[found == 0]).tolist():
            self._answers[code] = self._rule(chr(code))
        return self._answers.take(codes)
