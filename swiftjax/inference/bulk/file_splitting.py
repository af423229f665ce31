"""Split a large file between sentences, without reading it all."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import BinaryIO

from swiftjax.corpus.chunks import CHUNK_BYTES, MAX_SENTENCE_BYTES
from swiftjax.corpus.streams import is_compressed, read_pieces
from swiftjax.inference.bulk.sources import Passage, Source

_BYTES_WITHOUT_BLANK_LINE = {"conllu": float("inf"), "text": 2**20, "tokens": 0}
"""How far to look for a blank line before any line end will do."""


@dataclass(frozen=True)
class Part:
    source: Source
    start: int
    end: int

    def read(self, size: int) -> Iterator[Passage]:
        """Lines are counted from the part's start."""
        return self.source.read(size, self._pieces(self.source.piece_bytes(size)))

    def count_lines(self) -> int:
        return sum(piece.count(b"\n") for piece in self._pieces(CHUNK_BYTES))

    def _pieces(self, size: int) -> Iterator[bytes]:
        path = self.source.path
        if is_compressed(path) and self.end:
            yield from read_pieces(path, size)
            return
        with path.open("rb") as stream:
            stream.seek(self.start)
            while piece := stream.read(min(size, self.end - stream.tell())):
                yield piece


def split_file(source: Source, part_bytes: int) -> list[Part]:
    """Cut soon after each `part_bytes`. A compressed file can only be read whole."""
    size, cuts = source.path.stat().st_size, [0]
    if is_compressed(source.path):
        return [Part(source, 0, size)]
    with source.path.open("rb") as stream:
        while cuts[-1] < size:
            stream.seek(cuts[-1] + part_bytes)
            _seek_cut(stream, stream.tell() + _BYTES_WITHOUT_BLANK_LINE[source.format])
            cuts.append(min(stream.tell(), size))
    return [Part(source, start, end) for start, end in pairwise(cuts)]


def _seek_cut(stream: BinaryIO, last_resort: float) -> None:
    after_newline = False
    while line := stream.readline(MAX_SENTENCE_BYTES):
        if after_newline and line.isspace():
            return
        after_newline = line.endswith(b"\n")
        if after_newline and stream.tell() > last_resort:
            return
