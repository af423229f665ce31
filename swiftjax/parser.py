"""The driver. Every way in makes chunks, and takes batches from `Parser.stream`."""

import os
from collections.abc import Collection, Generator, Iterable, Iterator, Sequence, Sized
from contextlib import closing
from functools import cached_property, partial
from itertools import count, pairwise
from operator import attrgetter
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

from swiftjax.batch import Batch, Chunk
from swiftjax.engine.device_batch import ROW_LENGTHS
from swiftjax.engine.dispatch import Engine
from swiftjax.engine.search import MAX_BEAM, check_count, check_settings
from swiftjax.engine.task import LEMMA, Task
from swiftjax.errors import SwiftjaxError
from swiftjax.formats import order
from swiftjax.formats.cleaning import clean_words
from swiftjax.formats.conllu_reader import read_conllu
from swiftjax.formats.cuts import read_tokens
from swiftjax.formats.objects import KeepHeads, is_iterable, read_words, text_chunks, word_chunks
from swiftjax.lemmatizer.model import Lemmatizer
from swiftjax.model.adapters import ready_model
from swiftjax.splitter.model import Splitter
from swiftjax.storage.models import Model
from swiftjax.support.ordered_map import gathered, ordered_map
from swiftjax.support.runtime import check_not_forked, use_every_core
from swiftjax.trees.sentence import MAX_WORDS
from swiftjax.trees.tree import Tree, ranked_trees_of, trees_of

if TYPE_CHECKING:
    from conllu import TokenList

Sentences = Iterable["Sequence[str] | TokenList"]


