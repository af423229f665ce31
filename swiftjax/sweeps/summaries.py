"""The tables of a sweep's report that are made from the cells of one treebank and one split."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain, combinations, groupby, zip_longest
from statistics import fmean

from swiftjax.metrics.comparison import (
    Difference,
    better_and_worse,
    compare,
    differences_table,
    interval_over_seeds,
    intervals,
)
from swiftjax.metrics.error_kinds import CONSTRUCTIONS, LENGTHS
from swiftjax.metrics.relations import MOST_CONFUSIONS
from swiftjax.storage.sweeps import Json
from swiftjax.support.tables import Table, fixed
from swiftjax.sweeps.cells import WITH, WITHOUT, Cell

_LEVELS = (0.05, 0.01, 0.001)
ENOUGH_SEEDS = 3
"""The fewest seeds from which an interval over seeds is given."""
Row = dict[str, str]
"""A row's cells, by the headings of their columns."""


def scores(cells: Sequence[Cell], published: Json) -> Table:
    """Return each variant's attachment scores and UPOS accuracy, beside any published scores."""
    header = ["variant", "seeds", "UAS", "UAS sd", "LAS", "LAS sd"]
    header += [
        "UAS with punct.",
        "UAS sd with punct.",
        "LAS with punct.",
        "LAS sd with punct.",
        "UPOS",
    ]
    if published:
        header += ["published UAS", "published LAS"]
    rows = []
    for cell in cells:
        row = [cell.variant, str(len(cell.seeds))]
        for words in (WITHOUT, WITH):
            for measure in ("uas", "las"):
                row += map(fixed, cell.mean_and_spread(words, measure))
        row.append(fixed(cell.mean(WITH, "upos")))
        if published:
            theirs = published.get(cell.variant, {})
            row += [fixed(theirs.get(measure), "") for measure in ("uas", "las")]
        rows.append(row)
    return Table(header, rows)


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
    return Table(["better than", *names[1:]], grid), differences_table(found, tests)


def leads_over_seeds(cells: Sequence[Cell]) -> Table:
    """Return the LAS gap between each two variants that have enough seeds, with its interval."""
    ranked = sorted(cells, key=lambda cell: -cell.mean(WITHOUT, "las"))
    rows = []
    for a, b in combinations([cell for cell in ranked if len(cell.seeds) >= ENOUGH_SEEDS], 2):
        lead = a.mean(WITHOUT, "las") - b.mean(WITHOUT, "las")
        ends = interval_over_seeds(a.outcomes, b.outcomes, are_same_models=False)
        rows.append([a.variant, b.variant, *(f"{number:+.2f}" for number in (lead, *ends))])
    return Table(["A", "B", "LAS of A - B", "low", "high"], rows, name_columns=2)


def _stars(found: Difference | None) -> str:
    """Return the significance of the gains in UAS and LAS, such as `**/ns`."""
    if found is None:
        return ""
    marks = []
    for gain, p in found.uas_and_las:
        passed = [level for level in _LEVELS if gain > 0 and p < level]
        marks.append("*" * len(passed) or "ns")
    return "/".join(marks)


def lengths(cells: Sequence[Cell]) -> Table:
    """Return each variant's per cent of wrong heads, by the length of the gold arc."""
    words = [fixed(cells[0].mean("errors_by_length", name, "words"), ".0f") for name in LENGTHS]
    rows = [[cell.variant, *(fixed(cell.error_rate(name)) for name in LENGTHS)] for cell in cells]
    return Table(["variant", *LENGTHS], [*rows, ["(words)", *words]])


def learning_curves(cells: Sequence[Cell]) -> Table:
    """Return each variant's mean dev LAS after each epoch."""
    curves = ([fixed(fmean(seeds)) for seeds in cell.dev_las_by_epoch] for cell in cells)
    epochs = enumerate(zip_longest(*curves, fillvalue=""), 1)
    rows = [[str(number), *scores] for number, scores in epochs]
    return Table(["epoch", *(cell.variant for cell in cells)], rows)


def by_variant(cells: Sequence[Cell], columns: Callable[[Cell], Row]) -> Table:
    """Return a table with the row that `columns`, such as `speeds`, gives for each cell."""
    rows = [{"variant": cell.variant} | columns(cell) for cell in cells]
    return Table([*rows[0]], [[*row.values()] for row in rows])


def constructions(cell: Cell) -> Row:
    """Return the number of errors in each kind of construction."""
    counts = {name: cell.mean("errors_by_construction", name) for name in CONSTRUCTIONS}
    counts["total"] = sum(counts.values())
    return {name: f"{count:.0f}" for name, count in counts.items()}


