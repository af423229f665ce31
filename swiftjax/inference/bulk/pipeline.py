"""Parse CoNLL-U bytes to CoNLL-U bytes, a chunk on each core."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import count
from typing import BinaryIO

from swiftjax.corpus.chunks import Chunk
from swiftjax.corpus.reader import FORM, read_block, read_kept
from swiftjax.corpus.writer import BlockWriter, without_confidence
from swiftjax.errors import InputError
from swiftjax.inference.bulk.sources import Source
from swiftjax.inference.engine.dispatch import Engine
from swiftjax.inference.task import Task
from swiftjax.trees.sentence import MAX_WORDS

_WORD_LINE = re.compile(rb"(?m)^\d+\t")
_MAY_SKIP = "--on-error skip passes such sentences through unparsed"
_MAY_BE_TEXT = "for raw text, add --input-format text"


class Pipeline:
    def __init__(self, engine: Engine, task: Task, skip_errors: bool = False) -> None:
        self.engine, self.task, self.skip_errors = engine, task, skip_errors
        vocabulary = engine.model.vocabulary
        self._writer = BlockWriter(vocabulary.tags, vocabulary.labels)

    def read(self, sources: Sequence[Source]) -> Iterator[Chunk]:
        """Read for one output, in which the sentences of plain text are numbered from 1."""
        ids = count(1)
        for source in sources:
            try:
                yield from source.read(self.engine.tuning.chunk_bytes, ids)
            except InputError as error:  # It never found the blank line that CoNLL-U needs.
                raise _hinted(error, _MAY_BE_TEXT) if source.format == "conllu" else error from None

    def run(self, chunks: Iterable[Chunk], output: BinaryIO) -> Iterator[InputError]:
        """Write the parsed chunks in order. Yield the fault of each sentence that is skipped."""
        for parsed, problems in self.engine.map(self.parse_chunk, chunks):
            output.write(parsed)
            yield from problems

    def parse_chunk(self, chunk: Chunk) -> tuple[bytes, list[InputError]]:
        if self.task.confidence:
            chunk = replace(chunk, data=without_confidence(chunk.data))
        block, kept = read_block(chunk, MAX_WORDS), None
        if self.task.keep_heads:
            block, kept = read_kept(chunk, block)
        problems = block.problems
        if problems and not _WORD_LINE.search(chunk.data):
            problems = [_hinted(problem, _MAY_BE_TEXT) for problem in problems]
        elif problems and not self.skip_errors:
            problems = [_hinted(problems[0], _MAY_SKIP)]
        if problems and not self.skip_errors:
            raise problems[0]
        ranked = self.task.run(self.engine, block.column(FORM), block.lengths, kept)
        if self.task.k_best is None:
            return self._writer.write(block, ranked[0]), problems
        return self._writer.write_ranked(block, ranked), problems


def _hinted(error: InputError, hint: str) -> InputError:
    return InputError(error.source, error.line, f"{error.cause} ({hint})")
