"""Writing a stream of tables as one Parquet file."""

from io import BytesIO

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet

from swiftjax.formats.parquet_writer import parquet_writer

ROWS = np.arange(600_000)
TABLE = pa.table(
    {
        "doc_id": pa.array(ROWS // 70).cast(pa.string()),
        "form": pa.array(ROWS**2 % 101).cast(pa.string()),
        "lemma": pa.nulls(len(ROWS), pa.string()),
        "head": pa.array(ROWS % 7 - 3, pa.int32()),
        "start": pa.array(ROWS**2, mask=ROWS % 900 < 200),
    }
)


def with_dictionaries(table):
    for place in range(3):
        table = table.set_column(place, table.column_names[place], table[place].dictionary_encode())
    return table


SCHEMA = with_dictionaries(TABLE[:1]).schema


def written(tables):
    stream = BytesIO()
    with parquet_writer(stream, SCHEMA) as write:
        for table in tables:
            write(with_dictionaries(table))
    return stream.getvalue()


def opened(data):
    return parquet.ParquetFile(pa.BufferReader(data), page_checksum_verification=True)


@pytest.mark.parametrize(
    ("size", "rows", "groups"),
    [(1, 0, []), (2, 500, [500]), (30_000, 600_000, [270_000, 270_000, 60_000])],
)
def test_tables_are_gathered_into_large_row_groups_and_read_back_as_strings(size, rows, groups):
    file = opened(written(TABLE[start : start + size] for start in range(0, rows, size)))
    assert [file.metadata.row_group(n).num_rows for n in range(file.num_row_groups)] == groups
    assert file.read().equals(TABLE[:rows])


def test_a_long_id_is_stored_once():
    ids = pa.array([str(number) * 4000 for number in range(400)]).take(ROWS[:4000] // 10)
    file = opened(written([TABLE[:4000].set_column(0, "doc_id", ids)]))
    assert file.metadata.row_group(0).column(0).total_uncompressed_size < 1.1 * ids.nbytes / 10


def test_a_damaged_page_is_noticed():
    data = bytearray(written([TABLE[:3000]]))
    column = opened(bytes(data)).metadata.row_group(0).column(1)
    data[column.dictionary_page_offset + column.total_compressed_size - 1] ^= 1
    with pytest.raises(OSError, match="CRC"):
        opened(bytes(data)).read()


def test_an_error_leaves_no_footer():
    def interrupted():
        with parquet_writer(stream, SCHEMA) as write:
            write(with_dictionaries(TABLE))
            raise KeyboardInterrupt

    stream = BytesIO()
    with pytest.raises(KeyboardInterrupt):
        interrupted()
    with pytest.raises(pa.ArrowInvalid):
        opened(stream.getvalue())
