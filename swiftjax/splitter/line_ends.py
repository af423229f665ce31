"""What the lengths of lines say about each line's end. Saved splitters depend on these rules.

A program that wraps text ends a line only when the next word will not fit, and so leaves many lines
of one length. A heading or a paragraph ends wherever it ends.
"""

import numpy as np
from jaxtyping import Bool, Int, UInt8

from swiftjax.formats.cleaning import CleanText, Gap
from swiftjax.splitter.atoms import Atoms, is_unspaced

_WIDEST = 165
"""Nobody wraps text at more columns."""
_LENGTHS = (20, 40, 60, 85, 125, _WIDEST)
_SPARE_COLUMNS = (3, 12)
_FULL_NEIGHBOURS = 3
_NEIGHBOURS = np.array([[-4, -3, -2, -1, 1, 2, 3, 4]]).T
LENGTH_KINDS = 1 + 2 * (len(_LENGTHS) + 1)
FIT_KINDS = 1 + (len(_SPARE_COLUMNS) + 1) * _FULL_NEIGHBOURS


def line_ends(
    text: CleanText, atoms: Atoms, opens: Bool[np.ndarray, " pieces"]
) -> UInt8[np.ndarray, " atoms"]:
    """Return `FIT_KINDS` times the kind of length, plus the kind of fit, of the line that each atom ends.

    It is 0 inside a line, and before the pieces that open a paragraph.
    """
    found, pieces = np.zeros(len(atoms.kinds), np.uint8), text.pieces
    firsts = np.flatnonzero(text.gaps >= Gap.LINE)
    broken = np.flatnonzero(~opens[firsts[1:]])
    if not len(broken):
        return found
    starts = pieces.starts[firsts]
    lengths = np.diff(starts, append=len(pieces.codes)) - 1
    atom_firsts = np.searchsorted(atoms.spans.starts, starts)
    following = atom_firsts[broken + 1]
    word = (pieces.ends[firsts] - starts)[broken + 1]
    needed = lengths[broken] + np.where(is_unspaced(atoms.kinds[following]), 1, 1 + word)

    paragraphs = np.cumsum(text.gaps[firsts] > Gap.LINE)
    is_long = (lengths >= _WIDEST) & (np.diff(atom_firsts, append=len(found)) > _WIDEST // 8)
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
    """A line stands in for those beyond its paragraph, which may be in another batch."""
    near = lines + _NEIGHBOURS
    is_inside = (near >= 0) & (near < len(paragraphs))
    return np.where(
        is_inside & (paragraphs.take(near, mode="clip") == paragraphs[lines]), near, lines
    )
