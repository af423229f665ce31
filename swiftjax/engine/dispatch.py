"""Own the devices, and answer the requests of the host's steps."""

import logging
import threading
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from queue import LifoQueue
from typing import Any

import jax
import numpy as np
from jaxtyping import Array

from swiftjax.engine.client import Arrays, Asking, DeviceRequest, Found, widest
from swiftjax.engine.device_batch import DeviceBatch, empty_batch, gathered_batches
from swiftjax.engine.program_cache import run_stages
from swiftjax.engine.search import Search, Stage, Work, check_settings
from swiftjax.engine.tuning import BatchShape, Tuning, prefers_bfloat16, tuning_for
from swiftjax.errors import SwiftjaxError
from swiftjax.model.adapters import merged
from swiftjax.storage.models import Model
from swiftjax.support.allocator import keep_some_freed_memory
from swiftjax.support.machine import core_count, is_out_of_memory
from swiftjax.support.ordered_map import ordered_map, stop_if_abandoned
from swiftjax.support.waiting import waiting
from swiftjax.support.routines import LocalRoutine, Routine

log = logging.getLogger(__name__)
_moved = jax.jit(lambda _anchor, *arrays: arrays, keep_unused=True)


class Engine:
    """Threads may share one."""

    def __init__(
        self,
        model: Model,
        batch_words: int | None = None,
        precision: str = "auto",
        devices: Sequence[Any] = (),
    ) -> None:
        check_settings(precision=precision, batch_words=batch_words)
        keep_some_freed_memory()
        model = merged(model)
        self.model, self.precision = model, precision
        self.devices = devices = devices or jax.local_devices()
        self.streams = max(core_count(), len(devices))
        self.tuning = tuning_for(model, devices[0], batch_words, precision)
        self.bfloat16 = precision == "bfloat16" or (
            precision == "auto" and prefers_bfloat16(model, devices[0].platform)
        )
        self._anchors = [jax.device_put(np.int32(0), device) for device in devices]
        self._weights: dict[tuple[str, bool], list[dict[str, Array]]] = {}
        self._placing = threading.Lock()
        # A stream borrows a device for a batch. Two may share an accelerator, so that it need not wait
        # for the host, but more would only fill its memory. Last in, first out, so small jobs use one.
        self._idle: LifoQueue[int] = LifoQueue()
        for loan in reversed(range(min(self.streams, 2 * len(devices)))):
            self._idle.put(loan % len(devices))

    def search(self, beam: int = 1, length_normalize: bool = False) -> Search:
        check_settings(beam=beam)
        normalizes = bool(length_normalize) and beam > 1
        return Search(int(beam), normalizes, self.tuning.unroll, self.bfloat16)

    def complete(self, steps: Asking[Found]) -> Found:
        """Run some of a client's steps in this thread."""
        found: Found = self.serve([LocalRoutine(steps)])[0]
        return found

    def serve(self, routines: Sequence[Routine]) -> list[Any]:
        """Advance routines side by side, so that they share batches. Return what else each gives."""
        latest = [routine.receive() for routine in routines]
        while True:
            alike = defaultdict(list)
            for number, request in enumerate(latest):
                if isinstance(request, DeviceRequest):
                    alike[request.works, request.tuning].append(number)
            if not alike:
                return latest
            for numbers in alike.values():
                with waiting("Parsing"):
                    answers = self._answers([latest[number] for number in numbers])
                for number, answer in zip(numbers, answers, strict=True):
                    routines[number].send(answer)
            for number in chain(*alike.values()):
                latest[number] = routines[number].receive()

    def warm_up(self, works: Sequence[Work], longest: int, feature_count: int) -> None:
        """Run an empty batch of every shape that sentences of up to `longest` slots can take."""
        tuning, keeps = self.tuning, any("kept" in one.inputs for one in works[0].stages)
        times = tuning.row_lengths[: np.searchsorted(tuning.row_lengths, longest) + 1]
        shapes = [shape for time in times for shape in tuning.shapes(time, widest(works))]
        shapes += [BatchShape(1, time) for time in tuning.single_rows]

        def run_all(device: int) -> None:
            for shape in shapes:
                for size in tuning.table_sizes(shape):
                    stop_if_abandoned()
                    self.launch(empty_batch(shape, size, feature_count, keeps), works, device)

        list(ordered_map(run_all, range(len(self.devices)), self.streams))

    def launch(self, batch: DeviceBatch, works: Sequence[Work], device: int = 0) -> list[Arrays]:
        """Run a batch on one of the devices. A stage that two works have runs once."""
        # This is far quicker than `device_put`. The anchor only names the device.
        moved = _moved(self._anchors[device], *batch)
        inputs = dict(zip(batch._fields, moved, strict=True))
        weights_of = partial(self._weights_on, device)
        return run_stages(self.model, works, weights_of, inputs, self.devices[device])

    def _weights_on(self, device: int, stage: Stage) -> dict[str, Array]:
        with self._placing:
            if (key := (stage.name, stage.bfloat16)) not in self._weights:
                first = jax.device_put(stage.weights(self.model), self.devices[0])
                # On a CPU these are views of JAX's own aligned arrays, so all cores share one copy.
                views = jax.tree.map(np.asarray, first) if self.devices[1:] else None
                others = [jax.device_put(views, one) for one in self.devices[1:]]
                self._weights[key] = [first, *others]
        return self._weights[key][device]

    def _answers(self, requests: Sequence[DeviceRequest]) -> Sequence[Tuning | list[list[Arrays]]]:
        """Ask for smaller batches if the device runs out of memory, and keep them if that helped."""
        works, tuning, _ = requests[0]
        if tuning.batch_words > self.tuning.batch_words:
            return [self.tuning] * len(requests)
        parts, results = [part for request in requests for part in request.batches], {}
        for batch, rows in gathered_batches(parts, tuning, widest(works)):
            stop_if_abandoned()
            device = self._idle.get()
            try:
                found = self.launch(batch, works, device)
            except Exception as error:
                if is_out_of_memory(error):
                    return [_smaller(tuning, batch)] * len(requests)
                raise
            finally:
                self._idle.put(device)
            for part, own in rows.items():
                results[part] = [
                    {name: array[..., own, :] for name, array in some.items()} for some in found
                ]
        if tuning.batch_words < self.tuning.batch_words:
            self.tuning = tuning
        in_order = map(results.pop, range(len(parts)))
        return [[next(in_order) for _ in request.batches] for request in requests]


def _smaller(tuning: Tuning, failed: DeviceBatch) -> Tuning:
    if failed.shape.rows == 1:
        raise SwiftjaxError(
            "the device ran out of memory even with the smallest batch; "
            "free some, or use a narrower beam or a smaller model"
        ) from None
    tuning = replace(tuning, batch_words=max(1, tuning.batch_words // 4))
    log.warning(f"Out of memory. Trying batches of {tuning.batch_words:,} words.")
    return tuning
