"""Documents on the command line: JSON Lines, Parquet, lines and many files in, and tables out."""

import gzip
import json
import lzma
import re
import subprocess
import sys
from pathlib import Path

import conllu
import pyarrow as pa
import pytest
from pyarrow import parquet

from swiftjax import parse
from swiftjax.engine.dispatch import Engine
from swiftjax.formats import records, word_table
from tests.helpers import SAMPLE, refusal, tool

TEXTS = {
    "a": "I ate fish. Gulls don't.",
    "b": "",
    "c": " 🙂 Caf\u00ade\u0301s\r\nclose.\n\nGo",
    "d": "Hi",
}
RECORDS = [{"id": name, "text": text, "other": [1]} for name, text in TEXTS.items()]
LINES = "".join(json.dumps(record) + "\n" for record in RECORDS).encode()
IN_PARTS = ["--work-dir", "work", "--part-bytes", 9]
EXACT = ["--precision", "float32"]


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("in.jsonl").write_bytes(LINES)
    parquet.write_table(pa.Table.from_pylist(RECORDS), "in.parquet", row_group_size=1)


def without_ids(output):
    return re.sub("# sent_id.*\n", "", output)


def documents(output):
    return re.findall("(?m)^# newdoc id = (.*)", output)


def written_at(output, texts):
    """Return each token's form, with the text that its range points to."""
    found = []
    for tree in conllu.parse(output):
        if name := tree.metadata.get("newdoc id"):
            text = texts[name]
        for token in tree:
            start, end = map(int, token["misc"]["TokenRange"].split(":"))
            found.append((token["form"], text[start:end]))
    return found


def test_records_become_valid_documents_with_offsets(parsed):
    parsed("in.jsonl", "--offsets", "--ranges", "--tags", "all", "-o", "out.conllu")
    output = Path("out.conllu").read_text()
    assert documents(output) == ["a", "c", "d"]
    tokens = written_at(output, TEXTS)
    assert ("don't", "don't") in tokens
    assert [pair for pair in tokens if pair[0] != pair[1]] == [("Cafés", "Caf\u00ade\u0301s")]
    subprocess.run([tool("udvalidate"), "--lang", "en", "--level", "2", "out.conllu"], check=True)
    assert not re.search(r"TokenRange|(?m:^\d+-)", parsed("in.jsonl")[0])


@pytest.mark.parametrize("flags", [[], IN_PARTS], ids=["straight", "in parts"])
def test_every_way_to_save_records_gives_the_same(parsed, flags):
    saved = {
        "windows.jsonl": b"\xef\xbb\xbf" + LINES.replace(b"\n", b"\r\n\r\n").rstrip(),
        "a.ndjson.gz": gzip.compress(LINES),
        "a.JSONL.xz": lzma.compress(LINES),
    }
    for name, data in saved.items():
        Path(name).write_bytes(data)
    expected = without_ids(parsed("in.jsonl", "--offsets", *EXACT)[0])
    assert without_ids(parsed(*saved, "in.parquet", "--offsets", *EXACT, *flags)[0]) == expected * 4


@pytest.mark.parametrize("flags", [[], IN_PARTS], ids=["straight", "in parts"])
def test_a_parquet_output_is_the_library_s_table(parser, parsed, flags):
    parsed("in.jsonl", "-o", "out.parquet", *flags)
    assert parquet.read_table("out.parquet").equals(parser.table(TEXTS.values(), TEXTS))


def test_a_large_table_is_written_in_row_groups():
    piece = pa.table({"n": range(100_000)})
    with Path("out").open("wb") as stream, word_table.parquet_writer(stream, piece.schema) as write:
        for _ in range(7):
            write(piece)
        assert stream.tell() > 10**6
    file = parquet.ParquetFile("out")
    assert (file.num_row_groups, file.metadata.num_rows) == (3, 700_000)


def test_a_treebank_becomes_a_table_with_no_offsets(parsed):
    parsed(SAMPLE, "-o", "out.parquet", *IN_PARTS[:3], 20_000)
    table, trees = parquet.read_table("out.parquet"), conllu.parse(SAMPLE.read_text())
    assert [*zip(table["sentence"].to_pylist(), table["form"].to_pylist(), strict=True)] == [
        (number, word["form"])
        for number, tree in enumerate(trees, 1)
        for word in tree.filter(id=lambda id: isinstance(id, int))
    ]
    assert table["start"].null_count == len(table)


