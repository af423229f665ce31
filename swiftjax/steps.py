"""All that the host does to a batch, as a generator that can run in any thread or worker process.

Nothing here imports JAX, which would more than double a worker's memory and its time to start.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from swiftjax.batch import Batch, Column, Labels
from swiftjax.engine.client import Asking, Client
from swiftjax.engine.evidence import evidence
from swiftjax.engine.task import LEMMA, Task
from swiftjax.engine.tuning import Tuning
from swiftjax.errors import SwiftjaxError
from swiftjax.features.given import lacks, without_columns
from swiftjax.features.language import ForeignText
from swiftjax.formats import order
from swiftjax.formats.cleaning import clean_words, with_code_as_names
from swiftjax.formats.conllu_reader import read_conllu
from swiftjax.formats.cuts import read_tokens
from swiftjax.formats.objects import read_words, refusing
from swiftjax.formats.records import with_records
from swiftjax.lemmatizer.auxiliaries import ParsedWords
from swiftjax.lemmatizer.lemmas import Lemmas
from swiftjax.splitter.model import Splitter
from swiftjax.storage.models import Model
from swiftjax.support.spans import Spans
from swiftjax.trees.sentence import MAX_WORDS


class Plan(NamedTuple):
    task: Task | None
    tuning: Tuning
    finish: Callable[[Batch], Any] | None
    is_part: bool


class Steps:
    def __init__(self, model: Model, tuning: Tuning) -> None:
        self._model, self._tuning = replace(model, weights={}, written=None), tuning

    def __reduce__(self) -> tuple[Any, ...]:
        return Steps, (self._model, self._tuning)

    def run(self, plan: Plan, batch: Batch) -> Asking[Any]:
        """Yield any requests for the device, and then the batch's tally."""
        is_foreign, skips = False, bool(plan.task and plan.task.skips)
        if not batch.sentences:  # Or else it was parsed as a part of a job.
            batch = yield from self._parsed(plan, batch)
            is_foreign = "lookup" in batch.words and self._is_foreign(batch.words["lookup"])
        batch = yield from order.settling(
            batch.without("lookup", "is_code"), skips, plan.is_part, is_foreign
        )
        return plan.finish(batch) if plan.finish else batch

    def _parsed(self, plan: Plan, batch: Batch) -> Asking[Batch]:
        task, model, client = plan.task, self._model, replace(self.client, tuning=plan.tuning)
        batch = yield from self._with_words(client, batch, task)
        if task is None:
            return batch
        if not task.skips:
            batch = order.through_first_problem(batch)
        form = batch.words["form"]
        lookup = clean_words(
            form.spans() if batch.format == "conllu" else form, model.vocabulary.normal_form
        )
        if (is_code := batch.words.get("is_code")) is not None:
            lookup = with_code_as_names(lookup, is_code)
        batch = batch.adding(lookup=lookup)
        parses, *rivals = yield from task.find(client, batch)
        found: dict[str, Column] = {
            name: Labels(model.vocabulary.tags[name], tags) for name, tags in parses.tags.items()
        }
        if LEMMA in task.tags or (task.enhanced and "lemmas" in model.parts):
            best = parses.heads[0], parses.labels[0], batch.lengths
            lemmas = self._lemmas(ParsedWords(lookup, parses.tags, *best))
            if is_code is not None:
                lemmas = lemmas.replaced(code := np.flatnonzero(is_code), form.take(code).packed())
            found[LEMMA] = lemmas
        for_rules = evidence(batch, found, task.tags) if task.enhanced else {}
        return task.with_trees(model, task.with_tags(batch, found), for_rules, parses, *rivals)

    def _with_words(self, client: Client, batch: Batch, task: Task | None) -> Asking[Batch]:
        keep_heads, given = (task.search.keeps_arcs, task.given) if task else (False, ())
        if batch.format == "conllu":
            old_graph: Any = "never" if task and task.enhanced else "if kept"
            reading = partial(read_conllu, batch, MAX_WORDS, keep_heads, old_graph=old_graph)
            read = reading()
            refused = given and without_columns(read, given, self._model.vocabulary)
            return reading(refused) if refused else read
        if batch.format == "words":
            read = read_words(batch, keep_heads, given)
            refused = given and without_columns(read, given, self._model.vocabulary)
            return read_words(refusing(batch, refused), keep_heads, given) if refused else read
        if given:
            source = batch.chunks[0].source
            raise SwiftjaxError(
                f"{source}: " * bool(source) + f"{lacks(given[0])}; give it CoNLL-U"
            )
        if batch.format == "tokens":
            return read_tokens(batch)
        return (yield from self.splitter(client, with_records(batch)))

    @cached_property
    def client(self) -> Client:
        return Client.of(self._model, self._tuning)

    @cached_property
    def splitter(self) -> Splitter:
        return Splitter(self._model, self._tuning.unroll)

    @cached_property
    def _lemmas(self) -> Lemmas:
        return Lemmas(self._model)

    @cached_property
    def _is_foreign(self) -> Callable[[Spans], bool]:
        language = self._model.vocabulary.language
        return ForeignText(language) if language else lambda _: False
