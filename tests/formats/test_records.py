"""Documents on the command line: JSON Lines, Parquet, lines and many files in, and tables out."""

import gzip
import json
import lzma
import re
import subprocess
import sys
from decimal import Decimal
from pathlib import Path
from uuid import UUID

import conllu
import pyarrow as pa
import pytest
from pyarrow import parquet

from swiftjax import parse
from swiftjax.engine.dispatch import Engine
from swiftjax.formats.lines import MAX_ITEM_BYTES
from tests.helpers import DATA, SAMPLE, refusal, tool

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
    parsed("in.jsonl", "--offsets", "-o", "out.conllu")
    output = Path("out.conllu").read_text()
    assert documents(output) == ["a", "c", "d"]
    tokens = written_at(output, TEXTS)
    assert ("don't", "don't") in tokens
    assert [pair for pair in tokens if pair[0] != pair[1]] == [("Cafés", "Caf\u00ade\u0301s")]
    subprocess.run([tool("udvalidate"), "--lang", "en", "--level", "2", "out.conllu"], check=True)
    assert not re.search(r"TokenRange|(?m:^\d+-)", parsed("in.jsonl", "--no-ranges")[0])


@pytest.mark.parametrize("flags", [[], IN_PARTS], ids=["straight", "in parts"])
def test_every_way_to_save_records_gives_the_same(parsed, flags):
    saved = {
        "windows.jsonl": b"\xef\xbb\xbf" + LINES.replace(b"\n", b"\r\n\r\n").rstrip(),
        "a.ndjson.gz": gzip.compress(LINES),
        "a.JSONL.xz": lzma.compress(LINES),
        "a.json.gz": gzip.compress(LINES),
        "no-suffix": LINES,
        "list.json": json.dumps(RECORDS).encode(),
        "spread.json": json.dumps(RECORDS, indent=2).encode("utf-8-sig"),
    }
    for name, data in saved.items():
        Path(name).write_bytes(data)
    expected = without_ids(parsed("in.jsonl", "--offsets", *EXACT)[0])
    assert without_ids(parsed(*saved, "in.parquet", "--offsets", *EXACT, *flags)[0]) == expected * 8


@pytest.mark.parametrize("flags", [[], IN_PARTS], ids=["straight", "in parts"])
def test_a_parquet_output_is_the_library_s_table(parser, parsed, flags):
    parsed("in.jsonl", "-o", "out.parquet", *flags)
    assert parquet.read_table("out.parquet").equals(parser.table(TEXTS.values(), TEXTS))