def test_ids_may_be_numbers_or_missing_and_cannot_forge_a_comment(parsed):
    odd = [{"key": name, "body": "Go"} for name in (0, 2**70, "x\n# text = y\u2028z")]
    Path("odd.jsonl").write_text("\n".join(map(json.dumps, odd)))
    output = parsed("odd.jsonl", "--text-field", "body", "--id-field", "key")[0]
    assert documents(output) == ["0", str(2**70), r"x\n# text = y\u2028z"]
    output = parsed("odd.jsonl", "--text-field", "body", *IN_PARTS)[0]
    assert documents(output) == ["odd.jsonl:1", "odd.jsonl:2", "odd.jsonl:3"]


BAD_RECORDS = {
    b'{"id": 1, "text": "Cut': "not one JSON object",
    b'["Go"]': "not a JSON object",
    b'{"id": 1}': "no field 'text'; name another with --text-field",
    b'{"text": "Go"}': "no field 'id'",
    b'{"id": 1, "text": null}': "'text' is null",
    b'{"id": null, "text": "Go"}': "'id' is null",
    b'{"id": 1, "text": 5}': "'text' is a number",
    b'{"id": 1, "text": "caf\xe9"}': "not UTF-8",
    b"[" * 100_000: "nests too deeply",
    b" " * (records.MAX_RECORD_BYTES + 1): "longer than the limit of 16 MiB",
}


@pytest.mark.parametrize("line", BAD_RECORDS, ids=BAD_RECORDS.values())
def test_a_bad_record_is_named_and_costs_no_earlier_output(line):
    Path("bad.jsonl").write_bytes(LINES + line + b"\n" + LINES)
    Path("out.parquet").write_text("earlier")
    message = refusal(parse, "bad.jsonl", "-o", "out.parquet")
    assert re.search(f"bad.jsonl:5: .*{BAD_RECORDS[line]}", message)
    assert Path("out.parquet").read_text() == "earlier"


@pytest.mark.parametrize("flags", [[], IN_PARTS], ids=["straight", "in parts"])
def test_bad_records_are_skipped_and_named(parsed, flags):
    Path("bad.jsonl").write_bytes(LINES + b"\n".join(BAD_RECORDS) + b"\n" + LINES)
    parquet.write_table(pa.table({"id": [1, 2, 3], "text": ["Go", None, "Hi"]}), "bad.parquet", 1)
    output, notices = parsed("bad.jsonl", "bad.parquet", "--on-error", "skip", *flags)
    assert documents(output) == [*"acdacd13"]
    assert re.findall(r"bad\.\w+:(\d+): ", notices) == [*map(str, range(5, 15)), "2"]
    assert "skipped: 11" in notices


def test_what_is_wrong_with_parquet_gets_one_line(monkeypatch):
    assert "no column 'body'" in refusal(parse, "in.parquet", "--text-field", "body")
    assert "it is an input" in refusal(parse, "in.parquet", "-o", "in.parquet")
    Path("cut.parquet").write_bytes(Path("in.parquet").read_bytes()[:-9])
    assert "cut.parquet: it is not a whole Parquet file" in refusal(parse, "cut.parquet")
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    assert "pip install 'swiftjax[parquet]'" in refusal(parse, "in.parquet")


def test_each_line_is_one_sentence(parsed):
    Path("a").write_bytes(b"\xef\xbb\xbfI ate. We left.\r\n\r\nno stop\r\nhere")
    trees = conllu.parse(parsed("a", "--input-format", "lines")[0])
    assert [len(tree) for tree in trees] == [6, 2, 1]


@pytest.mark.parametrize("flags", [[], IN_PARTS], ids=["straight", "in parts"])
def test_files_are_documents_whose_offsets_count_from_their_own_start(parsed, flags):
    texts = {"a.txt": "Gülls 🙂 cry.\r\n\r\nWe left.\r\n\r\nSo did you.", "b.tok": "Go  on\nHi\n"}
    for name, text in texts.items():
        Path(name).write_bytes(text.encode("utf-8-sig"))
    output = parsed(*texts, "--newdoc", "--offsets", *flags)[0]
    assert documents(output) == [*texts]
    assert [form == there for form, there in written_at(output, texts)] == [True] * 14
    assert not documents(parsed(*texts)[0])


def test_small_files_share_a_batch(parsed, monkeypatch):
    names, launches = [f"{number}.txt" for number in range(50)], []
    for name in names:
        Path(name).write_text("I ate fish.")
    monkeypatch.setattr(
        Engine, "launch", lambda *given, real=Engine.launch: launches.append(1) or real(*given)
    )
    parsed(*names, "--output-dir", "out")
    assert 0 < len(launches) < 10
    assert [len(conllu.parse(path.read_text())) for path in Path("out").iterdir()] == [1] * 50
