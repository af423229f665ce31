"""A spaCy pipeline component: `nlp.add_pipe("swiftjax")`.

spaCy imports this file whenever it starts, so JAX is imported only once a component is used.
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
from swiftjax.spacy_docs import (
    SplitText,
    add_noun_chunks,
    annotate,
    has_all_sentence_starts,
    sentences_of,
)

_TOKEN_FIELDS = ("head", "dep", "pos", "tag", "morph", "lemma", "is_sent_start")


class Component(Pipe):
    """Sets a document's sentences, tags, morphology, lemmas and dependency trees.

    The model is loaded on first use, since spaCy gives a saved pipeline its own after making it.
    """

    def __init__(
        self, name: str, model: str | None, batch_words: int | None, options: dict[str, Any]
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
            folder = local_model(self._model or "en-fast")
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
        self._parser.parse([], **self._options)
        for batch in minibatch(docs, batch_size):
            yield from self._parsed(batch)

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
        """Annotate the documents in place, with one call to the parser."""
        expands = "expansions" in self._parser.model.components
        texts = [doc.text for doc in docs]
        to_segment = [
            text if expands or not has_all_sentence_starts(doc) else ""
            for doc, text in zip(docs, texts, strict=True)
        ]
        found = _segmentations(self._parser, to_segment, expands)
        by_doc = list(map(sentences_of, docs, texts, found))
        words = [sentence.words for sentences in by_doc for sentence in sentences]
        trees = iter(self._parser.parse(words, **self._options))
        # Whoever asks for only some tags has the others from elsewhere.
        keeps_tags = self._options["tags"] not in (None, "all")
        for doc, sentences in zip(docs, by_doc, strict=True):
            annotate(doc, [(sentence, next(trees)) for sentence in sentences], keeps_tags)


def _segmentations(parser: "swiftjax.Parser", texts: list[str], expands: bool) -> list[SplitText]:
    """Run only the model's tokenizer, for each text's sentences and, if `expands`, multiword tokens."""
    from swiftjax.formats.objects import text_chunks

    found = [SplitText() for _ in texts]
    chunks = [chunk for chunk in text_chunks(texts, repeat("")) if chunk.content]
    for batch in parser.stream(chunks, task=None):
        starts, ends = batch.words.offsets
        sizes = batch.words.tokens.multiword_size
        chunk_of_sentence = batch.sentences.chunk
        of_chunk = [found[int(chunk.document_id)] for chunk in batch.chunks]
        for chunk, word in zip(chunk_of_sentence, batch.first_words, strict=True):
            of_chunk[chunk].sentence_starts.add(int(starts[word]))
        if not expands:
            continue
        firsts = sizes.nonzero()[0]
        chunk_of_word = chunk_of_sentence.repeat(batch.lengths)
        words = batch.words.form.strings() if len(firsts) else []
        for first, end in zip(firsts, firsts + sizes[firsts], strict=True):
            span = int(starts[first]), int(ends[end - 1])
            of_chunk[chunk_of_word[first]].multiword_tokens[span] = words[first:end]
    return found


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
    component = Component(name, model, batch_words, {"beam": beam, "tags": tags})
    component.set_error_handler(nlp.default_error_handler)
    return component
