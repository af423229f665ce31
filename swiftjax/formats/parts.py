"""Cut a large file into parts that give the same words as the whole, without reading it all."""

import codecs
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from typing import BinaryIO

from swiftjax.batch import Chunk
from swiftjax.errors import SwiftjaxError
from swiftjax.formats.lines import MAX_ITEM_BYTES, count_lines
from swiftjax.formats.sources import Source
from swiftjax.formats.streams import PIECE_BYTES, is_compressed
from swiftjax.formats.text import line_ends_in

LONGEST_SEARCH = 2**20
"""How many bytes of raw text to look through for a blank line."""


@dataclass(frozen=True)
class Part:
    """A range of bytes or, of Parquet, of row groups. With no end, it is the whole file."""

    source: Source
    start: int = 0
    end: int | None = None
    opens_paragraph: bool = True

    def chunks(self) -> Iterator[Chunk]:
        """Lines and characters are counted from the part's start."""
        if self.end is None:
            return self.source.chunks()
        if self.source.format == "parquet":
            return self.source.chunks(range(self.start, self.end))
        start = self.source.empty_chunk._replace(
            opens_document=not self.start, opens_paragraph=self.opens_paragraph
        )
        return self.source.chunks(self.pieces(), start)

    def extent(self) -> tuple[int, int]:
        """Count the lines and the characters that the next part must add to its own."""
        if not self.end:
            return 0, 0
        if self.source.format == "parquet":
            return sum(rows for rows, _ in row_groups(self.source)[self.start : self.end]), 0
        if self.source.format in ("conllu", "jsonl"):
            return sum(map(count_lines, self.pieces())), 0
        encoding = "utf-8" if self.start else "utf-8-sig"
        lines, characters, last = 0, 0, ""
        for text in codecs.iterdecode(self.pieces(), encoding, "surrogateescape"):
            lines += line_ends_in(text) - (last + text[0] == "\r\n")
            characters, last = characters + len(text), text[-1]
        return lines, characters

    def pieces(self) -> Iterator[bytes]:
        assert self.end is not None
        with self.source.path.open("rb") as stream:
            stream.seek(self.start)
            while piece := stream.read(min(PIECE_BYTES, self.end - stream.tell())):
                yield piece


def parts_of(source: Source, part_bytes: int) -> list[Part]:
    """Cut soon after each `part_bytes`. A compressed file can only be read whole."""
    if not (is_compressed(source.path) or source.format in ("json", "markdown") or source.fault):
        with suppress(SwiftjaxError, OSError):  # That is reported when the file is read.
            cut = _by_row_groups if source.format == "parquet" else _by_bytes
            if len(parts := list(cut(source, part_bytes))) > 1:
                return parts
    return [Part(source)]


def row_groups(source: Source) -> list[tuple[int, int]]:
    """Return the rows and the bytes of each."""
    from swiftjax.formats.parquet_reader import open_parquet

    with open_parquet(source.path) as file:
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        return [(group.num_rows, group.total_byte_size) for group in groups]


def _by_row_groups(source: Source, part_bytes: int) -> Iterator[Part]:
    cuts, size, groups = [0], 0, row_groups(source)
    for count, (_, more) in enumerate(groups, 1):
        if (size := size + more) >= part_bytes or count == len(groups):
            cuts, size = [*cuts, count], 0
    return (Part(source, start, end) for start, end in pairwise(cuts))


def _by_bytes(source: Source, part_bytes: int) -> Iterator[Part]:
    size, start, opens = source.path.stat().st_size, 0, True
    with source.path.open("rb") as stream:
        while start < size:
            stream.seek(start + part_bytes)
            if _seek_cut(stream, source.format):
                end, next_opens = min(stream.tell(), size), True
            else:
                end, next_opens = _chunk_cut(Part(source, start, size, opens), part_bytes)
            yield Part(source, start, end, opens)
            start, opens = end, next_opens


def _seek_cut(stream: BinaryIO, format: str) -> bool:
    """Go past the next blank line, or any line end where a line is an item. Raw text may have none."""
    after_newline, limit = False, stream.tell() + LONGEST_SEARCH
    while line := stream.readline(MAX_ITEM_BYTES):
        if after_newline and line.isspace():
            break
        after_newline = line.endswith(b"\n")
        if after_newline and format not in ("conllu", "text"):
            break
        if format == "text" and stream.tell() > limit:
            return False
    return True


def _chunk_cut(rest: Part, part_bytes: int) -> tuple[int, bool]:
    """Find a place where reading straight through would cut a long paragraph."""
    end = rest.start or len(codecs.BOM_UTF8) * next(rest.pieces()).startswith(codecs.BOM_UTF8)
    for chunk in rest.chunks():
        if end >= rest.start + part_bytes:
            return end, chunk.opens_paragraph
        end += len(chunk.content.encode(errors="surrogateescape"))
    return end, True
