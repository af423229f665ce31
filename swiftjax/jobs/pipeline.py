"""From passages of input to output, through one queue that keeps every core and device busy.

Passages are gathered into loads of about one window, so small files and records share batches.
"""

import re
from collections import defaultdict
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

from swiftjax.engine.dispatch import Engine
from swiftjax.engine.task import Task
from swiftjax.errors import InputError
from swiftjax.formats.block import DEPS, FORM, LEMMA, Block
from swiftjax.formats.chunks import Chunk
from swiftjax.formats.reader import read_block, read_kept
from swiftjax.formats.text_block import Extras, TextBlock
from swiftjax.formats.writer import TAG_PLACES, BlockWriter, with_newdoc
from swiftjax.inference.splitting import split_text
from swiftjax.jobs.sources import MAY_BE_TEXT, Passage
from swiftjax.support.machine import core_count
from swiftjax.support.ordered_map import gathered, ordered_map
from swiftjax.text.workers import Workers
from swiftjax.trees.predictions import Predictions
from swiftjax.trees.sentence import MAX_WORDS
from swiftjax.trees.text_batch import Document, Excerpt, TextBatch
from swiftjax.trees.word_batch import WordBatch

_WORD_LINE = re.compile(rb"(?m)^\d+\t")
_MAY_SKIP = "--on-error skip passes such sentences through unparsed"
_MAY_LEAVE_OUT = "--on-error skip leaves it out"
_FULL_ENOUGH = 0.75
"""Of a window. A chunk of CoNLL-U falls just short of a whole one, and should go alone."""
SCORED_COLUMNS = {"lemma": LEMMA, **TAG_PLACES, "deps": DEPS}


@dataclass(eq=False)
class Feed:
    """The input of one output file. Sentences of plain text are numbered from 1 in each."""

    passages: Iterable[Passage]
    id_prefix: str = ""
    sentences: int = 0


class Parsed(NamedTuple):
    output: Any
    """Bytes of CoNLL-U or an Arrow table, or None if there is only a problem."""
    problems: list[InputError]
    """The fault of each sentence or record that was skipped."""
    copied: frozenset[str] = frozenset()
    """The columns that a scorer looks at, and that have values from the input."""


class ReadChunk(NamedTuple):
    block: Block
    words: WordBatch
    document: Document
    opens_document: bool
    first_sentence: int = 1


_Load = list[tuple[Feed, Any]]
"""Passages, or what has been made of them so far. Each feed opens with None."""


def read_chunk(chunk: Chunk, keep_heads: bool = False) -> tuple[Block, WordBatch]:
    """Return a block to write back, and the words of its sentences that have no problem."""
    block, kept = read_block(chunk, MAX_WORDS), None
    if keep_heads:
        block, kept = read_kept(chunk, block)
    if block.problems and not _WORD_LINE.search(chunk.data):
        block = replace(block, problems=[one.hinting(MAY_BE_TEXT) for one in block.problems])
    return block, WordBatch(block.column(FORM), block.lengths, kept)


