"""Cut a sentence that is past the limit on its words, at the best places."""

from collections.abc import Callable
from functools import cache

import numpy as np
from jaxtyping import Bool, Int

from swiftjax.formats.cleaning import CleanText, Gap
from swiftjax.splitter.atoms import Atoms, Kind
from swiftjax.trees.sentence import MAX_WORDS

_SHORTEST_PIECE = 20
"""The fewest words in a piece of a sentence that is cut for its length."""


def merits_of(
    text: CleanText, atoms: Atoms, marks: Int[np.ndarray, " atoms"]
) -> Int[np.ndarray, " atoms"]:
    """Return how good a place the end of each atom is to cut an over-long sentence.

    A space, a punctuation mark and a line's end count first. The upper bits of the network's mark,
    which say how likely it finds a sentence's end there, break ties.
    """
    is_sign = (atoms.kinds == Kind.STOP) | (atoms.kinds == Kind.PUNCTUATION)
    ends_line = np.isin(atoms.spans.ends + 1, text.pieces.starts[text.gaps >= Gap.LINE])
    return marks + (np.sum([atoms.space_after, is_sign, ends_line], axis=0) << 24)


def end_long_sentences(
    ends_sentence: Bool[np.ndarray, " tokens"],
    sizes: Int[np.ndarray, " tokens"],
    merits: Callable[[], Int[np.ndarray, " tokens"]],
) -> None:
    """Add ends to `ends_sentence`, at the places of most merit, until no sentence is past the limit."""
    if (words := sizes.cumsum())[-1] <= MAX_WORDS:
        return
    merits = cache(merits)
    bounds = np.append(0, words[ends_sentence])
    for long in np.flatnonzero(np.diff(bounds) > MAX_WORDS).tolist():
        start, end = bounds[long : long + 2]
        while end - start > MAX_WORDS:
            limits = start + _SHORTEST_PIECE, min(start + MAX_WORDS, end - _SHORTEST_PIECE)
            first, stop = words.searchsorted(limits, "right")
            best = stop - 1 - merits()[first:stop][::-1].argmax()
            ends_sentence[best], start = True, words[best]
