"""Time what users get on an accelerator, and check that it parses as a CPU does. Needs no network."""

import argparse
import os
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial
from itertools import chain, cycle, islice
from pathlib import Path
from typing import Any

import jax
import numpy as np

from experiments.stages import HostOnly, file_to_file, parser_on, predicted, read, stages
from swiftjax.config import PRESETS, Config
from swiftjax.engine.dispatch import Engine
from swiftjax.engine.tuning import for_accelerator, prefers_bfloat16
from swiftjax.errors import SwiftjaxError
from swiftjax.formats.treebank import as_conllu, read_trees
from swiftjax.model.adapters import ready_model
from swiftjax.storage.models import BUNDLED, Model, load_model
from swiftjax.support.files import write_json
from swiftjax.support.machine import core_count
from swiftjax.support.runtime import use_every_core
from swiftjax.training.data.batches import Batches
from swiftjax.training.data.examples import make_examples
from swiftjax.training.data.selection import usable_trees
from swiftjax.training.initial_model import new_model
from swiftjax.training.learner import Learner
from swiftjax.training.runs.request import SAMPLE
from swiftjax.trees.sentence import Sentence

LEAST_AGREEMENT = 99.0
"""The percentage of words that must be parsed as on a CPU.

Rounding differs between devices and precisions, so close decisions may flip.
"""
_SMALL_DEVICE_BYTES = 2**27
_FILE_WORDS = 2 * 10**7
"""The size of a timed input file: some 300 pieces, so that 16 cores stay busy."""
# With `epoch_updates` at 0, an epoch is one pass over the trees, so its words can be counted.
_FAST: dict[str, Any] = {**PRESETS["fast"], "epoch_updates": 0}

Row = dict[str, Any]
"""The results of one measurement."""


def warm_seconds(job: Callable[[], object]) -> float:
    """Run a job twice, and return the time of the second run, which compiles nothing."""
    job()
    started = time.perf_counter()
    job()
    return time.perf_counter() - started


