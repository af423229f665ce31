"""Work on a stream in threads, in order and in bounded memory.

Threads are enough, since both NumPy and XLA release the interpreter's lock.
"""

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_worker = threading.local()


def ordered_map(
    function: Callable[[Item], Result], items: Iterable[Item], threads: int
) -> Generator[Result, None, None]:
    """An error, in the function or in the items, comes only after all the results before it.

    With no threads, the caller does the work, which is quicker for one small item.
    """
    if not threads:
        yield from map(function, items)
        return
    abandoned = threading.Event()
    pool = ThreadPoolExecutor(threads, "swiftjax", setattr, (_worker, "abandoned", abandoned))

    def submitted() -> Iterator[Future[Result]]:
        try:
            for item in items:
                yield pool.submit(function, item)
        except Exception as error:
            failure: Future[Result] = Future()
            failure.set_exception(error)
            yield failure

    running: deque[Future[Result]] = deque()
    try:
        for future in submitted():
            running.append(future)
            if len(running) > threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        abandoned.set()
        pool.shutdown(cancel_futures=True)


def gathered(
    items: Iterable[Item],
    size: int,
    weigh: Callable[[Item], int],
    kind: Callable[[Item], object] | None = None,
) -> Iterator[list[Item]]:
    """Yield lists of one `kind` that weigh about `size`. Those before an error come first."""
    some: list[Item] = []
    used = 0
    try:
        for item in items:
            if kind and some and kind(item) != kind(some[0]):
                yield some
                some, used = [], 0
            some.append(item)
            if (used := used + weigh(item)) >= size:
                yield some
                some, used = [], 0
    except Exception:
        if some:
            yield some
        raise
    if some:
        yield some


def stop_if_abandoned() -> None:
    """Long work calls this now and then, so that Ctrl-C or an error need not wait for its end."""
    if hasattr(_worker, "abandoned") and _worker.abandoned.is_set():
        raise CancelledError
