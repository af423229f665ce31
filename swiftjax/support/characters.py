"""Lookup tables that apply a function of one character to a whole array of code points."""

import sys
from collections.abc import Callable
from functools import partial

import numpy as np
from jaxtyping import Bool, Int, UInt32


class CharacterTable:
    """A function from a character to an integer, applied to arrays of code points through a cache.

    The cache fills as characters are met. 0 marks an empty entry, so a result of 0 is never cached.
    """

    def __init__(self, rule: Callable[[str], int], kind: type = np.uint8) -> None:
        self._rule = rule
        self._answers: np.ndarray = np.zeros(sys.maxunicode + 1, kind)

    def __call__(self, codes: UInt32[np.ndarray, " characters"]) -> Int[np.ndarray, " characters"]:
        found = self._answers.take(codes)
        if np.count_nonzero(found) == found.size:  # Several times as quick as `all` on a sentence.
            return found
        for code in np.unique(codes[found == 0]).tolist():
            self._answers[code] = self._rule(chr(code))
        return self._answers.take(codes)


_SMALL, _OTHER = 1, 2
_case = CharacterTable(lambda character: _SMALL if character.islower() else _OTHER)


def is_lower_case(codes: UInt32[np.ndarray, " n"]) -> Bool[np.ndarray, " n"]:
    """Mark the code points that are small letters."""
    return _case(codes) == _SMALL


def one_of(characters: str) -> Callable[[UInt32[np.ndarray, " n"]], Bool[np.ndarray, " n"]]:
    """Return a function that marks which code points of an array are among `characters`.

    `np.isin` would do the same, but has a large overhead on a short text.
    """
    is_wanted = np.zeros(max(map(ord, characters)) + 2, bool)
    is_wanted[[*map(ord, characters)]] = True
    return partial(is_wanted.take, mode="clip")
