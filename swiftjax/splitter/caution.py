"""Rules for a splitter whose treebank is too small to show what edited text looks like."""

import numpy as np
from jaxtyping import Bool

from swiftjax.splitter.atoms import Atoms, Kind
from swiftjax.support.characters import CharacterTable, one_of
from swiftjax.support.spans import rolled

NEEDS_SIGNS = "needs_signs"
"""The name of the saved flag that turns these rules on."""

_SMALL, _OTHER = 1, 2
_case = CharacterTable(lambda sign: _SMALL if sign.islower() else _OTHER)
_is_colon = one_of(":;：；")
_is_separator = one_of(".,")

Marks = Bool[np.ndarray, " atoms"]


def sentence_ends(atoms: Atoms, proposed: Marks, has_next: Marks, ends_line: Marks) -> Marks:
    """Return the proposed ends that follow punctuation or end a line, apart from those inside speech."""
    kinds, initials = atoms.kinds, atoms.spans.codes[atoms.spans.starts]
    is_sign = (kinds == Kind.STOP) | (kinds == Kind.EMOJI) | _is_colon(initials)
    is_trailing = (kinds >= Kind.DASH) | (kinds == Kind.SUPERSCRIPT)
    is_sign |= is_trailing & (rolled(is_sign, 1) | rolled(is_sign, 2) | rolled(is_sign, 3))
    ends = proposed & (is_sign | ends_line)

    # French sets a closing quote apart, as in `« Oui ? » dit-il`.
    closes = (kinds == Kind.CLOSING) & (atoms.space_after | ~has_next) & rolled(has_next, 1)
    ends = ends & ~rolled(closes, -1) | rolled(ends, 1) & closes
    before_small = rolled(_case(initials) == _SMALL, -1)
    before_tag = closes & before_small | rolled((kinds == Kind.DASH) & before_small, -1)
    return ends & (ends_line | ~before_tag)


def inside_numbers(atoms: Atoms) -> Marks:
    """Mark the atoms after which a number such as `1.299,50` goes on."""
    is_digit, is_glued = atoms.kinds == Kind.DIGIT, ~atoms.space_after
    separators = _is_separator(atoms.spans.codes[atoms.spans.starts]) & is_glued
    separators &= rolled(is_digit & is_glued, 1) & rolled(is_digit, -1)
    return separators | rolled(separators, -1)
