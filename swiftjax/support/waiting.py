"""A status line on the terminal that says what a long wait is for. Nothing here imports JAX.

tqdm draws the line, so that it shares the terminal with progress bars. It is imported only once a
wait has grown long.
"""

import logging
import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

_QUIET_SECONDS = 1.0
_SECONDS_BETWEEN_REDRAWS = 0.1

_lock = threading.RLock()
_waits: list[tuple[str, float]] = []
"""The description and the starting time of each wait that is under way."""
_is_ticking = False
_bar: Any = None
_close_bar = ExitStack()
_terminal_owner: int | None = os.getpid()
"""The process that may draw. A fork leaves the terminal to its parent."""


@contextmanager
def waiting(what: str) -> Iterator[None]:
    """Once the block has taken a second, show a line like `Reading the trees… 3 s` until it ends.

    Of several such blocks, nested or in other threads, the latest is shown.
    """
    global _is_ticking
    if not _has_terminal():
        yield
        return
    wait = what, time.monotonic()
    with _lock:
        _waits.append(wait)
        if not _is_ticking:
            threading.Thread(target=_tick, name="waiting", daemon=True).start()
            _is_ticking = True
    try:
        yield
    finally:
        if _terminal_owner in (None, os.getpid()):  # In a fork, the lock may be held for good.
            with _lock:
                _waits.remove(wait)
                if _bar is not None:  # At once, since the caller may be about to print.
                    _draw()


def hide_waits() -> None:
    """Show no status line, because another process of the job writes to the same terminal."""
    global _terminal_owner
    _terminal_owner = None


def _has_terminal() -> bool:
    with suppress(AttributeError, ValueError):  # The stream may be None, or closed.
        if sys.stderr.isatty() and _terminal_owner == os.getpid():
            from multiprocessing import parent_process

            return parent_process() is None  # A spawned process has its parent's terminal.
    return False


def _tick() -> None:
    """Redraw the line until no wait is left."""
    global _is_ticking
    while True:
        time.sleep(_SECONDS_BETWEEN_REDRAWS)
        with _lock:
            if not _waits:
                _is_ticking = False
                return
            _draw()


def _draw() -> None:
    """Show the latest of the long waits, or remove the line if there is none."""
    global _bar
    now = time.monotonic()
    long = [
        f"{what}… {int(now - start)} s" for what, start in _waits if now - start > _QUIET_SECONDS
    ]
    with suppress(OSError, ValueError):  # A terminal that has gone must not stop the work.
        if not long or _terminal_owner is None:
            _bar = None
            _close_bar.close()
        elif _bar is None:
            _bar = _close_bar.enter_context(_status_bar(long[-1]))
        elif _bar.desc != long[-1]:
            _bar.set_description_str(long[-1])


@contextmanager
def _status_bar(text: str) -> Iterator[Any]:
    """Open a bar that shows only its description, and that log lines are printed above."""
    import multiprocessing

    from tqdm import tqdm

    # Making tqdm's lock settles the start method, which the program may yet want to set.
    method = multiprocessing.get_start_method(allow_none=True)
    tqdm.get_lock()
    multiprocessing.set_start_method(method, force=True)
    # A terminal may give its size as 0, and tqdm would then show nothing.
    columns, rows = os.get_terminal_size(sys.stderr.fileno())
    width = (columns or 80) - 1
    with ExitStack() as undo:
        for handler in _terminal_handlers():
            vars(handler)["emit"] = tqdm.external_write_mode(sys.stderr)(handler.emit)
            undo.callback(vars(handler).pop, "emit", None)
        undo.callback(print, end="\r", file=sys.stderr, flush=True)  # tqdm may stop inside a line.
        # Padding covers what a longer bar, such as a download's, has left on the line.
        layout = f"{{desc:<{width}}}"
        with tqdm.get_lock():  # Or a log line could come before tqdm has noted its first drawing.
            bar = tqdm(desc=text, bar_format=layout, leave=False, ncols=width, nrows=rows or 24)
        with bar:
            yield bar


def _terminal_handlers() -> set[logging.Handler]:
    """Return the logging handlers that write to standard output or error."""
    logs = [logging.root, *list(logging.root.manager.loggerDict.values())]
    handlers = [handler for log in logs for handler in getattr(log, "handlers", ())]
    return {
        handler
        for handler in (logging.lastResort, *handlers)
        if isinstance(handler, logging.StreamHandler) and handler.stream in (sys.stderr, sys.stdout)
    }
