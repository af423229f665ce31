"""Worker processes, in which a function can be called as if it were local.

Parses use them to get past the interpreter's lock, and sweeps to train models side by side.

The pools of `multiprocessing` and `concurrent.futures` do not fit: they import the user's script
again, cannot give each process its own environment, and do not let a running function call back.
A worker here is a fresh Python that imports only what it is sent. Messages are pickles on its
standard input and output, and it ends when that input closes, however its parent ends.
"""

import itertools
import os
import pickle
import signal
import subprocess
import sys
import threading
import weakref
from collections.abc import Callable, Collection, Mapping
from concurrent.futures import CancelledError
from contextlib import ExitStack, suppress
from pathlib import Path
from queue import SimpleQueue
from typing import IO, Any, Generic, NamedTuple, ParamSpec, TypeVar

from swiftjax.errors import SwiftjaxError

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_PROGRAM = (
    f"import sys; sys.path[:] = sys.argv[2:]; from {__name__} import serve; serve(sys.argv[1])"
)
_PIPE_BYTES = 2**20
_READY = b"swiftjax worker ready\n"
"""Ends whatever Python printed as it started, as a site's own hooks may. Messages come after it."""


class Callback(Generic[Arguments, Result]):
    """A function that always runs in this process, even when a worker is given it and calls it."""

    def __init__(self, function: Callable[Arguments, Result]) -> None:
        self._function = function

    def __call__(self, *arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        return self._function(*arguments, **keywords)

    def __reduce__(self) -> tuple[Any, ...]:
        _sent_callbacks[id(self)] = self
        return _CallbackProxy, (id(self),)


_sent_callbacks: weakref.WeakValueDictionary[int, Callback[Any, Any]] = (
    weakref.WeakValueDictionary()
)


class _Invocation(NamedTuple):
    """A message that asks the other side to run a function, or the `Callback` with an id."""

    function: Any
    arguments: tuple[Any, ...]
    keywords: dict[str, Any]


class _Outcome(NamedTuple):
    """A message with what a function returned, or the error that it raised."""

    value: Any = None
    error: BaseException | None = None

    def unwrap(self) -> Any:
        if self.error is not None:
            raise self.error
        return self.value


def can_start_workers() -> bool:
    """Tell whether `sys.executable` is Python. In a frozen or an embedded program it is not."""
    return Path(sys.executable or "").name.lower().startswith("python")


class Worker:
    """A Python process that runs functions for this one. It ends when it is closed or collected.

    `environment` is added to this process's own. `cores` are the only ones that it may run on, where
    the system allows that. What it prints is appended to `log`, or else dropped.
    """

    def __init__(
        self,
        environment: Mapping[str, str] | None = None,
        cores: Collection[int] = (),
        log: Path | None = None,
    ) -> None:
        # The package's own folder may be reached only through a hook, or a directory since left.
        path = [*map(os.path.abspath, sys.path), str(Path(__file__).parents[2])]
        with ExitStack() as opened:
            self._process: Any = subprocess.Popen(
                [sys.executable, "-c", _PROGRAM, "log" if log else "quiet", *path],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=opened.enter_context(log.open("ab")) if log else subprocess.PIPE,
                env={**os.environ, **(environment or {})},
                # Ctrl-C is for the user's program to handle, so it must not reach the worker.
                start_new_session=True,
                creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
            )
        self._end = weakref.finalize(self, _end_process, self._process, os.getpid())
        self._numbers = itertools.count()
        self._exchanging = threading.Lock()
        self._is_ready = False
        self._death: str | None = None
        for pipe in (self._process.stdin, self._process.stdout):
            _enlarge(pipe)
        if cores and hasattr(os, "sched_setaffinity"):
            with suppress(OSError):
                os.sched_setaffinity(self._process.pid, cores)

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    @property
    def exit_status(self) -> int | None:
        """None while it lives, and minus the signal's number if a signal ended it."""
        status: int | None = self._process.poll()
        return status

    def close(self) -> None:
        """Kill the process. A call that is under way then raises `SwiftjaxError`."""
        self._end()

    def call(
        self,
        function: Callable[Arguments, Result],
        *arguments: Arguments.args,
        **keywords: Arguments.kwargs,
    ) -> Result:
        """Run a picklable function in the worker, and return its result or raise its error.

        Threads may call at the same time. The worker computes for one call at a time, and takes up
        another while that one waits for a `Callback`. If the worker dies, this raises `SwiftjaxError`.
        """
        number = next(self._numbers)
        reply = self._exchange(number, _Invocation(function, arguments, keywords))
        while isinstance(reply, _Invocation):
            try:
                value = _sent_callbacks[reply.function](*reply.arguments, **reply.keywords)
            except Exception:
                with suppress(SwiftjaxError):  # The function unwinds, and so frees its memory.
                    self._exchange(number, _Outcome(error=CancelledError()))
                raise
            reply = self._exchange(number, _Outcome(value))
        result: Result = reply.unwrap()
        return result

    def _exchange(self, number: int, message: _Invocation | _Outcome) -> Any:
        """Send a message for a numbered call, and return that call's next message."""
        encoded = _encode(message)
        with self._exchanging:
            try:
                while not self._is_ready:
                    if not (line := self._process.stdout.readline()):
                        raise EOFError
                    self._is_ready = line.endswith(_READY)
                _write(self._process.stdin, (number, encoded))
                reply = pickle.load(self._process.stdout)
            except (OSError, ValueError, EOFError, pickle.UnpicklingError):
                self._death = self._death or self._cause_of_death()
                raise SwiftjaxError(
                    f"the worker process {self._process.pid} {self._death}"
                ) from None
            except BaseException:  # After Ctrl-C, half of a message may be left in a pipe.
                self.close()
                raise
        return _decode(reply)

    def _cause_of_death(self) -> str:
        status = self._process.wait()
        if status < 0:
            name = signal.Signals(-status).name
            hint = ", perhaps for lack of memory" if name == "SIGKILL" else ""
            return f"was killed by {name}{hint}"
        errors = self._process.stderr
        said = errors.read() if errors and not errors.closed else b""
        lines = said.decode(errors="replace").strip().splitlines()
        return f"failed: {lines[-1]}" if lines else f"ended with status {status}"


def _end_process(process: Any, owner: int) -> None:
    if os.getpid() != owner:  # A fork must leave its parent's workers alone.
        return
    process.kill()
    process.wait()
    for pipe in filter(None, (process.stdin, process.stdout, process.stderr)):
        with suppress(OSError):
            pipe.close()


def _enlarge(pipe: Any) -> None:
    """Let a pipe hold 1 MiB on Linux, so that a large message takes few switches of process."""
    if sys.platform == "linux":
        import fcntl

        with suppress(OSError):  # A user's pipes have a quota.
            fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)


