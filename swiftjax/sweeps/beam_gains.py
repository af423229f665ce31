"""What each beam gains over greedy search on the same models, and what it costs."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from swiftjax.metrics.comparison import compare, intervals
from swiftjax.support.tables import Table, fixed
from swiftjax.sweeps.cells import Cell

_HEADER = ["variant", "beam", "over beam", "seeds"]
_HEADER += ["UAS gain", "UAS low", "UAS high", "UAS p", "LAS gain", "LAS low", "LAS high", "LAS p"]
_HEADER += ["words/s", "times as slow"]


def beam_gains(cells: Sequence[Cell]) -> Table | None:
    """`cells` holds one variant after another, each in order of width."""
    pairs = list(_wide_and_narrowest(cells))
    if not pairs:
        return None
    outcomes = [(wide.outcomes, narrow.outcomes) for wide, narrow in pairs]
    tests, ends = compare(outcomes, punctuation=False), intervals(outcomes, punctuation=False)
    rows = [
        [
            wide.variant,
            *map(str, (wide.beam, narrow.beam, len(wide.seeds))),
            *_gain(test.uas_difference, uas_ends, test.p_uas),
            *_gain(test.las_difference, las_ends, test.p_las),
            fixed(wide.words_per_second, ".0f"),
            fixed(narrow.words_per_second / wide.words_per_second),
        ]
        for (wide, narrow), test, (uas_ends, las_ends) in zip(pairs, tests, ends, strict=True)
    ]
    return Table(_HEADER, rows)


def _wide_and_narrowest(cells: Sequence[Cell]) -> Iterator[tuple[Cell, Cell]]:
    for _, (narrowest, *wider) in groupby(cells, lambda cell: cell.variant):
        for cell in wider:
            # In an unfinished sweep, the gap between two seeds would pass for a gain.
            if (wide := cell.with_seeds_of(narrowest)).seeds:
                yield wide, narrowest.with_seeds_of(cell)


def _gain(points: float, ends: Sequence[float], p: float) -> list[str]:
    return [*(f"{number:+.2f}" for number in (points, *ends)), f"{p:.4f}"]
