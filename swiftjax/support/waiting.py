"""On a terminal, say what a long wait is for. Nothing here imports JAX."""

import logging
import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

_QUIET_SECONDS, _SECONDS_BETWEEN_REDRAWS = 1.0, 0.1
_ERASE_DOWNWARDS = "\r\x1b[J"


@contextmanager
def waiting(what: str) -> Iterator[None]:
    """Once the block has taken a second, show a line like `Reading the trees… 3 s` until it ends.

    Of several such blocks, nested or in other threads, the latest is shown.
    """
    if not _has_terminal():
        yield
        return
    line, wait = _line, (what, time.monotonic())
    line.add(wait)
    try:
        yield
    finally:
        line.remove(wait)


def hide_waits() -> None:
    """Leave the terminal to another process, whose lines ours would write over."""
    _line.is_hidden = True


def _has_terminal() -> bool:
    with suppress(AttributeError, ValueError):  # The stream may be None, or closed.
        if sys.stderr.isatty() and not _line.is_hidden:
            from multiprocessing import parent_process

            return parent_process() is None  # A worker's terminal is its parent's.
    return False


class _Line:
    def __init__(self) -> None:
        self.is_hidden = False
        self._lock = threading.RLock()
        self._waits: list[tuple[str, float]] = []
        self._is_watched = False
        self._bar: Any = None
        self._undo = ExitStack()

    def add(self, wait: tuple[str, float]) -> None:
        with self._lock:
            if not self._is_watched:
                threading.Thread(target=self._watch, name="waiting", daemon=True).start()
                self._is_watched = True
            self._waits.append(wait)

    def remove(self, wait: tuple[str, float]) -> None:
        with self._lock:
            self._waits.remove(wait)
            if self._bar is not None:  # Now, since the caller may be about to print.
                self._draw()

    def _watch(self) -> None:
        while True:
            time.sleep(_SECONDS_BETWEEN_REDRAWS)
            with self._lock:
                if not self._waits:
                    self._is_watched = False
                    return
                self._draw()

    def _draw(self) -> None:
        now = time.monotonic()
        due = [(what, now - start) for what, start in self._waits if now - start > _QUIET_SECONDS]
        with suppress(OSError, ValueError):  # A terminal that has gone must not stop the work.
            if not due or self.is_hidden:
                self._bar = None
                self._undo.close()
                return
            text = f"{due[-1][0]}… {int(due[-1][1])} s"
            if self._bar is None:
                self._bar = self._undo.enter_context(_shown(text))
            elif text != self._bar.desc:
                self._bar.set_description_str(text, refresh=False)
                _redraw(self._bar)


@contextmanager
def _shown(text: str) -> Iterator[Any]:
    import multiprocessing

    from tqdm import tqdm

    # Making tqdm's lock settles the start method, which the program may yet want to set.
    method = multiprocessing.get_start_method(allow_none=True)
    lock = tqdm.get_lock()
    multiprocessing.set_start_method(method, force=True)
    stream = sys.stderr
    # A terminal may give its size as 0, and tqdm would then show nothing.
    columns, rows = os.get_terminal_size(stream.fileno())
    with ExitStack() as undo:
        for handler in _terminal_handlers():
            vars(handler)["emit"] = tqdm.external_write_mode(stream)(handler.emit)
            undo.callback(vars(handler).pop, "emit", None)
        with lock:  # Or a log line could come between the first drawing and tqdm's note of it.
            size: dict[str, Any] = {"ncols": (columns or 80) - 1, "nrows": rows or 24}
            bar = tqdm(desc=text, bar_format="{desc}", leave=False, file=stream, **size)
        try:
            yield bar
        finally:
            with lock:
                bar.close()
                _redraw(bar)


def _redraw(bar: Any) -> None:
    """Draw all bars afresh. One that ends below ours, as a download's does, leaves a copy there."""
    with bar.get_lock():
        with bar.external_write_mode(sys.stderr):
            bar.fp.write(_ERASE_DOWNWARDS)
        print(end="\r", file=bar.fp, flush=True)  # tqdm may leave the cursor inside a line.


def _terminal_handlers() -> set[logging.Handler]:
    logs = [logging.root, *list(logging.root.manager.loggerDict.values())]
    handlers = [handler for log in logs for handler in getattr(log, "handlers", ())]
    return {
        handler
        for handler in (logging.lastResort, *handlers)
        if isinstance(handler, logging.StreamHandler) and handler.stream in (sys.stderr, sys.stdout)
    }


def _forget_after_fork() -> None:
    """The child has no watching thread, and the lock may be held for good."""
    global _line
    _line = _Line()
    hide_waits()


_line = _Line()
os.register_at_fork(after_in_child=_forget_after_fork)
