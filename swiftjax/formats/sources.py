"""An input file: which format it is in, and its chunks."""

import codecs
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from stat import S_ISDIR
from typing import Self

from swiftjax.batch import Chunk
from swiftjax.errors import InputError, SwiftjaxError
from swiftjax.formats.conllu_lines import COLUMNS
from swiftjax.formats.lines import whole_lines
from swiftjax.formats.records import Fields, as_record, chunks_of, read_json, read_json_lines
from swiftjax.formats.streams import STANDARD_STREAM, name_of, read_pieces, uncompressed_name
from swiftjax.formats.text import cut_text, following

SUFFIXES = {
    **dict.fromkeys((".conllu", ".conllx", ".conll", ".conllup"), "conllu"),
    **dict.fromkeys((".txt", ".text"), "text"),
    **dict.fromkeys((".tok", ".tokens"), "tokens"),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "jsonl"),
    **{".lines": "lines", ".parquet": "parquet"},
}
_FIRST_LINE = re.compile(rb"(?:[ \t]*(?:#[^\r\n]*)?[\r\n])*+([^\r\n]*)")
_ID = re.compile(rb"\d+([-.]\d+)?")
_COLUMN_NAMES = re.compile(rb"(?m)^#\s*global\.columns\s*=(.*)")
_SPREAD_JSON = re.compile(rb'\s*(\[\s*[{\]]|\{[ \t\r]*\n\s*")')


@dataclass(frozen=True)
class Source:
    path: Path
    format: str
    fields: Fields = Fields()
    pipe: Iterator[bytes] | None = None
    """The contents of what can be read only once."""

    @classmethod
    def of(cls, path: Path, format: str | None = None, fields: Fields = Fields()) -> Self:
        """Unless the format is given, it is told from the suffix and the first line."""
        # A mistyped last file should not wait for the first to be parsed.
        if path != STANDARD_STREAM and S_ISDIR(path.stat().st_mode):
            raise SwiftjaxError(f"{path}: it is a folder; name its files, as in {path}/*.txt")
        named = format or SUFFIXES.get(uncompressed_name(path).suffix.lower())
        if named in ("parquet", "text", "tokens", "lines") if format else named == "parquet":
            return cls(path, str(named), fields)
        pieces, pipe, start = read_pieces(path), None, b""
        if path == STANDARD_STREAM or not path.is_file():
            pipe = chain([start := next(pieces, b"")], pieces)
        else:
            with suppress(SwiftjaxError, OSError):  # That is reported when its turn comes.
                start = next(pieces, b"")
        return cls(path, _format_of(start.removeprefix(codecs.BOM_UTF8), named, path), fields, pipe)

    @property
    def has_records(self) -> bool:
        return self.format in ("json", "jsonl", "parquet")

    @property
    def empty_chunk(self) -> Chunk:
        format = "text" if self.has_records else self.format
        return Chunk(format, b"" if format == "conllu" else "", name_of(self.path), first_line=1)

    def chunks(
        self, part: Iterable[bytes] | range | None = None, start: Chunk | None = None
    ) -> Iterator[Chunk]:
        """Read the file, or a `part`: some of its bytes, or of its row groups.

        Lines and characters are counted from `start`, the empty chunk where the part begins.
        """
        start = start or self.empty_chunk
        if self.format == "parquet":
            from swiftjax.formats.parquet import read_parquet

            rows = read_parquet(self.path, self.fields, part if isinstance(part, range) else None)
            return chunks_of(rows, start.source, self.fields)
        assert not isinstance(part, range)
        pieces = part or self.pipe or read_pieces(self.path)
        if self.has_records:
            read = read_json if self.format == "json" else read_json_lines
            return chunks_of(read(pieces, start.source), start.source, self.fields)
        lines = whole_lines(pieces, start.source, at_any_line=self.format != "conllu")
        if self.format == "conllu":
            return (
                start._replace(
                    content=data, first_line=line, opens_document=start.opens_document and line == 1
                )
                for data, line in lines
            )
        # Bytes that are not UTF-8 stay, as surrogates, to be reported with their sentence.
        encoding = "utf-8-sig" if start.opens_document else "utf-8"
        texts = codecs.iterdecode((data for data, _ in lines), encoding, "surrogateescape")
        return cut_text(texts, start) if self.format == "text" else _in_turn(texts, start)


def _in_turn(texts: Iterable[str], start: Chunk) -> Iterator[Chunk]:
    for text in texts:
        yield (chunk := start._replace(content=text))
        start = following(chunk)


def _format_of(start: bytes, named: str | None, path: Path) -> str:
    """People save CoNLL-U as .txt too, and its columns must never be parsed as prose."""
    found = _FIRST_LINE.match(start)
    assert found
    line, declared = found[1], _COLUMN_NAMES.search(start, 0, found.start(1))
    if named in (None, "jsonl") and _SPREAD_JSON.match(start):
        return "json"
    if named == "jsonl" or (
        named is None and line.startswith(b'{"') and not _is_broken(line, start)
    ):
        return "jsonl"
    if not (named == "conllu" or _is_word_line(line) or (declared and b"\t" in line)):
        return named or "text"
    if declared and declared[1].decode(errors="replace").lower().split() != list(COLUMNS):
        cause = "its columns are not CoNLL-U's ten; save it with those alone, in their order"
        raise InputError(name_of(path), start.count(b"\n", 0, declared.start()) + 1, cause)
    return "conllu"


def _is_broken(line: bytes, start: bytes) -> bool:
    """A record may be longer than the start of the file."""
    return isinstance(as_record(line), str) and (not start.endswith(line) or len(line) < 2**16)


def _is_word_line(line: bytes) -> bool:
    """One that has lost columns or tabs counts too, so that the reader can say what is wrong."""
    cells = line.split(b"\t")
    if len(cells) == len(COLUMNS) and _ID.fullmatch(cells[0]):
        head, label = cells[6:8]
        return b"_" in cells or (head.isdigit() and label[:1].isalpha())
    cells, least = (cells, 5) if len(cells) > 4 else (line.split(), 9)
    return least <= len(cells) <= 15 and b"_" in cells[2:] and bool(_ID.fullmatch(cells[0]))
