"""The `Parser`, which is the Python API. Every way in makes chunks, and calls `Parser.stream`."""

import os
from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Sequence, Sized
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from itertools import count, pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

import numpy as np

from swiftjax.batch import Batch, Chunk
from swiftjax.config import GIVEN_COLUMNS
from swiftjax.engine.dispatch import Engine
from swiftjax.engine.search import MAX_BEAM, check_count, check_settings
from swiftjax.engine.tuning import MOST_SLOTS, SHORTEST
from swiftjax.errors import SwiftjaxError, os_errors_as_ours
from swiftjax.formats.objects import (
    KeepHeads,
    as_input,
    is_iterable,
    markup_of,
    refuse_tables,
    text_chunks,
    word_chunks,
)
from swiftjax.lemmatizer.lemmas import users_lexicon
from swiftjax.model.adapters import ready_model
from swiftjax.pipeline.piece import Plan
from swiftjax.pipeline.pool import Pool
from swiftjax.pipeline.task import Task
from swiftjax.splitter.special_cases import users_special_cases
from swiftjax.storage.models import Model
from swiftjax.support.runtime import check_not_forked, use_every_core
from swiftjax.support.spans import Spans
from swiftjax.trees.sentence import MAX_WORDS, Sentence
from swiftjax.trees.tree import Tree, ranked_trees_of, trees_of

if TYPE_CHECKING:
    from conllu import TokenList

GivenSentences = Iterable["Sequence[str] | TokenList"]


class ParseKeywords(TypedDict, total=False):
    """The options that every parsing method takes. Each is like the `parse` flag of its name."""

    length_normalize: bool
    tags: str | Collection[str] | None
    confidence: bool
    enhanced: bool


class WordsKeywords(ParseKeywords, total=False):
    """The options of the methods that take words, which may come with annotation."""

    keep_tags: bool


