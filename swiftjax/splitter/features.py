"""What a learnt splitter sees of each atom. Saved splitters depend on all of it."""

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
_LEVELS = len(_COUNT_STEPS) + 1
HABITS = _LEVELS**2
"""A habit says roughly how often two neighbours were in one token in training, and how often not."""
_OPENINGS = 6
_openings = CharacterTable(
    lambda text: (
        1 + [text.isupper(), text.islower(), text.isalpha(), text.isdigit(), True].index(True)
    )
)
_SETTINGS = 2 * (len(Kind) + 1) * _OPENINGS
_MIX = np.uint64(0xC2B2AE3D27D4EB4F)


def habits_of(
    joined: Int[np.ndarray, " n"], parted: Int[np.ndarray, " n"]
) -> UInt8[np.ndarray, " n"]:
    levels = (np.searchsorted(_COUNT_STEPS, count, "right") for count in (joined, parted))
    return (next(levels) * _LEVELS + next(levels)).astype(np.uint8)


class SeenAtoms:
    """The distinct atoms of a text, so that work on each is done once."""

    def __init__(
        self,
        atoms: Atoms,
        lasts: Int[np.ndarray, " paragraphs"],
        line_ends: UInt8[np.ndarray, " atoms"],
    ) -> None:
        """No paragraph's last atom sees the next one."""
        self.line_ends = line_ends
        self.atoms, self.has_next = atoms, np.ones(len(atoms.kinds), bool)
        self.has_next[lasts] = False
        self.distinct, self.places = atoms.spans.fewer()

    def pairs(self, joins_spaces: bool) -> tuple[Int[np.ndarray, " n"], UInt64[np.ndarray, " n"]]:
        """Return the atoms that could join the next one, and a key for each such pair."""
        space_after, keys = self.atoms.space_after, lowered(self.distinct).keys()
        first = np.flatnonzero((~space_after | joins_spaces) & self.has_next)
        own, following = keys[self.places[first]], keys[self.places[first + 1]]
        return first, (own + space_after[first]) * _MIX + following

    def settings(self) -> Int[np.ndarray, " atoms"]:
        """Number each atom's kind, the gap after it, and how the next one starts."""
        atoms = self.atoms
        following = rolled(_openings(atoms.spans.codes[atoms.spans.starts]), -1) * self.has_next
        return (2 * atoms.kinds.astype(np.intp) + atoms.space_after) * _OPENINGS + following


def lowered(spans: Spans) -> Spans:
    return Spans(lower_codes(spans.codes), spans.starts, spans.ends)


class AtomFeatures:
    """Gives rows of one table: for an atom's spelling, setting and habit, and the line end after it."""

    def __init__(self, values: Mapping[str, Sequence[str]], sees_lines: bool = True) -> None:
        self._spelling = Featurizer(values, None)
        sizes = [1 + len(known) for known in values.values()] + [_SETTINGS, HABITS]
        sizes += [LENGTH_KINDS, FIT_KINDS] * sees_lines
        *self.first_rows, self.row_count = accumulate(sizes, initial=0)

    def __call__(
        self, seen: SeenAtoms, habits: UInt8[np.ndarray, " atoms"]
    ) -> tuple[Int32[np.ndarray, "distinct features"], Int[np.ndarray, " atoms"]]:
        """Return the distinct lists of features, and each atom's place among them."""
        settings, ends = seen.settings(), seen.line_ends
        keys = ((seen.places * _SETTINGS + settings) * HABITS + habits) * 256 + ends
        examples, places = distinct_keys(keys)
        spelling = self._spelling(seen.distinct)[seen.places[examples]]
        others = settings[examples], habits[examples], *np.divmod(ends[examples], FIT_KINDS)
        features = np.column_stack([spelling, *others])[:, : len(self.first_rows)]
        return features + np.array(self.first_rows, np.int32), places
