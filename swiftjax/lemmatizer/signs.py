"""Spell apostrophes, hyphens and quotes as a treebank's lemmas do, however a text has them."""

from collections import Counter
from collections.abc import Iterable

import numpy as np
from jaxtyping import UInt32

from swiftjax.support.characters import CharacterTable
from swiftjax.support.spans import Spans
from swiftjax.support.typography import INSIDE_WORDS, PLAIN

Signs = UInt32[np.ndarray, "signs 2"]
"""Each sign that is respelt, and what it becomes."""


def signs_of(targets: Iterable[str]) -> Signs:
    """A quote that is a lemma stays, as `«` and `»` do in French."""
    counts = Counter(sign for target in targets for sign in target if sign in PLAIN)
    usual = {PLAIN[sign]: sign for sign, _ in reversed(counts.most_common())}
    pairs = [
        (ord(sign), ord(usual.get(plain, plain)))
        for sign, plain in PLAIN.items()
        if sign in INSIDE_WORDS or sign not in counts
    ]
    return np.array(pairs, np.uint32)


class Respelling:
    def __init__(self, signs: Signs) -> None:
        new = dict(signs.tolist())
        self._codes = CharacterTable(lambda sign: new.get(ord(sign), ord(sign)), np.uint32)

    def __call__(self, words: Spans) -> Spans:
        return Spans(self._codes(words.codes), words.starts, words.ends)
