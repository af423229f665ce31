"""Split a large file between sentences, without reading it all."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from swiftjax.corpus.chunks import CHUNK_BYTES, MAX_SENTENCE_BYTES, Chunk, cut_chunks


@dataclass(frozen=True)
class Part:
    path: Path
    start: int
    end: int

    def read(self, size: int) -> Iterator[Chunk]:
        """Yield the part's chunks, with lines counted from the part's start."""
        return cut_chunks(self._pieces(size), str(self.path))

    def count_lines(self) -> int:
        return sum(piece.count(b"\n") for piece in self._pieces(CHUNK_BYTES))

    def _pieces(self, size: int) -> Iterator[bytes]:
        with self.path.open("rb") as stream:
            stream.seek(self.start)
            while piece := stream.read(min(size, self.end - stream.tell())):
                yield piece


def split_file(path: Path, part_bytes: int) -> list[Part]:
    """Cut at the first blank line after each `part_bytes`."""
    size, cuts = path.stat().st_size, [0]
    with path.open("rb") as stream:
        while cuts[-1] < size:
            stream.seek(cuts[-1] + part_bytes)
            after_newline = False
            while line := stream.readline(MAX_SENTENCE_BYTES):
                if after_newline and line.isspace():
                    break
                after_newline = line.endswith(b"\n")
            cuts.append(min(stream.tell(), size))
    return [Part(path, start, end) for start, end in pairwise(cuts)]
