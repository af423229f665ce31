"""A sweep's report: a Markdown page with its plots, and each table as CSV and LaTeX."""

import re
import zlib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from swiftjax.storage.sweeps import Json
from swiftjax.support.files import reading, write_bytes
from swiftjax.support.tables import Table, markdown_text
from swiftjax.sweeps import overview, plots, rows, summaries
from swiftjax.sweeps.cells import WITHOUT, Cell, Study, gather

PAGE = "README.md"
TIDY_TABLE = "results.csv"
_MOST_VARIANTS = 10
"""Pairs grow with the square of the variants, and a plot has only so many colours."""


class _Page:
    """The blocks of a Markdown page, and the files that it links to."""

    def __init__(self) -> None:
        self.blocks: list[str] = []
        self.files: dict[str, bytes] = {}

    def add(self, *blocks: str) -> None:
        self.blocks += blocks

    def table(self, name: str, table: Table) -> None:
        self.files |= {f"{name}.csv": table.csv().encode(), f"{name}.tex": table.latex().encode()}
        self.add(table.markdown(), f"[CSV]({name}.csv), [LaTeX]({name}.tex)")

    def plot(self, name: str, about: str, image: bytes) -> None:
        self.files[f"{name}.png"] = image
        self.add(f"![{about}]({name}.png)")


def write_report(folder: Path) -> Path:
    """Write the report into the sweep's folder, and return the path of its page."""
    page = _Page()
    report = folder / "report"
    with reading(folder, zlib.error):
        study = gather(folder)
        _introduce(page, study)
        _add_differences(page, study)
        _add_treebanks(page, study)
        page.add("## Settings that all cells share")
        page.table("shared-settings", overview.shared_settings(study))
    report.mkdir(exist_ok=True)
    old_page = ""
    with suppress(FileNotFoundError):
        old_page = (report / PAGE).read_text(encoding="utf-8", errors="replace")
    for name, data in page.files.items():
        write_bytes(report / name, data)
    write_bytes(report / PAGE, ("\n\n".join(page.blocks) + "\n").encode())
    # A table of an earlier grid would pass for one of this grid's.
    for path in report.iterdir():
        is_ours = re.fullmatch(r"(.*-)?(dev|test|other)-.*\.(csv|tex|png)", path.name)
        if is_ours and path.name not in page.files and f"]({path.name})" in old_page:
            path.unlink()
    return report / PAGE


def _introduce(page: _Page, study: Study) -> None:
    """Add the title, the data and machines, and how to read the figures."""

    def listed(values: Iterable[str]) -> str:
        return markdown_text("; ".join(dict.fromkeys(values)))

    page.add("# Sweep report")
    if study.unfinished:
        page.add(
            f"**Unfinished models: {study.unfinished:,}.** Each row says how many seeds it has."
        )
    files = (
        f"{role} {file['name']}"
        for model in study.models
        for role, files in model["data"].items()
        for file in files
    )
    environments = [seed["environment"] for cell in study.cells for seed in cell.seeds]
    machines = ("{processor}, device {device}, cores {cores}".format(**one) for one in environments)
    versions = ("swiftjax {swiftjax}, jax {jax}".format(**one["versions"]) for one in environments)
    page.add(
        f"- Data: {listed(files)}.\n- Decoded on: {listed(machines)}.\n- Versions: {listed(versions)}.",
        "Figures are means over seeds, and sd is the standard deviation between seeds. Punctuation is "
        "left out unless a table says otherwise, and label subtypes are ignored. Each p is two-sided, "
        "from a paired bootstrap of 10,000 samples of sentences, with errors averaged over seeds. It "
        "is corrected by Bonferroni-Holm within its column, so with n rows it cannot fall below n in 10,000.",
    )
    page.files[TIDY_TABLE] = rows.as_table(rows.tidy_rows(study)).csv().encode()
    page.add(
        f"[{TIDY_TABLE}]({TIDY_TABLE}) has a row for each model and decoding, with every setting."
    )
    if min(len(cell.seeds) for cell in study.cells) < summaries.ENOUGH_SEEDS:
        page.add(
            "**With fewer than three seeds, stars, p and intervals test these models, and not the "
            "systems.** Another seed may turn a difference round. For an interval that allows for that, "
            "give `--seed 0 1 2` or more."
        )


