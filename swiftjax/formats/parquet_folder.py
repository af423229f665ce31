"""Write a stream of tables as a folder of Parquet files, several files at a time.

One file can only be encoded by one thread, which a host with many cores would wait for.
"""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

from swiftjax.formats.parquet_writer import parquet_writer
from swiftjax.support.files import atomic_write
from swiftjax.support.machine import core_count
from swiftjax.support.temporaries import draft_in

_CORES_FOR_A_WRITER = 4
"""So many cores of parsing on the host keep one writer busy."""


@contextmanager
def parquet_folder(path: Path, schema: Any, words_per_file: int) -> Iterator[Callable[[Any], None]]:
    """Give a function that appends a table to a new folder, which appears only on success.

    The files' names sort in the order of their rows. No table is divided between two files.
    """
    threads = 1 + core_count() // _CORES_FOR_A_WRITER
    numbers = count()
    waiting: list[Any] = []
    writing: deque[Future[None]] = deque()
    with draft_in(path.resolve().parent) as draft, ThreadPoolExecutor(threads) as pool:
        draft.mkdir()

        def start_file() -> None:
            file = draft / f"part-{next(numbers):08}.parquet"
            writing.append(pool.submit(_write_file, file, schema, waiting.copy()))
            waiting.clear()
            if len(writing) > threads:  # This bounds the memory.
                writing.popleft().result()

        def append(table: Any) -> None:
            if len(table):
                waiting.append(table)
            if sum(map(len, waiting)) >= words_per_file:
                start_file()

        yield append
        if waiting or not writing:  # Even with no words, a reader needs a file for the columns.
            start_file()
        for file in writing:
            file.result()
        draft.rename(path)


def _write_file(path: Path, schema: Any, tables: list[Any]) -> None:
    with atomic_write(path) as stream, parquet_writer(stream, schema) as append:
        for table in tables:
            append(table)
