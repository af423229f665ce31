"""The features that the splitter's network reads for each atom. Saved splitters depend on them.

- Its spelling: the word features in `SPELLING`.
- Its setting: its kind, whether a space follows, and the class of the next atom's first character.
- Its habit: roughly how often training saw it and the next atom in one token, and how often not.
- The end of a line after it, as `line_ends.py` describes that.
"""

from collections.abc import Mapping, Sequence
from itertools import accumulate

import numpy as np
from jaxtyping import Int, Int32, UInt8, UInt64

from swiftjax.features.lookup import Featurizer, lower_codes
from swiftjax.splitter.atoms import Atoms, Kind
from swiftjax.splitter.line_ends import FIT_KINDS, LENGTH_KINDS
from swiftjax.support.characters import CharacterTable
from swiftjax.support.spans import Spans, distinct_keys, rolled

SPELLING = ("lower", "prefix1", "prefix3", *(f"suffix{n}" for n in range(1, 5)), "outline", "shape")
_COUNT_STEPS = (1, 2, 4)
"""The bounds of the buckets for a habit's two counts: 0, 1, 2 to 3, and 4 or more."""
_LEVELS = len(_COUNT_STEPS) + 1
HABITS = _LEVELS**2
"""The number of different habits."""
_OPENINGS = 6
"""The number of classes for the next atom's first character. Class 0 means that there is none."""
_SETTINGS = 2 * (len(Kind) + 1) * _OPENINGS
_MIX = np.uint64(0xC2B2AE3D27D4EB4F)


def _opening_class(character: str) -> int:
    """Return 1 for upper case, 2 for lower case, 3 for another letter, 4 for a digit, or else 5."""
    for number, test in enumerate((str.isupper, str.islower, str.isalpha, str.isdigit), 1):
        if test(character):
            return number
    return 5


_openings = CharacterTable(_opening_class)


def habits_of(
    joined: Int[np.ndarray, " n"], parted: Int[np.ndarray, " n"]
) -> UInt8[np.ndarray, " n"]:
    """Return the habit of each pair of atoms, given how often it was joined and how often split."""
    joined_level = np.searchsorted(_COUNT_STEPS, joined, "right")
    parted_level = np.searchsorted(_COUNT_STEPS, parted, "right")
    return (joined_level * _LEVELS + parted_level).astype(np.uint8)


class SeenAtoms:
    """A text's atoms, with what their features are computed from.

    `distinct` has each spelling once, so that work on it is done once. `places` gives each atom's.
    """

    def __init__(
        self,
        atoms: Atoms,
        lasts: Int[np.ndarray, " paragraphs"],
        line_ends: UInt8[np.ndarray, " atoms"],
    ) -> None:
        """`lasts` indexes each paragraph's last atom, whose features ignore the atom after it."""
        self.line_ends = line_ends
        self.atoms = atoms
        self.has_next = np.ones(len(atoms.kinds), bool)
        self.has_next[lasts] = False
        self.distinct, self.places = atoms.spans.fewer()

    def pairs(self, joins_spaces: bool) -> tuple[Int[np.ndarray, " n"], UInt64[np.ndarray, " n"]]:
        """Return the indices of the atoms that could join the next one, and a hash of each pair.

        Atoms with a space between them count only if `joins_spaces`.
        """
        space_after = self.atoms.space_after
        keys = lowered(self.distinct).keys()
        first = np.flatnonzero((~space_after | joins_spaces) & self.has_next)
        own, following = keys[self.places[first]], keys[self.places[first + 1]]
        return first, (own + space_after[first]) * _MIX + following

    def settings(self) -> Int[np.ndarray, " atoms"]:
        """Return the number of each atom's setting."""
        atoms = self.atoms
        following = rolled(_openings(atoms.spans.codes[atoms.spans.starts]), -1) * self.has_next
        return (2 * atoms.kinds.astype(np.intp) + atoms.space_after) * _OPENINGS + following


def lowered(spans: Spans) -> Spans:
    """Return the strings in lower case, character by character, so that their lengths stay."""
    return Spans(lower_codes(spans.codes), spans.starts, spans.ends)


class AtomFeatures:
    """Maps atoms to rows of the splitter's embedding table, one row for each feature.

    `values` lists the known values of each spelling feature. `sees_lines` adds the line-end
    features.
    """

    def __init__(self, values: Mapping[str, Sequence[str]], sees_lines: bool = True) -> None:
        self._spelling = Featurizer(values, None)
        sizes = [1 + len(known) for known in values.values()] + [_SETTINGS, HABITS]
        if sees_lines:
            sizes += [LENGTH_KINDS, FIT_KINDS]
        *self.first_rows, self.row_count = accumulate(sizes, initial=0)

    def __call__(
        self, seen: SeenAtoms, habits: UInt8[np.ndarray, " atoms"]
    ) -> tuple[Int32[np.ndarray, "distinct features"], Int[np.ndarray, " atoms"]]:
        """Return the distinct combinations of table rows, and each atom's index among them."""
        settings = seen.settings()
        ends = seen.line_ends
        keys = ((seen.places * _SETTINGS + settings) * HABITS + habits) * 256 + ends
        examples, places = distinct_keys(keys)
        spelling = self._spelling(seen.distinct)[seen.places[examples]]
        others = settings[examples], habits[examples], *np.divmod(ends[examples], FIT_KINDS)
        features = np.column_stack([spelling, *others])[:, : len(self.first_rows)]
        return features + np.array(self.first_rows, np.int32), places
