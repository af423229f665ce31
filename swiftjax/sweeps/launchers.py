"""Run a sweep's tasks in worker processes, which live on and so keep their compiled programs.

A launcher is a generator. About once a second it yields the tasks that have ended since it last
did, so that its caller can show progress. This file has the one for this machine.
"""

import os
import sys
import threading
import traceback
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from queue import Empty, SimpleQueue

from swiftjax.errors import SwiftjaxError
from swiftjax.support.accelerators import Accelerators
from swiftjax.support.allocator import keep_all_freed_memory
from swiftjax.support.machine import (
    allowed_cores,
    core_count,
    limit_cores,
    take_gpu_memory_as_needed,
)
from swiftjax.support.reporting import reporting
from swiftjax.support.workers import Worker

_COMMAND = "swiftjax sweep"


@dataclass(frozen=True)
class SweepTask:
    """A picklable function to run in a worker, and the file that takes what it prints."""

    function: Callable[[], None]
    log: Path
    family: object = None
    """Tasks of one family share their compiled programs."""
    is_small: bool = True
    """Whether it runs on one thread. XLA's rounding depends on how many threads share a sum."""
    folder: Path = field(default_factory=Path.cwd)
    """The working directory, which its paths may be relative to."""


Finished = tuple[int, str | None]
"""A task's index in the list, and why it failed, if it did."""


def run_locally(
    tasks: Sequence[SweepTask], at_once: int, accelerators: Accelerators
) -> Iterator[list[Finished]]:
    """Run tasks in `at_once` workers, each with its share of the cores and one accelerator."""
    backlog = _Backlog(tasks)
    ended: SimpleQueue[Finished] = SimpleQueue()

    def serve(slot: _Slot) -> None:
        while (number := backlog.next_for(slot.index)) is not None:
            ended.put((number, slot.run(tasks[number])))
        slot.close()

    slots = [_Slot(index, at_once, accelerators.environment(index)) for index in range(at_once)]
    threads = [threading.Thread(target=serve, args=[slot]) for slot in slots]
    for thread in threads:
        thread.start()
    try:
        left = len(tasks)
        while left:
            try:
                finished = [ended.get(timeout=1)]
            except Empty:
                finished = []
            left -= len(finished)
            yield finished
    finally:
        backlog.clear()
        for slot, thread in zip(slots, threads, strict=True):
            slot.close()
            thread.join()


def run_in(worker: Worker, task: SweepTask, cores: int | None = None) -> str | None:
    """Run a task in a worker, on at most so many cores. Return why it failed, or None."""
    try:
        fault = worker.call(_run_here, task, 1 if task.is_small else cores)
    except SwiftjaxError as error:  # The worker has died.
        fault = str(error)
    return fault and f"{fault} (see {task.log})"


def _run_here(task: SweepTask, cores: int | None) -> str | None:
    """Do the worker's side of `run_in`."""
    if cores:
        limit_cores(cores)
    take_gpu_memory_as_needed()
    keep_all_freed_memory()
    try:
        with reporting(_COMMAND):
            os.chdir(task.folder)
            with task.log.open("ab") as log:
                os.dup2(log.fileno(), sys.stdout.fileno())
                os.dup2(log.fileno(), sys.stderr.fileno())
            task.function()
    except SystemExit as refusal:
        print(refusal.code, file=sys.stderr)
        return str(refusal.code).removeprefix(f"{_COMMAND}: ")
    except Exception as error:
        traceback.print_exc()
        return f"{type(error).__name__}: {error}".splitlines()[0]
    return None


class _Backlog:
    """The tasks yet to start. They go in order, but a family stays with the slot that compiled for it."""

    def __init__(self, tasks: Sequence[SweepTask]) -> None:
        self._waiting = {number: task.family for number, task in enumerate(tasks)}
        self._owners: dict[object, int] = {}
        self._lock = threading.Lock()

    def next_for(self, slot: int) -> int | None:
        """Take the first task of no other slot's family, or else the first of all."""
        with self._lock:
            if not self._waiting:
                return None
            own = [
                number
                for number, family in self._waiting.items()
                if self._owners.get(family, slot) == slot
            ]
            number = min(own or self._waiting)
            self._owners.setdefault(self._waiting.pop(number), slot)
            return number

    def clear(self) -> None:
        with self._lock:
            self._waiting.clear()


class _Slot:
    """One of `count` shares of the machine, and the worker that runs in it."""

    def __init__(self, index: int, count: int, environment: dict[str, str]) -> None:
        self.index = index
        self._environment = environment
        cores = allowed_cores()
        self._cores = cores[index::count] if len(cores) >= count else []
        # A container's quota may be less than the cores that it shows.
        self._core_limit = max(1, len(range(index, core_count(), count)))
        self._worker: Worker | None = None
        self._is_small = True
        self._is_closed = False
        self._lock = threading.Lock()

    def run(self, task: SweepTask) -> str | None:
        """Run a task, and return why it failed, or None."""
        try:
            worker = self._worker_for(task)
        except (OSError, SwiftjaxError) as error:
            return str(error)
        fault = run_in(worker, task, self._core_limit)
        if fault:  # Nothing that a failed task has spoilt may reach the next.
            worker.close()
        return fault

    def close(self) -> None:
        """End the worker, even in the middle of a task, and start no other."""
        with self._lock:
            self._is_closed = True
            if self._worker:
                self._worker.close()

    def _worker_for(self, task: SweepTask) -> Worker:
        with self._lock:
            if self._is_closed:
                raise SwiftjaxError("the sweep was stopped")
            # XLA sizes its thread pools once, so a worker takes only small tasks or only large ones.
            if self._worker and task.is_small != self._is_small:
                self._worker.close()
            if not (self._worker and self._worker.is_alive):
                self._worker = Worker(self._environment, self._cores, task.log)
                self._is_small = task.is_small
            return self._worker
