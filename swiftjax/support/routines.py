"""Run generators in other processes, where they do not share the interpreter's lock.

A worker is a fresh Python that imports only what it is sent, and never the user's script. Messages lie
in memory that the two share, and a pipe says whose turn it is.
"""

import itertools
import logging
import os
import signal
import subprocess
import sys
import threading
import weakref
from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, Protocol

from swiftjax.errors import SwiftjaxError
from swiftjax.support.allocator import keep_some_freed_memory
from swiftjax.support.machine import allowed_cores
from swiftjax.support.shared_memory import SharedMemory

Start = Callable[..., Generator[Any, Any, Any]]
"""Takes what all routines share, and then a routine's own arguments."""

_PROGRAM = (
    f"import sys; sys.path[:] = sys.argv[2:]; from {__name__} import work; work(int(sys.argv[1]))"
)
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "RAYON_NUM_THREADS"), "1")


class Routine(Protocol):
    """A generator that has been started, and may be at work elsewhere."""

    def receive(self) -> Any:
        """Wait for what it yields next, or returns."""

    def send(self, value: Any) -> None: ...


class LocalRoutine:
    """Runs in the thread that waits for it."""

    def __init__(self, generator: Generator[Any, Any, Any]) -> None:
        self._generator, self._value = generator, None

    def receive(self) -> Any:
        value, self._value = self._value, None
        return _advanced(self._generator, value)

    def send(self, value: Any) -> None:
        self._value = value


def _advanced(generator: Generator[Any, Any, Any], value: Any) -> Any:
    try:
        return generator.send(value)
    except StopIteration as end:
        return end.value


def can_start_workers() -> bool:
    """In a frozen or an embedded program, `sys.executable` is not Python."""
    return hasattr(os, "memfd_create") and Path(sys.executable or "").name.startswith("python")


class Workers:
    """They end with this object, or with this process, however that ends."""

    def __init__(self, count: int, shared: object) -> None:
        # With fewer workers than cores, two programs might both keep theirs to the same ones.
        cores = allowed_cores() if len(allowed_cores()) == count else [None] * count
        self._workers, self._lock = [_Worker(shared, core) for core in cores], threading.Lock()

    @property
    def are_alive(self) -> bool:
        return all(worker.process.poll() is None for worker in self._workers)

    def start(self, function: Start, *arguments: Any) -> Routine:
        """A routine stays with one worker, which takes up others while it waits."""
        with self._lock:
            worker = min(self._workers, key=lambda worker: len(worker.routines))
            worker.routines.add(routine := _Remote(worker, (function, *arguments)))
        return routine


class _Remote:
    _numbers = itertools.count()

    def __init__(self, worker: "_Worker", start: tuple[Any, ...]) -> None:
        self._worker, self._number = worker, next(self._numbers)
        self.send(None, start)

    def receive(self) -> Any:
        return self._latest.result()

    def send(self, value: Any, start: tuple[Any, ...] = ()) -> None:
        self._latest = self._worker.courier.submit(
            self._worker.exchange, self._number, start, value
        )

    def __del__(self) -> None:
        self._latest.cancel()
        self._worker.ended.append(self._number)


class _Worker:
    def __init__(self, shared: object, core: int | None) -> None:
        self._memory = SharedMemory(descriptor := os.memfd_create("swiftjax"))
        self._memory.put(shared)
        self._errors = open(os.memfd_create("swiftjax-errors"), "rb+", 0)  # noqa: SIM115
        # The package's own folder may be reached only through a hook, or a directory since left.
        path = [*map(os.path.abspath, sys.path), str(Path(__file__).parents[2])]
        self.process: Any = subprocess.Popen(
            [sys.executable, "-c", _PROGRAM, str(descriptor), *path],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._errors,
            pass_fds=[descriptor],
            env=os.environ | _ONE_THREAD,
            process_group=0,  # Ctrl-C is for the user's program to handle.
        )
        os.close(descriptor)
        self.routines: weakref.WeakSet[_Remote] = weakref.WeakSet()
        self.ended: list[int] = []
        self.courier = ThreadPoolExecutor(1, "swiftjax-courier")
        if core is not None:  # The two take turns, so they share a core and its cache.
            with suppress(OSError):
                os.sched_setaffinity(self.process.pid, [core])
            self.courier.submit(os.sched_setaffinity, 0, [core])
        self._is_ready = False
        weakref.finalize(self, _end, self.process, self._errors, os.getpid())

    def exchange(self, number: int, start: tuple[Any, ...], value: Any) -> Any:
        if not self._is_ready:
            self._wait()
            self._is_ready = True
        ended = [self.ended.pop() for _ in range(len(self.ended))]
        self._memory.put((number, start, value, ended))
        with suppress(BrokenPipeError):
            self.process.stdin.write(b".")
        self._wait()
        result, error, notices = self._memory.get()
        for name, level, message in notices:
            logging.getLogger(name).log(level, message)
        if error:
            raise error
        return result

    def _wait(self) -> None:
        if not self.process.stdout.read(1):
            if (status := self.process.wait()) < 0:
                fate = f"was killed by {signal.Signals(-status).name}"
                fate += ", perhaps for lack of memory" * (status == -signal.SIGKILL)
            else:
                said = os.pread(self._errors.fileno(), 2**16, 0).decode(errors="replace")
                fate = f"failed: {(said.strip().splitlines() or [status])[-1]}"
            raise SwiftjaxError(f"the worker process {self.process.pid} {fate}")


def _end(process: Any, errors: Any, owner: int) -> None:
    if os.getpid() == owner:  # And not a fork of it.
        with process, errors:
            process.kill()


class _Notices(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.lines: list[tuple[str, int, str]] = []

    def emit(self, record: logging.LogRecord) -> None:
        self.lines.append((record.name, record.levelno, record.getMessage()))


def work(descriptor: int) -> None:
    """Be a worker until the parent's pipe closes."""
    memory, done, notices = SharedMemory(descriptor), os.dup(1), _Notices()
    os.dup2(2, 1)  # A stray print must not pass for a signal.
    logging.root.addHandler(notices)
    keep_some_freed_memory()
    shared, routines = memory.get(), dict[int, Any]()
    while os.write(done, b".") and os.read(0, 1):
        try:
            number, start, value, ended = memory.get()
            if start:
                routines[number] = start[0](shared, *start[1:])
            routine = routines[number]
            for old in ended:  # It may be among them.
                routines.pop(old, None)
            memory.put((_advanced(routine, value), None, notices.lines))
        except Exception as error:
            memory.put((None, error, notices.lines))
        notices.lines.clear()