@dataclass(frozen=True)
class Check:
    """The measurements of speed and agreement, on some gold trees."""

    trees: Sequence[Sentence]
    is_small: bool
    """Whether a CPU stands in for an accelerator with little memory."""

    @cached_property
    def bundled(self) -> Model:
        """The default model."""
        return load_model(BUNDLED)

    def engine(
        self, model: Model, precision: str = "auto", kind: type[Engine] = Engine, **tuning: Any
    ) -> Engine:
        """Return the engine that a user gets on this device, with any changes to its tuning."""
        engine = kind(model, precision=precision)
        if self.is_small:
            engine.tuning = for_accelerator(model, _SMALL_DEVICE_BYTES)
            engine.bfloat16 = precision == "auto" and prefers_bfloat16(model, "gpu")
        changes: Any = tuning
        engine.tuning = replace(engine.tuning, **changes)
        return engine

    def repeated(self, words: int) -> list[Sentence]:
        """Return copies of the trees with a little under so many words, and at least one of each."""
        count = int(0.98 * words * len(self.trees) / sum(map(len, self.trees)))
        return list(islice(cycle(self.trees), max(count, len(self.trees))))

    def agreement(self, beam: int, precision: str = "auto", model: Model | None = None) -> Row:
        """Compare a full batch on the device with float32 on a CPU, in heads, labels and tags."""
        engine = self.engine(model or self.bundled, precision)
        trees = self.repeated(0 if model else engine.tuning.words_at(beam))
        reference = Engine(engine.model, precision="float32", devices=jax.devices("cpu")[:1])
        ours, cpus = (
            predicted(one, read(as_conllu(some, some), one.model), one.search(beam))
            for one, some in ((engine, trees), (reference, self.trees))
        )
        pairs = (
            (ours.heads[0], cpus.heads[0]),
            (ours.labels[0], cpus.labels[0]),
            (ours.tags["upos"], cpus.tags["upos"]),
        )
        # The device parsed the trees repeatedly, and `resize` repeats the CPU's results to match.
        is_same = np.all([mine == np.resize(theirs, len(mine)) for mine, theirs in pairs], axis=0)
        return {
            "agreement": 100 * is_same.mean(),
            "uas": 100 * np.mean(ours.heads == [head for tree in trees for head in tree.heads]),
            "words": len(is_same),
            "bfloat16": engine.bfloat16,
            "tuning": asdict(engine.tuning),
        }

    def stage_speeds(self, beam: int = 1, precision: str = "auto", **tuning: int) -> Row:
        """Time each stage of a parse on a full batch."""
        engine = self.engine(self.bundled, precision, Engine, **tuning)
        trees = self.repeated(engine.tuning.words_at(beam))
        jobs, words = stages(engine, as_conllu(trees, trees), beam)
        return {"words_per_second": {name: words / warm_seconds(job) for name, job in jobs.items()}}

    def file_speed(self, source: str, output: str) -> Row:
        """Time a parse from file to file with all tags, whole and with the device's results replayed."""
        ends = cycle([" "] * 4 + ["\n\n"])
        text = "".join(" ".join(tree.forms) + next(ends) for tree in self.trees)
        data = text.encode() if source.endswith(".txt") else as_conllu(self.trees, self.trees)
        each = sum(map(len, self.trees))
        copies = 2 if self.is_small else _FILE_WORDS // each
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, source).write_bytes(data * copies)
            files = [Path(folder, source)], Path(folder, output)
            seconds = {
                name: warm_seconds(file_to_file(self.engine(self.bundled, kind=kind), *files))
                for name, kind in (("whole", Engine), ("host", HostOnly))
            }
        return {"words_per_second": {name: copies * each / time for name, time in seconds.items()}}

    def long_sentences(self) -> Row:
        """Time a large batch, with and without one sentence of 600 words and ten of 200."""
        engine = self.engine(self.bundled)
        parser = parser_on(engine)
        usual = [tree.forms for tree in self.repeated(engine.tuning.batch_words * 3 // 4)]
        long = [[*islice(cycle(chain(*usual[:100])), size)] for size in (600, *[200] * 10)]
        inputs = {"without": usual, "with": long + usual}
        jobs = {name: partial(parser.parse, sentences) for name, sentences in inputs.items()}
        return {"parse_seconds": {name: warm_seconds(job) for name, job in jobs.items()}}

    def call_times(self, **tuning: Any) -> Row:
        """Time calls from Python on raw text, from one sentence to a corpus."""
        parser = parser_on(self.engine(self.bundled, **tuning))
        sentences = [" ".join(tree.forms) for tree in self.trees]
        documents = [" ".join(sentences[n : n + 15]) for n in range(0, len(sentences), 15)]
        words = sum(map(len, self.trees))

        def milliseconds(texts: Sequence[str]) -> float:
            seconds = warm_seconds(lambda: [parser.parse_text(text) for text in texts])
            return 1000 * seconds / len(texts)

        def table_speed(copies: int) -> float:
            job = partial(parser.table, documents * copies)
            # The worker processes start once, in whichever call brings the total to their threshold.
            return copies * words / min(warm_seconds(job), warm_seconds(job))

        sizes = (1,) if self.is_small or tuning else (1, 10, 200)
        calls = {"sentence": sentences[:100], "15 sentences": documents[:50]}
        return {
            "milliseconds": {name: milliseconds(texts) for name, texts in calls.items()},
            "words_per_second": {f"table of {n * words}": table_speed(n) for n in sizes},
        }

    def accurate_speed(self) -> Row:
        """Time `en-accurate` on four full batches of given words."""
        engine = self.engine(ready_model("en-accurate", None))
        sentences = [tree.forms for tree in self.repeated(4 * engine.tuning.batch_words)]
        seconds = warm_seconds(partial(parser_on(engine).parse, sentences))
        return {"words_per_second": {"whole": sum(map(len, sentences)) / seconds}}

    def trained_agreement(self, system: str) -> Row:
        """Train briefly on the device, and compare greedy parses."""
        config = Config(**_FAST, system=system, epochs=5 if self.is_small else 20)
        model, batches, learner = _start_training(config, self.trees[:1000])
        for layout in chain.from_iterable(map(batches.plan, range(config.epochs))):
            learner.learn(layout).block_until_ready()
        return self.agreement(1, model=replace(model, weights=learner.weights()))

    def training_speed(self, batch_words: int) -> Row:
        """Time an epoch of the `fast` preset, in batches of so many words."""
        config = Config(**_FAST, batch_size=batch_words, epochs=1)
        trees = [tree for tree in self.repeated(4 * batch_words) if len(tree) <= 64]
        _, batches, learner = _start_training(config, trees)

        def epoch() -> None:
            losses = [learner.learn(layout) for layout in batches.plan(0)]
            losses[-1].item()  # Dispatch is asynchronous, so wait for the last step.

        seconds = warm_seconds(epoch)
        return {"words_per_second": {"training": sum(map(len, trees)) / seconds}}

    def plan(self, systems: Sequence[str]) -> Iterator["partial[Row]"]:
        """Yield the measurements, the most important first."""
        yield partial(self.stage_speeds)
        yield partial(self.file_speed, source="in.txt", output="out.parquet")
        yield partial(self.agreement, beam=1)
        yield partial(self.call_times)
        if not self.is_small:
            yield partial(self.call_times, small_shapes=())
            changes: list[Row] = [{"batch_words": 2**18}, {"unroll": 16}, {"unroll": 1}]
            changes += [{"precision": "float32"}, {"beam": 8}]
            yield from (partial(self.stage_speeds, **change) for change in changes)
            yield partial(self.file_speed, source="in.conllu", output="out.conllu")
            yield partial(self.agreement, beam=1, precision="float32")
            yield partial(self.agreement, beam=8)
            yield partial(self.accurate_speed)
        yield partial(self.long_sentences)
        yield partial(self.training_speed, batch_words=1024)
        if not self.is_small:
            yield partial(self.training_speed, batch_words=16384)
        yield from (partial(self.trained_agreement, system=name) for name in systems)


def _start_training(config: Config, trees: Sequence[Sentence]) -> tuple[Model, Batches, Learner]:
    """Return a new model, its training batches and its learner."""
    # Short sentences all fit one row length, so only one program is compiled.
    usable, paths = usable_trees(config, [tree for tree in trees if len(tree) <= 64])
    model = new_model(config, usable)
    batches = Batches(make_examples(usable, paths, model.vocabulary), config, shards=1)
    return model, batches, Learner(model, batches, jax.devices()[:1])


def fault_in(rows: Sequence[Row]) -> str | None:
    """Return why some results fail the check, or None if they pass."""
    if not any("agreement" in row for row in rows):
        return "The defaults were not shown to agree with the CPU."
    for row in rows:
        if row.get("agreement", 100) < LEAST_AGREEMENT:
            return f"Under {LEAST_AGREEMENT}% of the words agree with the CPU: {row}"
    return None


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--trees", type=Path, default=SAMPLE, help="the sample's are short; prefer a real dev set")
    add("--systems", nargs="*", default=["asw", "asd", "aeS", "ah", "easy-first", "attardi"])
    add("--small", action="store_true", help="try the check itself, on a CPU")
    add("--seconds", type=float, default=540, help="end after this long, with what is done by then")
    add("--out", type=Path, default=Path("gpu-check.json"))
    arguments = parser.parse_args(argv)
    started = time.perf_counter()
    os.environ.setdefault("HF_HUB_OFFLINE", "1")
    use_every_core()  # As `load` does. It also decides how a GPU's memory is taken.
    device = jax.devices()[0]
    if device.platform == "cpu" and not arguments.small:
        sys.exit(
            "JAX sees no accelerator. Install the cuda or tpu extra, or try the check with --small."
        )

    plan = list(Check(list(read_trees(arguments.trees)), arguments.small).plan(arguments.systems))
    names = [{"measure": measure.func.__name__, **measure.keywords} for measure in plan]
    about = {"device": device.device_kind, "cores": core_count(), "jax": jax.__version__}
    about |= {
        "trees": arguments.trees.name,
        "preallocate": os.getenv("XLA_PYTHON_CLIENT_PREALLOCATE"),
    }
    rows: list[Row] = []

    def save() -> None:
        write_json(arguments.out, about | {"results": rows, "missing": names[len(rows) :]})

    def say_what_is_missing() -> None:
        if missing := [" ".join(map(str, name.values())) for name in names[len(rows) :]]:
            print(f"Out of time. Not measured: {'; '.join(missing)}.", file=sys.stderr)

    def end_now() -> None:
        """End the process from the timer's thread, since a compile cannot be interrupted."""
        say_what_is_missing()
        fault = fault_in(rows)
        print(fault or "The results so far are saved.", file=sys.stderr)
        os._exit(1 if fault else 0)

    deadline = threading.Timer(arguments.seconds + 20, end_now)
    deadline.start()
    try:
        save()
        for name, measure in zip(names, plan, strict=True):
            before = time.perf_counter()
            if before - started >= arguments.seconds:
                break
            try:
                result = measure()
            except SwiftjaxError as error:  # As when an encoder or pyarrow is not at hand.
                result = {"skipped": str(error)}
            rows.append(name | result | {"seconds": round(time.perf_counter() - before, 1)})
            print(rows[-1], file=sys.stderr)
            save()
    finally:
        deadline.cancel()
    say_what_is_missing()
    if fault := fault_in(rows):
        sys.exit(fault)


if __name__ == "__main__":
    main()
