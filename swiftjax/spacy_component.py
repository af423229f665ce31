"""A spaCy pipeline component: `nlp.add_pipe("swiftjax")`.

spaCy imports this file whenever it starts, so JAX waits until a component is made.
"""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

import numpy as np
from spacy.attrs import DEP, HEAD
from spacy.language import Language
from spacy.parts_of_speech import IDS
from spacy.tokens import Doc, MorphAnalysis, Token

import swiftjax

_DEFAULTS = {"model": None, "beam": 1, "tags": "all"}


class Component:
    def __init__(self, model: str | None, beam: int, tags: str) -> None:
        self._parser, self._beam, self._tags = swiftjax.load(model), beam, tags

    def __call__(self, doc: Doc) -> Doc:
        return next(self.pipe([doc]))

    def pipe(self, docs: Iterable[Doc], batch_size: int = 1000) -> Iterator[Doc]:
        docs = iter(docs)
        while batch := [(doc, _sentences(doc)) for doc in islice(docs, batch_size)]:
            words = [[token.text for token in one] for _, sentences in batch for one in sentences]
            trees = iter(self._parser.parse(words, self._beam, tags=self._tags))
            for doc, sentences in batch:
                _annotate(doc, list(zip(sentences, trees, strict=False)))
                yield doc


@Language.factory("swiftjax", default_config=_DEFAULTS)
def make_component(nlp: Language, name: str, model: str | None, beam: int, tags: str) -> Component:
    return Component(model, beam, tags)


def _sentences(doc: Doc) -> list[list[Token]]:
    """Use the document's own sentences if it has them. Tokens that are only space are no words."""
    if doc.has_annotation("SENT_START"):
        starts = {sentence.start_char for sentence in doc.sents}
    else:
        from swiftjax.text.tokenizer import sentence_starts

        starts = set(sentence_starts(doc.text))
    sentences: list[list[Token]] = [[]]
    for token in doc:
        if token.idx in starts and sentences[-1]:
            sentences.append([])
        if not token.is_space:
            sentences[-1].append(token)
    return sentences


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
    if len(doc):
        steps = (np.array(heads) - np.arange(len(doc))).astype(np.uint64)
        keys = np.array([doc.vocab.strings.add(label) for label in labels], np.uint64)
        columns: Any = np.column_stack([steps, keys])
        doc.from_array([HEAD, DEP], columns)
