"""The training loop."""

import logging
import math
import shlex
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import jax
from jax.experimental import multihost_utils
from tqdm import tqdm

from swiftjax.config import Config
from swiftjax.engine.confidence import CALIBRATION, calibrate
from swiftjax.engine.dispatch import Engine
from swiftjax.engine.tuning import is_large
from swiftjax.errors import SwiftjaxError
from swiftjax.features.vectors import read_vectors
from swiftjax.features.vocabulary import learnt_columns
from swiftjax.formats.lexicon import read_lexicon
from swiftjax.metrics.attachment import Scores
from swiftjax.model.adapters import without_base
from swiftjax.model.registry import own_code
from swiftjax.splitter.special_cases import users_special_cases
from swiftjax.storage import checkpoints
from swiftjax.storage.checkpoints import Position
from swiftjax.storage.models import WEIGHTS, Model, SeenSentences, as_saved, load_model, save_model
from swiftjax.storage.runs import CHECKPOINTS, TENSORBOARD, Run
from swiftjax.support.allocator import release_freed_memory
from swiftjax.support.cluster import check_devices_can_meet, from_first, together
from swiftjax.support.machine import core_count
from swiftjax.support.ordered_map import ordered_map
from swiftjax.support.runtime import default_cpu_devices
from swiftjax.support.waiting import waiting
from swiftjax.training.data.batches import Batches, Layout
from swiftjax.training.data.examples import make_examples
from swiftjax.training.data.selection import require_columns, usable_trees
from swiftjax.training.data.splits import (
    Trees,
    after_training,
    read_splits,
    seen_by_init,
    warn_if_dev_was_seen,
)
from swiftjax.training.learner import Learner
from swiftjax.training.runs import CHECKPOINT_SECONDS
from swiftjax.training.runs.best_model import BestModel
from swiftjax.training.runs.curves import Curves
from swiftjax.training.runs.request import SAMPLE
from swiftjax.training.runs.save_timer import SaveTimer
from swiftjax.training.runs.starting_model import keep_copy, starting_model
from swiftjax.training.scoring import column_accuracies, dev_scores, parse_gold_words
from swiftjax.training.text_components import new_splitter, with_text_components
from swiftjax.trees.sentence import Sentence

_SWEEP_SECONDS = 20
"""The least time between the checkpoints that a sweep writes after epochs."""
_MOST_COMPILES_AT_ONCE = 2
"""Each takes some hundreds of megabytes."""

log = logging.getLogger(__name__)


