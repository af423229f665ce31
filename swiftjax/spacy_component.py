"""A spaCy pipeline component: `nlp.add_pipe("swiftjax")`.

spaCy imports this file whenever it starts, so JAX waits until a component is made.
"""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
from spacy.attrs import DEP, HEAD
from spacy.language import Language
from spacy.parts_of_speech import IDS
from spacy.tokens import Doc, MorphAnalysis, Span, Token

import swiftjax

_DEFAULTS = {"model": None, "beam": 1, "tags": "all"}
_NOT_UD = ("en", "de")
"""For these, spaCy's noun chunks expect its own models' labels, such as `dobj` and `pobj`."""
_PARSED = "parsed by swiftjax"
_MODIFIERS = ("det", "amod", "nummod", "compound")
_NAME_PARTS = ("flat", "goeswith")


class Component:
    def __init__(self, model: str | None, beam: int, tags: str) -> None:
        self._parser, self._beam, self._tags = swiftjax.load(model), beam, tags

    def __call__(self, doc: Doc) -> Doc:
        return next(self.pipe([doc]))

    def pipe(self, docs: Iterable[Doc], batch_size: int = 1000) -> Iterator[Doc]:
        docs = iter(docs)
        while batch := [(doc, _sentences(doc)) for doc in islice(docs, batch_size)]:
            words = [
                [" ".join(token.text.split()) for token in one]
                for _, sentences in batch
                for one in sentences
            ]
            trees = iter(self._parser.parse(words, self._beam, tags=self._tags))
            for doc, sentences in batch:
                _annotate(doc, list(zip(sentences, trees, strict=False)))
                yield doc


@Language.factory("swiftjax", default_config=_DEFAULTS)
def make_component(nlp: Language, name: str, model: str | None, beam: int, tags: str) -> Component:
    if nlp.lang in _NOT_UD:  # For documents that come back from bytes, as from another process.
        nlp.vocab.get_noun_chunks = partial(_ours_or, nlp.vocab.get_noun_chunks)
    return Component(model, beam, tags)


def _sentences(doc: Doc) -> list[list[Token]]:
    """Honour the flags that are set, and split the text to decide the rest. Spaces are no words."""
    flags = [token.is_sent_start for token in doc]
    starts: set[int] = set()
    if None in flags:
        from swiftjax.text.tokenizer import sentence_starts

        starts = set(sentence_starts(doc.text))
    sentences: list[list[Token]] = [[]]
    for token, flag in zip(doc, flags, strict=True):
        if sentences[-1] and (token.idx in starts if flag is None else flag):
            sentences.append([])
        if not token.is_space:
            sentences[-1].append(token)
    return sentences


def _ours_or(theirs: Any, tokens: Doc | Span) -> Any:
    return (_noun_chunks if _PARSED in tokens.doc.user_data else theirs)(tokens)


def _noun_chunks(tokens: Doc | Span) -> Iterator[tuple[int, int, int]]:
    """Base noun phrases by UD's relations: a noun with the modifiers that come just before it."""
    label, last_end = tokens.doc.vocab.strings.add("NP"), 0
    for word in tokens:
        if word.pos_ not in ("NOUN", "PROPN", "PRON") or _is_inside_chunk(word):
            continue
        start = min((one.left_edge.i for one in word.lefts if _modifies(one)), default=word.i)
        end = 1 + max((one.i for one in word.rights if _base(one) in _NAME_PARTS), default=word.i)
        if start >= last_end:
            yield start, (last_end := end), label


def _base(token: Token) -> str:
    return token.dep_.partition(":")[0]


def _modifies(token: Token) -> bool:
    is_modifier = _base(token) in _MODIFIERS or token.dep_ in ("nmod:poss", "nmod:desc")
    return is_modifier and token.i < token.head.i and token.head.pos_ in ("NOUN", "PROPN", "PRON")


def _is_inside_chunk(word: Token) -> bool:
    return _base(word) in _NAME_PARTS or any(map(_modifies, (word, *word.ancestors)))


def _annotate(doc: Doc, parses: "list[tuple[list[Token], swiftjax.Tree]]") -> None:
    # As in spaCy's own parses, a space hangs from the token before it, or from the first word.
    first_word = next((token.i for token in doc if not token.is_space), 0)
    heads = [first_word if token.i <= first_word else token.i - 1 for token in doc]
    labels = ["dep"] * len(doc)
    for tokens, tree in parses:
        for place, token in enumerate(tokens):
            head = tree.heads[place]
            heads[token.i] = tokens[head - 1].i if head else token.i
            labels[token.i] = tree.deprels[place] if head else "ROOT"
            if tree.upos[place] in IDS:
                token.pos_ = tree.upos[place]
            if tree.xpos:
                token.tag_ = tree.xpos[place]
            if tree.feats:
                token.morph = MorphAnalysis(doc.vocab, tree.feats[place])
    if doc.lang_ in _NOT_UD:
        doc.user_data[_PARSED] = True
        doc.noun_chunks_iterator = _noun_chunks  # type: ignore[attr-defined]
    if len(doc):
        steps = (np.array(heads) - np.arange(len(doc))).astype(np.uint64)
        keys = np.array([doc.vocab.strings.add(label) for label in labels], np.uint64)
        columns: Any = np.column_stack([steps, keys])
        doc.from_array([HEAD, DEP], columns)
