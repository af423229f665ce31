"""Parse the strings that a Python program gives, many to a batch, into trees or a table."""

import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from functools import partial
from itertools import accumulate, pairwise
from typing import Any, TypeVar

import numpy as np

from swiftjax.engine.dispatch import Engine
from swiftjax.engine.task import Task
from swiftjax.errors import SwiftjaxError
from swiftjax.formats.excerpts import cut_string
from swiftjax.formats.records import without_surrogates
from swiftjax.formats.text_block import TextBlock
from swiftjax.inference.splitting import characters_at_once, split_text, weight_of
from swiftjax.inference.tree import Tree, Written, as_trees
from swiftjax.support.machine import core_count
from swiftjax.support.ordered_map import gathered, ordered_map
from swiftjax.text.workers import Workers
from swiftjax.trees.predictions import Predictions
from swiftjax.trees.text_batch import Document, Excerpt

Result = TypeVar("Result")

log = logging.getLogger(__name__)


class Texts:
    """One pass over some strings. A document's id is its place among them."""

    def __init__(self, engine: Engine, task: Task, skips: bool = False, name: str = "") -> None:
        """Messages speak of `name[place]`, if there is a name."""
        self._engine, self._task, self._skips, self._name = engine, task, skips, name
        self._size = characters_at_once(engine)
        self._skipped: set[str | int] = set()
        self.count = 0

    def trees(self, texts: Iterable[Any]) -> Iterator[list[Tree] | None]:
        """Yield each text's trees, or None if it was skipped. An error comes after all before it."""
        lengths: dict[str | int, int] = {}
        trees: list[Tree] = []
        for block, by_excerpt in self._parsed(texts, self._trees_by_excerpt, lengths):
            faults = {block.text.excerpt_of(one).document: one for one in reversed(block.faults)}
            for excerpt, some in zip(block.text.excerpts, by_excerpt, strict=True):
                place = excerpt.document.id
                if excerpt.document in faults:
                    self._refuse_sentence(block, faults.pop(excerpt.document))
                trees = trees + some if excerpt.offset else some
                if excerpt.offset + len(excerpt.text) == lengths[place]:
                    del lengths[place]
                    yield None if place in self._skipped else trees

    def table(self, texts: Iterable[Any]) -> Any:
        from swiftjax.formats.word_table import TableWriter, pa, table_schema

        vocabulary = self._engine.model.vocabulary
        schema = table_schema(pa.int64(), self._task.confidence)
        writer, tables = TableWriter(vocabulary.tags, vocabulary.labels, schema), []
        for block, table in self._parsed(texts, writer.of_text, {}):
            for sentence in block.faults:
                self._refuse_sentence(block, sentence)
            tables.append(table)
        whole = pa.concat_tables(tables or [schema.empty_table()])
        if self._skipped:
            return whole.filter(~np.isin(whole["doc_id"].to_numpy(), list(self._skipped)))
        return whole

    def _parsed(
        self,
        texts: Iterable[Any],
        finish: Callable[[TextBlock, Predictions], Result],
        lengths: dict[str | int, int],
    ) -> Iterator[tuple[TextBlock, Result]]:
        engine = self._engine

        def parse(block: TextBlock) -> tuple[TextBlock, Result]:
            (found,) = self._task.run(engine, block.words)
            return block, finish(block, self._task.shown(found, has_columns=False))

        # Threads would only slow one small batch.
        is_small = isinstance(texts, list) and len(texts) < 64
        is_small = is_small and sum(len(one) for one in texts if isinstance(one, str)) < self._size
        threads = 0 if is_small else engine.streams
        workers = Workers(core_count() if threads else 1)
        loads = gathered(self._excerpts(texts, lengths), self._size, weight_of)
        split = ordered_map(partial(split_text, engine=engine, workers=workers), loads, threads)
        parsed = ordered_map(parse, map(TextBlock.of, split), threads)
        with closing(workers), closing(split), closing(parsed):
            yield from parsed

    def _excerpts(self, texts: Iterable[Any], lengths: dict[str | int, int]) -> Iterator[Excerpt]:
        for place, text in enumerate(texts):
            if not isinstance(text, str):
                self._refuse(place, f"the text must be a string, not {type(text).__name__}")
                text = ""
            lengths[place], self.count = len(text), place + 1
            yield from cut_string(Excerpt(without_surrogates(text), Document(place)))

    def _refuse_sentence(self, block: TextBlock, sentence: int) -> None:
        cause = f"sentence {block.in_document[sentence]}: {block.faults[sentence]}"
        self._refuse(block.text.excerpt_of(sentence).document.id, cause)

    def _refuse(self, place: str | int, cause: str) -> None:
        message = f"{self._name}[{place}]: {cause}" if self._name else cause
        if not self._skips:
            raise SwiftjaxError(message)
        if place not in self._skipped:
            self._skipped.add(place)
            log.warning(f"Skipped {message}")

    def _trees_by_excerpt(self, block: TextBlock, found: Predictions) -> list[list[Tree]]:
        text, texts = block.text, block.text.texts
        shift = np.repeat(texts.starts, text.words.lengths)
        places = np.column_stack(
            [text.spans, text.written.starts - shift, text.written.ends - shift]
        )
        bounds = pairwise(accumulate(text.words.lengths.tolist(), initial=0))
        numbers, opens = block.in_document.tolist(), text.opens_paragraph.tolist()
        origins = [*map(Written, texts.strings(), numbers, opens, [places[a:b] for a, b in bounds])]
        if block.faults:
            origins = [origins[number] for number in block.numbers]
        trees = as_trees(block.words.sentences(), found, self._engine.model.vocabulary, origins)
        ends = np.searchsorted(block.numbers, text.counts.cumsum()).tolist()
        return [trees[start:end] for start, end in pairwise([0, *ends])]
