"""Test whether parsers differ, by the paired bootstrap with the Bonferroni-Holm correction."""

import json
from argparse import Namespace
from itertools import chain, combinations
from pathlib import Path

from swiftjax.cli import command, positive
from swiftjax.config import Setting
from swiftjax.errors import SwiftjaxError, UsageError
from swiftjax.support.process import run_as_program

_MAX_SAMPLES = 1_000_000
_FLAGS = {
    "GOLD": Setting(Path, "the gold trees"),
    "SYSTEMS": Setting(
        str,
        "two or more: a parsed file or, for several seeds, a folder or FILE,FILE,...",
        nargs="+",
    ),
    "no_punct": Setting(bool, "leave out words whose gold tag is punctuation"),
    "resample": Setting(
        str,
        "what the bootstrap draws; drawing words ignores that a sentence's errors go together",
        ("sentences", "words"),
        "sentences",
    ),
    "samples": Setting(positive, "bootstrap samples (default: 10,000)", default=10_000),
    "json": Setting(bool, "print systems and pairs as JSON"),
}


@command("compare", __doc__, _FLAGS)
def main(arguments: Namespace) -> None:
    names = arguments.systems
    punctuation = not arguments.no_punct
    resample, samples = arguments.resample, arguments.samples
    if len(names) < 2:
        raise UsageError("give at least two systems after GOLD")
    if samples > _MAX_SAMPLES:
        raise UsageError(f"--samples may be at most {_MAX_SAMPLES:,}")
    from swiftjax.formats.streams import STANDARD_STREAM, name_of
    from swiftjax.formats.treebank import read_trees
    from swiftjax.metrics.attachment import aligned, outcomes_of, summarize
    from swiftjax.metrics.comparison import compare, differences_table, mean_and_spread
    from swiftjax.metrics.evaluation import NO_TAGS, has_tags
    from swiftjax.support.tables import Table, fixed

    files = {name: _files(name, arguments.gold) for name in names}
    if [arguments.gold, *chain(*files.values())].count(STANDARD_STREAM) > 1:
        raise UsageError("only one file can be standard input")
    gold = list(read_trees(arguments.gold))
    if arguments.no_punct and gold and not has_tags(gold):
        raise SwiftjaxError(f"{name_of(arguments.gold)}: {NO_TAGS}")
    seeds = {
        name: [outcomes_of(aligned(gold, arguments.gold, file)) for file in files[name]]
        for name in names
    }
    means = {}
    for name in names:
        scores = [summarize(outcomes, punctuation) for outcomes in seeds[name]]
        uas, uas_sd = mean_and_spread(seed.uas for seed in scores)
        las, las_sd = mean_and_spread(seed.las for seed in scores)
        means[name] = {"uas": uas, "uas_sd": uas_sd, "las": las, "las_sd": las_sd}
    pairs = list(combinations(names, 2))
    found = compare([(seeds[a], seeds[b]) for a, b in pairs], punctuation, resample, samples)
    if arguments.json:
        systems = [{"name": name, "seeds": len(seeds[name]), **means[name]} for name in names]
        tests = [{"a": a, "b": b, **vars(test)} for (a, b), test in zip(pairs, found, strict=True)]
        record = {"systems": systems, "pairs": tests, "resample": resample, "samples": samples}
        print(json.dumps(record))
    else:
        rows = [[name, str(len(seeds[name])), *map(fixed, means[name].values())] for name in names]
        print(Table(["system", "seeds", "UAS", "sd", "LAS", "sd"], rows).text(), end="\n\n")
        print(differences_table(pairs, found).text(), end="\n\n")
        print(f"Two-sided p, from {samples:,} samples of {resample}, corrected by Holm.")


def _files(system: str, gold: Path) -> list[Path]:
    """Return the file of each of a system's seeds."""
    if not (path := Path(system)).is_dir():
        return [path] if path.exists() else [*map(Path, system.split(","))]
    if files := [file for file in sorted(path.glob("*.conll[ux]")) if not file.samefile(gold)]:
        return files
    raise SwiftjaxError(f"{path}: it holds no parsed .conllu or .conllx file")


if __name__ == "__main__":
    run_as_program(main)
