"""Rules for spaCy's `doc.noun_chunks` that read UD's labels."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from spacy.tokens import Doc, Span, Token
from spacy.vocab import Vocab

_LANGUAGES_WITH_OTHER_LABELS = ("en", "de")
"""For these, spaCy's noun chunks expect its own models' labels, such as `dobj` and `pobj`."""
_UD_RELATIONS = frozenset(
    "ROOT acl advcl advmod amod appos aux case cc ccomp clf compound conj cop csubj dep det "
    "discourse dislocated expl fixed flat goeswith iobj list mark nmod nsubj nummod obj obl orphan "
    "parataxis punct reparandum root vocative xcomp".split()
)
_NOUNS = ("NOUN", "PROPN", "PRON")
_MODIFIERS = ("det", "amod", "nummod", "compound")
_CONTINUES_NAME = ("flat", "goeswith")


def add_noun_chunks(vocab: Vocab) -> None:
    """Make `doc.noun_chunks` work with UD's labels, where the language's own rules would not.

    The rules go on the vocabulary, since a document takes them from there however it is made or read.
    """
    is_added = getattr(vocab.get_noun_chunks, "func", None) is _noun_chunks_by_labels
    if vocab.lang in _LANGUAGES_WITH_OTHER_LABELS and not is_added:
        vocab.get_noun_chunks = partial(_noun_chunks_by_labels, vocab.get_noun_chunks)


def _noun_chunks_by_labels(spacy_rules: Any, tokens: Any) -> Iterator[Any]:
    """Yield noun chunks by our rules in sentences with UD's labels, and by spaCy's in the others.

    The labels decide because no other mark of who parsed a sentence survives every way of saving it.
    """
    for sentence in tokens.sents if tokens.doc.has_annotation("DEP") else [tokens]:
        if all(_relation(token) in _UD_RELATIONS for token in sentence):
            yield from _ud_noun_chunks(sentence)
        else:
            yield from spacy_rules(sentence)


def _ud_noun_chunks(sentence: Doc | Span) -> Iterator[tuple[int, int, int]]:
    """Yield the start, end and label of each base noun phrase: a noun and the modifiers before it."""
    label = sentence.doc.vocab.strings.add("NP")
    last_end = 0
    for word in sentence:
        if word.pos_ not in _NOUNS or _is_inside_chunk(word):
            continue
        starts = [left.left_edge.i for left in word.lefts if _is_premodifier(left)]
        rest_of_name = [right.i for right in word.rights if _relation(right) in _CONTINUES_NAME]
        start = min(starts, default=word.i)
        if start >= last_end:
            last_end = max(rest_of_name, default=word.i) + 1
            yield start, last_end, label


def _relation(token: Token) -> str:
    """Return a token's label without its subtype."""
    return token.dep_.partition(":")[0]


def _is_premodifier(token: Token) -> bool:
    is_modifier = _relation(token) in _MODIFIERS or token.dep_ in ("nmod:poss", "nmod:desc")
    return is_modifier and token.i < token.head.i and token.head.pos_ in _NOUNS


def _is_inside_chunk(word: Token) -> bool:
    """Tell whether a word belongs to the chunk of another noun."""
    return _relation(word) in _CONTINUES_NAME or any(map(_is_premodifier, (word, *word.ancestors)))
