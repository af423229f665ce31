"""Write tables to a Parquet file, with each row group encoded on a thread of its own."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, BinaryIO

from swiftjax.errors import import_extra
from swiftjax.formats.parquet_joiner import ParquetJoiner

pa = import_extra("pyarrow", "Parquet", "parquet")
pq = import_extra("pyarrow.parquet", "Parquet", "parquet")

_ROW_GROUP = 2**18
_MOST_WAITING = 512


def encoded(table: Any) -> Any:
    """Make a whole Parquet file in memory. pyarrow does it without the interpreter's lock."""
    file = pa.BufferOutputStream()
    pq.write_table(table, file, **_options(table.schema))
    return file.getvalue()


def _options(schema: Any) -> dict[str, Any]:
    strings = [field.name for field in schema if pa.types.is_string(field.type)]
    integers = [field.name for field in schema if pa.types.is_integer(field.type)]
    return {
        "use_dictionary": strings,
        "column_encoding": dict.fromkeys(integers, "DELTA_BINARY_PACKED"),
        # Every group has words and tags from A to Z, so their bounds would let a query skip none.
        "write_statistics": [n for n in schema.names if n == "doc_id" or n not in strings],
        "write_page_checksum": True,
        "write_page_index": False,
    }


@contextmanager
def parquet_writer(stream: BinaryIO, schema: Any, threads: int) -> Iterator[Callable[[Any], None]]:
    """Gather tables into row groups, so that memory does not grow with the file.

    After an error there is no footer, so no reader takes what was written for the whole.
    """
    empty = schema.empty_table()  # It leads each group, so a table of another schema is refused.
    joiner, waiting, rows = ParquetJoiner(stream, encoded(empty)), [empty], 0

    def write(table: Any, least: int = _ROW_GROUP) -> None:
        nonlocal waiting, rows
        waiting.append(table)
        if (rows := rows + len(table)) >= least:
            encode(waiting)
            waiting, rows = [empty], 0
        elif len(waiting) > _MOST_WAITING:  # Many small tables take more room than their rows.
            waiting = [pa.concat_tables(waiting).combine_chunks()]

    with _encoder(joiner.add, threads) as encode:
        yield write
        write(empty, least=1)
    joiner.finish()


@contextmanager
def _encoder(add: Callable[[Any], None], threads: int) -> Iterator[Callable[[list[Any]], None]]:
    """Make each list of tables a file. Those go to `add` in order, on the caller's thread."""

    def as_file(tables: list[Any]) -> Any:
        return encoded(pa.concat_tables(tables))

    if threads <= 1:
        yield lambda tables: add(as_file(tables))
        return
    pool = ThreadPoolExecutor(threads, "swiftjax")
    running: deque[Future[Any]] = deque()

    def encode(tables: list[Any]) -> None:
        running.append(pool.submit(as_file, tables))
        while running and (len(running) > threads or running[0].done()):
            add(running.popleft().result())

    try:
        yield encode
        while running:
            add(running.popleft().result())
    finally:
        pool.shutdown(cancel_futures=True)
