"""Run a sweep's jobs here, in workers that live on and so keep their compiled programs.

About once a second, a launcher yields the jobs that have ended since, so its caller can show progress.
"""

import json
import os
import subprocess
import threading
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

from swiftjax.support.accelerators import Accelerators
from swiftjax.support.machine import allowed_cores


@dataclass(frozen=True)
class Command:
    command: list[str]
    """It starts a worker on this job. A worker that is running is sent it instead."""
    log: Path
    family: object = None
    """Jobs of one family share their programs."""
    is_small: bool = True
    """A worker takes jobs of one kind, since it sizes its threads by its first."""


Finished = tuple[int, str | None]
"""A task's place in the list, and why it failed, if it did."""


def run_locally(
    tasks: Sequence[Command], at_once: int, accelerators: Accelerators
) -> Iterator[list[Finished]]:
    """Each worker has its share of the cores, and an accelerator of its own."""
    cores, backlog = allowed_cores(), _Backlog(tasks)
    ended: SimpleQueue[Finished] = SimpleQueue()

    def serve(slot: int, worker: _SweepWorker) -> None:
        while (number := backlog.next_for(slot)) is not None:
            try:
                ended.put((number, fault_of(worker.run(tasks[number]), tasks[number].log)))
            except OSError as error:
                ended.put((number, str(error)))
        worker.close()

    workers = [
        _SweepWorker(cores[slot::at_once] * (len(cores) >= at_once), accelerators.environment(slot))
        for slot in range(at_once)
    ]
    threads = [threading.Thread(target=serve, args=pair) for pair in enumerate(workers)]
    for thread in threads:
        thread.start()
    try:
        left = len(tasks)
        while left:
            some = []
            with suppress(Empty):
                some.append(ended.get(timeout=1))
            left -= len(some)
            yield some
    finally:
        backlog.clear()
        for worker, thread in zip(workers, threads, strict=True):
            worker.close()
            thread.join()


def fault_of(status: int, log: Path) -> str | None:
    if status <= 0:
        return f"killed by signal {-status} (see {log})" if status else None
    lines = log.read_text(errors="replace").strip().splitlines() or ["it gave no reason"]
    return f"{lines[-1].removeprefix('swiftjax sweep: ')} (see {log})"


class _Backlog:
    """Gives out jobs in order, but leaves a family to the worker that has compiled for it."""

    def __init__(self, tasks: Sequence[Command]) -> None:
        self._waiting = {number: task.family for number, task in enumerate(tasks)}
        self._owners: dict[object, int] = {}
        self._lock = threading.Lock()

    def next_for(self, slot: int) -> int | None:
        with self._lock:
            own = (
                n for n, family in self._waiting.items() if self._owners.get(family, slot) == slot
            )
            if (number := next(own, next(iter(self._waiting), None))) is not None:
                self._owners.setdefault(self._waiting.pop(number), slot)
            return number

    def clear(self) -> None:
        with self._lock:
            self._waiting.clear()


class _SweepWorker:
    """A job that fails ends the process, so nothing that it spoilt can reach the next."""

    def __init__(self, cores: Sequence[int], environment: dict[str, str]) -> None:
        self._cores, self._environment = ",".join(map(str, cores)), os.environ | environment
        self._process: Any = None
        self._is_closed, self._is_small, self._lock = False, True, threading.Lock()

    def run(self, task: Command) -> int:
        """Return 0, or else the status that the process ended with."""
        with self._lock:
            if self._is_closed:
                return 1
            if self._process and self._process.poll() is None and task.is_small == self._is_small:
                with suppress(BrokenPipeError):
                    self._process.stdin.write(
                        json.dumps([task.command, str(task.log)]).encode() + b"\n"
                    )
            else:
                self._start(task)
        return 0 if self._process.stdout.read(1) else self._process.wait() or 1

    def close(self) -> None:
        """The process ends when its standard input closes, however this one ends."""
        with self._lock:
            self._is_closed = True
            self._end()

    def _end(self) -> None:
        if self._process:
            self._process.stdin.close()
            self._process.wait()

    def _start(self, task: Command) -> None:
        self._end()
        self._is_small = task.is_small
        with open(task.log, "ab") as log:
            self._process = subprocess.Popen(
                [*task.command, self._cores, "lives on"],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                env=self._environment,
            )
