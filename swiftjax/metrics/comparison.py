"""Differences in UAS and LAS between systems, with their p-values and confidence intervals.

A system is given as a list of `Outcomes` for the same sentences, one for each training seed.
"""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean, stdev

import numpy as np
from jaxtyping import Float, Int

from swiftjax.metrics.attachment import FIRST_WORD, WRONG_ARC, WRONG_HEAD, Outcomes, is_scored
from swiftjax.metrics.significance import (
    SAMPLES,
    bootstrap_intervals,
    holm,
    paired_bootstrap,
    seed_interval,
)
from swiftjax.support.tables import Table

_FEW = 25
"""With fewer sentences or words than this to resample, `compare` warns."""
Pairs = Sequence[tuple[Sequence[Outcomes], Sequence[Outcomes]]]
"""The pairs of systems to compare."""

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Difference:
    """The first system's scores minus the second's, in points, with their p-values.

    `p_uas` and `p_las` have Holm's correction for multiple comparisons.
    """

    uas_difference: float
    las_difference: float
    p_uas: float
    p_las: float
    p_uas_uncorrected: float
    p_las_uncorrected: float

    @property
    def uas_and_las(self) -> list[tuple[float, float]]:
        """The difference and its corrected p-value, for UAS and then for LAS."""
        return [(self.uas_difference, self.p_uas), (self.las_difference, self.p_las)]

    @property
    def texts(self) -> list[str]:
        """The four numbers of `uas_and_las`, formatted for a table."""
        return [text for gain, p in self.uas_and_las for text in (f"{gain:+.2f}", f"{p:.4f}")]


def differences_table(names: Iterable[tuple[str, str]], found: Iterable[Difference]) -> Table:
    """Return a table with a row for each pair of systems, given their names and differences."""
    rows = [[*pair, *test.texts] for pair, test in zip(names, found, strict=True)]
    return Table(["A", "B", "UAS of A - B", "UAS p", "LAS of A - B", "LAS p"], rows, name_columns=2)


def mean_and_spread(values: Iterable[float]) -> tuple[float, float | None]:
    """Return the mean and the sample standard deviation, which is None for a single value."""
    values = list(values)
    return fmean(values), stdev(values) if len(values) > 1 else None


def compare(
    pairs: Pairs, punctuation: bool = True, resample: str = "sentences", samples: int = SAMPLES
) -> list[Difference]:
    """Return each pair's differences, with p-values from a paired bootstrap.

    `resample` is "sentences" or "words". Holm's correction takes the UAS tests as one family, and
    the LAS tests as another.
    """
    differences, sizes = _differences_by_unit(pairs, punctuation, resample)
    if len(sizes) < _FEW:
        log.warning(f"With only {len(sizes)} {resample} to resample, p is not to be trusted.")
    points = (100 * differences.sum(0) / sizes.sum()).reshape(2, -1)
    p_values = paired_bootstrap(differences, sizes, samples).reshape(2, -1)
    columns = np.vstack([points, *map(holm, p_values), p_values])
    return [Difference(*row) for row in columns.T.tolist()]


def intervals(pairs: Pairs, punctuation: bool = True) -> Float[np.ndarray, "pairs 2 2"]:
    """Return the ends of the 95% interval of each pair's difference in UAS, then in LAS."""
    ends = bootstrap_intervals(*_differences_by_unit(pairs, punctuation, "sentences"))
    return 100 * ends.reshape(2, len(pairs), 2).swapaxes(0, 1)


def interval_over_seeds(
    first: Sequence[Outcomes], second: Sequence[Outcomes], are_same_models: bool
) -> list[float]:
    """Return the 95% interval of the first system's lead in LAS, without punctuation.

    It resamples both sentences and seeds. `are_same_models` pairs the two systems' seeds, as when
    they are one set of models decoded in two ways.
    """
    units = _Units(first[0], False, "sentences")
    errors, others = units.errors(first, WRONG_ARC), units.errors(second, WRONG_ARC)
    return (100 * seed_interval(others, errors, units.sizes, are_same_models)).tolist()


def better_and_worse(first: Sequence[Outcomes], second: Sequence[Outcomes]) -> tuple[float, float]:
    """Count the sentences in which `first` has fewer LAS errors than `second`, and more.

    Both must come from the same models. The counts are means over the seeds, and ignore
    punctuation.
    """
    units = _Units(first[0], False, "sentences")
    saved = units.errors(second, WRONG_ARC) - units.errors(first, WRONG_ARC)
    return float((saved > 0).sum(0).mean()), float((saved < 0).sum(0).mean())


class _Units:
    """The units that a bootstrap resamples, sentences or words, with `sizes` in scored words."""

    def __init__(self, outcomes: Outcomes, punctuation: bool, resample: str) -> None:
        self._scored = is_scored(outcomes, punctuation)
        opens = outcomes & FIRST_WORD != 0
        places = np.cumsum(opens | (resample != "sentences"))[self._scored]
        _, self._unit, self.sizes = np.unique(places, return_inverse=True, return_counts=True)

    def errors(self, seeds: Sequence[Outcomes], bit: int) -> Float[np.ndarray, "units seeds"]:
        """Count the scored words whose outcome has `bit` set, in each unit and for each seed."""
        return np.column_stack(
            [np.bincount(self._unit, one[self._scored] & bit != 0) for one in seeds]
        )


def _differences_by_unit(
    pairs: Pairs, punctuation: bool, resample: str
) -> tuple[Float[np.ndarray, "units tests"], Int[np.ndarray, " units"]]:
    """Return how many fewer errors each pair's first system makes in each unit, and units' sizes.

    The columns are every pair's UAS errors and then every pair's LAS errors, as means over seeds.
    """
    units = _Units(pairs[0][0][0], punctuation, resample)
    differences = [
        units.errors(second, bit).mean(1) - units.errors(first, bit).mean(1)
        for bit in (WRONG_HEAD, WRONG_ARC)
        for first, second in pairs
    ]
    return np.column_stack(differences), units.sizes
