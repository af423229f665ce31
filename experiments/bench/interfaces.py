"""The Python interfaces that are timed. Each loads a model, and returns a call on some documents.

They use only the public API, so that the last release can run them too.
"""

import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import swiftjax
from experiments.bench.texts import Document
from experiments.bench.timing import Call

SLOW_MODEL = "en-accurate"
_LONGEST_SENTENCE = 512


def _parser(model: str | None = None, precision: str = "auto", **options: Any) -> Any:
    """Return a parser that has compiled every shape for some options, so that no round compiles."""
    parser = swiftjax.load(model, precision=precision)
    if model != SLOW_MODEL:  # A transformer would take minutes over full batches.
        parser.warm_up(longest=_LONGEST_SENTENCE, **options)
    return parser


def _texts(documents: list[Document]) -> list[str]:
    return [document.text for document in documents]


def _words(documents: list[Document]) -> list[list[str]]:
    return [sentence.words for document in documents for sentence in document.sentences]


def columns(tree: Any) -> object:
    """Read a tree's five lists. It makes them only when asked, and that is part of a parse's work."""
    return tree.words, tree.lemmas, tree.upos, tree.heads, tree.deprels


def attributes(tree: Any) -> object:
    """Read five attributes of every word."""
    return [(word.form, word.lemma, word.upos, word.head, word.deprel) for word in tree]


def children(tree: Any) -> object:
    return [word.children for word in tree]


def triples(tree: Any) -> object:
    """Find the subject-verb-object triples, as the README does."""
    return [
        (subject.form, verb.lemma, thing.form)
        for verb in tree
        for subject, label in verb.enhanced_children
        for thing, other in verb.enhanced_children
        if label in ("nsubj", "nsubj:xsubj") and other == "obj"
    ]


def tokenlist(tree: Any) -> object:
    return tree.to_tokenlist()


def _read_each(trees: Iterable[Any], read: Callable[[Any], object] = columns) -> None:
    for tree in trees:
        read(tree)


def table(
    model: str | None = None, precision: str = "auto", markdown: bool = False, **options: Any
) -> Call:
    parser = _parser(model, precision, **options)
    return lambda documents: parser.table(_texts(documents), markdown=markdown, **options)


def pipe_text(read: Callable[[Any], object] = columns, **options: Any) -> Call:
    parser = _parser(**options)

    def call(documents: list[Document]) -> None:
        for trees in parser.pipe_text(_texts(documents), **options):
            _read_each(trees, read)

    return call


def parse_text(model: str | None = None) -> Call:
    parser = _parser(model)
    return lambda documents: _read_each(parser.parse_text("\n\n".join(_texts(documents))))


def parse() -> Call:
    parser = _parser()
    return lambda documents: _read_each(parser.parse(_words(documents)))


def k_best(k: int) -> Call:
    parser = _parser(k=k)

    def call(documents: list[Document]) -> None:
        for trees in parser.k_best(_words(documents), k):
            _read_each(trees)

    return call


def _spacy_call(nlp: Any, batch_size: int | None = None) -> Call:
    def call(documents: list[Document]) -> object:
        if len(documents) == 1:
            return nlp(documents[0].text)
        return list(nlp.pipe(_texts(documents), batch_size=batch_size))

    return call


def spacy_component() -> Call:
    import spacy

    _parser()  # The component's own parser shares the compiled programs.
    nlp = spacy.blank("en")
    nlp.add_pipe("swiftjax")
    return _spacy_call(nlp)


def _spacy_without_ner(model: str) -> Any:
    import spacy

    return spacy.load(model, exclude=["ner"])


def spacy_pipeline(model: str, batch_size: int | None = None) -> Call:
    """spaCy's own tokenizer, tagger, lemmatizer and parser."""
    return _spacy_call(_spacy_without_ner(model), batch_size)


def _seconds(function: Callable[[Any], object], argument: Any) -> float:
    started = time.perf_counter()
    function(argument)
    return time.perf_counter() - started


def best_spacy_batch_size(model: str, sizes: Sequence[int], documents: list[Document]) -> int:
    """Return the batch size at which spaCy parses some documents soonest."""
    nlp = _spacy_without_ner(model)
    _spacy_call(nlp)(documents)  # The first pass fills the vocabulary.
    return min(sizes, key=lambda size: _seconds(_spacy_call(nlp, size), documents))


def seconds_lost_to_compiling(texts: Sequence[str]) -> list[float]:
    """Return how much longer each text takes the first time than the second, in a new process."""
    parser = swiftjax.load()
    lost = []
    for text in texts:
        first = _seconds(parser.parse_text, text)
        second = _seconds(parser.parse_text, text)
        lost.append(round(first - second, 3))
    return lost
