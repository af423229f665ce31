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
_MAGIC = b"PAR1"
# The fields' numbers in parquet.thrift.
_NUM_ROWS, _ROW_GROUPS = 3, 4  # FileMetaData
_COLUMNS, _GROUP_OFFSET, _ORDINAL = 1, 5, 7  # RowGroup
_COPY_OFFSET, _META_DATA = 2, 3  # ColumnChunk
_PAGE_OFFSETS = 9, 10, 11, 14  # ColumnMetaData: data, index, dictionary and Bloom filter


def options(schema: Any) -> dict[str, Any]:
    numbers = [field.name for field in schema if not pa.types.is_string(field.type)]
    return {
        "compression": "zstd",
        "use_dictionary": [name for name in schema.names if name not in _SELDOM_REPEATED],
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


def row_group(table: Any) -> RowGroup:
    if not len(table):
        return RowGroup(0, b"", [], [])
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
def parquet_joiner(stream: BinaryIO, schema: Any) -> Iterator[Callable[[RowGroup], None]]:
    """It never seeks. After an error there is no footer, so no reader takes a part for the whole."""
    (_, footer), entries, page_bytes = _encoded(schema.empty_table()), list[bytes](), 0

    def add(group: RowGroup) -> None:
        nonlocal page_bytes
        if group.rows:
            offsets = [*(write_number(offset + page_bytes) for offset in group.offsets), b""]
            entries.append(b"".join(map(bytes.__add__, group.entry, offsets)))
            stream.write(group.pages)
            footer[_NUM_ROWS].value += group.rows
            page_bytes += len(group.pages)

    stream.write(_MAGIC)
    yield add
    footer[_ROW_GROUPS].value.value = entries
    data = write_struct(footer)
    stream.write(data + len(data).to_bytes(4, "little") + _MAGIC)


def _encoded(table: Any) -> tuple[bytes, Struct]:
    """Return the pages and the footer of a file that holds one row group."""
    pq.write_table(table, file := pa.BufferOutputStream(), len(table) or 1, **options(table.schema))
    data = bytes(file.getvalue())
    start = -8 - int.from_bytes(data[-8:-4], "little")
    return data[len(_MAGIC) : start], read_struct(BytesIO(data[start:]))
