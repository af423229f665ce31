"""Telling what an input is, and numbering its lines."""

import bz2
import gzip
import io
import json
import lzma
import re
import sys
from pathlib import Path

import pyarrow as pa
import pytest
from pyarrow import parquet

from swiftjax import parse
from tests.helpers import refusal, words_of

RECORDS = b'{"id": 1, "text": "Gulls cry."}\n{"id": 2, "text": "We left."}\n'


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def pipe(monkeypatch):
    def give(data):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(data))))

    return give


def sentences(output):
    return [" ".join(word["form"] for word in words) for words in words_of(output)]


@pytest.mark.parametrize("name", ["a.lines", "a.tok"])
@pytest.mark.parametrize("in_parts", [[], ["--work-dir", "work", "--part-bytes", 1]])
def test_a_stray_carriage_return_ends_no_line(parsed, name, in_parts):
    Path(name).write_bytes(b"Gulls\rcry\r\n\r\r\nWe left\r\r\nGo\n")
    output = parsed(name, "--offsets", *in_parts)[0]
    assert sentences(output) == ["Gulls cry", "We left", "Go"]
    assert re.findall(r"sent_id = (\d)", output) == ["1", "3", "4"]
    assert "TokenRange=24:26" in output


def test_a_file_with_no_line_feed_has_its_lines_ended_by_carriage_returns(parsed):
    Path("mac.lines").write_bytes(b"Gulls cry\r\rWe left\r")
    Path("unix.lines").write_bytes(b"Gulls cry\n\nWe left\n")
    assert parsed("mac.lines") == parsed("unix.lines")


@pytest.mark.parametrize("start", [b"  ", b"\t", b"\n \n "])
def test_piped_records_may_be_indented(parsed, pipe, start):
    pipe(start + RECORDS)
    assert sentences(parsed()[0]) == ["Gulls cry .", "We left ."]


@pytest.mark.parametrize(
    "first", [b'{"id": 0, "text": "Cut sh', b'xt": "Go."}', b"{'text': 'Go.'}", b"Export of Monday"]
)
def test_piped_records_with_a_damaged_first_line_are_not_prose(parsed, pipe, first):
    pipe(first + b"\n" + RECORDS)
    assert "<stdin>:1: the line is not one JSON object" in refusal(parse)
    pipe(first + b"\n" + RECORDS)
    assert sentences(parsed("--on-error", "skip")[0]) == ["Gulls cry .", "We left ."]


def test_piped_prose_that_has_braces_is_prose(parsed, pipe):
    pipe(b'{Laughs} We left.\n\nIt printed this.\n\n{"a": 1}\n')
    assert "We left" in " ".join(sentences(parsed()[0]))


@pytest.mark.parametrize(("library", "suffix"), [(gzip, ".gz"), (bz2, ".bz2"), (lzma, ".xz")])
def test_a_pipe_is_decompressed_and_a_misnamed_file_is_named(parsed, pipe, library, suffix):
    pipe(data := library.compress(RECORDS))
    assert sentences(parsed()[0]) == ["Gulls cry .", "We left ."]
    Path("a.txt").write_bytes(data)
    assert f"a.txt:1: it is compressed, so its name must end in {suffix}" in refusal(parse, "a.txt")


def test_piped_parquet_is_called_by_its_name(pipe):
    parquet.write_table(pa.table({"text": ["Go."]}), "a.parquet")
    pipe(Path("a.parquet").read_bytes())
    assert "<stdin>:1: it is Parquet" in refusal(parse)


def test_an_id_past_the_limit_is_refused():
    Path("a.jsonl").write_text(json.dumps({"id": "x" * 4097, "text": "Go."}))
    assert "a.jsonl:1: the id is longer than the limit of 4,096" in refusal(parse, "a.jsonl")


def test_parquet_is_read_a_few_rows_at_a_time(monkeypatch):
    """A file does not say how long its texts are, and each may have 16 MiB."""
    from swiftjax.formats.parquet_reader import read_parquet
    from swiftjax.formats.records import Fields

    parquet.write_table(pa.table({"text": ["a" * 2**18] * 256}), "a.parquet")
    before = pa.total_allocated_bytes()
    records = read_parquet(Path("a.parquet"), Fields())
    assert next(records) == (1, {"text": "a" * 2**18})
    assert pa.total_allocated_bytes() - before < 64 * 2**18


@pytest.mark.parametrize(
    ("name", "flags", "cause"),
    [
        ("a.txt", ["--text-field", "body"], "--text-field needs records"),
        ("a.txt", ["--text-field", "text"], "--text-field needs records"),
        ("a.tok", ["--id-field", "url"], "--id-field needs records"),
        ("a.txt", ["-", "-"], "standard input can be read only once"),
        ("a.txt", ["--part-bytes", 9], "--part-bytes needs --work-dir"),
        ("a.txt", ["--length-normalize"], "needs --beam 2 or more"),
        ("a.tok", ["--no-ranges"], "--no-ranges needs raw text"),
        ("a.txt", ["--no-ranges", "-o", "a.parquet"], "need CoNLL-U output"),
        ("a.txt", ["--lexicon", "lexicon", "--tags", "upos"], "--tags must have lemma"),
    ],
)
def test_a_flag_that_could_have_no_effect_is_refused(capsys, name, flags, cause):
    Path(name).write_text("Go")
    Path("lexicon").write_text("go\tVERB\twend\n")
    with pytest.raises(SystemExit):
        parse.main([name, *flags])
    assert cause in capsys.readouterr().err
