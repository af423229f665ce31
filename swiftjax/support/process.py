"""Run a command as the whole process, which may do what a call from Python must not."""

import gc
import os
import signal
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NoReturn

from swiftjax.support.machine import take_gpu_memory_as_needed
from swiftjax.support.reporting import fill_closed_streams
from swiftjax.support.temporaries import remove_drafts

_is_program = False


def run_as_program(main: Callable[[], None]) -> None:
    """Set up the standard streams, signals and GPU memory for a command, and run it."""
    global _is_program
    _is_program = True
    fill_closed_streams()
    _stop_on_signals()
    take_gpu_memory_as_needed()
    main()


def is_program() -> bool:
    """Tell whether a command is the whole process, and was not called from Python."""
    return _is_program


def stop(status: int) -> NoReturn:
    """Remove unfinished files and end the process at once.

    Unwinding would wait for compiles, for threads and for the job's other processes.
    """
    try:
        remove_drafts()
    finally:
        os._exit(status)


def _stop_on_signals() -> None:
    numbers = [
        number
        for number in signal.Signals
        if number.name in ("SIGINT", "SIGTERM", "SIGHUP")
        and signal.getsignal(number) != signal.SIG_IGN  # As under nohup.
    ]

    def handle(number: int, _frame: object = None) -> None:
        if number in numbers:
            stop(128 + number)

    for number in numbers:
        signal.signal(number, handle)
    # Python calls a handler only when the main thread is back from XLA, but it writes here at once.
    reader, writer = socket.socketpair()
    writer.setblocking(False)
    signal.set_wakeup_fd(writer.detach())

    def watch() -> None:
        while True:
            handle(reader.recv(1)[0])

    threading.Thread(target=watch, name="signals", daemon=True).start()


@contextmanager
def importing() -> Iterator[None]:
    """Hide a program's imports from the garbage collector, which would spend 0.4 s on them."""
    if _is_program:
        gc.disable()
    try:
        yield
    finally:
        if _is_program:
            gc.freeze()
            gc.enable()
