"""Write a stream of tables as one Parquet file."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO

from swiftjax.errors import import_extra

pa = import_extra("pyarrow", "Parquet", "parquet")
pq = import_extra("pyarrow.parquet", "Parquet", "parquet")

ROW_GROUP_WORDS = 250_000
"""The fewest rows in a row group but the last. Query engines refuse a footer with too many groups."""
_MOST_WAITING_TABLES = 64
_SELDOM_REPEATED = ("start", "end", "confidence")


def _options(schema: Any) -> dict[str, Any]:
    """Return the settings for pyarrow's writer."""
    numbers = [field.name for field in schema if pa.types.is_primitive(field.type)]
    leaves = [*schema.names, "deps.list.element.head", "deps.list.element.deprel"]
    return {
        "compression": "zstd",
        "use_dictionary": [name for name in leaves if name not in _SELDOM_REPEATED],
        # Past this size pyarrow would write a document's id out again for each of its words.
        "dictionary_pagesize_limit": 2**28,
        # Every group has words and tags from A to Z, so their bounds would let a query skip none.
        "write_statistics": ["doc_id", *numbers],
        "write_page_checksum": True,
        # Our strings come as dictionaries, which are quick to write. Readers should see strings.
        "store_schema": False,
    }


class _Sink:
    """The file as pyarrow sees it. It can be cut off, since pyarrow adds a footer even after an error."""

    closed = False

    def __init__(self, stream: BinaryIO) -> None:
        self.stream: BinaryIO | None = stream

    def write(self, data: bytes) -> None:
        if self.stream:
            self.stream.write(data)


@contextmanager
def parquet_writer(stream: BinaryIO, schema: Any) -> Iterator[Callable[[Any], None]]:
    """Give a function that appends a table to a Parquet file.

    After an error the file has no footer, so that no reader takes some of the output for all of it.
    """
    sink = _Sink(stream)
    writer = pq.ParquetWriter(sink, schema, **_options(schema))
    waiting: list[Any] = []

    def write_row_group() -> None:
        table = _combined(waiting)
        waiting.clear()
        writer.write_table(table, row_group_size=len(table))

    def append(table: Any) -> None:
        if len(table):
            waiting.append(table)
        if sum(map(len, waiting)) >= ROW_GROUP_WORDS:
            write_row_group()
        elif len(waiting) > _MOST_WAITING_TABLES:  # Small tables take more room than their rows.
            waiting[:] = [_combined(waiting)]

    try:
        yield append
        if waiting:
            write_row_group()
    except BaseException:
        sink.stream = None
        with suppress(OSError, pa.ArrowException):
            writer.close()
        raise
    writer.close()


def _combined(tables: list[Any]) -> Any:
    """Return the tables as one, in which each column has one array and one dictionary."""
    return pa.concat_tables(tables).unify_dictionaries().combine_chunks()
