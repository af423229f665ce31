"""An input file: which format it is in, and its chunks."""

import codecs
import re
from collections.abc import Iterable, Iterator
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from stat import S_ISDIR
from typing import Self

import numpy as np

from swiftjax.batch import Chunk
from swiftjax.errors import InputError, SwiftjaxError
from swiftjax.formats.conllu_lines import COLUMNS
from swiftjax.formats.lines import LIMIT, MAX_ITEM_BYTES, check_start, whole_lines
from swiftjax.formats.records import Fields, as_record, chunks_of, json_line_chunks, read_json
from swiftjax.formats.streams import (
    PIECE_BYTES,
    STANDARD_STREAM,
    name_of,
    read_pieces,
    uncompressed_name,
)
from swiftjax.formats.text import cut_document, cut_text, following

SUFFIXES = {
    **dict.fromkeys((".conllu", ".conllx", ".conll", ".conllup"), "conllu"),
    **dict.fromkeys((".txt", ".text"), "text"),
    **dict.fromkeys((".tok", ".tokens"), "tokens"),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "jsonl"),
    **dict.fromkeys((".md", ".markdown"), "markdown"),
    **{".lines": "lines", ".parquet": "parquet"},
}
_FIRST_LINE = re.compile(rb"(?:[ \t]*(?:#[^\r\n]*)?[\r\n])*+([^\r\n]*)")
_ID = re.compile(rb"\d+([-.]\d+)?")
_COLUMN_NAMES = re.compile(rb"(?m)^(?:\xef\xbb\xbf)?#\s*global\.columns\s*=(.*)")
_SPREAD_JSON = re.compile(rb'\s*(\[\s*(\{\s*"|\]\s*$)|\{[ \t\r]*\n\s*")')


@dataclass(frozen=True)
class Source:
    path: Path
    format: str
    fields: Fields = Fields()
    pipe: Iterator[bytes] | None = None
    """The contents of what can be read only once."""
    fault: InputError | None = None
    """Why none of it can be read, as its start shows. It is raised when the file's turn comes."""
    has_markdown: bool = False
    """Whether the text of its records is Markdown."""

    @classmethod
    def of(
        cls,
        path: Path,
        format: str | None = None,
        fields: Fields = Fields(),
        markdown: bool = False,
    ) -> Self:
        """Unless the format is given, it is told from the suffix and the first line.

        With `markdown`, raw text is that, in a record or not.
        """
        # A mistyped last file should not wait for the first to be parsed.
        if path != STANDARD_STREAM and S_ISDIR(path.stat().st_mode):
            raise SwiftjaxError(f"{path}: it is a folder; name its files, as in {path}/*.txt")
        suffix = uncompressed_name(path).suffix.lower()
        if (format or SUFFIXES.get(suffix)) == "parquet":
            return cls(path, "parquet", fields, has_markdown=markdown)
        pieces = read_pieces(path)
        start = b""
        is_pipe = path == STANDARD_STREAM or not path.is_file()
        # A file's fault shows again when it is read.
        with nullcontext() if is_pipe else suppress(SwiftjaxError, OSError):
            while len(start) < PIECE_BYTES and (piece := next(pieces, b"")):
                start += piece
        format = format or _format_of(start.removeprefix(codecs.BOM_UTF8), suffix)
        format = "markdown" if markdown and format == "text" else format
        source = cls(
            path, format, fields, chain([start], pieces) if is_pipe else None, None, markdown
        )
        try:
            check_start(start, name_of(path))
            if format == "conllu":
                _check_columns(start, name_of(path), first_line=1)
        except InputError as fault:
            return replace(source, fault=fault)
        return source

    @property
    def has_records(self) -> bool:
        return self.format in ("json", "jsonl", "parquet")

    @property
    def empty_chunk(self) -> Chunk:
        of_records = "markdown" if self.has_markdown else "text"
        format = of_records if self.has_records else self.format
        return Chunk(format, b"" if format == "conllu" else "", name_of(self.path), first_line=1)

    def chunks(
        self, part: Iterable[bytes] | range | None = None, start: Chunk | None = None
    ) -> Iterator[Chunk]:
        """Read the file, or a `part`: some of its bytes, or of its row groups.

        Lines and characters are counted from `start`, the empty chunk where the part begins.
        """
        if self.fault:
            raise self.fault
        start = start or self.empty_chunk
        if self.format == "parquet":
            from swiftjax.formats.parquet_reader import read_parquet

            rows = read_parquet(self.path, self.fields, part if isinstance(part, range) else None)
            return chunks_of(rows, start, self.fields)
        assert not isinstance(part, range)
        pieces = part or self.pipe or read_pieces(self.path)
        if self.format == "json":
            return chunks_of(read_json(pieces, start.source), start, self.fields)
        if self.format == "jsonl":
            return json_line_chunks(pieces, start, self.fields)
        if self.format == "markdown":
            return iter(cut_document(start._replace(content=_whole_text(pieces, start.source))))
        lines = whole_lines(pieces, start.source, at_any_line=self.format != "conllu")
        if self.format == "conllu":
            return _of_conllu(lines, start)
        # Bytes that are not UTF-8 stay, as surrogates, to be reported with their sentence.
        encoding = "utf-8-sig" if start.opens_document else "utf-8"
        texts = codecs.iterdecode((data for data, _ in lines), encoding, "surrogateescape")
        return cut_text(texts, start) if self.format == "text" else _in_turn(texts, start)


