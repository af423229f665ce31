"""Check that the accelerator parses as the CPU does, then measure its throughput. Needs no network."""

import argparse
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, cycle, islice
from pathlib import Path
from typing import Any

import jax
import numpy as np

from swiftjax.config import Config
from swiftjax.corpus.treebank import read_trees
from swiftjax.inference.bulk.pipeline import Pipeline
from swiftjax.inference.bulk.sources import Source
from swiftjax.inference.engine.dispatch import Engine
from swiftjax.inference.task import Task
from swiftjax.model.storage import BUNDLED, Model, load_model
from swiftjax.support.files import write_json
from swiftjax.support.spans import Spans
from swiftjax.training.data.batches import Batches
from swiftjax.training.data.examples import make_examples
from swiftjax.training.data.selection import usable_trees
from swiftjax.training.initial_model import new_model
from swiftjax.training.learner import Learner
from swiftjax.training.runs.request import SAMPLE
from swiftjax.trees.sentence import Sentence

LEAST_AGREEMENT = 99.5
"""Per cent of words. Rounding differs between devices, so a few close decisions may flip."""

Row = dict[str, Any]


def repeated(trees: Sequence[Sentence], words: int) -> list[Sentence]:
    return list(islice(cycle(trees), max(1, words * len(trees) // sum(map(len, trees)))))


def as_arrays(trees: Sequence[Sentence]) -> tuple[Spans, np.ndarray]:
    return Spans.of([form for tree in trees for form in tree.forms]), np.array(
        [len(tree) for tree in trees]
    )


def warm_seconds(job: Callable[[], object]) -> float:
    jax.block_until_ready(job())
    started = time.perf_counter()
    jax.block_until_ready(job())
    return time.perf_counter() - started


def start_training(config: Config, trees: Sequence[Sentence]) -> tuple[Model, Batches, Learner]:
    # One row length means one compile.
    trees, derivations = usable_trees(config, [tree for tree in trees if len(tree) <= 64])
    model = new_model(config, trees)
    batches = Batches(make_examples(trees, derivations, model.vocabulary), config, shards=1)
    return model, batches, Learner(model, batches, jax.devices()[:1])


def agreement(trees: Sequence[Sentence], system: str, epochs: int) -> Row:
    """Train briefly on the accelerator, and count the words that both devices parse alike."""
    trees = trees[:1000]
    model, batches, learner = start_training(Config(system=system, epochs=epochs), trees)
    for layout in chain.from_iterable(map(batches.plan, range(epochs))):
        learner.learn(layout).block_until_ready()
    model, row = replace(model, weights=learner.weights()), {}
    engines = [
        Engine(model, 2048, "float32", devices[:1])
        for devices in (jax.devices(), jax.devices("cpu"))
    ]
    gold = [head for tree in trees for head in tree.heads]
    for name, beam in (("greedy", 1), ("beam", 4)):
        ours, cpus = (
            engine.predict(*as_arrays(trees), replace(engine.search(beam), unroll=1))
            for engine in engines
        )
        row[f"{name}_agreement"] = 100 * np.mean(
            (ours.heads == cpus.heads) & (ours.labels == cpus.labels)
        )
        row[f"{name}_uas"] = 100 * np.mean(ours.heads == gold)
    return row


def training_speed(trees: Sequence[Sentence], batch_words: int) -> Row:
    trees = [tree for tree in repeated(trees, 4 * batch_words) if len(tree) <= 64]
    _, batches, learner = start_training(Config(batch_size=batch_words, epochs=1), trees)
    layouts = batches.plan(0) * 3
    seconds = warm_seconds(lambda: [learner.learn(layout) for layout in layouts])
    return {"words_per_second": 3 * sum(map(len, trees)) / seconds}


def decoding_speed(
    trees: Sequence[Sentence], batch_words: int, beam: int, unroll: int, precision: str
) -> Row:
    """Time the bundled model on one device, with its batches ready beforehand."""
    engine = Engine(load_model(BUNDLED), batch_words, precision, jax.devices()[:1])
    words, lengths = as_arrays(repeated(trees, 4 * batch_words))
    batches = jax.device_put(
        [batch for placed in engine.lay_out(words, lengths, beam) for batch in placed.batches]
    )
    search = replace(engine.search(beam), unroll=unroll)
    return {
        "words_per_second": len(words)
        / warm_seconds(lambda: [engine.launch(batch, search) for batch in batches])
    }


def file_speed(path: Path, words: int) -> Row:
    """Time the bundled model from file to file, with the default settings."""
    engine, file_words = Engine(load_model(BUNDLED)), sum(map(len, read_trees(path)))
    pipeline, copies = Pipeline(engine, Task(engine.search())), -(-words // file_words)
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "input")
        source.write_bytes((path.read_bytes() + b"\n\n") * copies)

        def job() -> None:
            with Path(folder, "output").open("wb") as output:
                list(pipeline.run(pipeline.read([Source(source)]), output))

        return {"words_per_second": copies * file_words / warm_seconds(job)}


def plan(path: Path, names: Sequence[str], small: bool) -> Iterator["partial[Row]"]:
    """Yield the measurements, the most important first."""
    trees = list(read_trees(path))
    for name in names:
        yield partial(agreement, trees, system=name, epochs=5 if small else 20)
    usual: Row = {
        "batch_words": 2048 if small else 65536,
        "beam": 1,
        "unroll": 1 if small else 4,
        "precision": "float32",
    }
    decoding = partial(decoding_speed, trees, **usual)
    yield decoding
    yield partial(file_speed, path, words=10_000 if small else 4_000_000)
    for size in [1024] if small else [1024, 8192, 32768]:
        yield partial(training_speed, trees, batch_words=size)
    changes: list[tuple[str, Any]] = [
        ("precision", "bfloat16"),
        ("batch_words", 262144),
        ("unroll", 1),
        ("beam", 8),
    ]
    changes += [("batch_words", 16384), ("unroll", 8), ("unroll", 2), ("beam", 2), ("beam", 32)]
    for setting, value in [("unroll", 2)] if small else changes:
        yield partial(decoding, **{setting: value})


def main(argv: Sequence[str] | None = None) -> None:
    started = time.perf_counter()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--trees",
        type=Path,
        default=SAMPLE,
        help="the sample's sentences are short; prefer a real dev set",
    )
    parser.add_argument(
        "--systems", nargs="+", default=["asw", "asd", "aeS", "ah", "easy-first", "attardi"]
    )
    parser.add_argument("--small", action="store_true", help="use sizes that suit a CPU")
    parser.add_argument(
        "--seconds", type=float, default=400, help="start no measurement after this long"
    )
    parser.add_argument("--out", type=Path, default=Path("gpu-check.json"))
    arguments = parser.parse_args(argv)
    device = jax.devices()[0]
    if device.platform == "cpu" and not arguments.small:
        sys.exit(
            "JAX sees no accelerator. Install the cuda or tpu extra, or try the check itself with --small."
        )

    rows: list[Row] = []
    for measure in plan(arguments.trees, arguments.systems, arguments.small):
        result = (
            measure()
            if time.perf_counter() - started < arguments.seconds
            else {"skipped": "out of time"}
        )
        rows.append({"measure": measure.func.__name__, **measure.keywords, **result})
        print(rows[-1], file=sys.stderr)
        write_json(
            arguments.out,
            {
                "device": device.device_kind,
                "jax": jax.__version__,
                "trees": arguments.trees.name,
                "results": rows,
            },
        )
    for row in rows[: len(arguments.systems)]:
        if min(row.get("greedy_agreement", 0), row.get("beam_agreement", 0)) < LEAST_AGREEMENT:
            sys.exit(
                f"{row['system']} was not shown to agree with the CPU on {LEAST_AGREEMENT}% of the words"
            )


if __name__ == "__main__":
    main()
