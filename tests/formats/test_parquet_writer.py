"""Parquet that is encoded in threads and joined, against what pyarrow's one writer makes."""

import threading
import weakref
from io import BytesIO
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet

from swiftjax.formats import parquet_writer as module
from swiftjax.formats.parquet_joiner import ParquetJoiner
from swiftjax.formats.parquet_writer import encoded, parquet_writer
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
    monkeypatch.setattr(module, "_ROW_GROUP", 100)


def pieces(size, rows=3000):
    return [TABLE[start : min(start + size, rows)] for start in range(0, rows, size)]


def written(tables, threads):
    data = bytearray()
    with parquet_writer(SimpleNamespace(write=data.extend), TABLE.schema, threads) as write:
        for table in tables:
            write(table)
    return bytes(data)


def opened(data):
    return parquet.ParquetFile(pa.BufferReader(data), page_checksum_verification=True)


def footer_of(data):
    return data[-8 - int.from_bytes(data[-8:-4], "little") : -8]


@pytest.mark.parametrize("threads", [0, 1, 3])
@pytest.mark.parametrize("rows", [0, 1, 100, 1400, 1500, 2950])
def test_the_file_is_that_of_one_writer(rows, threads):
    expected = BytesIO()
    with parquet.ParquetWriter(expected, TABLE.schema, **module._options(TABLE.schema)) as writer:
        for table in pieces(100, rows):
            writer.write_table(table)
    data = written(pieces(100, rows), threads)
    assert opened(data).read().equals(TABLE[:rows])
    if int(pa.__version__.partition(".")[0]) >= 27:  # Older ones write fields that we leave out.
        assert data == expected.getvalue()


def test_small_tables_make_the_same_groups_on_any_threads(monkeypatch):
    monkeypatch.setattr(module, "_MOST_WAITING", 4)
    [data] = {written([TABLE[:0], *pieces(7)], threads) for threads in (1, 2, 5)}
    assert opened(data).read().equals(TABLE)
    assert opened(data).num_row_groups == 29


def test_small_tables_do_not_pile_up():
    held = []
    with parquet_writer(BytesIO(), TABLE.schema, 1) as write:
        for _ in range(600):
            write(table := TABLE[:0])
            held.append(weakref.ref(table))
        assert sum(reference() is not None for reference in held) < 100


def test_a_file_to_join_may_have_many_groups():
    table, stream = pa.table({"n": range(20)}), BytesIO()
    joiner = ParquetJoiner(stream, encoded(table))
    parquet.write_table(table, some := BytesIO(), row_group_size=1)
    for _ in range(2):
        joiner.add(some.getvalue())
    joiner.finish()
    assert opened(stream.getvalue()).read()["n"].to_pylist() == [*range(20)] * 2


def test_a_damaged_page_is_noticed():
    data = bytearray(written(pieces(100), 2))
    column = opened(bytes(data)).metadata.row_group(20).column(1)
    data[column.dictionary_page_offset + column.total_compressed_size - 1] ^= 1
    with pytest.raises(OSError, match="CRC"):
        opened(bytes(data)).read()


def test_groups_are_encoded_at_once_and_few_are_held(monkeypatch):
    together, writes = threading.Barrier(3, timeout=20), []
    with parquet_writer(SimpleNamespace(write=writes.append), TABLE.schema, 3) as write:
        monkeypatch.setattr(module, "encoded", lambda table: (together.wait(), encoded(table))[1])
        for given, table in enumerate(pieces(100), 1):
            write(table)
            assert given - len(writes[1:]) <= 3


@pytest.mark.parametrize("error", [KeyboardInterrupt, pa.ArrowInvalid, BrokenPipeError])
def test_an_error_leaves_no_thread_and_no_footer(error):
    before, data = set(threading.enumerate()), bytearray()

    def take(some):
        if error is BrokenPipeError and len(data) > 5000:
            raise error
        data.extend(some)

    def run():
        with parquet_writer(SimpleNamespace(write=take), TABLE.schema, 3) as write:
            for table in pieces(100):
                write(table)
            if error is KeyboardInterrupt:
                raise error
            write(TABLE.drop_columns("form"))

    with pytest.raises(error):
        run()
    assert set(threading.enumerate()) <= before
    assert not data.endswith(b"PAR1")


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
