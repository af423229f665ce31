"""Split text in other processes, since the splitter is Python and threads would only take turns.

`multiprocessing` cannot fork beside JAX, and its other ways to start run the user's script again.
"""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import IO, Any, TypeVar, cast

Item = TypeVar("Item")
Result = TypeVar("Result")

_BYTES_BEFORE_STARTING = 2**19
"""A process takes about as long to start as this much text takes to split."""
_SERVE = "import sys; sys.path[:] = sys.argv[1:]; from swiftjax.text.workers import serve; serve()"


class Workers:
    """Each thread that calls borrows a process. They all end with this one, however it does."""

    def __init__(self, cores: int) -> None:
        self._is_useful = cores > 1 and bool(sys.executable) and not hasattr(sys, "frozen")
        self._idle: SimpleQueue[subprocess.Popen[bytes]] = SimpleQueue()
        self._bytes = 0

    def call(self, function: Callable[[Item], Result], item: Item, size: int) -> Result:
        """Return `function(item)`, for an item of about `size` bytes."""
        self._bytes += size
        if not self._is_useful or self._bytes <= _BYTES_BEFORE_STARTING or size < 2**12:
            return function(item)
        process = None
        try:
            process = self._borrow()
            _send((function, item), cast(IO[bytes], process.stdin))
            result: Result = pickle.load(cast(IO[bytes], process.stdout))
        except (OSError, EOFError, pickle.UnpicklingError):
            # Inside another program, `sys.executable` may be no Python at all.
            self._is_useful = False
            if process:
                _end(process)
            return function(item)
        self._idle.put(process)
        return result

    def _borrow(self) -> "subprocess.Popen[bytes]":
        with suppress(Empty):
            return self._idle.get_nowait()
        # In a session of its own, it is spared the terminal's Ctrl-C, and ends when its input does.
        command, pipe = [sys.executable, "-c", _SERVE, *sys.path], subprocess.PIPE
        return subprocess.Popen(command, stdin=pipe, stdout=pipe, start_new_session=True)

    def close(self) -> None:
        with suppress(Empty):
            while True:
                _end(self._idle.get_nowait())


def _end(process: "subprocess.Popen[bytes]") -> None:
    process.kill()
    with suppress(OSError):
        process.communicate()


def _send(value: Any, stream: IO[bytes]) -> None:
    pickle.dump(value, stream, pickle.HIGHEST_PROTOCOL)
    stream.flush()


def serve() -> None:
    with suppress(EOFError, pickle.UnpicklingError, BrokenPipeError):
        while True:
            function, item = pickle.load(sys.stdin.buffer)
            _send(function(item), sys.stdout.buffer)
    os._exit(0)  # Flushing a broken pipe would print an error.
