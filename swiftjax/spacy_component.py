"""A spaCy pipeline component: `nlp.add_pipe("swiftjax")`.

spaCy imports this file whenever it starts, so JAX waits until a component is made.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from traceback import walk_stack
from typing import Any, Self

import srsly
from spacy.language import Language
from spacy.tokens import Doc
from spacy.util import raise_error

import swiftjax
from swiftjax.spacy_docs import add_noun_chunks, annotate, is_split, sentences_of

ErrorHandler = Callable[[str, Any, list[Doc], Exception], Any]

_DEFAULTS = {"model": None, "beam": 1, "tags": "all", "batch_words": None}
_TOKEN_FIELDS = ("head", "dep", "pos", "tag", "morph", "lemma", "is_sent_start")
_ASSIGNS = [*(f"token.{name}" for name in _TOKEN_FIELDS), "doc.sents"]


class Component:
    def __init__(
        self, model: str | None, beam: int, tags: str, batch_words: int | None = None
    ) -> None:
        self._model, self._beam, self._tags, self._batch_words = model, beam, tags, batch_words
        self.name = "swiftjax"
        self._error_handler: ErrorHandler = raise_error

    @cached_property
    def _parser(self) -> "swiftjax.Parser":
        return swiftjax.load(self._model, batch_words=self._batch_words)

    def __call__(self, doc: Doc) -> Doc:
        self._parse([doc])
        return doc

    def pipe(self, docs: Iterable[Doc], batch_size: int = 1000) -> Iterator[Doc]:
        """A bad document alone goes to the error handler, and is left out if that returns."""
        # What is wrong with the model or the settings is no document's fault.
        self._parser.parse([], self._beam, tags=self._tags)
        docs = iter(docs)
        while batch := list(islice(docs, batch_size)):
            yield from self._parsed(batch)

    def set_error_handler(self, error_handler: ErrorHandler) -> None:
        self._error_handler = error_handler

    def get_error_handler(self) -> ErrorHandler:
        return self._error_handler

    def to_disk(self, path: str | Path, *, exclude: Iterable[str] = ()) -> None:
        """Write an ordinary model folder."""
        from swiftjax.storage.models import save_model

        Path(path).mkdir(parents=True, exist_ok=True)
        save_model(self._parser._model, Path(path))

    def from_disk(self, path: str | Path, *, exclude: Iterable[str] = ()) -> Self:
        """A pipeline from a release that saved no folder still needs the model in its config."""
        model = Path(path) if Path(path).exists() else self._model
        self._parser = swiftjax.load(model, batch_words=self._batch_words)
        return self

    def to_bytes(self, *, exclude: Iterable[str] = ()) -> bytes:
        with TemporaryDirectory() as folder:
            self.to_disk(folder)
            files = sorted(Path(folder).iterdir())
            return srsly.msgpack_dumps({file.name: file.read_bytes() for file in files})

    def from_bytes(self, data: bytes, *, exclude: Iterable[str] = ()) -> Self:
        from swiftjax.storage.models import DESCRIPTION, WEIGHTS
        from swiftjax.support.files import reading

        with TemporaryDirectory() as folder, reading(Path(self.name)):
            files = srsly.msgpack_loads(data)
            for name in (DESCRIPTION, WEIGHTS):
                Path(folder, name).write_bytes(files[name])
            return self.from_disk(folder)

    def _parsed(self, docs: list[Doc]) -> Iterator[Doc]:
        """Halve a batch that fails, until its bad documents stand alone."""
        try:
            self._parse(docs)
        except swiftjax.SwiftjaxError as error:
            if len(docs) == 1:
                self._error_handler(self.name, self, docs, error)
                return
        else:
            yield from docs
            return
        yield from self._parsed(docs[: len(docs) // 2])
        yield from self._parsed(docs[len(docs) // 2 :])

    def _parse(self, docs: list[Doc]) -> None:
        starts = self._parser._sentence_starts(["" if is_split(doc) else doc.text for doc in docs])
        split = [*map(sentences_of, docs, starts)]
        words = [
            [" ".join(token.text.split()) for token in one]
            for sentences in split
            for one in sentences
        ]
        trees = iter(self._parser.parse(words, self._beam, tags=self._tags))
        for doc, sentences in zip(docs, split, strict=True):
            annotate(doc, list(zip(sentences, trees, strict=False)))


@Language.factory("swiftjax", default_config=_DEFAULTS, assigns=_ASSIGNS)
def make_component(
    nlp: Language,
    name: str,
    model: str | None,
    beam: int,
    tags: str,
    batch_words: int | None = None,
) -> Component:
    add_noun_chunks(nlp.vocab)
    component = Component(model, beam, tags, batch_words)
    component.name = name
    component.set_error_handler(nlp.default_error_handler)
    if not _is_built_from_config():
        component._parser  # noqa: B018 (This loads it, so that a mistake shows at once.)
    return component


def _is_built_from_config() -> bool:
    """A saved pipeline is, and only then gets its data. Its `model` may be on another machine."""
    return any(frame.f_code is Language.from_config.__code__ for frame, _ in walk_stack(None))
