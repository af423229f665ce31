"""A spaCy pipeline component: `nlp.add_pipe("swiftjax")`.

spaCy imports this file whenever it starts, so JAX waits until a component is used.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from itertools import repeat
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

import srsly
from spacy.language import Language
from spacy.pipeline import Pipe, dep_parser, lemmatizer, morphologizer, tagger
from spacy.tokens import Doc
from spacy.training import Example
from spacy.util import minibatch

import swiftjax
from swiftjax.spacy_docs import add_noun_chunks, annotate, clear_tags, is_split, sentences_of

_TOKEN_FIELDS = ("head", "dep", "pos", "tag", "morph", "lemma", "is_sent_start")


class Component(Pipe):
    """It loads its model on first use, since a saved pipeline brings its own after it is made."""

    def __init__(
        self, name: str, model: str | None, batch_words: int | None, options: dict[str, Any]
    ) -> None:
        self.name, self._model, self._batch_words, self._options = name, model, batch_words, options

    @cached_property
    def _parser(self) -> "swiftjax.Parser":
        return swiftjax.load(self._model, batch_words=self._batch_words)

    @property
    def labels(self) -> tuple[str, ...]:
        """spaCy also asks while it opens a saved pipeline, whose `model` must not be fetched."""
        from swiftjax.storage.hub import local_model
        from swiftjax.storage.models import load_model
        from swiftjax.trees.sentence import plain

        with suppress(swiftjax.SwiftjaxError, OSError):
            is_loaded, folder = "_parser" in vars(self), local_model(self._model or "en-fast")
            model = self._parser.model if is_loaded else load_model(folder)
            return tuple(sorted({"ROOT", "dep", *map(plain, model.vocabulary.word_labels)}))
        return ()

    def score(self, examples: Iterable[Example], **settings: Any) -> dict[str, Any]:
        """Give the scores of the spaCy components that this one stands for."""
        examples = list(examples)
        return (
            tagger.tagger_score(examples, **settings)
            | morphologizer.morphologizer_score(examples, **settings)
            | lemmatizer.lemmatizer_score(examples, **settings)
            | dep_parser.parser_score(examples, **settings)
        )

    def __call__(self, doc: Doc) -> Doc:
        self._parse([doc])
        return doc

    def pipe(self, docs: Iterable[Doc], *, batch_size: int = 1000) -> Iterator[Doc]:
        """A bad document alone goes to the error handler, and is left out if that returns."""
        # What is wrong with the model or the settings is no document's fault.
        self._parser.parse([], **self._options)
        for batch in minibatch(docs, batch_size):
            yield from self._parsed(batch)

    def to_disk(self, path: str | Path, *, exclude: Iterable[str] = ()) -> None:
        """Write an ordinary model folder."""
        from swiftjax.storage.models import save_model

        Path(path).mkdir(parents=True, exist_ok=True)
        save_model(self._parser.model, Path(path))

    def from_disk(self, path: str | Path, *, exclude: Iterable[str] = ()) -> Self:
        """A pipeline that was saved without this component's folder needs the model in its config."""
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
                self.get_error_handler()(self.name, self, docs, error)
                return
        else:
            yield from docs
            return
        yield from self._parsed(docs[: len(docs) // 2])
        yield from self._parsed(docs[len(docs) // 2 :])

    def _sentence_starts(self, texts: list[str]) -> list[set[int]]:
        from swiftjax.formats.objects import text_chunks

        starts: list[set[int]] = [set() for _ in texts]
        chunks = [chunk for chunk in text_chunks(texts, repeat("")) if chunk.content]
        for batch in self._parser.stream(chunks, task=None):
            places = batch.words.offsets.start[batch.first_words].tolist()
            for chunk, place in zip(batch.sentences.chunk.tolist(), places, strict=True):
                starts[int(batch.chunks[chunk].document_id)].add(place)
        return starts

    def _parse(self, docs: list[Doc]) -> None:
        starts = self._sentence_starts(["" if is_split(doc) else doc.text for doc in docs])
        split = [*map(sentences_of, docs, starts)]
        words = [
            [" ".join(token.text.split()) for token in sentence]
            for sentences in split
            for sentence in sentences
        ]
        trees = iter(self._parser.parse(words, **self._options))
        for doc, sentences in zip(docs, split, strict=True):
            # Whoever asks for only some tags has the others from elsewhere.
            if self._options["tags"] in (None, "all"):
                clear_tags(doc)
            annotate(doc, list(zip(sentences, trees, strict=False)))


@Language.factory(
    "swiftjax",
    default_config=dict.fromkeys(("model", "beam", "tags", "batch_words")),
    assigns=[*(f"token.{name}" for name in _TOKEN_FIELDS), "doc.sents"],
    default_score_weights={"dep_uas": 0.5, "dep_las": 0.5},
)
def make_component(
    nlp: Language,
    name: str,
    model: str | None,
    beam: int | None,
    tags: str | None,
    batch_words: int | None,
) -> Component:
    add_noun_chunks(nlp.vocab)
    component = Component(name, model, batch_words, {"beam": beam, "tags": tags})
    component.set_error_handler(nlp.default_error_handler)
    return component
