"""Results on standard output, notices on standard error, and one line for a user's mistake."""

import io
import logging
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout

from swiftjax.errors import SwiftjaxError
from swiftjax.support.machine import is_out_of_memory
from swiftjax.support.output_file import OutputFile
from swiftjax.support.user_code import fault_in_user_code

# Commands may run in several threads at once. The first sets the streams up, the last undoes that.
_lock = threading.Lock()
_running = 0
_undo = ExitStack()


@contextmanager
def reporting(command: str) -> Iterator[None]:
    """Send notices to standard error, and turn a user's mistake into one line and exit status 1."""
    try:
        with _streams():
            yield
    except BrokenPipeError:
        sys.exit(128 + 13)
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    except SwiftjaxError as error:
        sys.exit(f"{command}: {error}")
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        sys.exit(f"{command}: {place}{error.strerror or error}")
    except Exception as error:
        if fault := fault_in_user_code(error):
            sys.exit(f"{command}: {fault}")
        if not is_out_of_memory(error):
            raise
        cause = str(error).strip().partition("\n")[0][:200]
        sys.exit(f"{command}: out of memory" + (f" ({cause})" if cause else ""))


@contextmanager
def logging_at(level: int, log: logging.Logger) -> Iterator[None]:
    old_level = log.level
    log.setLevel(level)
    try:
        yield
    finally:
        log.setLevel(old_level)


@contextmanager
def _streams() -> Iterator[None]:
    global _running
    with _lock:
        if not _running:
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
    """Under PYTHONUNBUFFERED, Python's own stream drops what a short write leaves over.

    Ours holds nothing back either, so a failure comes while we can still report it.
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
