"""The training loop."""

import logging
import math
import shlex
import time
from collections.abc import Callable, Sequence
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
from swiftjax.errors import SwiftjaxError
from swiftjax.features.vectors import read_vectors
from swiftjax.formats.lexicon import read_lexicon
from swiftjax.metrics.attachment import Scores
from swiftjax.model.adapters import without_base
from swiftjax.model.registry import own_code
from swiftjax.storage import checkpoints
from swiftjax.storage.checkpoints import Position
from swiftjax.storage.models import WEIGHTS, Model, as_saved, load_model, save_model
from swiftjax.storage.runs import CHECKPOINTS, TENSORBOARD, Run
from swiftjax.support.allocator import release_freed_memory
from swiftjax.support.cluster import check_devices_can_meet, from_first, together
from swiftjax.support.waiting import waiting
from swiftjax.training.data.batches import Batches
from swiftjax.training.data.examples import make_examples
from swiftjax.training.data.selection import require_columns, usable_trees
from swiftjax.training.data.splits import (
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
from swiftjax.training.scoring import column_accuracies, dev_scores
from swiftjax.training.text_components import with_text_components
from swiftjax.trees.sentence import Sentence

_SWEEP_SECONDS = 20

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
        config, is_first = run.config, jax.process_index() == 0
    check_devices_can_meet()
    local_count = run.devices or jax.local_device_count()
    devices = _choose_devices(local_count)
    with waiting("Starting TensorBoard's writer"):
        curves = Curves(run.folder / TENSORBOARD) if tensorboard and is_first else None
    if run.data.train == [SAMPLE]:
        log.info("Using the tiny bundled sample. For a useful model, give --treebank DIR.")
    with waiting("Reading the trees"):
        earlier = seen_by_init(run.data)
        given, dev = read_splits(run.data.train, run.data.dev, earlier)
        warn_if_dev_was_seen(run.data, dev, earlier)
        require_columns(config, given)
        require_columns(config, lambda: dev)
    with waiting("Reading the vectors"):
        vectors = (
            read_vectors(run.data.vectors, config.embedding_size) if run.data.vectors else None
        )
    with waiting("Reading the trees and finding the oracle's paths"):
        trees, paths = usable_trees(config, given())
    with waiting("Building the model"):
        seen = after_training(earlier, trees, held_out=[] if run.data.dev else dev)
        model = replace(starting_model(run, trees, vectors), seen=seen)
    if run.data.lexicon:  # A fault in it should not wait for the last epoch.
        read_lexicon(run.data.lexicon, model.vocabulary.tags["upos"])
    with waiting("Building the examples"):
        examples = make_examples(trees, paths, model.vocabulary)
        del trees, paths, vectors
        batches = Batches(examples, config, len(devices))
    with waiting("Setting up the optimizer"):
        learner = Learner(model, batches, devices)
    model = without_base(model)

    if jax.process_count() > 1:
        # All have now inspected the folder. This also connects them, before compiles set them apart.
        with waiting("Waiting for the other processes"):
            multihost_utils.sync_global_devices("ready")
    with run.claimed(local_count) if is_first else nullcontext():
        best = BestModel(run.folder)
        position = _resume(run, model, learner, best)
        if is_first:
            with waiting("Saving the starting model"):
                keep_copy(run, model)
        model = replace(model, weights={})  # The learner has them.
        if curves:
            curves.extend(position.history)
        timer = SaveTimer(checkpoint_seconds)
        save = partial(_save_checkpoint, run, learner, timer)
        saved_at = time.perf_counter()
        while not _is_done(config, position.history):
            started = time.perf_counter() - position.seconds
            loss = _train_epoch(learner, batches, position, timer, save)
            words = int(examples.words.counts.sum()) * batches.passes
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
                **{name: getattr(scores, name) for name in ("uas", "las", "upos")},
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
            is_needed = len(position.history) == 1 or _is_done(config, position.history)
            if is_needed or not for_sweep or time.perf_counter() - saved_at > _SWEEP_SECONDS:
                save(position)
                saved_at = time.perf_counter()
        del learner, save
        release_freed_memory()
        with together("finishing"):
            if is_first:
                with waiting("Loading the best model"):
                    model = load_model(run.folder)
                _finish(run, with_text_components(model, run, given, dev), dev, for_sweep)
    return run.folder


def _agreed(scores: Scores) -> Scores:
    """A GPU's scores can differ between processes, and one that stopped alone would hang the rest.

    The best epoch and the last one follow from these, so process 0 decides both.
    """
    return Scores(scores.words, *from_first([scores.uas, scores.las, scores.upos]))


@waiting("Saving a checkpoint")
def _save_checkpoint(run: Run, learner: Learner, timer: SaveTimer, position: Position) -> None:
    release_freed_memory()
    checkpoints.save(run.folder / CHECKPOINTS, learner.snapshot(), position)
    timer.restart()


def _is_done(config: Config, history: checkpoints.History) -> bool:
    scores = [epoch["las"] for epoch in history]
    since_best = len(scores) - 1 - scores.index(max(scores)) if scores else 0
    return len(history) >= config.epochs or 0 < config.patience <= since_best


def is_finished(folder: Path) -> bool:
    """Tell whether a run got as far as its last step, `_finish`."""
    with suppress(SwiftjaxError):  # A missing or damaged model is for `train` to mend, or explain.
        return not {"bfloat16_las_cost", "is_finished"}.isdisjoint(load_model(folder).measures)
    return False


def _choose_devices(local_count: int) -> list[Any]:
    if local_count > jax.local_device_count():
        raise SwiftjaxError(
            f"{local_count} devices are wanted, of {jax.local_device_count()}; set --devices"
        )
    processes = map(jax.local_devices, range(jax.process_count()))
    return [device for devices in processes for device in devices[:local_count]]


@waiting("Reading the checkpoint")
def _resume(run: Run, model: Model, learner: Learner, best: BestModel) -> Position:
    """Restore the checkpoint if there is one, and find any damage before more time is spent."""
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


def _train_epoch(
    learner: Learner,
    batches: Batches,
    start: Position,
    timer: SaveTimer,
    save: Callable[[Position], None],
) -> float:
    """Train the rest of an epoch, and return the summed loss of all of it."""
    epoch, total, started = len(start.history), start.loss, time.perf_counter() - start.seconds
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

    def plus(loss: Any) -> float:
        if not math.isfinite(summed := total + float(loss)):
            raise SwiftjaxError(
                f"training diverged in epoch {epoch + 1}; try a new run with a lower --learning-rate"
            )
        return summed

    pending: Any = 0.0
    for done, layout in enumerate(bar, start.batches + 1):
        # Reading the loss one step late lets the host build a batch while the devices work.
        with waiting("Running a training step"):
            previous, pending = pending, learner.learn(layout)
            total = plus(previous)
        if done < len(plan) and timer.is_due(done, pending):
            save(Position(start.history, done, plus(pending), time.perf_counter() - started))
    with waiting("Running a training step"):
        return plus(pending)


def _report_epoch(run: Run, history: checkpoints.History, speed: float, is_best: bool) -> None:
    run.write_metrics(history)
    latest = history[-1]
    line = "epoch {epoch:3}  loss {loss:6.3f}  dev UAS {uas:5.2f}  LAS {las:5.2f}  UPOS {upos:5.2f}"
    pace = f"{speed:,.0f} words/s  {latest['seconds']:.0f} s"
    log.info(f"{line.format(**latest)}  {pace}" + "  (best)" * is_best)


def measured(model: Model, dev: Sequence[Sentence]) -> Model:
    """Add what bfloat16 costs a model that has its dev scores, and calibrate its confidence."""
    with waiting("Scoring the dev set in bfloat16"):
        cost = model.measures["dev"]["las"] - dev_scores(model, dev, "bfloat16").las
    with waiting("Calibrating the confidence"):
        measures = {"bfloat16_las_cost": cost, CALIBRATION: calibration(model, dev)}
    return replace(model, measures=model.measures | measures)


def calibration(model: Model, dev: Sequence[Sentence]) -> dict[str, Any]:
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


def _finish(run: Run, model: Model, dev: Sequence[Sentence], for_sweep: bool) -> None:
    if for_sweep:
        best = replace(model, measures=model.measures | {"is_finished": True})
    else:
        _report_columns(model, dev)
        best = measured(model, dev)
    with waiting("Saving the model"):
        save_model(best, run.folder)
    las = best.measures["dev"]["las"]
    log.info(f"Kept epoch {best.measures['epoch']}, with dev LAS {las:.2f}.")
    files = (str(code.path) for code in own_code(run.config) if code.path)
    flags = ["--model", str(run.folder), *(word for file in files for word in ("--code", file))]
    log.info(f"Use it with: swiftjax parse {shlex.join(flags)} FILE")
