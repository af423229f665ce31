"""Test whether parsers differ, by the paired bootstrap with the Bonferroni-Holm correction."""

import json
from collections.abc import Sequence
from itertools import combinations
from pathlib import Path
from typing import Any

from swiftjax.cli import ArgumentParser, add_settings, positive
from swiftjax.config import Setting
from swiftjax.errors import SwiftjaxError
from swiftjax.support.process import run_as_program
from swiftjax.support.reporting import reporting

_MAX_SAMPLES = 1_000_000
_FLAGS = {
    "no_punct": Setting(bool, "leave out words whose gold tag is punctuation"),
    "resample": Setting(
        str, "words ignores that errors in a sentence go together", ("sentences", "words")
    ),
    "samples": Setting(positive, "default: 10,000"),
    "json": Setting(bool, "print systems and pairs as JSON"),
}


def main(argv: Sequence[str] | None = None) -> None:
    parser = ArgumentParser(prog="swiftjax compare", description=__doc__)
    parser.add_argument("gold", type=Path, metavar="GOLD")
    about = "two or more: a parsed file or, for several seeds, a folder or FILE,FILE,..."
    parser.add_argument("systems", nargs="+", metavar="SYSTEM", help=about)
    add_settings(parser, _FLAGS)
    parser.set_defaults(resample="sentences", samples=10_000)
    arguments = parser.parse_intermixed_args(argv)
    if len(arguments.systems) < 2:
        parser.error("give at least two systems after GOLD")
    if arguments.samples > _MAX_SAMPLES:
        parser.error(f"--samples may be at most {_MAX_SAMPLES:,}")
    with reporting(parser.prog):
        from swiftjax.formats.treebank import read_trees
        from swiftjax.metrics.comparison import compare

        names, punctuation = arguments.systems, not arguments.no_punct
        gold = list(read_trees(arguments.gold))
        seeds = {name: _outcomes(name, gold, arguments.gold) for name in names}
        pairs = list(combinations(names, 2))
        of_pairs = [(seeds[a], seeds[b]) for a, b in pairs]
        differences = compare(of_pairs, punctuation, arguments.resample, arguments.samples)
        found = {
            "systems": [{"name": name, **_means(seeds[name], punctuation)} for name in names],
            "pairs": [
                {"a": a, "b": b, **vars(difference)}
                for (a, b), difference in zip(pairs, differences, strict=True)
            ],
            "resample": arguments.resample,
            "samples": arguments.samples,
        }
        print(json.dumps(found) if arguments.json else _as_text(found))


def _outcomes(system: str, gold: Sequence[Any], gold_path: Path) -> list[Any]:
    """Judge the file of each of a system's seeds."""
    from swiftjax.metrics.attachment import aligned, outcomes_of

    if (path := Path(system)).is_dir():
        files = [file for file in sorted(path.glob("*.conll[ux]")) if not file.samefile(gold_path)]
    else:
        files = [path] if path.exists() else [*map(Path, system.split(","))]
    if not files:
        raise SwiftjaxError(f"{path}: it holds no parsed .conllu or .conllx file")
    return [outcomes_of(aligned(gold, gold_path, file)) for file in files]


def _means(seeds: Sequence[Any], punctuation: bool) -> dict[str, Any]:
    from swiftjax.metrics.attachment import summarize
    from swiftjax.metrics.comparison import mean_and_spread

    scores = [summarize(outcomes, punctuation) for outcomes in seeds]
    uas, uas_sd = mean_and_spread(seed.uas for seed in scores)
    las, las_sd = mean_and_spread(seed.las for seed in scores)
    return {"seeds": len(seeds), "uas": uas, "uas_sd": uas_sd, "las": las, "las_sd": las_sd}


def _as_text(found: dict[str, Any]) -> str:
    from swiftjax.support.tables import Table, fixed

    systems = Table(
        ["system", "seeds", "UAS", "sd", "LAS", "sd"],
        [
            [row["name"], str(row["seeds"])]
            + [fixed(row[key]) for key in ("uas", "uas_sd", "las", "las_sd")]
            for row in found["systems"]
        ],
    )
    styles = {"uas_difference": "+.2f", "p_uas": ".4f", "las_difference": "+.2f", "p_las": ".4f"}
    pairs = Table(
        ["A", "B", "UAS of A - B", "p", "LAS of A - B", "p"],
        [
            [row["a"], row["b"], *(fixed(row[key], style) for key, style in styles.items())]
            for row in found["pairs"]
        ],
        name_columns=2,
    )
    method = (
        f"Two-sided p, from {found['samples']:,} samples of {found['resample']}, corrected by Holm."
    )
    return f"{systems.text()}\n\n{pairs.text()}\n\n{method}"


if __name__ == "__main__":
    run_as_program(main)
