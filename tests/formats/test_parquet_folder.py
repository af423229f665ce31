"""Writing a table as a folder of Parquet files."""

import errno

import pyarrow as pa
import pytest
from pyarrow import parquet

from swiftjax import parse
from swiftjax.formats.parquet_folder import parquet_folder
from tests.helpers import SAMPLE, refusal

TABLE = pa.table({"head": pa.array(range(100), pa.int32())})


def write(path, tables, words_per_file=8):
    with parquet_folder(path, TABLE.schema, words_per_file) as append:
        for table in tables:
            append(table)


def test_the_files_hold_whole_tables_and_sort_in_the_order_of_the_rows(tmp_path):
    write(tmp_path / "out", (TABLE[start : start + 3] for start in range(0, 100, 3)))
    files = [parquet.read_table(path) for path in sorted((tmp_path / "out").iterdir())]
    assert [len(file) for file in files] == [9] * 11 + [1]
    assert pa.concat_tables(files) == TABLE


def test_a_folder_with_no_words_still_has_the_columns(tmp_path):
    write(tmp_path / "out", [TABLE[:0]])
    assert parquet.read_table(tmp_path / "out") == TABLE[:0]


@pytest.mark.parametrize("failing", [0, 9])
def test_no_folder_appears_if_one_file_cannot_be_written(tmp_path, monkeypatch, failing):
    def write_file(path, schema, tables):
        if tables[0]["head"][0].as_py() == 10 * failing:
            raise OSError(errno.ENOSPC, "No space left on device")
        path.touch()

    monkeypatch.setattr("swiftjax.formats.parquet_folder._write_file", write_file)
    with pytest.raises(OSError, match="No space"):
        write(tmp_path / "out", (TABLE[start : start + 10] for start in range(0, 100, 10)))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("in_parts", [False, True])
def test_the_command_writes_the_same_table_to_a_folder(parsed, tmp_path, in_parts):
    file, folder = tmp_path / "file.parquet", tmp_path / "folder.parquet"
    flags = ["--work-dir", tmp_path / "work"] if in_parts else []
    parsed(SAMPLE, "-o", file, "--precision", "float32")
    parsed(SAMPLE, "-o", folder, "--precision", "float32", "--words-per-file", 5, *flags)
    assert folder.is_dir()
    assert parquet.read_table(folder) == parquet.read_table(file)


def test_an_earlier_output_is_never_replaced_by_a_folder(tmp_path):
    (tmp_path / "out.parquet").mkdir()
    message = refusal(parse, SAMPLE, "-o", tmp_path / "out.parquet", "--words-per-file", 5)
    assert "it exists" in message


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--words-per-file", "5"], "needs -o NAME.parquet"),
        (["--words-per-file", "5", "-o", "out.conllu"], "needs -o NAME.parquet"),
        (["--words-per-file", "10000001", "-o", "out.parquet"], "at most 10,000,000"),
    ],
)
def test_a_folder_needs_a_table_and_files_that_fit_in_memory(capsys, flags, cause):
    with pytest.raises(SystemExit) as stopped:
        parse.main([str(SAMPLE), *flags])
    assert cause in f"{stopped.value.code}{capsys.readouterr().err}"