def _whole_text(pieces: Iterable[bytes], source: str) -> str:
    data = bytearray()
    for piece in pieces:
        data += piece
        if len(data) > MAX_ITEM_BYTES:
            raise SwiftjaxError(
                f"{source}: Markdown is read whole, and this is longer than {LIMIT}"
            )
    return data.decode("utf-8-sig", "surrogateescape")


def _in_turn(texts: Iterable[str], start: Chunk) -> Iterator[Chunk]:
    for text in texts:
        yield (chunk := start._replace(content=text))
        start = following(chunk)


def _of_conllu(lines: Iterable[tuple[bytes, int]], start: Chunk) -> Iterator[Chunk]:
    for data, line in lines:
        _check_columns(data, start.source, line)  # Files may have been joined.
        yield start._replace(content=data, first_line=line)
        start = start._replace(opens_document=False)


def _check_columns(data: bytes, source: str, first_line: int) -> None:
    for found in _COLUMN_NAMES.finditer(data) if _names_columns(data) else ():
        if found[1].decode(errors="replace").lower().split() != list(COLUMNS):
            cause = "its columns are not CoNLL-U's ten; save it with those alone, in their order"
            raise InputError(source, first_line + data.count(b"\n", 0, found.start()), cause)


def _names_columns(data: bytes) -> bool:
    """One reader feeds all the cores, and this takes a third of the time of a search for bytes.

    Wherever `global.columns` lies, one of these four pieces of it starts at a multiple of four.
    """
    words = np.frombuffer(data, np.uint32, len(data) // 4)
    pieces = np.frombuffer(b".colcoluolumlumn", np.uint32)
    return any((words == piece).any() for piece in pieces) and b"global.columns" in data


def _format_of(start: bytes, suffix: str) -> str:
    """People save CoNLL-U as .txt too, and its columns must never be parsed as prose."""
    named, found = SUFFIXES.get(suffix), _FIRST_LINE.match(start)
    assert found
    line = found[1]
    if (named is None or suffix == ".json") and _SPREAD_JSON.match(start):
        return "json"
    if named in ("conllu", "jsonl", "markdown"):
        return named
    # A record may be longer than the start of the file.
    is_record = len(line) > PIECE_BYTES // 2 or isinstance(as_record(line), dict)
    if not named and line.startswith(b"{") and is_record:
        return "jsonl"
    is_declared = b"\t" in line and _COLUMN_NAMES.search(start, 0, found.start(1))
    return "conllu" if is_declared or _is_word_line(line) else named or "text"


def _is_word_line(line: bytes) -> bool:
    """One that has lost columns or tabs counts too, so that the reader can say what is wrong."""
    cells, words = line.split(b"\t"), line.split()
    if not (words and _ID.fullmatch(words[0])):
        return False
    if len(cells) == len(COLUMNS):
        return b"_" in cells or (cells[6].isdigit() and cells[7][:1].isalpha())
    return b"_" in cells[2:] if len(cells) > 4 else 9 <= len(words) <= 11 and words.count(b"_") > 2
