"""The tables of a sweep's report. Each is made from cells of one split."""

from collections.abc import Sequence
from itertools import combinations

from swiftjax.metrics.comparison import Difference, compare
from swiftjax.metrics.error_kinds import CONSTRUCTIONS, LENGTHS
from swiftjax.storage.sweeps import Json
from swiftjax.support.tables import Table, fixed
from swiftjax.sweeps.cells import WITH, WITHOUT, Cell

_LEVELS = (0.05, 0.01, 0.001)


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
    found = compare([(a.outcomes, b.outcomes) for a, b in pairs], punctuation)
    stars = {
        (a.variant, b.variant): _stars(difference.uas_difference, difference.p_uas)
        + "/"
        + _stars(difference.las_difference, difference.p_las)
        for (a, b), difference in zip(pairs, found, strict=True)
    }
    names = [cell.variant for cell in ranked]
    grid = [[row, *(stars.get((row, column), "") for column in names[1:])] for row in names[:-1]]
    numbers = [
        [a.variant, b.variant, *_difference(difference)]
        for (a, b), difference in zip(pairs, found, strict=True)
    ]
    return (
        Table(["better than", *names[1:]], grid),
        Table(["A", "B", "UAS of A - B", "p", "LAS of A - B", "p"], numbers, name_columns=2),
    )


def _stars(difference: float, p: float) -> str:
    return "*" * sum(difference > 0 and p < level for level in _LEVELS) or "ns"


def _difference(found: Difference) -> list[str]:
    return [
        f"{found.uas_difference:+.2f}",
        f"{found.p_uas:.4f}",
        f"{found.las_difference:+.2f}",
        f"{found.p_las:.4f}",
    ]


def lengths(cells: Sequence[Cell]) -> Table:
    words = [fixed(cells[0].mean("errors_by_length", name, "words"), ".0f") for name in LENGTHS]
    rows = [[cell.variant, *(fixed(cell.error_rate(name)) for name in LENGTHS)] for cell in cells]
    return Table(["variant", *LENGTHS], [*rows, ["(words)", *words]])


def constructions(cells: Sequence[Cell]) -> Table:
    rows = []
    for cell in cells:
        counts = [cell.mean("errors_by_construction", name) for name in CONSTRUCTIONS]
        rows.append([cell.variant, *(f"{count:.0f}" for count in [*counts, sum(counts)])])
    return Table(["variant", *CONSTRUCTIONS, "total"], rows)


def non_projective(cells: Sequence[Cell]) -> Table:
    def share(cell: Cell, measure: str, of: str) -> str:
        """Pool the seeds, since one that predicts no such arc has no precision."""
        found = [seed["non_projective"] for seed in cell.seeds]
        arcs = sum(counts[of] for counts in found)
        return fixed(
            sum(counts[of] * (counts[measure] or 0) for counts in found) / arcs if arcs else None
        )

    return Table(
        ["variant", "gold arcs", "predicted arcs", "precision", "recall"],
        [
            [
                cell.variant,
                *(f"{cell.mean('non_projective', name):.0f}" for name in ("gold", "predicted")),
                share(cell, "precision", "predicted"),
                share(cell, "recall", "gold"),
            ]
            for cell in cells
        ],
    )


def speeds(cells: Sequence[Cell]) -> Table:
    def training(cell: Cell) -> str:
        return fixed(cell.mean("training_seconds"), ".0f")

    rows = [[cell.variant, fixed(cell.words_per_second, ".0f"), training(cell)] for cell in cells]
    return Table(["variant", "words/s", "seconds of training"], rows)


def sequences(cells: Sequence[Cell]) -> Table:
    def ratio(cell: Cell, part: str, whole: str) -> str:
        count = cell.mean("oracle", whole)
        return fixed(cell.mean("oracle", part) / count if count else None)

    return Table(
        ["variant", "trees", "moves a sentence", "candidates a step", "arcs among them"],
        [
            [
                cell.variant,
                f"{cell.mean('oracle', 'sentences'):.0f}",
                ratio(cell, "moves", "sentences"),
                ratio(cell, "candidates", "moves"),
                ratio(cell, "arc_candidates", "moves"),
            ]
            for cell in cells
        ],
    )


def beams(cells: Sequence[Cell]) -> Table:
    header = ["variant", "beam", "seeds", "UAS", "LAS", "sd", "best LAS in beam"]
    return Table(
        [*header, "model score", "search errors, %", "words/s"],
        [
            [
                cell.variant,
                str(cell.beam),
                str(len(cell.seeds)),
                fixed(cell.mean(WITHOUT, "uas")),
                *map(fixed, cell.mean_and_spread(WITHOUT, "las")),
                fixed(cell.mean(WITHOUT, "best_las_in_beam")),
                fixed(cell.mean("mean_model_score"), ".3f"),
                fixed(100 * cell.mean("search_errors") / cell.mean("sentences")),
                fixed(cell.words_per_second, ".0f"),
            ]
            for cell in cells
        ],
    )


def against_first(cells: Sequence[Cell]) -> Table:
    first, *others = cells
    found = compare([(cell.outcomes, first.outcomes) for cell in others], punctuation=False)
    return Table(
        ["variant", "beam", "UAS gain", "p", "LAS gain", "p"],
        [
            [cell.variant, str(cell.beam), *_difference(difference)]
            for cell, difference in zip(others, found, strict=True)
        ],
    )
