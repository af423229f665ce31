"""The engine, which owns the devices and the weights on them, and runs batches there."""

import logging
import threading
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from queue import LifoQueue
from typing import Any

import jax
import numpy as np
from jaxtyping import Array

from swiftjax.engine.device import Arrays, Device
from swiftjax.engine.device_batch import DeviceBatch, empty_batch, fitted_batches
from swiftjax.engine.program_cache import Launcher
from swiftjax.engine.search import Search, Stage, Work, check_settings, widest_beam
from swiftjax.engine.tuning import Tuning, prefers_bfloat16, tuning_for
from swiftjax.errors import SwiftjaxError
from swiftjax.model.adapters import merged
from swiftjax.storage.models import NAMED, Model, load_model
from swiftjax.support.allocator import keep_some_freed_memory
from swiftjax.support.compile_cache import MOST_PROGRAMS
from swiftjax.support.machine import core_count, is_out_of_memory
from swiftjax.support.ordered_map import ordered_map, stop_if_abandoned
from swiftjax.support.waiting import waiting

log = logging.getLogger(__name__)

_move_beside = jax.jit(lambda _anchor, *arrays: arrays, keep_unused=True)
"""Moves arrays to the device that holds the anchor. It is far quicker than `device_put`."""


class _BatchTooLargeError(Exception):
    """The device ran out of memory on a batch that has several rows, and so can be made smaller."""


