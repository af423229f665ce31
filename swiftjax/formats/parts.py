"""Cut a large file into parts that give the same words as the whole, without reading it all."""

import codecs
import hashlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from typing import BinaryIO, NamedTuple

from swiftjax.batch import Chunk
from swiftjax.errors import SwiftjaxError
from swiftjax.formats.lines import MAX_ITEM_BYTES, count_lines
from swiftjax.formats.sources import Source
from swiftjax.formats.streams import BLOCK_BYTES
from swiftjax.formats.text import line_ends_in

LONGEST_SEARCH = 2**20
"""How many bytes of raw text to look through for a blank line."""


class Extent(NamedTuple):
    """How much of its file a part covers, which the next part adds to its own positions."""

    lines: int
    characters: int


class RowGroup(NamedTuple):
    """A row group of a Parquet file."""

    rows: int
    uncompressed_bytes: int
    byte_ranges: list[tuple[int, int]]
    """Where each of its columns starts and ends in the file."""


@dataclass(frozen=True)
class Part:
    """A range of a file's bytes or, for Parquet, of its row groups. With no end, it is the whole file."""

    source: Source
    start: int = 0
    end: int | None = None
    opens_paragraph: bool = True

    def chunks(self) -> Iterator[Chunk]:
        """Return the part's chunks, with lines and characters counted from its own start."""
        if self.end is None:
            return self.source.chunks()
        if self.source.format == "parquet":
            return self.source.chunks(range(self.start, self.end))
        start = self.source.empty_chunk._replace(
            opens_document=not self.start, opens_paragraph=self.opens_paragraph
        )
        return self.source.chunks(self.blocks(), start)

    def extent(self) -> Extent:
        """Count the part's lines or rows, and its characters where words have offsets in the file."""
        if not self.end:
            return Extent(0, 0)
        if self.source.format == "parquet":
            return Extent(
                sum(one.rows for one in row_groups(self.source)[self.start : self.end]), 0
            )
        if self.source.format in ("conllu", "jsonl"):
            return Extent(sum(map(count_lines, self.blocks())), 0)
        encoding = "utf-8" if self.start else "utf-8-sig"
        lines, characters, last = 0, 0, ""
        for text in codecs.iterdecode(self.blocks(), encoding, "surrogateescape"):
            lines += text.count("\n") if self.source.has_sentence_per_line else line_ends_in(text)
            if last + text[0] == "\r\n" and not self.source.has_sentence_per_line:
                lines -= 1  # Both halves of one line end were counted.
            characters += len(text)
            last = text[-1]
        return Extent(lines, characters)

    def checksum(self) -> str:
        """Return a hash of the part's place and bytes, which shows an input that was replaced.

        CRC-32 would not do: over a gzip file, which holds that of its contents, it can cancel out.
        """
        if self.end is None:
            ranges = [(0, self.source.path.stat().st_size)]
        elif self.source.format == "parquet":
            groups = row_groups(self.source)[self.start : self.end]
            ranges = [columns for group in groups for columns in group.byte_ranges]
        else:
            ranges = [(self.start, self.end)]
        digest = hashlib.sha256(repr((ranges, self.opens_paragraph)).encode())
        for start, end in ranges:
            for block in Part(self.source, start, end).blocks():
                digest.update(block)
        return digest.hexdigest()

    def blocks(self) -> Iterator[bytes]:
        """Yield the file's bytes from `start` to `end`, as they are on disk."""
        assert self.end is not None
        with self.source.path.open("rb") as stream:
            stream.seek(self.start)
            while block := stream.read(min(BLOCK_BYTES, self.end - stream.tell())):
                yield block


def parts_of(source: Source, part_bytes: int) -> list[Part]:
    """Return a file's parts, each cut soon after `part_bytes`. Some formats can only be read whole."""
    if not (source.is_read_whole or source.fault or source.has_cr_line_ends):
        with suppress(SwiftjaxError, OSError):  # That is reported when the file is read.
            cut = _by_row_groups if source.format == "parquet" else _by_bytes
            if len(parts := list(cut(source, part_bytes))) > 1:
                return parts
    return [Part(source)]


def row_groups(source: Source) -> list[RowGroup]:
    from swiftjax.formats.parquet_reader import open_parquet

    found = []
    with open_parquet(source.path) as file:
        for group in map(file.metadata.row_group, range(file.num_row_groups)):
            ranges = []
            for column in map(group.column, range(group.num_columns)):
                start = column.dictionary_page_offset or column.data_page_offset
                ranges.append((start, start + column.total_compressed_size))
            found.append(RowGroup(group.num_rows, group.total_byte_size, ranges))
    return found


def _by_row_groups(source: Source, part_bytes: int) -> Iterator[Part]:
    groups = row_groups(source)
    cuts, size = [0], 0
    for count, group in enumerate(groups, 1):
        size += group.uncompressed_bytes
        if size >= part_bytes or count == len(groups):
            cuts.append(count)
            size = 0
    return (Part(source, start, end) for start, end in pairwise(cuts))


def _by_bytes(source: Source, part_bytes: int) -> Iterator[Part]:
    size = source.path.stat().st_size
    start, opens_paragraph = 0, True
    with source.path.open("rb") as stream:
        while start < size:
            stream.seek(start + part_bytes)
            if _seek_cut(stream, source.format):
                end, ends_paragraph = min(stream.tell(), size), True
            else:
                rest = Part(source, start, size, opens_paragraph)
                end, ends_paragraph = _chunk_cut(rest, part_bytes)
            yield Part(source, start, end, opens_paragraph)
            start, opens_paragraph = end, ends_paragraph


def _seek_cut(stream: BinaryIO, format: str) -> bool:
    """Move past the next blank line, or any line end where each line stands alone.

    Return False if raw text has no blank line nearby.
    """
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
    """Return a place at which reading straight through would cut a long paragraph anyway.

    Also return whether a paragraph ends there.
    """
    end = rest.start
    if not rest.start and next(rest.blocks()).startswith(codecs.BOM_UTF8):
        end = len(codecs.BOM_UTF8)
    for chunk in rest.chunks():
        if end >= rest.start + part_bytes:
            return end, chunk.opens_paragraph
        end += len(chunk.content.encode(errors="surrogateescape"))
    return end, True