def train(
    run: Run,
    for_sweep: bool = False,
    tensorboard: bool = False,
    checkpoint_seconds: float = CHECKPOINT_SECONDS,
) -> Path:
    """Train, or go on training, and return the folder with the best model.

    A model `for_sweep` is not measured for confidence or for bfloat16, which cost compiles.
    """
    with waiting("Starting the devices"):
        is_first = jax.process_index() == 0
    check_devices_can_meet()
    local_count = run.devices or _default_device_count(run.config)
    devices = _choose_devices(local_count)
    with waiting("Starting TensorBoard's writer"):
        curves = Curves(run.folder / TENSORBOARD) if tensorboard and is_first else None
    trees, dev, earlier = _read_trees(run)
    model, batches = _prepare(run, trees, dev, earlier, len(devices))
    with waiting("Setting up the optimizer"):
        learner = Learner(model, batches, devices)
    model = without_base(model)

    if jax.process_count() > 1:
        # All have now inspected the folder. This also connects them, before compiles set them apart.
        with waiting("Waiting for the other processes"):
            multihost_utils.sync_global_devices("ready")
    with (
        run.claimed(local_count) if is_first else nullcontext(),
        checkpoints.saving(run.folder / CHECKPOINTS) as write,
    ):
        best = BestModel(run.folder)
        position = _resume(run, model, learner, best)
        if is_first:
            with waiting("Saving the starting model"):
                keep_copy(run, model)
        if not _is_done(run.config, position.history):
            _compile_ahead(model, learner, batches.plan(len(position.history)), dev)
        model = replace(model, weights={})  # The learner has them.
        if curves:
            curves.extend(position.history)
        timer = SaveTimer(checkpoint_seconds)
        save = partial(_save_checkpoint, write, learner, timer)
        saved_at = time.perf_counter()
        while not _is_done(run.config, position.history):
            started = time.perf_counter() - position.seconds
            loss = _train_epoch(learner, batches, position, timer, save)
            words = int(batches.examples.words.counts.sum()) * batches.passes
            speed = words / (time.perf_counter() - started)
            with waiting("Scoring the dev set"):
                release_freed_memory()
                learnt = as_saved(replace(model, weights=learner.weights()))
                scores = _agreed(dev_scores(learnt, dev))
            epoch = {
                "epoch": len(position.history) + 1,
                "loss": loss / words,
                "train_words": words,
                "dev_words": scores.words,
                "uas": scores.uas,
                "las": scores.las,
                "upos": scores.upos,
                "seconds": round(time.perf_counter() - started, 1),
            }
            position = Position([*position.history, epoch])
            # The checkpoint follows the model, so a kill between the two only repeats some work.
            with waiting("Saving the model"):
                is_best = best.offer(learnt, epoch)
            del learnt
            if is_first:
                _report_epoch(run, position.history, speed, is_best)
            if curves:
                curves.extend(position.history)
            # A sweep's epochs may take no longer than a checkpoint does.
            is_needed = len(position.history) == 1 or _is_done(run.config, position.history)
            if is_needed or not for_sweep or time.perf_counter() - saved_at > _SWEEP_SECONDS:
                save(position)
                saved_at = time.perf_counter()
        del learner, save
        release_freed_memory()
        with together("finishing"):
            if is_first:
                with waiting("Loading the best model"):
                    model = load_model(run.folder)
                _finish(run, model, trees, dev, for_sweep)
    return run.folder


def _read_trees(run: Run) -> tuple[Trees, list[Sentence], SeenSentences | None]:
    """Return the training trees, the dev trees, and what any `--init` model has seen."""
    if run.data.train == [SAMPLE]:
        log.info("Using the tiny bundled sample. For a useful model, give --treebank DIR.")
    with waiting("Reading the trees"):
        earlier = seen_by_init(run.data)
        trees, dev = read_splits(run.data.train, run.data.dev, earlier)
        warn_if_dev_was_seen(run.data, dev, earlier)
        require_columns(run.config, trees)
        require_columns(run.config, lambda: dev)
    return trees, dev, earlier


def _prepare(
    run: Run, trees: Trees, dev: Sequence[Sentence], earlier: SeenSentences | None, shards: int
) -> tuple[Model, Batches]:
    """Return the model to start from, and the training trees as its batches."""
    vectors = None
    if run.data.vectors:
        with waiting("Reading the vectors"):
            vectors = read_vectors(run.data.vectors, run.config.embedding_size)
    with waiting("Reading the trees and finding the oracle's paths"):
        usable, paths = usable_trees(run.config, trees())
    with waiting("Building the model"):
        if run.data.init:  # New trees that lack a column must not make the model forget it.
            usable.coverage.expect(learnt_columns(load_model(run.data.init).vocabulary))
        seen = after_training(earlier, usable, held_out=[] if run.data.dev else dev)
        model = replace(starting_model(run, usable, vectors), seen=seen)
    if run.data.lexicon:  # A fault in these files should not wait for the last epoch.
        read_lexicon(run.data.lexicon, model.vocabulary.tags["upos"])
    if run.data.special_cases:
        users_special_cases(run.data.special_cases, model)
    with waiting("Building the examples"):
        examples = make_examples(usable, paths, model.vocabulary)
        return model, Batches(examples, run.config, shards)