def _add_differences(page: _Page, study: Study) -> None:
    """Add what differs between the models besides the axes, and between them and `train`'s."""
    page.add("## What else differs")
    differences = overview.other_differences(study)
    if differences.rows:
        page.add("These differ between the variants too, although their names do not say so.")
        if any(row[0] == "pseudo_projective" for row in differences.rows):
            page.add(
                "`pseudo_projective` is lifting, by which a projective system learns crossing arcs. "
                "A system that builds them itself never uses it."
            )
        page.table("other-differences", differences)
    else:
        page.add("The models differ only in their seeds, their data, and what their names say.")
    if names := overview.turned_off(study):
        listed = ", ".join(f"`{name}`" for name in names)
        page.add(
            f"Sweeps turn off {listed} unless you set them, so `train` may give other scores with "
            "the same flags."
        )


def _add_treebanks(page: _Page, study: Study) -> None:
    """Add a summary if there are several treebanks, and then the sections of each."""
    treebanks = list(dict.fromkeys(cell.treebank for cell in study.cells))
    variants = list(dict.fromkeys(cell.variant for cell in study.cells))
    ordered = sorted(
        study.cells,
        key=lambda cell: (treebanks.index(cell.treebank), variants.index(cell.variant), cell.beam),
    )
    by_split = {
        split: cells
        for split in ("dev", "test")
        if (cells := [cell for cell in ordered if cell.split == split])
    }
    if len(treebanks) == 1:
        for split, cells in by_split.items():
            _add_split(page, split, f"The {split} set", cells, study.published.get(split, {}))
        return
    for split, cells in by_split.items():
        page.add(f"## The {split} sets of all treebanks")
        page.table(f"{split}-treebanks", overview.across_treebanks(cells))
    for treebank, prefix in zip(treebanks, _file_names(treebanks), strict=True):
        for split, cells in by_split.items():
            published = {
                name.removeprefix(f"{treebank} "): scores
                for name, scores in study.published.get(split, {}).items()
                if name.startswith(f"{treebank} ")
            }
            if own := [cell for cell in cells if cell.treebank == treebank]:
                title = f"The {split} set of {markdown_text(treebank)}"
                _add_split(page, f"{prefix}-{split}", title, own, published)


def _file_names(names: Sequence[str]) -> list[str]:
    """Return a distinct name for each, which is safe in a path and in a link."""
    safe = [re.sub(r"\W+", "_", name).strip("_")[-60:] for name in names]
    is_distinct = len({name.lower() for name in safe}) == len(safe)
    return safe if is_distinct else [f"{number}_{name}" for number, name in enumerate(safe, 1)]


def _add_split(
    page: _Page, prefix: str, title: str, cells: Sequence[Cell], published: Json
) -> None:
    """Add every section for one dev or test set. The names of its files start with `prefix`."""
    variants = {cell.variant for cell in cells}
    width = min(cell.beam for cell in cells)
    narrowest = [cell for cell in cells if cell.beam == width]
    best = sorted(narrowest, key=lambda cell: -cell.mean(WITHOUT, "las"))[:_MOST_VARIANTS]
    shown = {cell.variant for cell in best}

    page.add(f"## {title}, " + ("greedy" if width == 1 else f"beam {width}"))
    if cells[0].split == "dev":
        page.add("This set also chose each model's best epoch.")
    page.table(f"{prefix}-scores", summaries.scores(narrowest, published))
    if unmatched := [name for name in published if name not in variants]:
        page.add(f"Published figures match no variant here: {markdown_text(', '.join(unmatched))}.")
    if len(shown) < len(narrowest):
        page.add(
            f"Plots and tests between variants cover the {_MOST_VARIANTS} variants with the best LAS."
        )
    if len(shown) > 1:
        _add_significance(page, prefix, best)
    _add_analysis(page, prefix, narrowest, shown)
    if len(narrowest) < len(cells):
        page.add(f"## {title}, by beam width")
        _add_beams(page, prefix, cells, shown)


def _add_significance(page: _Page, prefix: str, cells: Sequence[Cell]) -> None:
    """Add the tests between pairs of variants."""
    for punctuation, words in ((False, "without"), (True, "with")):
        stars, numbers = summaries.significance(cells, punctuation)
        page.add(
            f"### Significance {words} punctuation",
            r"Whether the row beats the column in UAS/LAS: \* is p < 0.05, \*\* p < 0.01, "
            r"\*\*\* p < 0.001, and ns is none of these.",
        )
        page.table(f"{prefix}-significance-{words}-punctuation", stars)
        page.table(f"{prefix}-differences-{words}-punctuation", numbers)
    if (leads := summaries.leads_over_seeds(cells)).rows:
        page.add(
            "### Differences over seeds",
            "The tests above are of these models. This 95% interval resamples the seeds as well as "
            "the sentences, so it speaks of the systems. It is not corrected for the number of rows.",
        )
        page.table(f"{prefix}-differences-over-seeds", leads)


