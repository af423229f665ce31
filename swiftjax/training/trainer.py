"""The training loop."""

import logging
import math
import time
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import jax
from jax.experimental import multihost_utils
from tqdm import tqdm

from swiftjax.errors import SwiftjaxError
from swiftjax.features.vectors import read_vectors
from swiftjax.inference.confidence import CALIBRATION, calibrate
from swiftjax.inference.engine.dispatch import Engine
from swiftjax.inference.parser import Parser
from swiftjax.metrics.attachment import Scores, score
from swiftjax.model.storage import WEIGHTS, Model, load_model, save_model
from swiftjax.support.runtime import together
from swiftjax.training.data.batches import Batches
from swiftjax.training.data.examples import make_examples
from swiftjax.training.data.selection import read_splits, usable_trees
from swiftjax.training.initial_model import continued_model, new_model
from swiftjax.training.learner import Learner
from swiftjax.training.runs import checkpoints
from swiftjax.training.runs.curves import Curves
from swiftjax.training.runs.request import SAMPLE
from swiftjax.training.runs.run import CHECKPOINTS, TENSORBOARD, Run
from swiftjax.trees.sentence import Sentence

log = logging.getLogger(__name__)


def train(run: Run, calibrates: bool = True, tensorboard: bool = False) -> Path:
    """Train, or go on training, and return the folder with the best model."""
    config, is_first = run.config, jax.process_index() == 0
    local_count = run.devices or jax.local_device_count()
    devices = _choose_devices(local_count)
    curves = Curves(run.folder / TENSORBOARD) if tensorboard and is_first else None
    if run.data.train == [SAMPLE]:
        log.info(
            "Using the tiny bundled sample. For a useful model, give a UD treebank: --treebank DIR"
        )
    trees, dev = read_splits(run.data.train, run.data.dev)
    vectors = read_vectors(run.data.vectors, config.embedding_size) if run.data.vectors else None
    trees, derivations = usable_trees(config, trees)
    if config.encoder and any((run.folder / CHECKPOINTS).glob("epoch-*")):
        model = load_model(run.folder)  # The pretrained files may since have gone, or changed.
    elif run.data.init:
        model = continued_model(config, trees, load_model(run.data.init))
    else:
        model = new_model(config, trees, vectors)
    examples = make_examples(trees, derivations, model.vocabulary)
    del trees, derivations, vectors
    batches = Batches(examples, config, len(devices))
    learner = Learner(model, batches, devices)

    history: checkpoints.History = []
    if jax.process_count() > 1:
        # All have now inspected the folder. This also connects them, before compiles set them apart.
        multihost_utils.sync_global_devices("ready")
    with run.claimed(local_count) if is_first else nullcontext():
        if saved := checkpoints.load_latest(run.folder / CHECKPOINTS, learner.snapshot()):
            learner.restore(saved[0])
            history = saved[1]
            log.info(f"Resuming {run.folder} after epoch {len(history)}.")
        elif (run.folder / WEIGHTS).exists() and load_model(run.folder).measures["epoch"] > 1:
            raise SwiftjaxError(
                f"{run.folder}: its checkpoint is gone; starting over would lose its model"
            )
        if curves:
            curves.extend(history)
        for epoch in range(len(history), config.epochs):
            started = time.perf_counter()
            loss = _train_epoch(learner, batches, epoch) / examples.lengths.sum()
            model = replace(model, weights=learner.weights())
            scores = dev_scores(model, dev)
            seconds = round(time.perf_counter() - started, 1)
            history.append({"epoch": epoch + 1, "loss": loss, **vars(scores), "seconds": seconds})
            # The checkpoint follows the model, so a kill between the two only repeats the epoch.
            if is_first:
                _report_epoch(run, model, history)
            if curves:
                curves.extend(history)
            checkpoints.save(run.folder / CHECKPOINTS, learner.snapshot(), history)
        with together("finishing"):
            if is_first:
                _finish(run, dev, calibrates)
    return run.folder


def is_finished(folder: Path) -> bool:
    """Tell whether a run got as far as its last step, `_finish`."""
    return (folder / WEIGHTS).exists() and "bfloat16_las_cost" in load_model(folder).measures


def dev_scores(model: Model, dev: Sequence[Sentence], precision: str = "float32") -> Scores:
    parser = Parser(model, precision=precision, devices=jax.local_devices()[:1])
    parses = parser.parse((tree.forms for tree in dev), model.config.own_beam)
    return score(zip(dev, parses, strict=True))


def _choose_devices(local_count: int) -> list[Any]:
    if local_count > jax.local_device_count():
        raise SwiftjaxError(
            f"{local_count} devices are wanted, of {jax.local_device_count()}; set --devices"
        )
    return [
        device
        for process in range(jax.process_count())
        for device in jax.local_devices(process)[:local_count]
    ]


def _train_epoch(learner: Learner, batches: Batches, epoch: int) -> float:
    """Return the summed loss."""
    total = 0.0
    pending: Any = 0.0
    hide_bar = True if jax.process_index() else None
    for layout in tqdm(
        batches.plan(epoch), f"epoch {epoch + 1}", unit="batch", leave=False, disable=hide_bar
    ):
        # Reading the loss one step late lets the host build a batch while the devices work.
        previous, pending = pending, learner.learn(layout)
        total += float(previous)
    total += float(pending)
    if not math.isfinite(total):
        raise SwiftjaxError(
            f"training diverged in epoch {epoch + 1}; try a new run with a lower --learning-rate"
        )
    return total


def _report_epoch(run: Run, model: Model, history: checkpoints.History) -> None:
    """Log the latest epoch, and save its model if it is the best so far."""
    latest = history[-1]
    is_best = latest is max(history, key=lambda epoch: epoch["las"])
    if is_best:
        measures = {
            "epoch": latest["epoch"],
            "dev": {name: latest[name] for name in ("words", "uas", "las", "upos")},
        }
        save_model(replace(model, measures=measures), run.folder)
    run.write_metrics(history)
    line = "epoch {epoch:3}  loss {loss:6.3f}  dev UAS {uas:5.2f}  LAS {las:5.2f}  UPOS {upos:5.2f}"
    log.info(f"{line.format(**latest)}  {latest['seconds']:.0f} s" + "  (best)" * is_best)


def _finish(run: Run, dev: Sequence[Sentence], calibrates: bool) -> None:
    """Fit the best model's confidence, and measure the cost that decides if it may use bfloat16."""
    best = load_model(run.folder)
    las = best.measures["dev"]["las"]
    measures = best.measures | {"bfloat16_las_cost": las - dev_scores(best, dev, "bfloat16").las}
    if calibrates:
        engine = Engine(best, precision="float32", devices=jax.local_devices()[:1])
        measures[CALIBRATION] = calibrate(engine, dev)
    save_model(replace(best, measures=measures), run.folder)
    log.info(f"Kept epoch {best.measures['epoch']}, with dev LAS {las:.2f}.")
    beam = f" --beam {best.config.own_beam}" * (best.config.own_beam > 1)
    log.info(f"Use it with: swiftjax parse --model {run.folder}{beam} FILE")
