"""Split a large file between sentences or records, without reading it all unless places are wanted."""

import codecs
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import BinaryIO

from swiftjax.formats.chunks import CHUNK_BYTES, MAX_SENTENCE_BYTES
from swiftjax.formats.records import open_parquet
from swiftjax.formats.streams import is_compressed, read_pieces
from swiftjax.jobs.sources import Before, Passage, Source

_BYTES_WITHOUT_BLANK_LINE = {"conllu": float("inf"), "text": 2**20}
"""How far to look for a blank line before any line end will do."""


@dataclass(frozen=True)
class Part:
    """A range of bytes or, of Parquet, of row groups."""

    source: Source
    start: int
    end: int
    before: Before | None = None

    def read(self, size: int) -> Iterator[Passage]:
        """Lines are counted from the part's start."""
        if self.source.format == "parquet":
            return self.source.read(size, range(self.start, self.end), self.before)
        return self.source.read(size, self._pieces(self.source.piece_bytes(size)), self.before)

    def count_lines(self) -> int:
        if self.source.format == "parquet":
            with open_parquet(self.source.path) as file:
                return sum(file.metadata.row_group(n).num_rows for n in range(self.start, self.end))
        return sum(piece.count(b"\n") for piece in self._pieces(CHUNK_BYTES))

    def after(self) -> Before:
        """Add this part to what comes before it."""
        lines, characters, has_text = self.before or Before()
        if self.source.has_records:
            return Before(lines + self.count_lines())
        encoding = "utf-8" if self.start else "utf-8-sig"
        for text in codecs.iterdecode(self._pieces(CHUNK_BYTES), encoding, "surrogateescape"):
            characters, has_text = characters + len(text), has_text or not text.isspace()
        return Before(0, characters, has_text)

    def _pieces(self, size: int) -> Iterator[bytes]:
        path = self.source.path
        if is_compressed(path) and self.end:
            yield from read_pieces(path, size)
            return
        with path.open("rb") as stream:
            stream.seek(self.start)
            while piece := stream.read(min(size, self.end - stream.tell())):
                yield piece


def split_file(source: Source, part_bytes: int, needs_places: bool = False) -> list[Part]:
    """Cut soon after each `part_bytes`. A compressed file can only be read whole."""
    if is_compressed(source.path):
        return [Part(source, 0, source.path.stat().st_size)]
    cuts = (_group_cuts if source.format == "parquet" else _byte_cuts)(source, part_bytes)
    parts = [Part(source, start, end) for start, end in pairwise(cuts)]
    counts = len(parts) > 1 and (not source.has_ids() if source.has_records else needs_places)
    for number in range(1, len(parts)):
        before = parts[number - 1].after() if counts else Before()
        parts[number] = replace(parts[number], before=before)
    return parts


def _byte_cuts(source: Source, part_bytes: int) -> list[int]:
    size, cuts = source.path.stat().st_size, [0]
    with source.path.open("rb") as stream:
        while cuts[-1] < size:
            stream.seek(cuts[-1] + part_bytes)
            _seek_cut(stream, stream.tell() + _BYTES_WITHOUT_BLANK_LINE.get(source.format, 0))
            cuts.append(min(stream.tell(), size))
    return cuts


def _group_cuts(source: Source, part_bytes: int) -> list[int]:
    cuts, size = [0], 0
    with open_parquet(source.path) as file:
        for group in range(file.num_row_groups):
            size += file.metadata.row_group(group).total_byte_size
            if size >= part_bytes or group + 1 == file.num_row_groups:
                cuts, size = [*cuts, group + 1], 0
    return cuts


def _seek_cut(stream: BinaryIO, last_resort: float) -> None:
    after_newline = False
    while line := stream.readline(MAX_SENTENCE_BYTES):
        if after_newline and line.isspace():
            return
        after_newline = line.endswith(b"\n")
        if after_newline and stream.tell() > last_resort:
            return
