"""The tables of a sweep's report. Each is made from cells of one split."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import combinations

from swiftjax.metrics.comparison import Difference, compare
from swiftjax.metrics.error_kinds import CONSTRUCTIONS, LENGTHS
from swiftjax.storage.sweeps import Json
from swiftjax.support.tables import Table, fixed
from swiftjax.sweeps.cells import WITH, WITHOUT, Cell

_LEVELS = (0.05, 0.01, 0.001)
Row = dict[str, str]
"""By the headings of its columns."""


def scores(cells: Sequence[Cell], published: Json) -> Table:
    header = ["variant", "seeds", "UAS", "sd", "LAS", "sd"]
    header += ["UAS with punct.", "sd", "LAS with punct.", "sd", "UPOS"]
    rows = []
    for cell in cells:
        numbers = [
            number
            for words in (WITHOUT, WITH)
            for measure in ("uas", "las")
            for number in cell.mean_and_spread(words, measure)
        ]
        numbers.append(cell.mean(WITH, "upos"))
        rows.append([cell.variant, str(len(cell.seeds)), *map(fixed, numbers)])
        if published:
            theirs = published.get(cell.variant, {})
            rows[-1] += [fixed(theirs.get(measure), "") for measure in ("uas", "las")]
    return Table(header + ["published UAS", "published LAS"] * bool(published), rows)


def significance(cells: Sequence[Cell], punctuation: bool) -> tuple[Table, Table]:
    """Return a grid of stars, as in table 2 of the paper, and the numbers behind it."""
    words = WITH if punctuation else WITHOUT
    ranked = sorted(cells, key=lambda cell: -cell.mean(words, "las"))
    pairs = list(combinations(ranked, 2))
    tests = compare([(a.outcomes, b.outcomes) for a, b in pairs], punctuation)
    found = {(a.variant, b.variant): test for (a, b), test in zip(pairs, tests, strict=True)}
    names = [cell.variant for cell in ranked]
    grid = [
        [row, *(_stars(found.get((row, column))) for column in names[1:])] for row in names[:-1]
    ]
    numbers = [[*pair, *_difference(test)] for pair, test in found.items()]
    return (
        Table(["better than", *names[1:]], grid),
        Table(["A", "B", "UAS of A - B", "p", "LAS of A - B", "p"], numbers, name_columns=2),
    )


def _tests(found: Difference) -> list[tuple[float, float]]:
    return [(found.uas_difference, found.p_uas), (found.las_difference, found.p_las)]


def _stars(found: Difference | None) -> str:
    tests = _tests(found) if found else []
    return "/".join(
        "*" * sum(gain > 0 and p < level for level in _LEVELS) or "ns" for gain, p in tests
    )


def _difference(found: Difference) -> list[str]:
    return [text for gain, p in _tests(found) for text in (f"{gain:+.2f}", f"{p:.4f}")]


def lengths(cells: Sequence[Cell]) -> Table:
    words = [fixed(cells[0].mean("errors_by_length", name, "words"), ".0f") for name in LENGTHS]
    rows = [[cell.variant, *(fixed(cell.error_rate(name)) for name in LENGTHS)] for cell in cells]
    return Table(["variant", *LENGTHS], [*rows, ["(words)", *words]])


def by_variant(cells: Sequence[Cell], columns: Callable[[Cell], Row]) -> Table:
    """`columns` is one of the functions below."""
    rows = [{"variant": cell.variant} | columns(cell) for cell in cells]
    return Table([*rows[0]], [[*row.values()] for row in rows])


def constructions(cell: Cell) -> Row:
    counts = {name: cell.mean("errors_by_construction", name) for name in CONSTRUCTIONS}
    counts["total"] = sum(counts.values())
    return {name: f"{count:.0f}" for name, count in counts.items()}


def non_projective(cell: Cell) -> Row:
    row = {
        f"{side} arcs": f"{cell.mean('non_projective', side):.0f}" for side in ("gold", "predicted")
    }
    # Pool the seeds, since one that predicts no such arc has no precision.
    seeds = [seed["non_projective"] for seed in cell.seeds]
    for measure, side in (("precision", "predicted"), ("recall", "gold")):
        right = sum(seed[side] * (seed[measure] or 0) for seed in seeds)
        row[measure] = _ratio(right, sum(seed[side] for seed in seeds))
    return row


def speeds(cell: Cell) -> Row:
    seconds = cell.mean("training_seconds")
    return {"words/s": f"{cell.words_per_second:.0f}", "seconds of training": f"{seconds:.0f}"}


def sequences(cell: Cell) -> Row:
    mean = partial(cell.mean, "oracle")
    return {
        "trees": f"{mean('sentences'):.0f}",
        "moves a sentence": _ratio(mean("moves"), mean("sentences")),
        "candidates a step": _ratio(mean("candidates"), mean("moves")),
        "arcs among them": _ratio(mean("arc_candidates"), mean("moves")),
    }


def beams(cell: Cell) -> Row:
    return {
        "beam": str(cell.beam),
        "seeds": str(len(cell.seeds)),
        "UAS": fixed(cell.mean(WITHOUT, "uas")),
        "LAS": fixed(cell.mean(WITHOUT, "las")),
        "sd": fixed(cell.mean_and_spread(WITHOUT, "las")[1]),
        "best LAS in beam": fixed(cell.mean(WITHOUT, "best_las_in_beam")),
        "model score": fixed(cell.mean("mean_model_score"), ".3f"),
        "search errors, %": _ratio(100 * cell.mean("search_errors"), cell.mean("sentences")),
        "words/s": fixed(cell.words_per_second, ".0f"),
    }


def _ratio(part: float, whole: float) -> str:
    return fixed(part / whole if whole else None)


def against_first(cells: Sequence[Cell]) -> Table:
    first, *others = cells
    found = compare([(cell.outcomes, first.outcomes) for cell in others], punctuation=False)
    tested = zip(others, found, strict=True)
    rows = [[cell.variant, str(cell.beam), *_difference(test)] for cell, test in tested]
    return Table(["variant", "beam", "UAS gain", "p", "LAS gain", "p"], rows)
