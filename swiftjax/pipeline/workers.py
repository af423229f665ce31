"""The worker processes of a parser, each with its own copy of the model's host components."""

import threading
from collections.abc import Callable

from swiftjax.engine.device import Device
from swiftjax.pipeline.analysis import Components
from swiftjax.pipeline.numbering import ChunkStarts, Tally
from swiftjax.pipeline.piece import Piece, Plan, Processed, process
from swiftjax.support.allocator import keep_some_freed_memory
from swiftjax.support.workers import Callback, Worker

_ENVIRONMENT = {
    # A worker has one core. And each thread's own malloc arena would keep its own freed memory.
    **dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "RAYON_NUM_THREADS"), "1"),
    "MALLOC_ARENA_MAX": "1",
}


class ParseWorkers:
    """Runs `process` in whichever of several worker processes is least busy."""

    def __init__(self, count: int, components: Components) -> None:
        self._components = components
        self._calls = {Worker(_ENVIRONMENT): 0 for _ in range(count)}
        self._set_up: set[Worker] = set()
        self._setting_up = {worker: threading.Lock() for worker in self._calls}
        self._choosing = threading.Lock()

    @property
    def are_alive(self) -> bool:
        return all(worker.is_alive for worker in self._calls)

    def process(
        self, piece: Piece, plan: Plan, device: Device, advance: Callable[[Tally], ChunkStarts]
    ) -> Processed:
        """Process a piece in a worker. The device and the counter stay in this process."""
        with self._choosing:
            worker = min(self._calls, key=self._calls.__getitem__)
            self._calls[worker] += 1
        try:
            with self._setting_up[worker]:
                if worker not in self._set_up:
                    worker.call(_set_up, self._components)
                    self._set_up.add(worker)
            remote = device._replace(run_batches=Callback(device.run_batches))
            return worker.call(_process, piece, plan, remote, Callback(advance))
        finally:
            with self._choosing:
                self._calls[worker] -= 1


# The rest of this file runs in a worker.

_components: Components


def _set_up(components: Components) -> None:
    global _components
    _components = components
    keep_some_freed_memory()


def _process(
    piece: Piece, plan: Plan, device: Device, advance: Callable[[Tally], ChunkStarts]
) -> Processed:
    return process(_components, piece, plan, device, advance)
