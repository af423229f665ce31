"""Check the kernel launches and host waits of parsing and training on an H100 against budgets.

These are the compiler's counts, with autotuning off. They are not timings.
"""

import os
import sys
import sysconfig
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from operator import attrgetter
from pathlib import Path
from typing import Any

import jax
import numpy as np

from experiments.gpu_program import H100_BYTES, exported
from experiments.h100 import Count, compiled_for_h100
from experiments.stages import parser_on
from swiftjax import functional, systems
from swiftjax.config import PRESETS, Config
from swiftjax.engine.device import Arrays
from swiftjax.engine.device_batch import DeviceBatch, empty_batch
from swiftjax.engine.dispatch import Engine
from swiftjax.engine.search import Search, Tagging, Work
from swiftjax.engine.tuning import ACCELERATOR_UNROLL, SHORTEST, for_accelerator, unrolled
from swiftjax.formats.objects import text_chunks
from swiftjax.formats.treebank import read_trees
from swiftjax.model.columns import BLOCK
from swiftjax.storage.models import BUNDLED, load_model
from swiftjax.support.tables import Table
from swiftjax.systems.derivation import _follow_oracle
from swiftjax.training.data.batches import Batches
from swiftjax.training.data.examples import make_examples
from swiftjax.training.data.selection import usable_trees
from swiftjax.training.initial_model import new_model
from swiftjax.training.learner import Learner
from swiftjax.training.runs.request import SAMPLE

_MOVES_A_WORD = 2
"""The most moves per word that arc-swift can need.

It takes about 1.5, and a few turns more for its wide states.
"""
_FUNCTIONAL_LENGTH = 32
_TEXT = "Raw text with long sentences"
_LONG_SENTENCES = (600, *[200] * 10)
"""The lengths of the long sentences in that text."""


def training_step() -> tuple[jax.export.Exported, int]:
    """Return the program for a training step of the `fast` preset, and the words in its batch."""
    config = Config(**PRESETS["fast"], epochs=1)
    trees, derivations = usable_trees(config, list(read_trees(SAMPLE)))
    model = new_model(config, trees)
    batches = Batches(make_examples(trees, derivations, model.vocabulary), config, shards=1)
    layout = batches.plan(0)[0]
    learner = Learner(model, batches, jax.devices()[:1])
    objective = learner.step.objective._replace(unroll=ACCELERATOR_UNROLL)
    program = exported(replace(learner.step, objective=objective), *learner.arguments(layout))
    return program, layout.shape[0] * layout.shape[1]


def functional_decode() -> tuple[jax.export.Exported, int]:
    """Return the program for `functional`'s greedy decode of `en-fast`, and the words in its batch."""
    model = functional.load("en-fast", precision="bfloat16", unroll=ACCELERATOR_UNROLL)
    batch = model.featurize([["word"] * _FUNCTIONAL_LENGTH] * 4096)
    return exported(model.decode, model.params, batch), batch["mask"].size


def oracle_paths() -> tuple[jax.export.Exported, int]:
    """Return the program that follows arc-swift's oracle, and the words in its batch."""
    system = systems.get("asw")
    gold = np.zeros((256, 32), np.int32)
    states = jax.vmap(lambda n: system.init(n, 32))(gold[:, 0])
    steps = system.step_limit(32)
    return exported(lambda *given: _follow_oracle(system, *given, steps), states, gold), gold.size


@dataclass(frozen=True)
class Run:
    """The cost of one program on one batch."""

    name: str
    count: Count
    scratch: float
    """The temporary memory, in GB."""
    turns: int = 0
    """The number of turns of each loop of unknown length."""

    @property
    def launches(self) -> int:
        """The number of launches, inside loops and outside."""
        return self.count.launches + self.turns * sum(loop.launches for loop in self.count.waits)