def confusions(cells: Sequence[Cell]) -> Table:
    """Return the commonest wrong labels. A variant whose results do not record them has no column."""
    means = {}
    for cell in cells:
        seeds = [seed["confusions"] for seed in cell.seeds if seed["confusions"] is not None]
        if seeds:
            counts = Counter[tuple[str, str]]()
            means[cell.variant] = counts
            for one in chain(*seeds):
                counts[one["gold"], one["predicted"]] += one["count"] / len(seeds)
    commonest = sum(means.values(), Counter()).most_common(MOST_CONFUSIONS)
    rows = [[*pair, *(f"{own[pair]:.0f}" for own in means.values())] for pair, _ in commonest]
    return Table(["gold relation", "taken for", *means], rows, name_columns=2)


def non_projective(cell: Cell) -> Row:
    """Return the counts, precision and recall of non-projective arcs."""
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
    """Return the throughput of decoding, and the time that training took."""
    seconds = cell.mean("training_seconds")
    return {"words/s": f"{cell.words_per_second:.0f}", "seconds of training": f"{seconds:.0f}"}


def sequences(cell: Cell) -> Row:
    """Return the length of the oracle's derivations, and how many moves are legal at a step."""
    mean = partial(cell.mean, "oracle")
    return {
        "trees": f"{mean('sentences'):.0f}",
        "moves a sentence": _ratio(mean("moves"), mean("sentences")),
        "candidates a step": _ratio(mean("candidates"), mean("moves")),
        "arcs among them": _ratio(mean("arc_candidates"), mean("moves")),
    }


def beams(cell: Cell) -> Row:
    """Return the scores, search errors and throughput at a cell's beam width."""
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


def _ratio(count: float, whole: float) -> str:
    return fixed(count / whole if whole else None)


def against_first(cells: Sequence[Cell]) -> Table:
    """Return each cell's gain over the first, with its significance."""
    first, *others = cells
    found = compare([(cell.outcomes, first.outcomes) for cell in others], punctuation=False)
    tested = zip(others, found, strict=True)
    rows = [[cell.variant, str(cell.beam), *test.texts] for cell, test in tested]
    return Table(["variant", "beam", "UAS gain", "UAS p", "LAS gain", "LAS p"], rows)


def beam_gains(cells: Sequence[Cell]) -> Table | None:
    """Return what each beam gains on the same models. `cells` are by variant, and then by width."""
    pairs = list(_wide_and_narrowest(cells))
    if not pairs:
        return None
    outcomes = [(wide.outcomes, narrow.outcomes) for wide, narrow in pairs]
    tests = compare(outcomes, punctuation=False)
    ends = intervals(outcomes, punctuation=False)
    rows = []
    for (wide, narrow), test, both_ends in zip(pairs, tests, ends, strict=True):
        row = [wide.variant, *map(str, (wide.beam, narrow.beam, len(wide.seeds)))]
        for (gain, p), (low, high) in zip(test.uas_and_las, both_ends, strict=True):
            row += [f"{gain:+.2f}", f"{low:+.2f}", f"{high:+.2f}", f"{p:.4f}"]
        speed = wide.words_per_second
        rows.append([*row, f"{speed:.0f}", _ratio(narrow.words_per_second, speed)])
    tested = [f"{name} {what}" for name in ("UAS", "LAS") for what in ("gain", "low", "high", "p")]
    header = ["variant", "beam", "over beam", "seeds", *tested, "words/s", "times as slow"]
    return Table(header, rows)


def beam_changes(cells: Sequence[Cell]) -> Table:
    """Return how many sentences each beam parses better and worse, and its gain in model score."""
    rows = []
    for wide, narrow in _wide_and_narrowest(cells):
        gain = wide.mean(WITHOUT, "las") - narrow.mean(WITHOUT, "las")
        score = wide.mean("mean_model_score") - narrow.mean("mean_model_score")
        both = wide.outcomes, narrow.outcomes
        ends = ["", ""]
        if len(wide.seeds) >= ENOUGH_SEEDS:
            ends = [f"{end:+.2f}" for end in interval_over_seeds(*both, are_same_models=True)]
        changed = (f"{count:.1f}" for count in better_and_worse(*both))
        rows.append(
            [wide.variant, str(wide.beam), f"{gain:+.2f}", *ends, *changed, f"{score:+.3f}"]
        )
    header = ["variant", "beam", "LAS gain", "low over seeds", "high over seeds"]
    return Table([*header, "sentences better", "sentences worse", "model score gain"], rows)


def _wide_and_narrowest(cells: Sequence[Cell]) -> Iterator[tuple[Cell, Cell]]:
    """Yield each wider cell of a variant with its narrowest, both cut to the seeds that they share."""
    for _, (narrowest, *wider) in groupby(cells, lambda cell: cell.variant):
        for cell in wider:
            # In an unfinished sweep, the gap between two seeds would pass for a gain.
            if (wide := cell.with_seeds_of(narrowest)).seeds:
                yield wide, narrowest.with_seeds_of(cell)