class ParseKeywords(TypedDict, total=False):
    length_normalize: bool
    tags: str | Collection[str] | None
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
        self.model, self._settings, self._devices = model, (batch_words, precision), devices

    def task(self, beam: int | None = None, **options: Any) -> Task:
        check_not_forked()
        return Task.checked(self.engine, beam, **options)

    def stream(
        self, chunks: Iterable[Chunk], task: Task | None, is_part: bool = False
    ) -> Generator[Batch, None, None]:
        """Gather chunks into batches, parse those on every core, and yield them in order.

        With no task, only the words are found. For a part of a job, problems are not logged and
        sentences are not numbered, since what comes before it is known only once it is joined.
        """
        check_not_forked()
        size, threads = self._batch_size(chunks)
        batches = map(Batch, gathered(chunks, size, attrgetter("weight"), attrgetter("format")))
        with closing(ordered_map(partial(self._parsed, task), batches, threads)) as parsed:
            yield from order.settled(parsed, bool(task and task.skips), is_part)

    def _parsed(self, task: Task | None, batch: Batch) -> Batch:
        batch = self._with_words(batch, bool(task and task.keep_heads))
        if task is None:
            return batch
        if not task.skips:
            batch = order.through_first_problem(batch)
        form = batch.words["form"]
        lookup = clean_words(
            form.spans() if batch.format == "conllu" else form, self.model.vocabulary.normal_form
        )
        batch = batch.adding(lookup=lookup)
        parses = task.find(self.engine, batch)
        if LEMMA in task.tags:
            batch = batch.adding(lemma=self._lemmatizer(lookup, parses.tags))
        return task.with_trees(self.engine, task.with_tags(self.engine, batch, parses), parses)

    def _with_words(self, batch: Batch, keep_heads: bool) -> Batch:
        if batch.format == "conllu":
            return read_conllu(batch, MAX_WORDS, keep_heads)
        if batch.format == "words":
            return read_words(batch, keep_heads)
        return read_tokens(batch) if batch.format == "tokens" else self._splitter(batch)

    def _batch_size(self, chunks: Iterable[Chunk]) -> tuple[int, int]:
        """Return the words for a thread to take at a time, and the number of threads."""
        tuning, streams = self.engine.tuning, self.engine.streams
        if not isinstance(chunks, list):
            return tuning.window_words, streams
        # The end is in sight, so every core can have an equal share. One batch needs no thread.
        total = sum(chunk.weight for chunk in chunks)
        rounds = total // (streams * tuning.window_words) + 1
        shares = max(1, min(rounds * streams, total // tuning.batch_words))
        return total // shares + 1, streams * (shares > 1)

    def parse(
        self,
        sentences: Sentences,
        beam: int | None = None,
        *,
        keep_heads: KeepHeads = False,
        **options: Unpack[ParseKeywords],
    ) -> list[Tree]:
        """Parse lists of words, or TokenLists. Many in one call are far faster than one a call."""
        task = self.task(beam, keep_heads=keep_heads is not False, **options)
        chunks = list(word_chunks(sentences, keep_heads))
        return [tree for batch in self.stream(chunks, task) for tree in trees_of(batch)]

    def k_best(
        self,
        sentences: Sentences,
        k: int,
        beam: int | None = None,
        *,
        keep_heads: KeepHeads = False,
        **options: Unpack[ParseKeywords],
    ) -> list[list[Tree]]:
        """Return up to `k` distinct trees for each sentence, best first, with their scores."""
        check_count(k, "the number of best trees", MAX_BEAM)
        task = self.task(beam, k_best=k, keep_heads=keep_heads is not False, **options)
        batches = self.stream(list(word_chunks(sentences, keep_heads)), task)
        return [trees for batch in batches for trees in ranked_trees_of(batch)]

    def pipe(
        self,
        sentences: Sentences,
        beam: int | None = None,
        *,
        keep_heads: KeepHeads = False,
        on_error: str = "stop",
        **options: Unpack[ParseKeywords],
    ) -> Iterator[Any]:
        """Lazily yield a tree for each sentence. An error comes after all the trees before it.

        With `on_error="skip"`, a bad sentence gives None and a warning in the log.
        """
        task = self.task(beam, keep_heads=keep_heads is not False, on_error=on_error, **options)
        found = _trees_by_chunk(self.stream(word_chunks(sentences, keep_heads), task), task)
        return (tree for _, trees in found for tree in ([None] if trees is None else trees))

    def parse_text(
        self, text: str, beam: int | None = None, **options: Unpack[ParseKeywords]
    ) -> list[Tree]:
        """Split raw text into sentences and words, and parse them."""
        batches = self.stream(list(text_chunks([text], [""])), self.task(beam, **options))
        return [tree for batch in batches for tree in trees_of(batch)]

    def pipe_text(
        self,
        texts: Iterable[str],
        beam: int | None = None,
        *,
        on_error: str = "stop",
        **options: Unpack[ParseKeywords],
    ) -> Iterator[Any]:
        """Lazily yield a list of trees for each text. Many texts share a batch.

        With `on_error="skip"`, a bad text gives None and a warning in the log.
        """
        task = self.task(beam, on_error=on_error, **options)
        return _by_document(_trees_by_chunk(self.stream(_documents(texts), task), task))

    def table(
        self,
        texts: Iterable[str],
        ids: Iterable[Any] | None = None,
        beam: int | None = None,
        *,
        on_error: str = "stop",
        **options: Unpack[ParseKeywords],
    ) -> Any:
        """Return a `pyarrow.Table` with a row for each word.

        `ids` has one for each text. Without it, `doc_id` counts the texts from 0.
        """
        from swiftjax.formats.table import as_list, id_array, pa, table_schema, write_table

        task, names = self.task(beam, on_error=on_error, **options), id_array(ids)
        if isinstance(texts, pa.Array | pa.ChunkedArray):
            texts = as_list(texts)
        if names is not None and isinstance(texts, Sized):
            _check_ids(len(names), len(texts))
        schema, documents = table_schema(pa.int64(), task.confidence), 0
        tables = [schema.empty_table()]
        chunks = _documents(texts, [] if names is None else as_list(names))
        for batch in self.stream(chunks, task):
            tables.append(write_table(batch, schema))
            documents = int(batch.chunks[-1].document_id) + 1
        table = pa.concat_tables(tables[1:] or tables)
        if names is None:
            return table
        _check_ids(len(names), documents)
        return table.set_column(0, "doc_id", names.take(table["doc_id"]))

    def warm_up(
        self,
        beam: int | None = None,
        *,
        longest: int = 128,
        k: int | None = None,
        keep_heads: bool = False,
        **options: Unpack[ParseKeywords],
    ) -> None:
        """Compile now all that calls with these options need, for sentences of up to `longest` words."""
        check_count(longest, "the longest sentence", ROW_LENGTHS[-1])
        self.task(beam, k_best=k, keep_heads=bool(keep_heads), **options).warm_up(
            self.engine, longest
        )
        self._splitter.warm_up()

    def __reduce__(self) -> tuple[Any, ...]:
        return Parser, (self.model, *self._settings)

    @cached_property
    def engine(self) -> Engine:
        """JAX starts only now, so that a process may fork between loading and parsing."""
        use_every_core()
        return Engine(self.model, *self._settings, self._devices)

    @cached_property
    def _splitter(self) -> Splitter:
        return Splitter(self.engine)

    @cached_property
    def _lemmatizer(self) -> Lemmatizer:
        return Lemmatizer(self.model.parts["lemmas"])


def _documents(texts: Any, ids: Sequence[Any] = ()) -> Iterable[Chunk]:
    if not is_iterable(texts):
        raise SwiftjaxError("texts must be a list or stream of strings; for one, use parse_text")
    names = (f"document {ids[n]!r}" if n < len(ids) else f"texts[{n}]" for n in count())
    chunks = text_chunks(texts, names)
    return list(chunks) if isinstance(texts, list) and len(texts) < 64 else chunks


def _trees_by_chunk(
    batches: Iterable[Batch], task: Task
) -> Iterator[tuple[Chunk, list[Tree] | None]]:
    """A chunk that was skipped has None."""
    for batch in batches:
        trees, bounds = trees_of(batch), pairwise(batch.chunk_bounds.tolist())
        for chunk, (start, end) in zip(batch.chunks, bounds, strict=True):
            if task.skips or not chunk.problem:
                yield chunk, None if chunk.problem else trees[start:end]


def _by_document(found: Iterable[tuple[Chunk, list[Tree] | None]]) -> Iterator[list[Tree] | None]:
    document = None
    for chunk, trees in found:
        document = trees if chunk.opens_document else [*(document or ()), *(trees or ())]
        if chunk.closes_document:
            yield document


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