def _agreed(scores: Scores) -> Scores:
    """Return process 0's scores, which decide the best epoch and the last one.

    A GPU's scores can differ between processes, and one that stopped alone would hang the rest.
    """
    return Scores(scores.words, *from_first([scores.uas, scores.las, scores.upos]))


@waiting("Saving a checkpoint")
def _save_checkpoint(
    write: Callable[[Any, Position], None], learner: Learner, timer: SaveTimer, position: Position
) -> None:
    release_freed_memory()
    write(learner.snapshot(), position)
    timer.restart()


def _is_done(config: Config, history: checkpoints.History) -> bool:
    """Tell whether a run has made all its epochs, or has run out of patience."""
    scores = [epoch["las"] for epoch in history]
    since_best = len(scores) - 1 - scores.index(max(scores)) if scores else 0
    return len(history) >= config.epochs or 0 < config.patience <= since_best


def is_finished(folder: Path) -> bool:
    """Tell whether a run got as far as its last step, `_finish`."""
    with suppress(SwiftjaxError):  # A missing or damaged model is for `train` to mend, or explain.
        return not {"bfloat16_las_cost", "is_finished"}.isdisjoint(load_model(folder).measures)
    return False


def _default_device_count(config: Config) -> int:
    """Return how many local devices share a batch. A CPU may have been split further, for parsing."""
    if jax.default_backend() != "cpu":
        return jax.local_device_count()
    return min(jax.local_device_count(), default_cpu_devices(bool(config.encoder)))


def _choose_devices(local_count: int) -> list[Any]:
    """Return the first `local_count` devices of every process."""
    if local_count > jax.local_device_count():
        raise SwiftjaxError(
            f"{local_count} devices are wanted, of {jax.local_device_count()}; set --devices"
        )
    processes = map(jax.local_devices, range(jax.process_count()))
    return [device for devices in processes for device in devices[:local_count]]


@waiting("Reading the checkpoint")
def _resume(run: Run, model: Model, learner: Learner, best: BestModel) -> Position:
    """Restore the checkpoint if there is one, and return how far the run has come.

    Any damage is found here, before more time is spent.
    """
    if (path := checkpoints.latest(run.folder / CHECKPOINTS)) is None:
        best.check_may_start_over(model)
        return Position()
    try:
        progress, position = checkpoints.load(path, learner.snapshot())
    except SwiftjaxError as error:
        way_on = "remove it to start over"
        if (run.folder / WEIGHTS).exists():
            way_on = f"go on from the best model, in a new run with --init {run.folder}"
        raise SwiftjaxError(f"{error}; restore it from a copy, or {way_on}") from None
    learner.restore(progress)
    best.resume(replace(model, weights=learner.weights()), position)
    log.info(f"Resuming {run.folder} after {position}.")
    return position


@waiting("Compiling the training step")
def _compile_ahead(
    model: Model, learner: Learner, plan: Sequence[Layout], dev: Sequence[Sentence]
) -> None:
    """Compile a small model's steps, and the programs that score it, on several cores at once."""
    threads = min(core_count(), _MOST_COMPILES_AT_ONCE)
    if threads == 1 or is_large(model):
        return
    jobs = learner.compiling_jobs(plan)
    jobs.append(partial(parse_gold_words, model, dev, tags="upos"))
    release_freed_memory()
    list(ordered_map(lambda job: job(), jobs, threads))


