"""Parquet that is encoded in pieces and joined, against what pyarrow's one writer makes."""

from io import BytesIO
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet

from swiftjax.formats.parquet_writer import options, parquet_joiner, prepared
from swiftjax.formats.thrift import read_struct, write_struct

ROWS = np.arange(3000)
TABLE = pa.table(
    {
        "doc_id": [f"é{row // 70}" for row in ROWS],
        "form": [str(row * row % 101) for row in ROWS],
        "lemma": pa.nulls(len(ROWS), pa.string()),
        "head": pa.array(ROWS % 7 - 3, pa.int32()),
        "start": pa.array(ROWS**4, mask=ROWS % 900 < 200),
        "confidence": pa.array(1 / (1 + ROWS), pa.float32()),
    }
)


@pytest.fixture(autouse=True)
def _small_groups(monkeypatch):
    monkeypatch.setattr("swiftjax.formats.parquet_writer.LEAST_ROWS", 100)


def pieces(size, rows=3000):
    return [TABLE[start : min(start + size, rows)] for start in range(0, rows, size)]


def written(tables):
    data = bytearray()
    with parquet_joiner(SimpleNamespace(write=data.extend), TABLE.schema) as write:
        for table in tables:
            write(prepared(table))
    return bytes(data)


def opened(data):
    return parquet.ParquetFile(pa.BufferReader(data), page_checksum_verification=True)


def footer_of(data):
    return data[-8 - int.from_bytes(data[-8:-4], "little") : -8]


@pytest.mark.parametrize("rows", [0, 1, 100, 1400, 1500, 2950])
def test_the_file_is_that_of_one_writer(rows):
    expected = BytesIO()
    with parquet.ParquetWriter(expected, TABLE.schema, **options(TABLE.schema)) as writer:
        for table in pieces(100, rows):
            writer.write_table(table)
    data = written([TABLE[:0], *pieces(100, rows)])
    assert opened(data).read().equals(TABLE[:rows])
    if int(pa.__version__.partition(".")[0]) >= 27:  # Older ones write fields that we leave out.
        assert data == expected.getvalue()


def test_small_tables_share_groups_and_keep_their_order():
    file = opened(written([*pieces(2, 500), TABLE[500:2990], TABLE[2990:]]))
    sizes = [file.metadata.row_group(n).num_rows for n in range(file.num_row_groups)]
    assert (sizes, file.read().equals(TABLE)) == ([200, 200, 100, 2490, 10], True)


def test_a_damaged_page_is_noticed():
    data = bytearray(written(pieces(100)))
    column = opened(bytes(data)).metadata.row_group(20).column(1)
    data[column.dictionary_page_offset + column.total_compressed_size - 1] ^= 1
    with pytest.raises(OSError, match="CRC"):
        opened(bytes(data)).read()


def test_an_error_leaves_no_footer():
    def interrupted():
        with parquet_joiner(stream, TABLE.schema) as write:
            write(prepared(TABLE))
            raise KeyboardInterrupt

    stream = BytesIO()
    with pytest.raises(KeyboardInterrupt):
        interrupted()
    with pytest.raises(pa.ArrowInvalid):
        opened(stream.getvalue())


def test_thrift_gives_back_a_footer_as_it_was():
    sorting = [parquet.SortingColumn(3, descending=True)]
    parquet.write_table(TABLE, file := BytesIO(), 100, sorting_columns=sorting)
    footer = footer_of(file.getvalue())
    assert write_struct(read_struct(BytesIO(footer))) == footer


def test_thrift_that_a_footer_seldom_has():
    # The i64 -25,200, a byte, a double, a list of booleans, and a field too far on for a step.
    data = bytes.fromhex("16 df8903  13 ff  17 000000000000f03f  19 21 01 02  01 c801  00")
    fields = read_struct(BytesIO(data))
    assert (list(fields), fields[1].value) == ([1, 2, 3, 4, 100], -25_200)
    assert write_struct(fields) == data
