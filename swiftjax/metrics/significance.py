"""The paired bootstrap's p-values and intervals, and the Bonferroni-Holm correction."""

from collections.abc import Iterator

import numpy as np
from jaxtyping import Float, Int

SAMPLES = 10_000
_SEED_SAMPLES = 2000
_NUMBERS_AT_ONCE = 10**7
"""About the largest array of draws that is held in memory."""
UnitErrors = Float[np.ndarray, "units tests"]
"""By how many errors two systems differ in each unit that is resampled: a sentence or a word."""
UnitSizes = Int[np.ndarray, " units"]
"""The number of scored words in each unit."""


def paired_bootstrap(
    differences: UnitErrors,
    sizes: UnitSizes,
    samples: int = SAMPLES,
) -> Float[np.ndarray, " tests"]:
    """Return the two-sided p-value of each difference in errors per word.

    It is the share of samples that are at least as far from the observed difference as zero is.
    """
    if len(sizes) == 1:  # Every sample would be the same, which says nothing of the spread.
        return np.ones(differences.shape[1])
    observed = differences.sum(0) / sizes.sum()
    extreme = np.zeros(len(observed))
    for drawn in _resampled(differences, sizes, samples):
        strayed = np.abs(drawn - observed)
        extreme += (strayed >= np.abs(observed) - 1e-12).sum(0)  # Rounding must not break a tie.
    return (extreme + 1) / (samples + 1)


def bootstrap_intervals(differences: UnitErrors, sizes: UnitSizes) -> Float[np.ndarray, "tests 2"]:
    """Return the 95% percentile interval of each difference in errors per word."""
    if len(sizes) == 1:  # With no spread to go by, nothing is ruled out.
        return np.tile([-1.0, 1.0], (differences.shape[1], 1))
    drawn = np.concatenate([*_resampled(differences, sizes, SAMPLES)])
    return np.percentile(drawn, [2.5, 97.5], axis=0, overwrite_input=True).T


def seed_interval(
    first: UnitErrors, second: UnitErrors, sizes: UnitSizes, are_same_models: bool
) -> Float[np.ndarray, " 2"]:
    """Return the 95% interval of a difference in errors per word, drawing both sentences and seeds.

    The errors have a column for each seed. Of n seeds, n - 1 are drawn, since drawing n would
    understate the spread of so few. With `are_same_models`, both sides get the same draw.
    """
    random = np.random.default_rng(0)
    sides = [first - second] if are_same_models else [first, -second]
    by_seed = np.concatenate([*_resampled(np.hstack(sides), sizes, _SEED_SAMPLES)])
    counts = [side.shape[1] for side in sides]
    shares = [random.multinomial(n - 1, [1 / n] * n, _SEED_SAMPLES) / (n - 1) for n in counts]
    return np.percentile((by_seed * np.hstack(shares)).sum(1), [2.5, 97.5])


def _resampled(
    differences: UnitErrors, sizes: UnitSizes, samples: int
) -> Iterator[Float[np.ndarray, "some_samples tests"]]:
    """Yield the differences in errors per word of bootstrap samples, many samples at a time."""
    # Drawing how often each kind of unit comes up is the same as drawing units, and far quicker.
    kinds, counts = np.unique(np.column_stack([sizes, differences]), axis=0, return_counts=True)
    random = np.random.default_rng(0)
    at_once = max(1, _NUMBERS_AT_ONCE // max(kinds.shape))
    for start in range(0, samples, at_once):
        draws = random.multinomial(len(sizes), counts / len(sizes), min(at_once, samples - start))
        totals = draws @ kinds
        yield totals[:, 1:] / totals[:, :1]


def holm(p_values: Float[np.ndarray, " tests"]) -> Float[np.ndarray, " tests"]:
    """Return p-values with the Bonferroni-Holm correction for this family of tests."""
    order = np.argsort(p_values)
    adjusted = np.empty(len(p_values))
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)
