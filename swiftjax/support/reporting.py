"""Results on standard output, notices on standard error, and one line for a user's mistake."""

import io
import logging
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout

from swiftjax.errors import SwiftjaxError, os_errors_as_ours
from swiftjax.support.files import OutputFile
from swiftjax.support.machine import is_out_of_memory
from swiftjax.support.user_code import fault_in_user_code

_SIGPIPE = 13  # Windows has no name for it.

# Commands may run in several threads at once. The first sets the streams up, the last undoes that.
_lock = threading.Lock()
_running = 0
_undo = ExitStack()


@contextmanager
def reporting(command: str) -> Iterator[None]:
    """Send notices to standard error, and turn a user's mistake into one line and exit status 1."""
    try:
        with library_call():
            yield
    except BrokenPipeError:
        sys.exit(128 + _SIGPIPE)
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    except SwiftjaxError as error:
        sys.exit(f"{command}: {error}")
    except Exception as error:
        if fault := fault_in_user_code(error):
            sys.exit(f"{command}: {fault}")
        if not is_out_of_memory(error):
            raise
        cause = str(error).strip().partition("\n")[0][:200]
        sys.exit(f"{command}: out of memory" + (f" ({cause})" if cause else ""))


@contextmanager
def library_call() -> Iterator[None]:
    """Send notices to standard error, and raise a user's mistake as a `SwiftjaxError`."""
    with os_errors_as_ours(), _streams():
        yield


def fill_closed_streams() -> None:
    """Put a stand-in wherever standard input, output or error is closed, as by `2>&-`.

    Otherwise the next file to be opened would take that descriptor, and notices would be written
    into it. Notices are then dropped, while reading the input or writing a result is an error.
    """
    closed = [descriptor for descriptor in (0, 1, 2) if _is_closed(descriptor)]
    for _ in closed:  # Each takes the lowest free number, so that no stand-in below can.
        os.open(os.devnull, os.O_RDWR)
    for descriptor, name in enumerate(("stdin", "stdout", "stderr")):
        if descriptor in closed:
            stand_in = _stand_in(name)
            os.dup2(stand_in, descriptor)
            os.close(stand_in)
        if getattr(sys, name) is None:
            file = descriptor if descriptor in closed else _stand_in(name)
            mode = "r" if name == "stdin" else "w"
            setattr(sys, name, open(file, mode, errors="backslashreplace", closefd=False))  # noqa: SIM115


def _is_closed(descriptor: int) -> bool:
    try:
        os.fstat(descriptor)
    except OSError:
        return True
    return False


def _stand_in(stream: str) -> int:
    """Open the null device for standard error, and otherwise the wrong end of a pipe."""
    if stream == "stderr":
        return os.open(os.devnull, os.O_WRONLY)
    read_end, write_end = os.pipe()
    kept, other = (write_end, read_end) if stream == "stdin" else (read_end, write_end)
    os.close(other)
    return kept


@contextmanager
def logging_at(level: int, log: logging.Logger) -> Iterator[None]:
    """Set a logger's level for the length of a block."""
    old_level = log.level
    log.setLevel(level)
    try:
        yield
    finally:
        log.setLevel(old_level)


@contextmanager
def _streams() -> Iterator[None]:
    """Set up standard output and logging for as long as any command runs."""
    global _running
    with _lock:
        if not _running:
            fill_closed_streams()
            _set_up_output()
            _set_up_logging()
        _running += 1
    try:
        yield
    finally:
        with _lock:
            _running -= 1
            if not _running:
                _undo.close()


def _set_up_output() -> None:
    """Replace standard output with an unbuffered stream that writes every byte or fails.

    A failure then comes while it can still be reported. Python's own unbuffered stream, under
    PYTHONUNBUFFERED, drops what a short write leaves over.
    """
    buffer = getattr(sys.stdout, "buffer", None)
    if isinstance(getattr(buffer, "raw", buffer), io.FileIO):  # A notebook's, say, is no file.
        sys.stdout.flush()
        file = OutputFile(sys.stdout.fileno(), "standard output")
        text = io.TextIOWrapper(file, sys.stdout.encoding, sys.stdout.errors, write_through=True)
        _undo.enter_context(redirect_stdout(text))


def _set_up_logging() -> None:
    def add_handler(log: logging.Logger, level: int) -> None:
        handler = logging.StreamHandler()
        handler.setLevel(level)
        log.addHandler(handler)
        _undo.callback(log.removeHandler, handler)

    log = logging.getLogger("swiftjax")
    _undo.enter_context(logging_at(logging.INFO, log))
    _undo.callback(setattr, log, "propagate", log.propagate)
    log.propagate = False
    add_handler(log, logging.INFO)
    # Orbax logs hundreds of lines about a failure that we report in one.
    _undo.enter_context(logging_at(logging.CRITICAL, logging.getLogger("absl")))
    if not logging.root.handlers:  # Or absl would add one, for good.
        add_handler(logging.root, logging.WARNING)
