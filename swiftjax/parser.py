"""The Python interface: words or text in, trees out."""

import os
from collections.abc import Collection, Iterable, Iterator, Sequence, Sized
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

import numpy as np

from swiftjax.engine.device_batch import ROW_LENGTHS
from swiftjax.engine.dispatch import Engine
from swiftjax.engine.search import MAX_BEAM, check_count, check_settings
from swiftjax.engine.task import Task
from swiftjax.errors import SwiftjaxError, import_extra
from swiftjax.inference.sentences import (
    SKIPPED,
    Given,
    KeepHeads,
    batch_of,
    checked,
    equal_windows,
    is_iterable,
)
from swiftjax.inference.splitting import sentence_starts, split_text
from swiftjax.inference.texts import Texts
from swiftjax.inference.tree import Tree, as_trees
from swiftjax.model.adapters import ready_model
from swiftjax.storage.models import Model
from swiftjax.support.collector import collector_paused
from swiftjax.support.ordered_map import gathered, ordered_map
from swiftjax.support.runtime import check_not_forked, use_every_core
from swiftjax.trees.text_batch import Document, Excerpt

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
        self._model, self._settings, self._devices = model, (batch_words, precision), devices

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
        task = self._task(beam, False, options)
        with collector_paused():
            (trees,) = Texts(self._engine, task).trees([text])
        return trees or []

    def pipe_text(
        self,
        texts: Iterable[str],
        beam: int = 1,
        *,
        on_error: str = "stop",
        **options: Unpack[ParseKeywords],
    ) -> Iterator[Any]:
        """Lazily yield a list of trees for each text. Many texts share a batch.

        With `on_error="skip"`, a bad text gives None and a warning in the log.
        """
        return self._texts(texts, beam, on_error, options).trees(texts)

    def table(
        self,
        texts: Iterable[str],
        ids: Iterable[Any] | None = None,
        beam: int = 1,
        *,
        on_error: str = "stop",
        **options: Unpack[ParseKeywords],
    ) -> Any:
        """Return a `pyarrow.Table` with a row for each word, and by default all the tags.

        `ids` has one for each text. Without it, `doc_id` counts the texts from 0.
        """
        pa = import_extra("pyarrow", "a table", "parquet")
        if isinstance(texts, pa.Array | pa.ChunkedArray):
            texts = texts.to_pylist()
        stream, names = self._texts(texts, beam, on_error, {"tags": "all"} | options), _ids(pa, ids)
        if names is not None and isinstance(texts, Sized):
            _check_ids(len(names), len(texts))
        table = stream.table(texts)
        if names is None:
            return table
        _check_ids(len(names), stream.count)
        return table.set_column(0, "doc_id", names.take(table["doc_id"]))

    def pipe(
        self,
        sentences: Sentences,
        beam: int = 1,
        *,
        keep_heads: KeepHeads = False,
        on_error: str = "stop",
        **options: Unpack[ParseKeywords],
    ) -> Iterator[Any]:
        """Lazily yield a tree for each sentence. An error comes after all the trees before it.

        With `on_error="skip"`, a bad sentence gives None and a warning in the log.
        """
        task, each = (
            self._task(beam, keep_heads, options),
            checked(sentences, keep_heads, _skips(on_error)),
        )

        def parse(window: list[Given]) -> list[Tree | None]:
            trees = zip(window, self._parse_given(task, window)[0], strict=True)
            return [None if given is SKIPPED else tree for given, tree in trees]

        # An empty sentence counts too, or an endless run of them would never fill a window.
        windows = gathered(each, self._engine.tuning.window_words, lambda one: len(one.words) or 1)
        return (
            tree for trees in ordered_map(parse, windows, self._engine.streams) for tree in trees
        )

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
        if self._engine.splitter:
            self._engine.warm_up(self._engine.splitting, ROW_LENGTHS[0])
        split_text([Excerpt("a", Document(0))], self._engine)

    def __reduce__(self) -> tuple[Any, ...]:
        return Parser, (self._model, *self._settings)

    @cached_property
    def _engine(self) -> Engine:
        """JAX starts only now, so that a process may fork between loading and parsing."""
        use_every_core()
        return Engine(self._model, *self._settings, self._devices)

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

    def _texts(self, texts: Any, beam: int, on_error: str, options: ParseKeywords) -> Texts:
        if isinstance(texts, str | bytes) or not is_iterable(texts):
            raise SwiftjaxError(
                "texts must be a list or stream of strings; for one, use parse_text"
            )
        task = self._task(beam, False, options)
        return Texts(self._engine, task, _skips(on_error), "texts")

    def _sentence_starts(self, texts: Sequence[str]) -> list[set[int]]:
        check_not_forked()
        return sentence_starts(texts, self._engine)

    def _parse_given(self, task: Task, sentences: list[Given]) -> list[list[Tree]]:
        """Return a list of trees for each rank."""
        words, origins = [one.words for one in sentences], [one.tokens for one in sentences]
        ranked = task.run(self._engine, batch_of(sentences, task.keep_heads))
        return [
            as_trees(words, task.shown(found, True), self._engine.model.vocabulary, origins, rank)
            for rank, found in enumerate(ranked, 1)
        ]


def _skips(on_error: str) -> bool:
    if on_error not in ("stop", "raise", "skip"):
        raise SwiftjaxError(f"on_error must be stop or skip, not {on_error!r}")
    return on_error == "skip"


def _ids(pa: Any, ids: Any) -> Any:
    if ids is None or isinstance(ids, pa.Array | pa.ChunkedArray):
        return ids
    if isinstance(ids, str | bytes) or not is_iterable(ids):
        raise SwiftjaxError("ids must be a list with an id for each text")
    ids = list(ids)
    try:
        return pa.array(ids, None if ids else pa.string())
    except (pa.ArrowException, OverflowError, TypeError):  # No one type holds them all.
        return pa.array(map(str, ids))


def _check_ids(ids: int, texts: int) -> None:
    if ids != texts:
        raise SwiftjaxError(f"there are {ids:,} ids for {texts:,} texts")


def load(
    model: str | os.PathLike[str] | None = None,
    *,
    batch_words: int | None = None,
    precision: str = "auto",
    encoder: str | os.PathLike[str] | None = None,
) -> Parser:
    """Load `en-fast`, which is the default, `en-accurate`, a folder or a Hugging Face Hub id.

    `batch_words` overrides the batch size that suits the back end. `precision` is `float32`,
    `bfloat16` or `auto`, which takes bfloat16 where the device gains by it. `encoder` is a folder
    with the pretrained encoder of a model with adapters, in place of a download.
    """
    use_every_core()
    return Parser(ready_model(model, encoder), batch_words, precision)