_Encoded = tuple[bytes, list[Any]]
"""A pickle, with the contents of its arrays kept apart so that they are not copied into it."""


def _encode(message: object) -> _Encoded:
    """Pickle a message apart from the pipe, which a failure half way would leave unusable."""
    buffers: list[pickle.PickleBuffer] = []
    return pickle.dumps(message, 5, buffer_callback=buffers.append), buffers


def _decode(encoded: _Encoded) -> Any:
    data, buffers = encoded
    return pickle.loads(data, buffers=buffers)


def _write(pipe: IO[bytes], message: object) -> None:
    pickle.dump(message, pipe, 5)
    pipe.flush()


# The rest of this file runs in the worker.


class _CallThread(threading.Thread):
    """Runs one call. Each has a thread, so that one can wait for a callback while another runs."""

    def __init__(self, invocation: _Encoded, replies: IO[bytes], on_end: Callable[[], Any]) -> None:
        super().__init__(daemon=True)
        self.inbox: SimpleQueue[_Encoded] = SimpleQueue()
        self.inbox.put(invocation)
        self._replies = replies
        self._on_end = on_end

    def run(self) -> None:
        try:
            function, arguments, keywords = _decode(self.inbox.get())
            reply = _encode(_Outcome(function(*arguments, **keywords)))
        except BaseException as error:
            reply = _encode_error(error)
        self._on_end()
        _write(self._replies, reply)

    def ask_parent(self, invocation: _Invocation) -> Any:
        _write(self._replies, _encode(invocation))
        return _decode(self.inbox.get()).unwrap()


def _encode_error(error: BaseException) -> _Encoded:
    """Pickle an error as it is or, if it would not survive that, as its text."""
    try:
        encoded = _encode(_Outcome(error=error))
        _decode(encoded)
    except Exception:
        return _encode(_Outcome(error=RuntimeError(f"{type(error).__name__}: {error}")))
    return encoded


class _CallbackProxy(NamedTuple):
    """What a `Callback` becomes in a worker."""

    callback_id: int

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        call = threading.current_thread()
        assert isinstance(call, _CallThread)
        return call.ask_parent(_Invocation(self.callback_id, arguments, keywords))


def serve(output: str) -> None:
    """Be a worker: hand each message to its call's thread, until the parent's pipe closes."""
    messages = os.fdopen(os.dup(0), "rb")
    replies = os.fdopen(os.dup(1), "wb")
    nothing = os.open(os.devnull, os.O_RDWR)
    os.dup2(nothing, 0)
    if output == "quiet":  # The parent reads this pipe only to learn why a start failed.
        os.dup2(nothing, 2)
    os.dup2(2, 1)  # A stray print must not pass for a message.
    replies.write(_READY)
    replies.flush()

    calls: dict[int, _CallThread] = {}

    def hand_over(number: int, message: _Encoded) -> None:
        if number in calls:
            calls[number].inbox.put(message)
        else:
            calls[number] = _CallThread(message, replies, on_end=lambda: calls.pop(number))
            calls[number].start()

    with suppress(EOFError, pickle.UnpicklingError):
        while True:
            hand_over(*pickle.load(messages))
    os._exit(0)  # Calls may still be running, and no one is left to take their results.
