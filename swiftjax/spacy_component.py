"""A spaCy pipeline component: `nlp.add_pipe("swiftjax")`.

spaCy imports this file whenever it starts, so JAX is imported only once a component is used.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from itertools import groupby, repeat
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

import srsly
from spacy.language import Language
from spacy.pipeline import Pipe, dep_parser, lemmatizer, morphologizer, tagger
from spacy.tokens import Doc
from spacy.training import Example
from spacy.util import minibatch
from spacy.vocab import Vocab

import swiftjax
from swiftjax.spacy_docs import (
    DocTokens,
    SplitText,
    annotate,
    sentences_of,
    split_text,
)
from swiftjax.spacy_noun_chunks import add_noun_chunks

_TOKEN_FIELDS = ("head", "dep", "pos", "tag", "morph", "lemma", "is_sent_start")


class Component(Pipe):
    """Sets a document's sentences, tags, morphology, lemmas and dependency trees.

    The model is loaded on first use, since spaCy gives a saved pipeline its own after making it.
    """

    def __init__(
        self, name: str, model: str, batch_words: int | None, options: dict[str, Any]
    ) -> None:
        self.name = name
        self._model = model
        self._batch_words = batch_words
        self._options = options

    @cached_property
    def _parser(self) -> "swiftjax.Parser":
        return swiftjax.load(self._model, batch_words=self._batch_words)

    @property
    def labels(self) -> tuple[str, ...]:
        """The dependency labels that it may assign, or none if the model is not on this machine.

        spaCy asks for them while it opens a saved pipeline, whose `model` must not be downloaded.
        """
        from swiftjax.storage.hub import local_model
        from swiftjax.storage.models import load_model
        from swiftjax.trees.sentence import plain

        with suppress(swiftjax.SwiftjaxError, OSError):
            is_loaded = "_parser" in vars(self)
            folder = local_model(self._model)
            model = self._parser.model if is_loaded else load_model(folder)
            return tuple(sorted({"ROOT", "dep", *map(plain, model.vocabulary.word_labels)}))
        return ()

    def score(self, examples: Iterable[Example], **settings: Any) -> dict[str, Any]:
        """Return the scores of spaCy's tagger, morphologizer, lemmatizer and parser, for `evaluate`."""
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
        """Yield the annotated documents, parsing `batch_size` of them at a time.

        A bad document goes to the error handler without its batch, and is left out if that returns.
        """
        # What is wrong with the model or the settings is no document's fault.
        self._parser.task(**self._options)
        for batch in minibatch(docs, batch_size):
            for _, with_one_vocab in groupby(batch, lambda doc: id(doc.vocab)):
                yield from self._parsed(list(with_one_vocab))

    def warm_up(self, *, longest: int = 128) -> None:
        """Load the model, and compile now all that sentences of up to `longest` words need."""
        self._parser.warm_up(longest=longest, **self._options)
        self(Doc(Vocab(), ["a"]))  # The lemmatizer is built on first use.

    def to_disk(self, path: str | Path, *, exclude: Iterable[str] = ()) -> None:
        """Save the model, as an ordinary model folder."""
        from swiftjax.storage.models import save_model

        Path(path).mkdir(parents=True, exist_ok=True)
        save_model(self._parser.model, Path(path))

    def from_disk(self, path: str | Path, *, exclude: Iterable[str] = ()) -> Self:
        """Load the saved model or, if the pipeline was saved without it, the one in its config."""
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
        """Yield the annotated documents. A batch that fails is halved until the bad ones are alone."""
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

    def _parse(self, docs: list[Doc]) -> None:
        """Annotate documents that share a vocabulary in place, with one call to the parser."""
        from swiftjax.formats.objects import word_chunks

        parser = self._parser
        task = parser.task(**self._options)
        tokens = DocTokens(docs)
        sentences = sentences_of(tokens, _split(parser, tokens))
        parses = parser.stream(list(word_chunks(sentences.words)), task)
        # Whoever asks for only some tags has the others from elsewhere.
        keeps_tags = self._options["tags"] not in (None, "all")
        annotate(tokens, sentences, parses, keeps_tags)


def _split(parser: "swiftjax.Parser", tokens: DocTokens) -> SplitText:
    """Run only the model's tokenizer, for the documents' sentences and multiword tokens."""
    from swiftjax.formats.objects import text_chunks

    expands = "expansions" in parser.model.components
    is_needed = (tokens.lack_sentence_starts() | expands).tolist()
    chunks = text_chunks(tokens.texts(), repeat(""))
    needed = [chunk for chunk in chunks if chunk.content and is_needed[int(chunk.document_id)]]
    return split_text(tokens, parser.stream(needed, task=None), expands)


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
    """Make the component for `nlp.add_pipe`, from the settings in its `config`."""
    add_noun_chunks(nlp.vocab)
    from swiftjax.storage.models import LANGUAGES

    model = model or (nlp.lang if nlp.lang in LANGUAGES else "en")
    component = Component(name, model, batch_words, {"beam": beam, "tags": tags})
    component.set_error_handler(nlp.default_error_handler)
    return component