class Counting(Engine):
    """An engine with an H100's batch shapes, which records a `Run` for each program on each batch."""

    def __init__(self) -> None:
        model = load_model(BUNDLED)
        super().__init__(model)
        self.tuning = for_accelerator(model, H100_BYTES)
        self.bfloat16 = True
        self.runs: list[Run] = []
        self._compiled: dict[object, tuple[Count, float, Any]] = {}
        self._on_cpu = Engine(model)

    def launch(self, batch: DeviceBatch, works: Sequence[Work], device: int = 0) -> list[Arrays]:
        (work,) = works
        rows, time = batch.shape
        arrays = batch._asdict()
        lengths = batch.grid[1]
        columns = int((lengths + np.arange(time))[lengths > 0].max())
        for stage in work.stages:
            inputs = [arrays[name] for name in stage.inputs]
            key = stage, *(array.shape for array in inputs)
            if key not in self._compiled:
                program = exported(stage.function(self.model), stage.weights(self.model), *inputs)
                self._compiled[key] = *compiled_for_h100(program), program.out_avals
            count, scratch, outputs = self._compiled[key]
            arrays.update(zip(stage.outputs, outputs, strict=True))
            steps = columns * (_MOVES_A_WORD if isinstance(stage, Search) else 1)
            in_a_turn = BLOCK if isinstance(stage, Tagging) else unrolled(self.tuning.unroll, time)
            turns = -(-steps // in_a_turn)
            name = f"{stage.name}, {rows:,} rows of {columns} slots"
            self.runs.append(Run(name, count, scratch, turns))
        if isinstance(work, Search):  # No count depends on the trees.
            return [{name: np.zeros(arrays[name].shape, np.int32) for name in work.outputs}]
        return [{"marks": self._marks(batch, work)}]

    def _marks(self, batch: DeviceBatch, work: Any) -> np.ndarray:
        """Run the splitter on the CPU and return its marks, since they decide the parser's batches."""
        used = batch._replace(grid=batch.grid[:, batch.grid[1, :, 0] > 0])
        marks = np.zeros(batch.shape, np.int32)
        marks[: used.shape.rows] = self._on_cpu.launch(used, [replace(work, unroll=1)])[0]["marks"]
        return marks


def web_text(words: int) -> tuple[str, int]:
    """Return a text of about so many words, and its exact number of words.

    It is the sample repeated, with a few very long sentences far apart.
    """
    trees = list(read_trees(SAMPLE))
    each = sum(map(len, trees))
    paragraph = " ".join(form for tree in trees for form in tree.forms)
    copies = [paragraph] * -(-(words - sum(_LONG_SENTENCES)) // each)
    total = len(copies) * each + sum(_LONG_SENTENCES)
    for number, length in enumerate(_LONG_SENTENCES, 1):
        listed = "We saw " + "gulls and " * (length // 2 - 2) + "terns."
        copies.insert(number * len(copies) // (len(_LONG_SENTENCES) + 1), listed)
    return "\n\n".join(copies), total


@dataclass(frozen=True)
class Budget:
    """The runs of some work, with the limits that they must keep to."""

    name: str
    runs: Sequence[Run]
    words: int
    most_per_thousand: float
    """The most launches for a thousand words."""
    most_open_loops: int
    """The most loops of unknown length, and conditionals, in one program."""

    @property
    def per_thousand(self) -> float:
        """The launches for a thousand words."""
        return 1000 * sum(run.launches for run in self.runs) / self.words

    @property
    def is_kept(self) -> bool:
        """Whether both limits hold, and no loop of unknown length has a wait inside it."""
        loops = [run.count.waits for run in self.runs]
        is_flat = not any(loop.waits for some in loops for loop in some)
        is_few = max(map(len, loops)) <= self.most_open_loops
        return is_flat and is_few and self.per_thousand <= self.most_per_thousand


def budgets() -> Iterator[Budget]:
    """Count each kind of work, and yield it with its limits."""
    engine = Counting()
    text, words = web_text(10**6)
    parser = parser_on(engine)
    lengths = parser.stream(text_chunks([text], [""]), parser.task(), attrgetter("lengths"))
    if sorted(np.concatenate([*lengths]))[-len(_LONG_SENTENCES) :] != sorted(_LONG_SENTENCES):
        sys.exit("The splitter has cut the long sentences, so they were not counted.")
    yield Budget(_TEXT, engine.runs, words, 20, 3)
    tuning = engine.tuning
    features = len(engine.model.config.features)
    for name, beam, *limits in (("Greedy", 1, 4, 1), ("Beam 8", 8, 64, 3)):
        engine.runs = []
        shape = tuning.shapes(SHORTEST, beam)[0]
        batch = empty_batch(shape, tuning.table_sizes(shape)[0], features)
        batch.grid[1, :, 0] = shape.time
        engine.launch(batch, [parser.task(beam).search])
        yield Budget(f"{name}, a full batch", engine.runs, shape.rows * shape.time, *limits)
    program, words = functional_decode()
    turns = _MOVES_A_WORD * _FUNCTIONAL_LENGTH // ACCELERATOR_UNROLL
    name = "`functional.decode`, greedy"
    yield Budget(name, [Run(name, *compiled_for_h100(program), turns)], words, 12, 1)
    for name, (program, words), most in (
        ("A training step of `fast`", training_step(), 1700),
        ("The oracle's paths", oracle_paths(), 180),
    ):
        yield Budget(name, [Run(name, *compiled_for_h100(program))], words, most, 0)


def main() -> None:
    jax.config.update("jax_platforms", "cpu")
    tools = Path(sysconfig.get_path("purelib"), "nvidia", "cu13", "bin")  # It has `ptxas`.
    os.environ["PATH"] = f"{tools}{os.pathsep}{os.environ['PATH']}"
    rows = []
    over = []
    for budget in budgets():
        if not budget.is_kept:
            over.append(budget.name)
        launches = sum(run.launches for run in budget.runs)
        waits = sum(run.turns * len(run.count.waits) for run in budget.runs)
        counts = (f"{number:,}" for number in (budget.words, launches, waits))
        scratch = max(run.scratch for run in budget.runs)
        rows.append([budget.name, *counts, f"{budget.per_thousand:,.1f}", f"{scratch:.2f}"])
        if budget.name == _TEXT:
            rows += [[f"- {run.name}", "", f"{run.launches:,}", "", "", ""] for run in budget.runs]
    header = ["Work", "Words", "Launches", "Waits", "Launches for 1,000 words", "Scratch, GB"]
    print(Table(header, rows).text())
    if over:
        sys.exit(f"Over budget: {', '.join(over)}")


if __name__ == "__main__":
    main()
