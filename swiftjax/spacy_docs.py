"""Read sentences from spaCy's documents, and write trees to them."""

from collections.abc import Container, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from spacy.attrs import DEP, HEAD, LEMMA, MORPH, POS, TAG
from spacy.parts_of_speech import IDS
from spacy.tokens import Doc, MorphAnalysis, Span, Token
from spacy.vocab import Vocab

from swiftjax.trees.sentence import MAX_WORDS

if TYPE_CHECKING:
    from swiftjax import Tree

_NOT_UD = ("en", "de")
"""For these, spaCy's noun chunks expect its own models' labels, such as `dobj` and `pobj`."""
_UD_RELATIONS = frozenset(
    "ROOT acl advcl advmod amod appos aux case cc ccomp clf compound conj cop csubj dep det "
    "discourse dislocated expl fixed flat goeswith iobj list mark nmod nsubj nummod obj obl orphan "
    "parataxis punct reparandum root vocative xcomp".split()
)
_NOUNS = ("NOUN", "PROPN", "PRON")
_MODIFIERS = ("det", "amod", "nummod", "compound")
_NAME_PARTS = ("flat", "goeswith")


def is_split(doc: Doc) -> bool:
    return all(token.is_sent_start is not None for token in doc)


def sentences_of(doc: Doc, starts: Container[int]) -> list[list[Token]]:
    """Honour the flags that are set, and let `starts` decide the rest. Spaces are no words."""
    sentences: list[list[Token]] = [[]]
    for token in doc:
        flag = token.is_sent_start
        # spaCy may cut more tokens than the splitter counted.
        is_start = token.idx in starts or len(sentences[-1]) == MAX_WORDS
        if sentences[-1] and (is_start if flag is None else flag):
            sentences.append([])
        if not token.is_space:
            sentences[-1].append(token)
    return sentences


def clear_tags(doc: Doc) -> None:
    blank: Any = np.zeros((len(doc), 4), np.uint64)
    doc.from_array([POS, TAG, MORPH, LEMMA], blank)


def annotate(doc: Doc, parses: "list[tuple[list[Token], Tree]]") -> None:
    # As in spaCy's own parses, a space hangs from the token before it, or from the first word.
    first_word = next((token.i for token in doc if not token.is_space), 0)
    heads = [first_word if token.i <= first_word else token.i - 1 for token in doc]
    labels = ["dep"] * len(doc)
    for tokens, tree in parses:
        for place, token in enumerate(tokens):
            head = tree.heads[place]
            heads[token.i] = tokens[head - 1].i if head else token.i
            labels[token.i] = tree.deprels[place] if head else "ROOT"
            if tree.upos[place] != "_":
                token.pos_ = tree.upos[place] if tree.upos[place] in IDS else ""
            if tree.lemmas:
                token.lemma_ = tree.lemmas[place]
            if tree.xpos:
                token.tag_ = "" if tree.xpos[place] == "_" else tree.xpos[place]
            if tree.feats:
                token.morph = MorphAnalysis(doc.vocab, tree.feats[place])
    if any(tree.lemmas for _, tree in parses):
        for space in (token for token in doc if token.is_space):
            space.lemma = space.orth
    add_noun_chunks(doc.vocab)  # The document may come from another pipeline.
    doc.noun_chunks_iterator = doc.vocab.get_noun_chunks  # type: ignore[attr-defined]
    if len(doc):
        steps = (np.array(heads) - np.arange(len(doc))).astype(np.uint64)
        keys = np.array([doc.vocab.strings.add(label) for label in labels], np.uint64)
        columns: Any = np.column_stack([steps, keys])
        doc.from_array([HEAD, DEP], columns)


def add_noun_chunks(vocab: Vocab) -> None:
    """A document takes its rules from its vocabulary, however it is made or read back."""
    if vocab.lang in _NOT_UD and getattr(vocab.get_noun_chunks, "func", None) is not _by_labels:
        vocab.get_noun_chunks = partial(_by_labels, vocab.get_noun_chunks)


def _by_labels(spacy_rules: Any, tokens: Any) -> Iterator[Any]:
    """Only a sentence's labels outlast every kind of saving, so they choose its rules."""
    for sentence in tokens.sents if tokens.doc.has_annotation("DEP") else [tokens]:
        is_ud = all(_base(token) in _UD_RELATIONS for token in sentence)
        yield from (_noun_chunks if is_ud else spacy_rules)(sentence)


def _noun_chunks(sentence: Doc | Span) -> Iterator[tuple[int, int, int]]:
    """Base noun phrases by UD's relations: a noun with the modifiers that come just before it."""
    label, last_end = sentence.doc.vocab.strings.add("NP"), 0
    for word in sentence:
        if word.pos_ not in _NOUNS or _is_inside_chunk(word):
            continue
        start = min((left.left_edge.i for left in word.lefts if _modifies(left)), default=word.i)
        last = max((part.i for part in word.rights if _base(part) in _NAME_PARTS), default=word.i)
        if start >= last_end:
            yield start, (last_end := last + 1), label


def _base(token: Token) -> str:
    return token.dep_.partition(":")[0]


def _modifies(token: Token) -> bool:
    is_modifier = _base(token) in _MODIFIERS or token.dep_ in ("nmod:poss", "nmod:desc")
    return is_modifier and token.i < token.head.i and token.head.pos_ in _NOUNS


def _is_inside_chunk(word: Token) -> bool:
    return _base(word) in _NAME_PARTS or any(map(_modifies, (word, *word.ancestors)))
