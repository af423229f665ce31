"""Parse CoNLL-U bytes to CoNLL-U bytes, a chunk on each core."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

from swiftjax.corpus.chunks import Chunk, read_chunks
from swiftjax.corpus.reader import FORM, MAX_WORDS, read_block
from swiftjax.corpus.writer import BlockWriter
from swiftjax.errors import InputError
from swiftjax.inference.engine import Engine
from swiftjax.inference.search import Search

STANDARD_INPUT = Path("-")


class Pipeline:
    def __init__(self, engine: Engine, search: Search, skip_errors: bool = False) -> None:
        self.engine, self.search, self.skip_errors = engine, search, skip_errors
        vocabulary = engine.model.vocabulary
        self._writer = BlockWriter(vocabulary.tags["upos"], vocabulary.labels)

    def read(self, paths: Sequence[Path]) -> Iterator[Chunk]:
        size = self.engine.tuning.chunk_bytes
        for path in paths:
            if path == STANDARD_INPUT:
                yield from read_chunks(sys.stdin.buffer, "<stdin>", size)
            else:
                with path.open("rb") as stream:
                    yield from read_chunks(stream, str(path), size)

    def run(self, chunks: Iterable[Chunk], output: BinaryIO) -> Iterator[InputError]:
        """Write the parsed chunks in order. Yield the fault of each sentence that is skipped."""
        for parsed, problems in self.engine.map(self._parse_chunk, chunks):
            output.write(parsed)
            yield from problems

    def _parse_chunk(self, chunk: Chunk) -> tuple[bytes, list[InputError]]:
        block = read_block(chunk, MAX_WORDS)
        if block.problems and not self.skip_errors:
            first = block.problems[0]
            hint = "--on-error skip passes such sentences through unparsed"
            raise InputError(first.source, first.line, f"{first.cause} ({hint})")
        predictions = self.engine.predict(block.column(FORM), block.lengths, self.search)
        return self._writer.write(block, predictions), block.problems
