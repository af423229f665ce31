"""Spreadsheets, other encodings and folders as input."""

import csv
import io
import json

import pandas as pd
import pyarrow.parquet as pq
import pytest

from swiftjax import parse
from tests.helpers import refusal

ROWS = [("007", 'He said "go", and left.\nWe stayed; it rained.'), ("2301.10", ""), ("é", "Ça va?")]


def spreadsheet(separator=",", above="", line_end="\r\n", rows=ROWS):
    stream = io.StringIO(newline="")
    writer = csv.writer(stream, delimiter=separator, lineterminator=line_end)
    writer.writerows([("id", "stars", "text"), ("", "", ""), *((a, 5, b) for a, b in rows), ()])
    return above + stream.getvalue()


@pytest.fixture
def expected(parsed, tmp_path):
    lines = (json.dumps({"id": id, "text": text or None}) for id, text in ROWS)
    (path := tmp_path / "rows.jsonl").write_text("\n".join(lines))
    return parsed(path, "--offsets")[0]


@pytest.mark.parametrize(
    ("name", "text", "encoding"),
    [
        ("a.csv", spreadsheet(), "utf-8"),
        ("a.csv", spreadsheet(";", "Reviews, text and all;;\r\n;;\r\n"), "utf-8-sig"),
        ("a.csv", spreadsheet("|", "sep=|\n", "\n"), "cp1252"),
        ("a.TSV", spreadsheet("\t"), "utf-16"),
        ("a.csv", spreadsheet().replace("id,stars,text", "ID,Stars,Text"), "utf-8"),
    ],
)
def test_a_spreadsheet_gives_what_json_lines_give(parsed, expected, tmp_path, name, text, encoding):
    (tmp_path / name).write_bytes(text.encode(encoding))
    assert parsed(tmp_path / name, "--offsets", "--encoding", encoding)[0] == expected
    assert "# newdoc id = 007\n" in expected


@pytest.mark.parametrize(
    ("text", "texts"),
    [
        ('id\ttext\n1\t"Go" he said\n2\t"Stay\n3\tHere\n', ['"Go" he said', '"Stay', "Here"]),
        ('text\nYes, we left\n\n"No, we stayed"\n', ["Yes, we left", "No, we stayed"]),
    ],
)
def test_quotes_and_commas_that_are_only_text(parsed, tmp_path, text, texts):
    (path := tmp_path / "a.tsv").write_text(text)
    found = [line[9:] for line in parsed(path)[0].splitlines() if line.startswith("# text = ")]
    assert found == texts


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"id,body\n1,Go\n", "a.csv:1: it has no column 'text'; name one with --text-field"),
        (b'id,text\n1,"Go\non"\n2,Yes, go\n3,Fine\n', "a.csv:4: the row has 3 cells"),
        (b'id,text\n1,"Go\n3,Fine\n', "a.csv:2: a quoted cell is never closed"),
        (b"id,text\n1,Caf\xe9\n3,Fine\n", "a.csv:2: the text is not UTF-8"),
    ],
)
def test_a_fault_is_named_and_costs_only_its_row(parsed, tmp_path, data, cause):
    (path := tmp_path / "a.csv").write_bytes(data)
    assert cause in refusal(parse, path, "-o", tmp_path / "out.conllu")
    if b"Fine" in data:
        assert "# text = Fine" in parsed(path, "--on-error", "skip")[0]


@pytest.mark.parametrize(
    ("name", "data"),
    [("a.txt", b"Caf\xe9 au lait.\n"), ("a.conllu", b"1\tCaf\xe9" + b"\t_" * 8 + b"\n\n")],
)
def test_skipped_bytes_do_not_spoil_the_output(parsed, tmp_path, name, data):
    (path := tmp_path / name).write_bytes(data)
    assert "Caf\ufffd" in parsed(path, "--on-error", "skip")[0]
    assert "Café\t" in parsed(path, "--encoding", "latin-1")[0]
    assert f"{name}:1: the text is not ascii" in refusal(parse, path, "--encoding", "ascii")


def test_a_folders_tree_is_mirrored(parsed, tmp_path):
    for name in ("a.txt", "deep/er/a.html", "deep/b.md", ".git/c.txt", "logo.png"):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text("We left.")
    for _ in range(2):  # The first outputs are not the second run's inputs.
        _, notices = parsed(tmp_path, "--output-dir", tmp_path / "out")
    written = sorted(str(path.relative_to(tmp_path)) for path in tmp_path.rglob("*.conllu"))
    assert written == ["out/a.conllu", "out/deep/b.conllu", "out/deep/er/a.conllu"]
    assert "Files left out for their suffix: 1" in notices


@pytest.mark.parametrize("dtype", [object, "string"])
def test_a_series_gives_its_index_and_may_lack_texts(parser, dtype):
    texts = pd.Series(
        ["Go.", None, float("nan"), "Go.\n\nWe left. It rained."], [7, 3, 4, 1], dtype
    )
    words = parser.table(texts).to_pandas().drop_duplicates(["doc_id", "sentence"])
    assert words[["doc_id", "paragraph"]].values.tolist() == [[7, 1], [1, 1], [1, 2], [1, 2]]


def test_paragraphs_are_counted_through_a_long_file(parsed, tmp_path):
    (path := tmp_path / "a.txt").write_text("We left early. It rained.\n\n" * 9000)
    parsed(path, "-o", tmp_path / "a.parquet", "--tags", "none")
    words = pq.read_table(tmp_path / "a.parquet").to_pandas()
    assert (words.paragraph == words.start // 27 + 1).all()
