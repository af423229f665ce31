"""What a learnt splitter sees of each atom. Saved splitters depend on all of it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import accumulate

import numpy as np
from jaxtyping import Int, Int32, UInt8, UInt64

from swiftjax.features.lookup import Featurizer
from swiftjax.support.spans import Spans
from swiftjax.text.atoms import Atoms, Kind, lower

SPELLING = ("lower", "prefix1", "prefix3", "suffix1", "suffix2", "suffix3", "suffix4", "shape")
_COUNT_STEPS = (1, 2, 4)
_LEVELS = len(_COUNT_STEPS) + 1
HABITS = _LEVELS**2
"""A habit says roughly how often two neighbours were in one token in training, and how often not."""
_MIX = np.uint64(0xC2B2AE3D27D4EB4F)


def habits_of(
    joined: Int[np.ndarray, " n"], parted: Int[np.ndarray, " n"]
) -> UInt8[np.ndarray, " n"]:
    levels = (np.searchsorted(_COUNT_STEPS, count, "right") for count in (joined, parted))
    return (next(levels) * _LEVELS + next(levels)).astype(np.uint8)


class SeenAtoms:
    """The distinct atoms of a text, so that work on each is done once."""

    def __init__(self, atoms: Atoms) -> None:
        self.atoms = atoms
        self.distinct, self.places = atoms.spans.distinct()

    def pairs(self, joins_spaces: bool) -> tuple[Int[np.ndarray, " n"], UInt64[np.ndarray, " n"]]:
        """Return the atoms that could join the next one, and a key for each such pair."""
        space_after = self.atoms.space_after
        first = np.flatnonzero(~space_after[:-1] | joins_spaces)
        keys = lowered(self.distinct).keys()
        return first, (keys[self.places[first]] + space_after[first]) * _MIX + keys[
            self.places[first + 1]
        ]


def lowered(spans: Spans) -> Spans:
    return replace(spans, codes=lower(spans.codes))


class AtomFeatures:
    """Gives rows of one table: the spelling's, then the kind with the gap after it, then the habit."""

    def __init__(self, values: Mapping[str, Sequence[str]]) -> None:
        self._spelling = Featurizer(values, None)
        sizes = [1 + len(known) for known in values.values()] + [2 * (len(Kind) + 1), HABITS]
        *self.first_rows, self.row_count = accumulate(sizes, initial=0)

    def __call__(
        self, seen: SeenAtoms, habits: UInt8[np.ndarray, " atoms"]
    ) -> tuple[Int32[np.ndarray, "distinct features"], Int[np.ndarray, " atoms"]]:
        """Return the distinct lists of features, and each atom's place among them."""
        settings = 2 * seen.atoms.kinds + seen.atoms.space_after
        _, places = np.unique(
            (seen.places << 16) + settings * np.intp(HABITS) + habits, return_inverse=True
        )
        examples = np.empty(places.max(initial=-1) + 1, np.intp)
        examples[places] = np.arange(len(places))
        spelling = self._spelling(seen.distinct)[seen.places[examples]]
        features = np.column_stack([spelling, settings[examples], habits[examples]])
        return features + np.array(self.first_rows, np.int32), places
