"""Rules for a splitter whose treebank is too small to show what edited text looks like."""

import numpy as np
from jaxtyping import Bool

from swiftjax.splitter.atoms import Atoms, Kind
from swiftjax.support.characters import is_lower_case, one_of
from swiftjax.support.spans import rolled

NEEDS_SIGNS = "needs_signs"
"""The name of a saved flag. A splitter that has it follows the rules for speech and numbers. If it is true,
a sentence also ends inside a line only where it `follows_sign`."""

_is_colon = one_of(":;：；")
_is_separator = one_of(".,")
_is_quotative = one_of("とっ")
"""Japanese joins speech to its verb with a particle that starts so."""

Marks = Bool[np.ndarray, " atoms"]


def follows_sign(atoms: Atoms) -> Marks:
    """Mark each stop, colon and emoji, and a sign that closely follows one, such as a closing quote."""
    kinds, initials = atoms.kinds, atoms.spans.codes[atoms.spans.starts]
    is_sign = (kinds == Kind.STOP) | (kinds == Kind.EMOJI) | _is_colon(initials)
    is_trailing = (kinds >= Kind.DASH) | (kinds == Kind.SUPERSCRIPT)
    return is_sign | is_trailing & (rolled(is_sign, 1) | rolled(is_sign, 2) | rolled(is_sign, 3))


def outside_speech(atoms: Atoms, ends: Marks, has_next: Marks, ends_line: Marks) -> Marks:
    """Return the ends of sentences, moved past a closing quote, and with none before a speech tag."""
    kinds, initials = atoms.kinds, atoms.spans.codes[atoms.spans.starts]
    # French sets a closing quote apart, as in `« Oui ? » dit-il`.
    closes = (kinds == Kind.CLOSING) & (atoms.space_after | ~has_next) & rolled(has_next, 1)
    ends = ends & ~rolled(closes, -1) | rolled(ends, 1) & closes
    before_small = rolled(is_lower_case(initials), -1)
    before_tag = closes & before_small | rolled((kinds == Kind.DASH) & before_small, -1)
    before_tag |= (kinds == Kind.CLOSING) & rolled(_is_quotative(initials), -1)
    return ends & (ends_line | ~before_tag)


def inside_numbers(atoms: Atoms) -> Marks:
    """Mark the atoms after which a number such as `1.299,50` goes on."""
    is_digit, is_glued = atoms.kinds == Kind.DIGIT, ~atoms.space_after
    separators = _is_separator(atoms.spans.codes[atoms.spans.starts]) & is_glued
    separators &= rolled(is_digit & is_glued, 1) & rolled(is_digit, -1)
    return separators | rolled(separators, -1)


def inside_contractions(atoms: Atoms, abbreviations: Marks) -> Marks:
    """Mark the atoms after which a word such as Italian `sig.ra` goes on, given the known abbreviations."""
    initials, is_glued = atoms.spans.codes[atoms.spans.starts], ~atoms.space_after
    stops = (initials == ord(".")) & is_glued & rolled(abbreviations & is_glued, 1)
    stops &= rolled(is_lower_case(initials), -1)
    return stops | rolled(stops, -1)