def _add_analysis(page: _Page, prefix: str, cells: Sequence[Cell], shown: set[str]) -> None:
    """Add the errors, speeds and oracle statistics. Plots have only the `shown` variants."""
    page.add(
        "### Errors by dependency length", "Wrong heads, in per cent, by the gold arc's length."
    )
    image = plots.errors_by_length([cell for cell in cells if cell.variant in shown])
    page.plot(f"{prefix}-lengths", "Wrong heads by the length of the gold arc", image)
    page.table(f"{prefix}-lengths", summaries.lengths(cells))
    page.add("### Errors by construction", "Words with a wrong head or label, each counted once.")
    page.table(f"{prefix}-constructions", summaries.by_variant(cells, summaries.constructions))
    if (confused := summaries.confusions([c for c in cells if c.variant in shown])).rows:
        page.add("### Confusions of relations", "The commonest wrong labels, whatever the head.")
        page.table(f"{prefix}-confusions", confused)
    counted = [cell for cell in cells if all(s["non_projective"].get("gold") for s in cell.seeds)]
    if counted:
        page.add("### Non-projective arcs", "Right heads, in per cent, with punctuation.")
        table = summaries.by_variant(counted, summaries.non_projective)
        page.table(f"{prefix}-non-projective", table)
    if cells[0].split == "dev":
        _add_learning_curves(page, prefix, cells, shown)
    page.add("### Speed", "Warm decoding, and all the epochs with their compiles and dev scores.")
    page.table(f"{prefix}-speeds", summaries.by_variant(cells, summaries.speeds))
    page.add(
        "### Sequences and candidates",
        "On the oracle's path through the trees that the system can derive. A candidate is a legal "
        "move, whatever its label.",
    )
    page.table(f"{prefix}-sequences", summaries.by_variant(cells, summaries.sequences))


def _add_learning_curves(page: _Page, prefix: str, cells: Sequence[Cell], shown: set[str]) -> None:
    page.add(
        "### Learning curves",
        "LAS on the dev set after each epoch, with punctuation. A band spans the seeds.",
    )
    drawn = [cell for cell in cells if cell.variant in shown]
    page.plot(f"{prefix}-learning", "Dev LAS after each epoch", plots.learning_curves(drawn))
    page.table(f"{prefix}-learning", summaries.learning_curves(cells))


def _add_beams(page: _Page, prefix: str, cells: Sequence[Cell], shown: set[str]) -> None:
    """Add the sections that compare beam widths."""
    some = [cell for cell in cells if cell.variant in shown]
    if gains := summaries.beam_gains(cells):
        width = min(cell.beam for cell in cells)
        page.add(
            "### Gain over " + ("greedy search" if width == 1 else "the narrowest beam"),
            "Each row compares the same models at two widths. Low and high are the ends of the "
            "gain's 95% bootstrap interval, which unlike p is not corrected for the number of rows.",
        )
        page.table(f"{prefix}-beam-gains", gains)
        page.add(
            "### What the beam changed",
            "A sentence is better or worse by its labelled errors. If the model score rises while LAS "
            "falls, the search is working and the model prefers wrong trees. With three seeds or more, "
            "the interval resamples the seeds as well as the sentences.",
        )
        page.table(f"{prefix}-beam-changes", summaries.beam_changes(cells))
    page.add("### Scores and speed", "A bar runs from the worst seed to the best.")
    page.plot(f"{prefix}-beams", "LAS against beam width and against speed", plots.beams(some))
    page.add(
        "The model score is a sentence's mean. A search error is a wrongly parsed sentence whose "
        "gold derivation scores higher than the one found."
    )
    page.table(f"{prefix}-beams", summaries.by_variant(cells, summaries.beams))
    if len(some) > 1:
        page.add(f"### Against {markdown_text(some[0].variant)} at beam {some[0].beam}")
        page.table(f"{prefix}-against-first", summaries.against_first(some))
