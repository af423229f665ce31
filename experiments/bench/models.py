"""The section that times and scores the English models in each precision, and its plot."""

from functools import partial
from pathlib import Path
from typing import Any

import swiftjax
from experiments.bench.interfaces import SLOW_MODEL, table
from experiments.bench.report import words_per_second
from experiments.bench.setting import Setting
from experiments.bench.timing import Job, Worker
from swiftjax.formats.treebank import read_trees
from swiftjax.metrics.attachment import score
from swiftjax.support.machine import has_bfloat16

_CORPUS_WORDS = 32_000
_SLOW_SHARE = 0.05
_SPACY_LAS = 82.0
"""The dev LAS of a spaCy model trained on EWT. docs/speed.md says where it comes from."""


def _las(gold: Path, model: str, precision: str) -> float:
    """Return a model's LAS on the gold words of a CoNLL-U file."""
    trees = list(read_trees(gold))
    parses = swiftjax.load(model, precision=precision).parse([tree.forms for tree in trees])
    return round(score(zip(trees, parses, strict=True)).las, 2)


def models(setting: Setting, rounds: int) -> dict[str, Any]:
    """Time `table` beside spaCy, and score the dev set. Results are named `model, precision`."""
    (dev,) = setting.treebank.glob("*dev.conllu")
    jobs = {"spaCy": setting.spacy_on_corpus(_CORPUS_WORDS)}
    las = {}
    for model in setting.models:
        for precision in ("float32", "bfloat16") if has_bfloat16() else ("float32",):
            name = f"{model}, {precision}"
            share = _SLOW_SHARE if model == SLOW_MODEL else 1
            jobs[name] = Job(partial(table, model, precision), share=share)
            with Worker(2) as worker:
                las[name] = worker.call(_las, dev, model, precision)
    timings = setting.paired(jobs, [setting.workload("corpus", _CORPUS_WORDS)], rounds)
    return {**timings, "las": las}


def plot(results: dict[str, Any], path: Path) -> None:
    """Draw LAS against speed, for the README."""
    from matplotlib.figure import Figure

    points = {
        name: (words_per_second(results["corpus"][name]), las)
        for name, las in results["las"].items()
    }
    figure = Figure(figsize=(7.6, 3.2), layout="constrained")
    axes = figure.subplots()
    for precision, fill in (("float32", "C0"), ("bfloat16", "white")):
        own = [point for name, point in points.items() if name.endswith(precision)]
        if own:
            speeds, scores = zip(*own, strict=True)
            axes.scatter(
                speeds, scores, s=50, facecolor=fill, edgecolor="C0", zorder=2, label=precision
            )
    spacy = words_per_second(results["corpus"]["spaCy"]), _SPACY_LAS
    axes.scatter(*spacy, s=50, color="C7", zorder=2)
    labels = {"spaCy (LAS of a model trained on EWT)": spacy}
    for name, point in points.items():
        model, precision = name.rsplit(", ", 1)
        if precision == "float32":
            labels[model] = point
    for label, point in labels.items():
        axes.annotate(label, point, xytext=(0, 8), textcoords="offset points", ha="center")
    axes.set(xscale="log", xlim=(300, 10**6), ymargin=0.15, ylabel="LAS on English EWT, dev")
    axes.set_xlabel("Words per second from raw text to a full analysis, on one core")
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.legend(loc="lower left")
    axes.grid(alpha=0.3)
    figure.savefig(path, dpi=110)