class Engine:
    """Runs one model's programs on some devices, which by default are all. Threads may share it."""

    def __init__(
        self,
        model: Model,
        batch_words: int | None = None,
        precision: str = "auto",
        devices: Sequence[Any] = (),
    ) -> None:
        check_settings(precision=precision, batch_words=batch_words)
        keep_some_freed_memory()
        self.precision = precision
        self.devices = devices or jax.local_devices()
        self.streams = max(core_count(), len(self.devices))
        """How many threads it takes to keep all the cores and devices busy."""
        with _outside_any_trace():
            self.model = merged(model)
            self._anchors = [jax.device_put(np.int32(0), device) for device in self.devices]
        self.tuning = tuning_for(self.model, self.devices, batch_words, precision)
        self.bfloat16 = precision == "bfloat16" or (
            precision == "auto" and prefers_bfloat16(self.model, self.devices[0].platform)
        )
        self._weights: dict[tuple[str, bool], list[dict[str, Array]]] = {}
        self._launchers: dict[object, Launcher] = {}
        self._placing = threading.Lock()
        self._others: dict[str, Engine] = {}
        # A thread borrows a device for a batch. Two may share an accelerator, so that it need not wait
        # for the host, but more would only fill its memory. Last in, first out, so small jobs use one.
        self._idle: LifoQueue[int] = LifoQueue()
        for loan in reversed(range(min(self.streams, 2 * len(self.devices)))):
            self._idle.put(loan % len(self.devices))

    @property
    def device(self) -> Device:
        """A handle by which a thread of this process runs sentences here."""
        return Device(self.tuning, self.run_batches)

    def search(self, beam: int = 1, length_normalize: bool = False) -> Search:
        """Return the settings for a search of some width, in this engine's precision."""
        check_settings(beam=beam)
        normalizes = bool(length_normalize) and beam > 1
        return Search(int(beam), normalizes, self.tuning.unroll, self.bfloat16)

    def run_batches(
        self, works: tuple[Work, ...], batches: Sequence[DeviceBatch], language: str | None = None
    ) -> list[list[Arrays]]:
        """Run some works on some batches, and return the outputs by batch and then by work.

        If the device runs out of memory, the rows run again in smaller batches. A size that then works
        is kept for later calls. With a `language`, its fast model runs them on the same devices.
        """
        if language:
            return self._of_language(language).run_batches(works, batches)
        tuning = self.tuning
        while True:
            try:
                with waiting("Parsing"):
                    answers = self._run_in_shapes(works, batches, tuning)
            except _BatchTooLargeError:
                tuning = replace(tuning, batch_words=max(1, tuning.batch_words // 4))
                log.warning(f"Out of memory. Trying batches of {tuning.batch_words:,} words.")
            else:
                if tuning.batch_words < self.tuning.batch_words:
                    self.tuning = tuning
                return answers

    def warm_up(self, works: Sequence[Work], longest: int, feature_count: int) -> None:
        """Run an empty batch of every shape that sentences of up to `longest` slots can take."""
        tuning = self.tuning
        kept = works[0].kept_columns if isinstance(works[0], Search) else 0
        times = tuning.row_lengths[: np.searchsorted(tuning.row_lengths, longest) + 1]
        shapes = [shape for time in times for shape in tuning.shapes(time, widest_beam(works))]
        shapes += tuning.small_shapes

        def run_all(device: int) -> None:
            for shape in shapes:
                for size in tuning.table_sizes(shape):
                    stop_if_abandoned()
                    self.launch(empty_batch(shape, size, feature_count, kept), works, device)

        list(ordered_map(run_all, range(len(self.devices)), self.streams))

    def launch(self, batch: DeviceBatch, works: Sequence[Work], device: int = 0) -> list[Arrays]:
        """Run one batch on the device with this index, and return each work's outputs."""
        with _outside_any_trace():
            moved = _move_beside(self._anchors[device], *batch)
            inputs = dict(zip(batch._fields, moved, strict=True))
            key = tuple(works), batch.features.shape, batch.grid.shape, device
            if (launcher := self._launchers.get(key)) is None:
                weights_of = partial(self._weights_on, device)
                launcher = Launcher(self.model, works, weights_of, inputs, self.devices[device])
                if len(self._launchers) >= MOST_PROGRAMS * len(self.devices):
                    self._launchers = {}
                self._launchers[key] = launcher
            return launcher(inputs)

    def _of_language(self, language: str) -> "Engine":
        """Return the engine of a language's fast model, which is loaded on first use."""
        with self._placing:
            if language not in self._others:
                other = Engine(load_model(NAMED[language]), None, self.precision, self.devices)
                # All the fast models are of one size, and they take turns on the devices.
                other.tuning, other._idle = self.tuning, self._idle
                self._others[language] = other
        return self._others[language]

    def _run_in_shapes(
        self, works: tuple[Work, ...], batches: Sequence[DeviceBatch], tuning: Tuning
    ) -> list[list[Arrays]]:
        """Run the batches' rows in the shapes that a tuning allows, and give each batch its own back."""
        shares: list[list[list[Arrays]]] = [[] for _ in batches]
        for fitted, origins in fitted_batches(batches, tuning, widest_beam(works)):
            stop_if_abandoned()
            found = self._launch_on_idle_device(fitted, works)
            for origin, rows in origins:
                share = [{name: one[..., rows, :] for name, one in own.items()} for own in found]
                shares[origin].append(share)
        return [[*map(_rows_joined, zip(*own, strict=True))] for own in shares]

    def _launch_on_idle_device(self, batch: DeviceBatch, works: Sequence[Work]) -> list[Arrays]:
        device = self._idle.get()
        try:
            return self.launch(batch, works, device)
        except Exception as error:
            if not is_out_of_memory(error):
                raise
            if batch.shape.rows > 1:
                raise _BatchTooLargeError from None
            raise SwiftjaxError(
                "the device ran out of memory even with the smallest batch; "
                "free some, or use a narrower beam or a smaller model"
            ) from None
        finally:
            self._idle.put(device)

    def _weights_on(self, device: int, stage: Stage) -> dict[str, Array]:
        """Return a stage's weights on a device. The first call copies them to all the devices."""
        key = stage.name, stage.bfloat16
        with self._placing:
            if key not in self._weights:
                first = jax.device_put(stage.weights(self.model), self.devices[0])
                # On a CPU these are views of JAX's own aligned arrays, so all cores share one copy.
                views = jax.tree.map(np.asarray, first) if self.devices[1:] else None
                others = [jax.device_put(views, one) for one in self.devices[1:]]
                self._weights[key] = [first, *others]
        return self._weights[key][device]


def _outside_any_trace() -> Any:
    """Return a context in which JAX computes at once, even if the user called us inside `jax.jit`.

    Otherwise the arrays that the engine keeps would be tracers, and of no use after that call.
    """
    return jax.core.eval_context()


def _rows_joined(shares: Sequence[Arrays]) -> Arrays:
    """Return the outputs for all of a batch's rows, from those for consecutive runs of them."""
    if len(shares) == 1:
        return shares[0]
    return {name: np.concatenate([one[name] for one in shares], axis=-2) for name in shares[0]}