def _train_epoch(
    learner: Learner,
    batches: Batches,
    start: Position,
    timer: SaveTimer,
    save: Callable[[Position], None],
) -> float:
    """Train the rest of an epoch, and return the summed loss of all of it."""
    epoch = len(start.history)
    total = start.loss
    started = time.perf_counter() - start.seconds
    with waiting("Planning the batches"):
        plan = batches.plan(epoch)
    bar = tqdm(
        plan[start.batches :],
        f"epoch {epoch + 1}",
        total=len(plan),
        initial=start.batches,
        unit="batch",
        leave=False,
        disable=True if jax.process_index() else None,
    )

    def total_with(loss: Any) -> float:
        summed = total + float(loss)
        if not math.isfinite(summed):
            raise SwiftjaxError(
                f"training diverged in epoch {epoch + 1}; try a new run with a lower --learning-rate"
            )
        return summed

    pending: Any = 0.0
    for done, layout in enumerate(bar, start.batches + 1):
        # Reading the loss one step late lets the host build a batch while the devices work.
        with waiting("Running a training step"):
            previous, pending = pending, learner.learn(layout)
            total = total_with(previous)
        if done < len(plan) and timer.is_due(done, pending):
            save(Position(start.history, done, total_with(pending), time.perf_counter() - started))
    with waiting("Running a training step"):
        return total_with(pending)


def _report_epoch(run: Run, history: checkpoints.History, speed: float, is_best: bool) -> None:
    """Write the metrics log, and print the latest epoch's line."""
    run.write_metrics(history)
    latest = history[-1]
    line = "epoch {epoch:3}  loss {loss:6.3f}  dev UAS {uas:5.2f}  LAS {las:5.2f}  UPOS {upos:5.2f}"
    pace = f"{speed:,.0f} words/s  {latest['seconds']:.0f} s"
    mark = "  (best)" if is_best else ""
    log.info(f"{line.format(**latest)}  {pace}{mark}")


def measured(model: Model, dev: Sequence[Sentence], more: Sequence[Sentence] = ()) -> Model:
    """Return a model with its confidence calibrated, and the LAS that bfloat16 costs it.

    It must already have its dev scores. `more` trees make that cost less noisy than a small dev set does.
    """
    with waiting("Scoring the dev set in bfloat16"):
        trees = [*dev, *more]
        exact = dev_scores(model, trees).las if more else model.measures["dev"]["las"]
        cost = exact - dev_scores(model, trees, "bfloat16").las
    with waiting("Calibrating the confidence"):
        measures = {"bfloat16_las_cost": cost, CALIBRATION: calibration(model, dev)}
    return replace(model, measures=model.measures | measures)


def calibration(model: Model, dev: Sequence[Sentence]) -> dict[str, Any]:
    """Fit the regression that turns the beam's evidence into an arc's probability."""
    engine = Engine(model, precision="float32", devices=jax.local_devices()[:1])
    return calibrate(engine.model, engine.device, engine.search(model.config.own_beam), dev)


@waiting("Scoring the tags and lemmas")
def _report_columns(model: Model, dev: Sequence[Sentence]) -> None:
    scores = [
        f"{name.upper()} " + ("not in the dev set" if accuracy is None else f"{accuracy:.2f}")
        for name, accuracy in column_accuracies(model, dev).items()
    ]
    if scores:
        log.info(f"Dev accuracy: {', '.join(scores)}.")


def _finish(run: Run, model: Model, trees: Trees, dev: Sequence[Sentence], for_sweep: bool) -> None:
    """Measure the best model, add its text components, save it, and say how to use it."""
    # None of these steps fills two cores. The splitter begins in Python while the measures compile,
    # and is in XLA while the lemmas are learnt in Python.
    with ThreadPoolExecutor(1, "swiftjax-splitter") as beside:
        splitter = beside.submit(new_splitter, model, run, trees)
        measures = {"is_finished": True} if for_sweep else measured(model, dev).measures
        model = with_text_components(model, run, trees, dev, splitter)
    if not for_sweep:
        _report_columns(model, dev)
    best = replace(model, measures=model.measures | measures)
    with waiting("Saving the model"):
        save_model(best, run.folder)
    las = best.measures["dev"]["las"]
    log.info(f"Kept epoch {best.measures['epoch']}, with dev LAS {las:.2f}.")
    flags = ["--model", str(run.folder)]
    for code in own_code(run.config):
        if code.path:
            flags += ["--code", str(code.path)]
    log.info(f"Use it with: swiftjax parse {shlex.join(flags)} FILE")
