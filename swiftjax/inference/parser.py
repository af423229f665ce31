"""The Python interface: words or text in, trees out."""

import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import closing
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

import numpy as np

from swiftjax.inference.engine.device_batch import ROW_LENGTHS
from swiftjax.inference.engine.dispatch import Engine
from swiftjax.inference.engine.search import MAX_BEAM, check_count, check_settings
from swiftjax.inference.sentences import (
    Given,
    KeepHeads,
    Window,
    checked,
    equal_windows,
    lazy_windows,
    passages_of,
    text_windows,
    window_of,
)
from swiftjax.inference.task import Task
from swiftjax.inference.tree import Tree, as_trees
from swiftjax.model.hub import find_model
from swiftjax.model.storage import Model, load_model
from swiftjax.support.collector import collector_paused
from swiftjax.support.machine import core_count
from swiftjax.support.ordered_map import ordered_map
from swiftjax.support.runtime import check_not_forked, use_every_core
from swiftjax.text.paragraphs import size_of, split_paragraphs
from swiftjax.text.workers import Workers

if TYPE_CHECKING:
    from conllu import TokenList

Sentences = Iterable["Sequence[str] | TokenList"]


class ParseKeywords(TypedDict, total=False):
    length_normalize: bool
    tags: str | Collection[str]
    confidence: bool


class Parser:
    """A trained tagger and parser. `load` makes one. Threads may share it, and it can be pickled."""

    def __init__(
        self,
        model: Model,
        batch_words: int | None = None,
        precision: str = "auto",
        devices: Sequence[Any] = (),
    ) -> None:
        check_settings(precision=precision, batch_words=batch_words)
        self._settings, self._devices = (model, batch_words, precision), devices

    def parse(
        self,
        sentences: Sentences,
        beam: int = 1,
        *,
        keep_heads: KeepHeads = False,
        **options: Unpack[ParseKeywords],
    ) -> list[Tree]:
        """Parse lists of words, or TokenLists. Many in one call are far faster than one a call."""
        task = self._task(beam, keep_heads, options)
        return [tree for ranked in self._all(sentences, keep_heads, task) for tree in ranked[0]]

    def parse_text(self, text: str, beam: int = 1, **options: Unpack[ParseKeywords]) -> list[Tree]:
        """Split raw text into sentences and words, and parse them."""
        task, engine = self._task(beam, False, options), self._engine
        passages = passages_of(text, engine.tuning.window_words)
        threads = engine.streams * (len(passages) > 1)
        with collector_paused(), closing(Workers(core_count() if threads else 1)) as workers:
            split = ordered_map(
                lambda some: workers.call(split_paragraphs, some, size_of(some)), passages, threads
            )
            parsed = ordered_map(partial(self._parse_window, task), text_windows(split), threads)
            with closing(split), closing(parsed):
                return [tree for ranked in parsed for tree in ranked[0]]

    def pipe(
        self,
        sentences: Sentences,
        beam: int = 1,
        *,
        keep_heads: KeepHeads = False,
        **options: Unpack[ParseKeywords],
    ) -> Iterator[Tree]:
        """Parse lazily, in bounded memory. An error comes after all the trees before it."""
        task = self._task(beam, keep_heads, options)
        windows = lazy_windows(checked(sentences, keep_heads), self._engine.tuning.window_words)
        parsed = ordered_map(partial(self._parse_given, task), windows, self._engine.streams)
        return (tree for ranked in parsed for tree in ranked[0])

    def k_best(
        self,
        sentences: Sentences,
        k: int,
        beam: int = 1,
        *,
        keep_heads: KeepHeads = False,
        **options: Unpack[ParseKeywords],
    ) -> list[list[Tree]]:
        """Return up to `k` distinct trees for each sentence, best first, with their scores."""
        check_count(k, "the number of best trees", MAX_BEAM)
        task = self._task(beam, keep_heads, options, k)
        return [
            [tree for tree in trees if tree.score != -np.inf]
            for ranked in self._all(sentences, keep_heads, task)
            for trees in zip(*ranked, strict=True)
        ]

    def warm_up(
        self,
        beam: int = 1,
        *,
        longest: int = 128,
        k: int | None = None,
        keep_heads: bool = False,
        **options: Unpack[ParseKeywords],
    ) -> None:
        """Compile now all that calls with these options need, for sentences of up to `longest` words."""
        check_count(longest, "the longest sentence", ROW_LENGTHS[-1])
        self._task(beam, bool(keep_heads), options, k).warm_up(self._engine, longest)
        split_paragraphs([])

    def __reduce__(self) -> tuple[Any, ...]:
        return Parser, self._settings

    @cached_property
    def _engine(self) -> Engine:
        """JAX starts only now, so that a process may fork between loading and parsing."""
        use_every_core()
        return Engine(*self._settings, self._devices)

    def _task(
        self, beam: int, keep_heads: KeepHeads, options: ParseKeywords, k_best: int | None = None
    ) -> Task:
        check_not_forked()
        return Task.checked(
            self._engine, beam, k_best=k_best, keep_heads=keep_heads is not False, **options
        )

    def _all(
        self, sentences: Sentences, keep_heads: KeepHeads, task: Task
    ) -> list[list[list[Tree]]]:
        engine, each = self._engine, checked(sentences, keep_heads)
        # A generator runs the user's code, which may well need the collector.
        each = each if isinstance(sentences, list) else iter(list(each))
        with collector_paused():
            size, least = engine.tuning.window_words, engine.tuning.batch_words
            windows = equal_windows(list(each), size, least, engine.streams)
            threads = engine.streams * (len(windows) > 1)
            return list(ordered_map(partial(self._parse_given, task), windows, threads))

    def _parse_given(self, task: Task, sentences: list[Given]) -> list[list[Tree]]:
        return self._parse_window(task, window_of(sentences, task.keep_heads))

    def _parse_window(self, task: Task, window: Window) -> list[list[Tree]]:
        """Return a list of trees for each rank."""
        return [
            as_trees(window.words, found, self._engine.model.vocabulary, window.origins, rank)
            for rank, found in enumerate(task.run(self._engine, window.batch), 1)
        ]


def load(
    model: str | os.PathLike[str] | None = None,
    *,
    batch_words: int | None = None,
    precision: str = "auto",
) -> Parser:
    """Load a model from a folder or a Hugging Face Hub id, by default the bundled English one.

    `batch_words` overrides the batch size that suits the back end. `precision` is `float32`,
    `bfloat16` or `auto`: bfloat16 on an accelerator if it cost this model under 0.05 LAS on its dev set.
    """
    use_every_core()
    return Parser(load_model(find_model(model)), batch_words, precision)
