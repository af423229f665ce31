"""Notices on standard error, and one line for a user's mistake."""

import logging
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from swiftjax.errors import SwiftjaxError
from swiftjax.support.machine import is_out_of_memory

# Commands may run in several threads at once. The first sets logging up, and the last undoes that.
_lock = threading.Lock()
_running = 0
_logging_changes = ExitStack()


@contextmanager
def reporting(command: str) -> Iterator[None]:
    """Send notices to standard error, and turn a user's mistake into one line and exit status 1."""
    try:
        with _notices(), _unwinding_on_sigterm():
            yield
            sys.stdout.flush()
    except BrokenPipeError:
        try:
            sys.stdout.flush()
        except BrokenPipeError:  # Python flushes again at exit, which would fail again.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(128 + 13)
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    except SwiftjaxError as error:
        sys.exit(f"{command}: {error}")
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        sys.exit(f"{command}: {place}{error.strerror or error}")
    except Exception as error:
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
def _notices() -> Iterator[None]:
    global _running
    with _lock:
        if not _running:
            _set_up_logging(_logging_changes)
        _running += 1
    try:
        yield
    finally:
        with _lock:
            _running -= 1
            if not _running:
                _logging_changes.close()


def _set_up_logging(undo: ExitStack) -> None:
    def add_handler(log: logging.Logger, level: int) -> None:
        handler = logging.StreamHandler()
        handler.setLevel(level)
        log.addHandler(handler)
        undo.callback(log.removeHandler, handler)

    log = logging.getLogger("swiftjax")
    undo.enter_context(logging_at(logging.INFO, log))
    undo.callback(setattr, log, "propagate", log.propagate)
    log.propagate = False
    add_handler(log, logging.INFO)
    # Orbax logs hundreds of lines about a failure that we report in one.
    undo.enter_context(logging_at(logging.CRITICAL, logging.getLogger("absl")))
    if not logging.root.handlers:  # Or absl would add one, for good.
        add_handler(logging.root, logging.WARNING)


@contextmanager
def _unwinding_on_sigterm() -> Iterator[None]:
    """For a command called from Python, where nothing handles `kill`: raise, so that files go."""
    with ExitStack() as undo:
        is_main = threading.current_thread() is threading.main_thread()
        if is_main and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
            signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
            undo.callback(signal.signal, signal.SIGTERM, signal.SIG_DFL)
        yield
