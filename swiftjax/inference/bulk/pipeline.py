"""From passages of input to CoNLL-U, through one queue that keeps every core and device busy."""

import re
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

from swiftjax.corpus.block import DEPS, FORM, LEMMA, Block
from swiftjax.corpus.chunks import Chunk
from swiftjax.corpus.lines import read_tokens
from swiftjax.corpus.reader import read_block, read_kept
from swiftjax.corpus.streams import name_of
from swiftjax.corpus.text_block import TextBlock
from swiftjax.corpus.writer import TAG_PLACES, BlockWriter
from swiftjax.errors import InputError
from swiftjax.inference.bulk.sources import MAY_BE_TEXT, Passage
from swiftjax.inference.engine.dispatch import Engine
from swiftjax.inference.task import Task
from swiftjax.support.machine import core_count
from swiftjax.support.ordered_map import ordered_map
from swiftjax.text.paragraphs import size_of, split_paragraphs
from swiftjax.text.workers import Workers
from swiftjax.trees.sentence import MAX_WORDS
from swiftjax.trees.word_batch import WordBatch

_WORD_LINE = re.compile(rb"(?m)^\d+\t")
_MAY_SKIP = "--on-error skip passes such sentences through unparsed"
SCORED_COLUMNS = {"lemma": LEMMA, **TAG_PLACES, "deps": DEPS}


class Feed(NamedTuple):
    """The input of one output file. Sentences of plain text are numbered from 1 in each."""

    passages: Iterable[Passage]
    id_prefix: str = ""


class Parsed(NamedTuple):
    output: bytes | memoryview
    problems: list[InputError]
    """The fault of each sentence that was skipped."""
    copied: set[str]
    """The columns that a scorer looks at, and that have values from the input."""


_Read = tuple[Block | TextBlock, WordBatch]


def read_passage(
    passage: Passage, keep_heads: bool = False, workers: Workers | None = None
) -> _Read:
    """Return a block to write back, and the words of its sentences that have no problem."""
    source, content = passage
    if isinstance(content, Chunk) and source.format == "conllu":
        block, kept = read_block(content, MAX_WORDS), None
        if keep_heads:
            block, kept = read_kept(content, block)
        if block.problems and not _WORD_LINE.search(content.data):
            block = replace(block, problems=[one.hinting(MAY_BE_TEXT) for one in block.problems])
        return block, WordBatch(block.column(FORM), block.lengths, kept)
    workers = workers or Workers(cores=1)
    text = (
        workers.call(read_tokens, content, len(content.data))
        if isinstance(content, Chunk)
        else workers.call(split_paragraphs, content, size_of(content))
    )
    lines = TextBlock.of(text, name_of(source.path))
    return lines, text.words.take(lines.numbers) if lines.problems else text.words


class Pipeline:
    def __init__(self, engine: Engine, task: Task, skip_errors: bool = False) -> None:
        self.engine, self.task, self.skip_errors = engine, task, skip_errors
        vocabulary = engine.model.vocabulary
        self._writer = BlockWriter(vocabulary.tags, vocabulary.labels)

    def run(self, feeds: Iterable[Feed]) -> Generator[Iterator[Parsed], None, None]:
        """Yield each feed's results in turn. An error comes among those of the feed that it is in."""

        def passages() -> Iterator[tuple[int, str, Passage | None]]:
            for number, (some, id_prefix) in enumerate(feeds):
                yield number, id_prefix, None  # Even an empty feed gets its turn.
                yield from ((number, id_prefix, passage) for passage in some)

        def split(item: tuple[int, str, Passage | None]) -> tuple[int, str, Any]:
            """Text is read ahead, to number its sentences. CoNLL-U stays with one core and its cache."""
            number, id_prefix, passage = item
            if passage is None or passage.source.format == "conllu":
                return item
            return number, id_prefix, self._read(passage, workers)

        def numbered() -> Iterator[tuple[int, Passage | _Read | None]]:
            first_id = 1
            for number, id_prefix, read in blocks:
                if read is None:
                    first_id = 1
                elif isinstance(block := read[0], TextBlock):
                    read = replace(block, id_prefix=id_prefix, first_id=first_id), read[1]
                    first_id += len(block.text.lines)
                yield number, read

        def parse(item: tuple[int, Passage | _Read | None]) -> tuple[int, Parsed | None]:
            number, read = item
            read = self._read(read, workers) if isinstance(read, Passage) else read
            return number, read and self._parse(*read)

        streams, workers = self.engine.streams, Workers(core_count())
        blocks = ordered_map(split, passages(), streams)
        # A spare thread keeps a core busy while another waits for the interpreter's lock.
        parsed = ordered_map(parse, numbered(), streams + (streams > 1))
        with closing(workers), closing(blocks), closing(parsed):
            for _, results in groupby(parsed, itemgetter(0)):
                yield (result for _, result in results if result)

    def _read(self, passage: Passage, workers: Workers) -> _Read:
        block, words = read_passage(passage, self.task.keep_heads, workers)
        if block.problems and not self.skip_errors:
            first = block.problems[0]
            raise first if MAY_BE_TEXT in first.cause else first.hinting(_MAY_SKIP)
        return block, words

    def _parse(self, block: Block | TextBlock, words: WordBatch) -> Parsed:
        ranked = self.task.run(self.engine, words)
        output = (
            self._writer.write(block, ranked[0])
            if self.task.k_best is None
            else self._writer.write_ranked(block, ranked)
        )
        copied = {
            name
            for name, column in SCORED_COLUMNS.items()
            if isinstance(block, Block) and name not in ranked[0].tags and block.has_values(column)
        }
        return Parsed(output, block.problems, copied)
