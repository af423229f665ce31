"""Tell an input's format from its name and its first bytes."""

import re

from swiftjax.formats.conllu_lines import COLUMN_NAMES, COLUMNS
from swiftjax.formats.records import as_record

SUFFIXES = {
    **dict.fromkeys((".conllu", ".conllx", ".conll", ".conllup"), "conllu"),
    **dict.fromkeys((".txt", ".text"), "text"),
    **dict.fromkeys((".tok", ".tokens"), "tokens"),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "jsonl"),
    **dict.fromkeys((".md", ".markdown"), "markdown"),
    **dict.fromkeys((".html", ".htm", ".xhtml"), "html"),
    ".csv": "csv",
    ".tsv": "tsv",
    ".lines": "lines",
    ".parquet": "parquet",
}
_FIRST_LINE = re.compile(rb"(?:[ \t]*(?:#[^\r\n]*)?[\r\n])*+([^\r\n]*)")
"""Captures the first line that is neither blank nor a comment."""
_WORD_ID = re.compile(rb"\d+([-.]\d+)?")
_JSON_OVER_LINES = re.compile(rb'\s*(\[\s*(\{\s*"|\]\s*$)|\{[ \t\r]*\n\s*")')
"""Matches a list of records, or a record that takes several lines."""
_OPENS_RECORD = re.compile(rb"""\s*\{\s*("[^"]*"|'[^']*')\s*:""")
_OPENS_PAGE = re.compile(rb"(?i)\s*(<\?xml[^>]*>\s*)?<(!doctype html|html[\s>])")
_LINES_TO_JUDGE_BY = 10


def detect_format(start: bytes, suffix: str) -> str:
    """Return the format of an input that begins with `start`. A pipe has no suffix.

    The contents overrule a name such as `.txt` only for CoNLL-U, which people do save so, and whose
    columns must never be parsed as prose.
    """
    named = SUFFIXES.get(suffix)
    if (named is None or suffix == ".json") and _JSON_OVER_LINES.match(start):
        return "json"
    if named in ("conllu", "jsonl", "markdown", "html", "csv"):
        return named
    if named is None and _OPENS_PAGE.match(start):
        return "html"
    found = _FIRST_LINE.match(start)
    assert found
    if named is None and _is_json_lines(start[found.start(1) :]):
        return "jsonl"
    line = found[1]
    names_columns = b"\t" in line and COLUMN_NAMES.search(start, 0, found.start(1))
    if names_columns or _is_word_line(line):
        return "conllu"
    return named or "text"


def _is_json_lines(start: bytes) -> bool:
    """Tell whether the first line opens a record, or at least half of the first few are records.

    So a damaged or foreign first line is reported as a bad record, and does not make all into prose.
    """
    if _OPENS_RECORD.match(start):
        return True
    lines = [line for line in start.split(b"\n", 100) if line.strip()][:_LINES_TO_JUDGE_BY]
    records = sum(isinstance(as_record(line.strip()), dict) for line in lines)
    return records > 0 and 2 * records >= len(lines)


def _is_word_line(line: bytes) -> bool:
    """Tell whether a line is a word of CoNLL-U, even one that has lost columns or its tabs.

    The reader can then say what is wrong with it.
    """
    cells, words = line.split(b"\t"), line.split()
    if not (words and _WORD_ID.fullmatch(words[0])):
        return False
    if len(cells) == len(COLUMNS):
        return b"_" in cells or (cells[6].isdigit() and cells[7][:1].isalpha())
    if len(cells) > 4:
        return b"_" in cells[2:]
    return 9 <= len(words) <= 11 and words.count(b"_") > 2
