"""Join Parquet files of one schema without decoding their pages, which pyarrow cannot do."""

from io import BytesIO
from typing import Any, BinaryIO

from swiftjax.formats.thrift import Struct, read_struct, write_struct

_MAGIC = b"PAR1"
# The fields' numbers in parquet.thrift.
_NUM_ROWS, _ROW_GROUPS = 3, 4  # FileMetaData
_COLUMNS, _GROUP_OFFSET, _ORDINAL = 1, 5, 7  # RowGroup
_COPY_OFFSET, _META_DATA = 2, 3  # ColumnChunk
_PAGE_OFFSETS = 9, 10, 11, 14  # ColumnMetaData: data, index, dictionary and Bloom filter


class ParquetJoiner:
    """It never seeks. The files must have no page index, which holds offsets outside the footer."""

    def __init__(self, stream: BinaryIO, model: Any) -> None:
        """`model` is a file like those to come. Its rows are left out."""
        self._stream, self._footer = stream, _pages_and_footer(model)[1]
        self._groups: list[bytes] = []
        self._rows = self._page_bytes = 0
        stream.write(_MAGIC)

    def add(self, file: Any) -> None:
        pages, footer = _pages_and_footer(file)
        for group in footer[_ROW_GROUPS].value.value:
            _shift(group, self._page_bytes)
            self._groups.append(write_struct(group))
        self._stream.write(pages)
        self._rows += footer[_NUM_ROWS].value
        self._page_bytes += len(pages)

    def finish(self) -> None:
        self._footer[_NUM_ROWS].value = self._rows
        self._footer[_ROW_GROUPS].value.value = self._groups
        footer = write_struct(self._footer)
        self._stream.write(footer + len(footer).to_bytes(4, "little") + _MAGIC)


def _pages_and_footer(file: Any) -> tuple[memoryview, Struct]:
    data = memoryview(file)
    start = -8 - int.from_bytes(data[-8:-4], "little")
    return data[len(_MAGIC) : start], read_struct(BytesIO(data[start:]))


def _shift(group: Struct, distance: int) -> None:
    group.pop(_ORDINAL, None)  # Only encryption needs it, and it cannot count past 32,767.
    group[_GROUP_OFFSET].value += distance
    for column in group[_COLUMNS].value.value:
        # pyarrow 17 leaves a copy of the metadata among the pages. Its offsets are now stale.
        column[_COPY_OFFSET].value = 0
        metadata = column[_META_DATA].value
        for number in metadata.keys() & _PAGE_OFFSETS:
            metadata[number].value += distance