class Parser:
    """A trained tagger and parser. `load` makes one. Threads may share it, and it can be pickled."""

    def __init__(
        self,
        model: Model,
        batch_words: int | None = None,
        precision: str = "auto",
        devices: Sequence[Any] = (),
        folder: Path | None = None,
        routes: bool = False,
    ) -> None:
        check_settings(precision=precision, batch_words=batch_words)
        self.model = model
        self.folder = folder
        """The folder of its run, if `train` made it."""
        self.routes = routes
        """Whether each document goes to its language's fast model. `model` is then the English one."""
        self._settings = batch_words, precision
        self._devices = devices

    def task(self, beam: int | None = None, **options: Any) -> Task:
        """Return the task for some options, checked against the model. See `Task.checked`."""
        check_not_forked()
        if all(type(value) in (bool, int, str, type(None)) for value in (beam, *options.values())):
            return self._remembered_task(beam, **options)
        return Task.checked(self.engine, beam, **options)

    def stream(
        self,
        chunks: Iterable[Chunk],
        task: Task | None,
        write: Callable[[Batch], Any] | None = None,
        is_part: bool = False,
        words: int = 0,
    ) -> Generator[Any, None, None]:
        """Gather chunks into batches, parse those on every core, and yield them in order.

        `task`, `write` and `is_part` are as in `Plan`. `words` is about how many the chunks hold, if
        that is known. A list of chunks is taken to be all in memory, and a small one needs no thread.
        """
        check_not_forked()
        return self.pool.parse(chunks, Plan(task, write, is_part), words)

    def parse(
        self,
        sentences: GivenSentences,
        beam: int | None = None,
        *,
        keep_heads: KeepHeads = False,
        **options: Unpack[WordsKeywords],
    ) -> list[Tree]:
        """Return a tree for each list of words or TokenList. One large call is faster than many."""
        task = self.task(beam, keep_heads=keep_heads is not False, **options)
        chunks = list(word_chunks(sentences, keep_heads))
        return [tree for batch in self.stream(chunks, task) for tree in trees_of(batch)]

    def k_best(
        self,
        sentences: GivenSentences,
        k: int,
        beam: int | None = None,
        *,
        keep_heads: KeepHeads = False,
        **options: Unpack[WordsKeywords],
    ) -> list[list[Tree]]:
        """Return up to `k` distinct trees for each sentence, best first, with their scores."""
        check_count(k, "the number of best trees", MAX_BEAM)
        task = self.task(beam, k_best=k, keep_heads=keep_heads is not False, **options)
        batches = self.stream(list(word_chunks(sentences, keep_heads)), task)
        return [trees for batch in batches for trees in ranked_trees_of(batch)]

    def pipe(
        self,
        sentences: GivenSentences,
        beam: int | None = None,
        *,
        keep_heads: KeepHeads = False,
        on_error: str = "stop",
        **options: Unpack[WordsKeywords],
    ) -> Iterator[Any]:
        """Lazily yield a tree for each sentence. An error comes after all the trees before it.

        With `on_error="skip"`, a bad sentence gives None and a warning in the log.
        """
        task = self.task(beam, keep_heads=keep_heads is not False, on_error=on_error, **options)
        found = _trees_by_chunk(self.stream(word_chunks(sentences, keep_heads), task), task)
        return (tree for _, trees in found for tree in ([None] if trees is None else trees))

    def parse_text(
        self,
        text: str,
        beam: int | None = None,
        *,
        markdown: bool = False,
        html: bool = False,
        **options: Unpack[ParseKeywords],
    ) -> list[Tree]:
        """Split raw text into sentences and words, and return a tree for each sentence."""
        batches = self.stream(
            list(text_chunks([text], [""], markup_of(markdown, html))), self.task(beam, **options)
        )
        return [tree for batch in batches for tree in trees_of(batch)]

    def pipe_text(
        self,
        texts: Iterable[str],
        beam: int | None = None,
        *,
        markdown: bool = False,
        html: bool = False,
        on_error: str = "stop",
        **options: Unpack[ParseKeywords],
    ) -> Iterator[Any]:
        """Lazily yield a list of trees for each text. Many texts share a batch.

        With `on_error="skip"`, a bad text gives None and a warning in the log.
        """
        task = self.task(beam, on_error=on_error, **options)
        return _by_document(
            _trees_by_chunk(self.stream(_documents(texts, markup_of(markdown, html)), task), task)
        )

    def table(
        self,
        texts: Iterable[str],
        ids: Iterable[Any] | None = None,
        beam: int | None = None,
        *,
        markdown: bool = False,
        html: bool = False,
        on_error: str = "stop",
        **options: Unpack[ParseKeywords],
    ) -> Any:
        """Return a `pyarrow.Table` with a row for each word.

        `ids` has one for each text. Without it, `doc_id` is a pandas Series' index, or else counts
        the texts from 0.
        """
        from swiftjax.formats.table import as_list, id_array, pa, table_and_last_id, table_schema

        task = self.task(beam, on_error=on_error, **options)
        refuse_tables(texts, "texts")  # Before its length is compared with that of the ids.
        is_series = hasattr(texts, "iloc")
        names = id_array(texts.index if ids is None and is_series else ids)  # type: ignore[attr-defined]
        if isinstance(texts, pa.Array | pa.ChunkedArray):
            texts = as_list(texts)
        if names is not None and isinstance(texts, Sized):
            _check_ids(len(names), len(texts))
        schema = table_schema(pa.int64(), task.confidence, task.enhanced, pa.string())
        tables, documents = [], 0
        chunks = _documents(
            texts, markup_of(markdown, html), [] if names is None else as_list(names)
        )
        for table, last in self.stream(
            chunks, task, partial(table_and_last_id, schema=schema, language=self.model.language)
        ):
            tables.append(table)
            documents = last + 1
        table = pa.concat_tables(tables) if tables else schema.empty_table()
        if names is None:
            return table
        _check_ids(len(names), documents)
        return table.set_column(0, "doc_id", names.take(table["doc_id"]))

    def evaluate(
        self,
        gold: "str | os.PathLike[str] | Iterable[TokenList]",
        beam: int | None = None,
        *,
        no_punct: bool = False,
        non_projective: bool = False,
        by_relation: bool = False,
        length_normalize: bool = False,
        enhanced: bool = False,
    ) -> dict[str, Any]:
        """Parse the words of a gold file or of some TokenLists, and return the scores.

        The keys are those of `swiftjax evaluate --json`, and the options are its flags and `parse`'s.
        """
        from swiftjax.formats.given_trees import as_files
        from swiftjax.formats.treebank import read_trees
        from swiftjax.metrics.evaluation import score_trees

        columns = self.model.config.given_columns
        with os_errors_as_ours(), as_files({"gold": () if gold is None else gold}) as files:
            path = Path(files["gold"])
            trees = list(read_trees(path, MAX_WORDS))
            words = (as_input(tree, columns) for tree in trees)
            parses = self.pipe(words, beam, length_normalize=length_normalize, enhanced=enhanced)
            return score_trees(
                iter(trees),
                map(partial(_as_predicted, given=columns), trees, parses),
                (str(path) if gold is files["gold"] else "gold", "its parse"),
                no_punct=no_punct,
                non_projective=bool(non_projective),
                by_relation=by_relation,
            )

    def warm_up(
        self,
        beam: int | None = None,
        *,
        longest: int = 128,
        k: int | None = None,
        keep_heads: bool = False,
        **options: Unpack[WordsKeywords],
    ) -> None:
        """Compile now all that calls with these options need, for sentences of up to `longest` words."""
        check_count(longest, "the longest sentence", MOST_SLOTS)
        task = self.task(beam, k_best=k, keep_heads=bool(keep_heads), **options)
        engine, components = self.engine, self.pool.components
        word = Spans.of(["a"])
        given = dict.fromkeys(task.given, word)
        slots = components.predictor.featurizer.slots(word, np.array([1]), given)
        engine.warm_up(task.searches(engine.model), longest, slots.features.shape[1])
        splitter = components.splitter
        engine.warm_up([splitter.marking(engine.tuning)], SHORTEST, splitter.feature_count)
        list(self.stream(list(text_chunks(["a"], [""])), None))

    def __reduce__(self) -> tuple[Any, ...]:
        return Parser, (self.model, *self._settings, (), self.folder, self.routes)

    @cached_property
    def engine(self) -> Engine:
        """The engine, made on first use. JAX starts only then, so a process may fork after `load`."""
        use_every_core()
        return Engine(self.model, *self._settings, self._devices)

    @cached_property
    def _remembered_task(self) -> Callable[..., Task]:
        """Checking the options again would take a twentieth of a short sentence's time."""
        return lru_cache(64, typed=True)(partial(Task.checked, self.engine))

    @cached_property
    def pool(self) -> Pool:
        """The threads and worker processes that feed the engine."""
        return Pool(self.engine, self.routes)