class Pipeline:
    def __init__(
        self,
        engine: Engine,
        task: Task,
        skip_errors: bool = False,
        extras: Extras = Extras(),
        as_table: bool = False,
    ) -> None:
        self.engine, self.task, self.skip_errors, self.extras = engine, task, skip_errors, extras
        vocabulary = engine.model.vocabulary
        self._writer = BlockWriter(vocabulary.tags, vocabulary.labels)
        self.schema = None
        if as_table:
            from swiftjax.formats.word_table import TableWriter, pa, table_schema

            self.schema = table_schema(pa.string(), task.confidence)
            self._tables = TableWriter(vocabulary.tags, vocabulary.labels, self.schema)

    def run(self, feeds: Iterable[Feed]) -> Generator[Iterator[Parsed], None, None]:
        """Yield each feed's results in turn. An error comes among those of the feed that it is in."""

        def passages() -> Iterator[tuple[Feed, Passage | None]]:
            for feed in feeds:
                yield feed, None  # Even an empty feed gets its turn.
                for passage in feed.passages:
                    if isinstance(passage.content, InputError) and not self.skip_errors:
                        raise passage.content.hinting(_MAY_LEAVE_OUT)
                    yield feed, passage

        streams, workers = self.engine.streams, Workers(core_count())
        size = int(_FULL_ENOUGH * self.engine.tuning.chunk_bytes)
        loads = gathered(passages(), size, lambda item: item[1].weight if item[1] else 1)
        split = ordered_map(partial(self._split, workers), loads, streams)
        # A spare thread keeps a core busy while another waits for the interpreter's lock.
        parsed = ordered_map(self._parse, map(self._numbered, split), streams + (streams > 1))
        with closing(workers), closing(split), closing(parsed):
            for _, results in groupby((one for load in parsed for one in load), itemgetter(0)):
                yield (self._checked(result) for _, result in results if result)

    def _checked(self, parsed: Parsed) -> Parsed:
        if parsed.problems and not self.skip_errors:
            first, hint = parsed.problems[0], _MAY_SKIP if self.schema is None else _MAY_LEAVE_OUT
            raise first if MAY_BE_TEXT in first.cause else first.hinting(hint)
        return parsed

    def _split(self, workers: Workers, load: _Load) -> _Load:
        """Text is read ahead, to number its sentences. CoNLL-U stays with one core and its cache."""

        def format_of_text(passage: Passage | None) -> str | None:
            return passage.format if passage and isinstance(passage.content, Excerpt) else None

        excerpts = defaultdict(list)
        for _, passage in load:
            if format := format_of_text(passage):
                excerpts[format].append(passage.content)
        batches = {
            format: split_text(some, self.engine, format, workers)
            for format, some in excerpts.items()
        }
        result: _Load = []
        taken = dict.fromkeys(batches, 0)
        for (feed, format), items in groupby(load, lambda one: (one[0], format_of_text(one[1]))):
            if format:
                start, taken[format] = taken[format], taken[format] + len(list(items))
                result.append((feed, batches[format].part(start, taken[format])))
            else:
                result += [
                    (feed, one if self.schema is None else self._read(one)) for _, one in items
                ]
        return result

    def _read(self, item: Any) -> Any:
        if not (isinstance(item, Passage) and isinstance(item.content, Chunk) and item.document):
            return item
        opens = item.content.first_line == 1 and not item.document.is_continued
        return ReadChunk(*read_chunk(item.content, self.task.keep_heads), item.document, opens)

    def _numbered(self, load: _Load) -> _Load:
        result: _Load = []
        for feed, item in load:
            if isinstance(item, TextBatch):
                block = TextBlock.of(item, feed.id_prefix, feed.sentences + 1)
                item = replace(block, extras=self.extras)
                feed.sentences += len(block.in_document)
            elif isinstance(item, ReadChunk):
                count = len(item.block.lengths) + len(item.block.problems)
                item = item._replace(first_sentence=item.document.sentences + 1)
                item.document.sentences += count
                feed.sentences += count
            result.append((feed, item))
        return result

    def _parse(self, load: _Load) -> list[tuple[Feed, Parsed | None]]:
        items = [self._read(item) for _, item in load]
        batches = {
            place: item.words
            for place, item in enumerate(items)
            if isinstance(item, TextBlock | ReadChunk)
        }
        results = [
            Parsed(None, [item.content])
            if isinstance(item, Passage) and isinstance(item.content, InputError)
            else None
            for item in items
        ]
        ranked = (
            self.task.run(self.engine, WordBatch.joined([*batches.values()])) if batches else []
        )
        words = sentences = slice(0)
        for place, batch in batches.items():
            words = slice(words.stop, words.stop + len(batch.forms))
            sentences = slice(sentences.stop, sentences.stop + len(batch.lengths))
            own = ranked if len(batches) == 1 else [one.part(words, sentences) for one in ranked]
            results[place] = self._written(items[place], own)
        return [(feed, result) for (feed, _), result in zip(load, results, strict=True)]

    def _written(self, item: TextBlock | ReadChunk, ranked: list[Predictions]) -> Parsed:
        block = item.block if isinstance(item, ReadChunk) else item
        ranked = [self.task.shown(one, isinstance(block, Block)) for one in ranked]
        if self.schema is not None:
            table = (
                self._tables.of_conllu(
                    item.block, str(item.document.id), item.first_sentence, *ranked
                )
                if isinstance(item, ReadChunk)
                else self._tables.of_text(item, *ranked)
            )
            return Parsed(table, block.problems)
        output = (
            self._writer.write(block, *ranked)
            if self.task.k_best is None
            else self._writer.write_ranked(block, ranked)
        )
        if not isinstance(item, ReadChunk):
            return Parsed(output, block.problems)
        if self.extras.newdoc and item.opens_document:
            output = with_newdoc(output, item.document)
        predicted = {*ranked[0].tags, *["lemma"] * (ranked[0].lemmas is not None)}
        copied = (name for name in SCORED_COLUMNS if name not in predicted)
        has_values = (name for name in copied if item.block.has_values(SCORED_COLUMNS[name]))
        return Parsed(output, block.problems, frozenset(has_values))
