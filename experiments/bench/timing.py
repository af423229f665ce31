"""Time warm jobs and whole processes, each held to given cores. This needs Linux."""

import os
import subprocess
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from multiprocessing import get_context
from pathlib import Path
from typing import Any

from experiments.bench import peers
from swiftjax.support.machine import allowed_cores

_prepared: dict[tuple[Any, ...], Callable[[], object]] = {}


class Worker(ProcessPoolExecutor):
    """A process that stays warm between its turns."""

    def __init__(self, core_count: int) -> None:
        super().__init__(
            1, get_context("spawn"), os.sched_setaffinity, (0, allowed_cores()[:core_count])
        )

    def seconds(self, *job: Any) -> float:
        """Time a peer, or a function of `jobs`. The first call also prepares it and warms it up."""
        return self.submit(_time, job).result()

    def call(self, name: str, *arguments: Any) -> Any:
        return self.submit(_call, name, *arguments).result()


def _call(name: str, *arguments: Any) -> Any:
    if name in peers.PEERS:
        model, path, batch = arguments
        return peers.PEERS[name](str(model)).job(list(peers.read(path)), batch)
    return getattr(import_module("experiments.bench.jobs"), name)(*arguments)


def _time(job: tuple[Any, ...]) -> float:
    if job not in _prepared:
        _prepared[job] = _call(*job)
        _prepared[job]()
    started = time.perf_counter()
    _prepared[job]()
    return time.perf_counter() - started


def whole_process(command: Sequence[str | int | Path], core_count: int) -> dict[str, float]:
    """Return a command's seconds and peak memory."""
    pinned = [
        "taskset",
        "--cpu-list",
        ",".join(map(str, allowed_cores()[:core_count])),
        *map(str, command),
    ]
    started = time.perf_counter()
    with subprocess.Popen(pinned, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise subprocess.CalledProcessError(status, pinned)
    return {"seconds": time.perf_counter() - started, "megabytes": usage.ru_maxrss * 1024 / 1e6}