def _as_predicted(gold: Sentence, parse: Tree, given: Collection[str]) -> Sentence:
    """Return a gold tree's words with a parse's annotation. Only the `given` columns stay gold."""
    columns: dict[str, Any] = {
        field: getattr(parse, field) or ["_"] * len(gold)
        for name, field in zip(GIVEN_COLUMNS, ("upos", "xpos", "feats", "lemmas"), strict=True)
        if name not in given
    }
    deps = ["|".join(f"{head}:{label}" for head, label in arcs) for arcs in parse.deps or ()]
    return replace(gold, heads=parse.heads, deprels=parse.deprels, deps=deps, **columns)


def _documents(texts: Any, markup: str | None, ids: Sequence[Any] = ()) -> Iterable[Chunk]:
    """Return the chunks of some texts. Messages name a text by its id, or else by its index."""
    if not is_iterable(texts):
        raise SwiftjaxError("texts must be a list or stream of strings; for one, use parse_text")
    refuse_tables(texts, "texts")
    names = (f"document {ids[n]!r}" if n < len(ids) else f"texts[{n}]" for n in count())
    chunks = text_chunks(texts, names, markup)
    return list(chunks) if isinstance(texts, list) and len(texts) < 64 else chunks


def _trees_by_chunk(
    batches: Iterable[Batch], task: Task
) -> Iterator[tuple[Chunk, list[Tree] | None]]:
    """Yield each chunk with its trees, or with None if it was skipped."""
    for batch in batches:
        trees, bounds = trees_of(batch), pairwise(batch.chunk_bounds.tolist())
        for chunk, (start, end) in zip(batch.chunks, bounds, strict=True):
            if task.skips or not chunk.problem:
                yield chunk, None if chunk.problem else trees[start:end]


def _by_document(found: Iterable[tuple[Chunk, list[Tree] | None]]) -> Iterator[list[Tree] | None]:
    """Yield the trees of each document, joined from those of its chunks, or None for a skipped one."""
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
    lexicon: str | os.PathLike[str] | None = None,
    special_cases: str | os.PathLike[str] | None = None,
) -> Parser:
    """Load a model by its name, such as `de` or `en-accurate`, its folder or its Hub id.

    With none, each document goes to the fast model of its language, and lists of words to English's.

    `batch_words` overrides the batch size that suits the back end. `precision` is `float32`,
    `bfloat16` or `auto`, which takes bfloat16 where the device gains by it. `encoder` is a folder
    with the pretrained encoder of a model with adapters, in place of a download. `lexicon` is a file
    with lines of a form, a UPOS and a lemma, which win over the model's own lemmas. `special_cases`
    is a file with a token on each line, or its words with tabs between them.
    """
    use_every_core()
    loaded = ready_model(model, encoder)
    if lexicon is not None:
        if "lemmas" not in loaded.components:
            raise SwiftjaxError(
                "a lexicon needs a model that predicts lemmas; train one with --lemmas"
            )
        loaded = loaded.adding(users_lexicon(Path(lexicon), loaded))
    if special_cases is not None:
        loaded = loaded.adding(users_special_cases(Path(special_cases), loaded))
    return Parser(loaded, batch_words, precision, routes=model is None)
