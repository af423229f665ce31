"""Time warm jobs and whole processes, each held to given cores. This needs Linux."""

import os
import re
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from importlib import import_module
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import psutil

_prepared: dict[tuple[Any, ...], Callable[[Path], Callable[[], object]]] = {}


def _cores(count: int) -> list[int]:
    return sorted(os.sched_getaffinity(0))[:count]


class Worker(ProcessPoolExecutor):
    """A process that stays warm between its turns. It may take swiftjax from another folder."""

    def __init__(self, core_count: int, release: Path | None = None) -> None:
        super().__init__(1, get_context("spawn"), _start, (_cores(core_count), release))

    def seconds(self, text: Path, *job: Any) -> float:
        """Time a job of `peers`, `public_jobs` or `jobs` on a file of CoNLL-U."""
        return self.submit(_time, text, job).result()

    def quickest(self, sizes: Sequence[int], text: Path, *job: Any) -> int:
        """Return the size that makes a job quickest, as its last argument. Each has two tries."""
        return min(sizes, key=lambda size: min(self.seconds(text, *job, size) for _ in range(2)))

    def call(self, name: str, *arguments: Any) -> Any:
        return self.submit(_call, name, *arguments).result()


def _start(cores: list[int], release: Path | None) -> None:
    os.sched_setaffinity(0, cores)
    if release:
        sys.path.insert(0, str(release))
        # A new process imports the script that started it, and with that today's package.
        for name in [name for name in sys.modules if name.partition(".")[0] == "swiftjax"]:
            del sys.modules[name]
        assert Path(str(import_module("swiftjax").__file__)).is_relative_to(release)


def _call(name: str, *arguments: Any) -> Any:
    modules = (
        import_module(f"experiments.bench.{one}") for one in ("peers", "public_jobs", "jobs")
    )
    return next(getattr(one, name) for one in modules if hasattr(one, name))(*arguments)


def _time(text: Path, job: tuple[Any, ...]) -> float:
    if job not in _prepared:
        _prepared[job] = _call(*job)
    work = _prepared[job](text)
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def whole_process(
    command: Sequence[str | int | Path], core_count: int, folder: Path | None = None
) -> dict[str, float]:
    """Return a command's seconds, and its peak memory with that of any workers."""
    pinned = [
        "taskset",
        "--cpu-list",
        ",".join(map(str, _cores(core_count))),
        *map(str, command),
    ]
    started = time.perf_counter()
    with subprocess.Popen(
        pinned, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, cwd=folder
    ) as process:
        peaks, has_ended = dict[int, int](), threading.Event()
        threading.Thread(target=_watch_children, args=(process.pid, peaks, has_ended)).start()
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        has_ended.set()
    if status:
        raise subprocess.CalledProcessError(status, pinned)
    return {"seconds": seconds, "megabytes": (usage.ru_maxrss + sum(peaks.values())) * 1024 / 1e6}


def _watch_children(parent: int, peaks: dict[int, int], has_ended: threading.Event) -> None:
    """Note each one's peak in KiB. Pages that they share count for each of them."""
    while not has_ended.wait(0.25):
        with suppress(OSError, psutil.Error, IndexError):
            for child in psutil.Process(parent).children():
                status = Path(f"/proc/{child.pid}/status").read_text()
                peaks[child.pid] = int(re.findall(r"VmHWM:\s*(\d+)", status)[0])
