"""Check the beam against exhaustive search, and measure what a wider one changes."""

import argparse
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import numpy as np

from experiments.beam_check.exhaustive import beam_trees, best_scores
from swiftjax import sweep
from swiftjax.formats.treebank import find_splits, read_trees
from swiftjax.metrics.attachment import score
from swiftjax.storage.models import Model, load_model
from swiftjax.support.files import write_json
from swiftjax.support.tables import Table
from swiftjax.sweeps.grid import plan
from swiftjax.sweeps.settings import read_settings
from swiftjax.systems.derivation import derive
from swiftjax.systems.registry import configured
from swiftjax.trees.sentence import Sentence

GRID = Path(__file__).with_name("grid.toml")
# The check takes the first WORDS words of SENTENCES sentences, with a beam of width WIDE.
WORDS = 5
SENTENCES = 40
WIDE = 64
MEASURES = ["UAS", "model score", "moves a sentence", "legal moves a step", "arc length"]


def paths(model: Model, trees: Sequence[Sequence[int]]) -> list[float]:
    """Return the mean moves per sentence, legal moves per step, and arc length of these trees.

    The first two cover only the trees that the model's system can derive.
    """
    found = [*filter(None, derive(configured(model.config), trees))]
    moves = sum(int(path.taken.sum()) for path in found)
    lengths = [abs(head - word) for tree in trees for word, head in enumerate(tree, 1) if head]
    return [moves / len(found), sum(len(path.step) for path in found) / moves, fmean(lengths)]


def at_widths(model: Model, dev: Sequence[Sentence]) -> dict[str, list[float]]:
    """Return the `MEASURES` for beams of width 1 and 8, and of 8 with length normalisation."""
    rows = {}
    for name, width, normalizes in (("1", 1, False), ("8", 8, False), ("8 by move", 8, True)):
        trees = beam_trees(model, [tree.forms for tree in dev], width, length_normalize=normalizes)
        uas = score(zip(dev, trees, strict=True), punctuation=False).uas
        mean_score = float(np.mean([tree.score or 0 for tree in trees]))
        rows[name] = [uas, mean_score, *paths(model, [tree.heads for tree in trees])]
    return rows


def differing(model: Model, sentences: Sequence[Sequence[str]]) -> int:
    """Count the sentences in which a wide beam misses the best score of exhaustive search."""
    found = [tree.score for tree in beam_trees(model, sentences, WIDE)]
    return int((np.abs(best_scores(model, sentences) - found) > 1e-3).sum())


def checked(model: Model, sentences: Sequence[Sequence[str]]) -> list[int]:
    """Count a wide beam's misses, first with all labels and then with only one.

    A beam can fill up with copies of one tree under different labels, which one label rules out.
    """
    count = differing(model, sentences)
    if not count:
        return [0, 0]
    vocabulary = replace(model.vocabulary, word_labels=["obj"])
    return [count, differing(replace(model, vocabulary=vocabulary), sentences)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--treebank", type=Path, required=True)
    parser.add_argument("--work", type=Path, default=Path("build/beam-check"))
    parser.add_argument("--out", type=Path, default=Path("experiments/results/beam-check.json"))
    arguments = parser.parse_args()
    sweep.main([GRID, "--treebank", arguments.treebank, "--out", arguments.work])
    jobs = plan(read_settings(GRID, {}) | {"treebank": [arguments.treebank]})
    dev = list(read_trees(find_splits(arguments.treebank)[1] or Path()))
    short = [tree.forms[:WORDS] for tree in dev if len(tree) >= WORDS][:SENTENCES]
    repeated = {job.group for job in jobs if job.config.seed}
    misses = {}
    by_seed = defaultdict(list)
    for job in jobs:
        model = load_model(job.path(arguments.work / "work"))
        if job.config.seed == 0:
            misses[job.variant] = checked(model, short)
        if job.group in repeated:
            for beam, row in at_widths(model, dev).items():
                by_seed[f"{job.variant}, beam {beam}"].append(row)
        if job is jobs[0]:
            by_seed[f"gold, in {job.config.system}"] = [
                [100, 0, *paths(model, [t.heads for t in dev])]
            ]
    means = {name: np.mean(rows, axis=0).round(3).tolist() for name, rows in by_seed.items()}
    write_json(arguments.out, {"misses": misses, "measures": MEASURES, "means": means})
    rows = [[name, *map(str, counts)] for name, counts in misses.items()]
    print(Table(["model", f"misses in {SENTENCES}", "with one label"], rows).text(), end="\n\n")
    print(
        Table(["model", *MEASURES], [[name, *map(str, row)] for name, row in means.items()]).text()
    )


if __name__ == "__main__":
    main()
