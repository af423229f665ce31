"""Features that tell a line break in wrapped text from one that ends a heading or a paragraph.

A program that wraps text ends a line only when the next word will not fit, and so leaves many lines
of one length. A heading or a paragraph ends wherever it ends.

Saved splitters depend on these rules.
"""

import numpy as np
from jaxtyping import Bool, Int, UInt8

from swiftjax.formats.cleaning import CleanText, Gap
from swiftjax.splitter.atoms import Atoms, is_unspaced

WIDEST = 165
"""The most columns at which text is taken to be wrapped."""
_LENGTHS = (20, 40, 60, 85, 125, WIDEST)
"""The bounds of the buckets for a line's length."""
_SPARE_COLUMNS = (3, 12)
"""The bounds of the buckets for the room that would be left with the next word on the line."""
_FULL_NEIGHBOURS = 3
"""The number of buckets for how many nearby lines are nearly full: 0, 1, or more."""
_NEIGHBOURS = np.array([[-4, -3, -2, -1, 1, 2, 3, 4]]).T
LENGTH_KINDS = 1 + 2 * (len(_LENGTHS) + 1)
"""The values of the length feature: a line's length, and whether its paragraph is unwrapped."""
FIT_KINDS = 1 + (len(_SPARE_COLUMNS) + 1) * _FULL_NEIGHBOURS
"""The values of the fit feature: a line's spare room, and how many lines near it are full."""


def line_ends(
    text: CleanText, atoms: Atoms, opens: Bool[np.ndarray, " pieces"]
) -> UInt8[np.ndarray, " atoms"]:
    """Return a code for the line that each atom ends: length feature * FIT_KINDS + fit feature.

    It is 0 inside a line, and before a piece that `opens` marks as the start of a paragraph.
    """
    found = np.zeros(len(atoms.kinds), np.uint8)
    pieces = text.pieces
    firsts = (text.gaps >= Gap.LINE).nonzero()[0]
    broken = (~opens[firsts[1:]]).nonzero()[0]
    if not len(broken):
        return found
    starts = pieces.starts[firsts]
    lengths = np.diff(starts, append=len(pieces.codes)) - 1
    atom_firsts = atoms.spans.starts.searchsorted(starts)
    following = atom_firsts[broken + 1]
    word = (pieces.ends[firsts] - starts)[broken + 1]
    # How long each line would be with the next line's first word on it.
    needed = lengths[broken] + np.where(is_unspaced(atoms.kinds[following]), 1, 1 + word)

    paragraphs = np.cumsum(text.gaps[firsts] > Gap.LINE)
    is_long = (lengths >= WIDEST) & (np.diff(atom_firsts, append=len(found)) > WIDEST // 8)
    is_unwrapped = 4 * np.bincount(paragraphs, lengths * is_long) > np.bincount(paragraphs, lengths)
    near = _near(broken, paragraphs)
    widths = np.maximum(lengths[near].max(axis=0), lengths[broken])
    is_full = (near != broken) & (lengths[near] >= 0.85 * widths)
    length = (
        2 * np.searchsorted(_LENGTHS, lengths[broken], "right") + is_unwrapped[paragraphs[broken]]
    )
    fit = _FULL_NEIGHBOURS * np.searchsorted(_SPARE_COLUMNS, widths - needed, "right")
    fit += np.minimum(is_full.sum(axis=0), _FULL_NEIGHBOURS - 1)
    found[following - 1] = (1 + length) * FIT_KINDS + 1 + fit
    return found


def _near(
    lines: Int[np.ndarray, " some"], paragraphs: Int[np.ndarray, " lines"]
) -> Int[np.ndarray, "neighbours some"]:
    """Return the four lines before and the four after each of `lines`.

    A neighbour outside the line's paragraph is replaced by the line itself, since it may be in
    another batch.
    """
    near = lines + _NEIGHBOURS
    is_inside = (near >= 0) & (near < len(paragraphs))
    return np.where(
        is_inside & (paragraphs.take(near, mode="clip") == paragraphs[lines]), near, lines
    )