def test_a_large_table_is_written_in_row_groups(parsed, monkeypatch):
    monkeypatch.setattr("swiftjax.formats.parquet_writer.ROW_GROUP_WORDS", 20_000)
    Path("in.txt").write_text(("Gulls cry. " * 100 + "\n\n") * 200)
    parsed("in.txt", "-o", "out.parquet", "--tags", "none")
    file = parquet.ParquetFile("out.parquet")
    assert (file.num_row_groups, file.metadata.num_rows) == (2, 60_000)
    assert file.read()["sentence"].to_pylist() == [n // 3 + 1 for n in range(60_000)]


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


@pytest.mark.parametrize("flags", [[], IN_PARTS], ids=["straight", "in parts"])
def test_ids_are_kept_as_written_whatever_the_first_record_has(parsed, flags):
    Path("late.jsonl").write_text(
        '{"text": "Go"}\n{"id": 1e3, "text": "Go"}\n{"id": -0, "text": "Go"}'
    )
    output = parsed(DATA / "ids.jsonl", "late.jsonl", "--on-error", "skip", *flags)[0]
    assert documents(output) == ["x", "2301.10000", "2301.1", "late.jsonl:1", "1e3", "-0"]
    assert "late.jsonl:1: the record has no field 'id'" in refusal(
        parse, "late.jsonl", "--id-field", "id"
    )


def test_records_on_one_line_differ_in_their_ids_and_a_list_must_end(parsed):
    Path("a.json").write_text('[{"text": "Go"}, {"text": "Hi"}]')
    assert documents(parsed("a.json")[0]) == ["a.json:1", "a.json:1.2"]
    for cut in ('[{"id": 1, "text": "Go"},\n{"id', '[{"id": 1, "text": "Go"}\n,'):
        Path("a.json").write_text(cut)
        output, notices = parsed("a.json", "in.jsonl", "--on-error", "skip")
        assert (documents(output), "a.json:2: it is not JSON" in notices) == ([*"1acd"], True)


def test_a_comment_s_id_is_in_nfc_and_half_a_surrogate_pair_is_replaced(parsed, parser):
    Path("a.jsonl").write_text(json.dumps({"id": "e\u0301", "text": "Go"}))
    parsed("a.jsonl", "-o", "out.conllu")
    subprocess.run([tool("udvalidate"), "--lang", "en", "--level", "2", "out.conllu"], check=True)
    Path("a.jsonl").write_text(json.dumps({"id": "e\u0301", "text": "Go \ud83d"}))
    parsed("a.jsonl", "-o", "out.parquet")
    table = parquet.read_table("out.parquet")
    assert table["doc_id"][0].as_py() == "e\u0301"
    assert table["form"].to_pylist() == parser.parse_text("Go \ud83d")[0].words == ["Go", "\ufffd"]


def test_parquet_ids_of_any_kind_and_binary_text(parsed):
    key = UUID(int=2**127 + 5)
    ids = {
        "2301.10000": pa.array([Decimal("2301.10000")]),
        str(key): pa.array([key.bytes], pa.uuid()),
        "1970-01-01 00:00:01.000000001": pa.array([10**9 + 1], pa.timestamp("ns")),
        "0.1": pa.array([0.1], pa.float32()),
        "né": pa.array(["né".encode()]),
        r"a\xff": pa.array([b"a\xff"]),
        "0.000000010": pa.array([Decimal("0.000000010")]),
        "12345678901.0": pa.array([12345678901.0]),
        str(UUID(int=7)): pa.array([UUID(int=7).bytes], pa.binary(16)),
    }
    for number, column in enumerate(ids.values()):
        parquet.write_table(
            pa.table({"id": column, "text": ["Café".encode()]}), f"{number}.parquet"
        )
    output = parsed(*(f"{number}.parquet" for number in range(len(ids))))[0]
    assert (documents(output), output.count("\n1\tCafé\t")) == ([*ids], len(ids))


@pytest.mark.parametrize("flags", [[], IN_PARTS], ids=["straight", "in parts"])
def test_a_row_group_that_fails_its_checksum_is_refused_or_left_out(parsed, flags):
    table = pa.table({"id": [*"abc"], "text": ["We ate.", "We left.", "We sang."]})
    options = {"compression": "none", "write_statistics": False, "write_page_checksum": True}
    parquet.write_table(table, "a.parquet", 1, **options)
    Path("a.parquet").write_bytes(Path("a.parquet").read_bytes().replace(b"left", b"lent"))
    assert re.search(
        "a.parquet:2: .*row group 2 are damaged", refusal(parse, "a.parquet", "-o", "out", *flags)
    )
    output, notices = parsed("a.parquet", "--on-error", "skip", *flags)
    assert (documents(output), notices.count("damaged")) == (["a", "c"], 1)


@pytest.mark.parametrize("flags", [[], IN_PARTS], ids=["straight", "in parts"])
def test_an_unreadable_file_among_many_is_left_out_and_costs_no_output(parsed, flags):
    bad = {
        "a.jsonl.gz": gzip.compress(LINES)[:-9],
        "b.parquet": b"PAR1",
        "c.txt": "Go on".encode("utf-16-le"),
        "d.conllup": (DATA / "other-columns.conllup").read_bytes(),
    }
    for name, data in bad.items():
        Path(name).write_bytes(data)
    skip = ["--on-error", "skip", *flags]
    assert "a.jsonl.gz: it is not a whole" in refusal(parse, *bad, "in.jsonl", *flags)
    output, notices = parsed(*bad, "in.jsonl", *skip)
    assert documents(output) == [*"acd"]
    assert re.findall(r"Skipped (\S+?):", notices) == [*bad]
    Path("out").mkdir()
    Path("out/c.conllu").write_text("earlier")
    assert "none of the inputs" in refusal(parse, *bad, "-o", "out/c.conllu", *skip)
    parsed(*bad, "in.jsonl", "--output-dir", "out", *skip)
    assert sorted(path.name for path in Path("out").iterdir()) == ["c.conllu", "in.conllu"]
    assert Path("out/c.conllu").read_text() == "earlier"


BAD_RECORDS = {
    b'{"id": 1, "text": "Cut': "not one JSON object",
    b'["Go"]': "not a JSON object",
    b'{"id": 1}': "no field 'text'; name another with --text-field",
    b'{"id": null, "text": "Go"}': "'id' is null",
    b'{"id": 1, "text": 5}': "'text' is a number",
    b'{"id": 1, "text": "caf\xe9"}': "not UTF-8",
    b"[" * 100_000: "nests too deeply",
    b" " * (MAX_ITEM_BYTES + 1): "longer than the limit of 16 MiB",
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
    parquet.write_table(
        pa.table({"id": [1, None, 3], "text": ["Go", "No", "Hi"]}), "bad.parquet", 1
    )
    output, notices = parsed("bad.jsonl", "bad.parquet", "--on-error", "skip", *flags)
    assert documents(output) == [*"acdacd13"]
    assert re.findall(r"bad\.\w+:(\d+): ", notices) == [*map(str, range(5, 13)), "2"]
    assert "skipped: 9" in notices


def test_nul_bytes_that_open_a_part_cost_only_their_line(parsed):
    Path("a.jsonl").write_bytes(LINES * 9 + b"\0" * 50 + b"\n" + LINES)
    flags = ["a.jsonl", "--on-error", "skip"]
    assert documents(parsed(*flags, *IN_PARTS[:3], len(LINES) * 9 - 9)[0]) == [*"acd"] * 10


def test_what_is_wrong_with_parquet_gets_one_line(monkeypatch):
    assert "no column 'body'" in refusal(parse, "in.parquet", "--text-field", "body")
    assert "it is an input" in refusal(parse, "in.parquet", "-o", "in.parquet")
    Path("cut.parquet").write_bytes(Path("in.parquet").read_bytes()[:-9])
    assert "cut.parquet: it is not a whole Parquet file" in refusal(parse, "cut.parquet")
    twice = pa.Table.from_arrays([pa.array(["Go"])] * 2, ["text", "text"])
    parquet.write_table(twice, "twice.parquet")
    assert "two columns named 'text'" in refusal(parse, "twice.parquet")
    monkeypatch.delitem(sys.modules, "swiftjax.formats.parquet_reader")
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
