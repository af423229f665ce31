"""Write Parquet on every core: each batch is encoded as a file of its own, and those are joined.

pyarrow cannot join files without decoding their pages, so the footers are merged here.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from io import BytesIO
from typing import Any, BinaryIO, NamedTuple

from swiftjax.errors import import_extra
from swiftjax.formats.thrift import Struct, read_struct, write_number, write_struct

pa = import_extra("pyarrow", "Parquet", "parquet")
pq = import_extra("pyarrow.parquet", "Parquet", "parquet")

_SELDOM_REPEATED = ("start", "end", "confidence")
LEAST_ROWS = 2**14
_MOST_WAITING = 64
_MAGIC = b"PAR1"
# The fields' numbers in parquet.thrift.
_NUM_ROWS, _ROW_GROUPS = 3, 4  # FileMetaData
_COLUMNS, _GROUP_OFFSET, _ORDINAL = 1, 5, 7  # RowGroup
_COPY_OFFSET, _META_DATA = 2, 3  # ColumnChunk
_PAGE_OFFSETS = 9, 10, 11, 14  # ColumnMetaData: data, index, dictionary and Bloom filter


def options(schema: Any) -> dict[str, Any]:
    numbers = [field.name for field in schema if not pa.types.is_string(field.type)]
    leaves = [*schema.names, "deps.list.element.head", "deps.list.element.deprel"]
    return {
        "compression": "zstd",
        "use_dictionary": [name for name in leaves if name not in _SELDOM_REPEATED],
        # Every group has words and tags from A to Z, so their bounds would let a query skip none.
        "write_statistics": ["doc_id", *numbers],
        "write_page_checksum": True,
        "write_page_index": False,  # It would hold offsets outside the footer.
    }


class RowGroup(NamedTuple):
    """Encoded, and ready to lie anywhere in a file."""

    rows: int
    pages: bytes
    entry: list[bytes]
    """Its entry in the footer, cut where the offsets go."""
    offsets: list[int]


def prepared(table: Any) -> Any:
    """Encode a table, unless it is so small that it should share its row group."""
    return _row_group(table) if len(table) >= LEAST_ROWS else table


def _row_group(table: Any) -> RowGroup:
    pages, footer = _encoded(table)
    (group,), gap = footer[_ROW_GROUPS].value.value, os.urandom(16)
    group.pop(_ORDINAL, None)  # Only encryption needs it, and it cannot count past 32,767.
    fields = []
    for column in group[_COLUMNS].value.value:
        # pyarrow 17 leaves a copy of the metadata among the pages. Its offsets will be stale.
        column[_COPY_OFFSET].value = 0
        fields += [field for n, field in column[_META_DATA].value.items() if n in _PAGE_OFFSETS]
    offsets = []
    for field in (*fields, group[_GROUP_OFFSET]):
        offsets.append(field.value)
        field.value = gap
    return RowGroup(len(table), pages, write_struct(group).split(gap), offsets)


@contextmanager
def parquet_joiner(stream: BinaryIO, schema: Any) -> Iterator[Callable[[Any], None]]:
    """Take `prepared` tables. After an error there is no footer, so no reader takes a part for all."""
    (_, footer), entries, page_bytes = _encoded(schema.empty_table()), list[bytes](), 0
    small: list[Any] = []

    def write(group: RowGroup) -> None:
        nonlocal page_bytes
        offsets = [*(write_number(offset + page_bytes) for offset in group.offsets), b""]
        entries.append(b"".join(map(bytes.__add__, group.entry, offsets)))
        stream.write(group.pages)
        footer[_NUM_ROWS].value += group.rows
        page_bytes += len(group.pages)

    def flush(least: int = 1) -> None:
        if sum(map(len, small)) >= least:
            write(_row_group(pa.concat_tables(small).combine_chunks()))
            small.clear()
        elif len(small) > _MOST_WAITING:  # Many small tables take more room than their rows.
            small[:] = [pa.concat_tables(small).combine_chunks()]

    def add(some: Any) -> None:
        if isinstance(some, RowGroup):
            flush()
            write(some)
        else:
            small.append(some)
            flush(2 * LEAST_ROWS)

    stream.write(_MAGIC)
    yield add
    flush()
    footer[_ROW_GROUPS].value.value = entries
    data = write_struct(footer)
    stream.write(data + len(data).to_bytes(4, "little") + _MAGIC)


def _encoded(table: Any) -> tuple[bytes, Struct]:
    """Return the pages and the footer of a file that holds one row group."""
    pq.write_table(table, file := pa.BufferOutputStream(), len(table) or 1, **options(table.schema))
    data = bytes(file.getvalue())
    start = -8 - int.from_bytes(data[-8:-4], "little")
    return data[len(_MAGIC) : start], read_struct(BytesIO(data[start:]))
