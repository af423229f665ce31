"""Map a function over a stream in threads, in order and in bounded memory."""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextvars import ContextVar
from typing import TypeVar

from swiftjax.errors import SwiftjaxError

Item = TypeVar("Item")
Result = TypeVar("Result")

_abandoned: ContextVar[threading.Event | None] = ContextVar("abandoned", default=None)
"""In a thread of `ordered_map`: the event that is set once no one wants its results."""


def ordered_map(
    function: Callable[[Item], Result], items: Iterable[Item], threads: int
) -> Generator[Result, None, None]:
    """Yield the function's result for each item, with up to `threads` of them under way.

    An error, in the function or in the items, is raised only after all the results before it. Every
    item that was taken is given to the function, so one call may wait for an earlier one.
    """
    abandoned, owner = threading.Event(), os.getpid()
    is_finalizing = sys.is_finalizing  # By the time that it is true, the name `sys` may be gone.
    pool = ThreadPoolExecutor(threads, "swiftjax", _abandoned.set, (abandoned,))

    def submitted() -> Iterator[Future[Result]]:
        try:
            for item in items:
                yield pool.submit(function, item)
        except Exception as error:
            failure: Future[Result] = Future()
            failure.set_exception(error)
            yield failure

    def next_result() -> Iterator[Result]:
        yield running.popleft().result()
        if os.getpid() != owner:
            raise SwiftjaxError(
                "this process was forked in the middle of a parse, whose threads stayed with its "
                "parent; finish the parse first, or start workers with "
                "multiprocessing.get_context('spawn')"
            )

    running: deque[Future[Result]] = deque()
    try:
        for future in submitted():
            running.append(future)
            if len(running) > threads:
                yield from next_result()
        while running:
            yield from next_result()
    finally:
        # A fork has no threads to wait for. Nor has Python as it exits, when it closes generators.
        if not is_finalizing() and os.getpid() == owner:
            abandoned.set()
            pool.shutdown()


def gathered(
    items: Iterable[Item],
    size: int,
    weigh: Callable[[Item], int],
    kind: Callable[[Item], object] | None = None,
) -> Iterator[list[Item]]:
    """Yield lists of consecutive items that weigh about `size`, and are all of one `kind`.

    If the items raise an error, those before it are yielded first.
    """
    some: list[Item] = []
    weight = 0
    try:
        for item in items:
            if kind and some and kind(item) != kind(some[0]):
                yield some
                some, weight = [], 0
            some.append(item)
            weight += weigh(item)
            if weight >= size:
                yield some
                some, weight = [], 0
    except Exception:
        if some:
            yield some
        raise
    if some:
        yield some


def stop_if_abandoned() -> None:
    """Raise `CancelledError` in a thread of `ordered_map` whose results are no longer wanted.

    Long work calls this now and then, so that Ctrl-C or an error need not wait for its end.
    """
    if (abandoned := _abandoned.get()) and abandoned.is_set():
        raise CancelledError
