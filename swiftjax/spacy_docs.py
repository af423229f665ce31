"""Read sentences from spaCy's documents, and write trees to them."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from spacy.attrs import DEP, HEAD, IDX, IS_SPACE, LEMMA, LENGTH, MORPH, POS, SENT_START, TAG
from spacy.morphology import Morphology
from spacy.parts_of_speech import IDS
from spacy.tokens import Doc, Span, Token
from spacy.vocab import Vocab

from swiftjax.trees.sentence import MAX_WORDS

if TYPE_CHECKING:
    from swiftjax import Tree

_TAG_ATTRIBUTES = [POS, TAG, MORPH, LEMMA]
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


@dataclass
class SplitText:
    """What the model's tokenizer found in a document's text, by character offsets."""

    sentence_starts: set[int] = field(default_factory=set)
    multiword_tokens: dict[tuple[int, int], list[str]] = field(default_factory=dict)
    """The words of each by its start and end, such as `à` and `le` for French `au`."""


class DocSentence(NamedTuple):
    """A sentence of a document as the parser reads it: no whitespace, and multiword tokens expanded."""

    words: list[str]
    token_of_word: list[int]
    """For each word, its token's index in the document."""


def has_all_sentence_starts(doc: Doc) -> bool:
    return bool(doc.to_array(SENT_START).all())


def sentences_of(doc: Doc, text: str, found: SplitText) -> list[DocSentence]:
    """Split a document into sentences. A token's `is_sent_start` wins over `found`, if it is set.

    `text` is `doc.text`, which spaCy would build again.
    """
    sentences: list[list[tuple[int, int, int]]] = [[]]
    rows = doc.to_array([IDX, LENGTH, IS_SPACE, SENT_START]).tolist()
    for token, (start, length, is_space, flag) in enumerate(rows):
        # spaCy may cut more tokens than the model's tokenizer counted, so the length is checked too.
        should_start = start in found.sentence_starts or len(sentences[-1]) == MAX_WORDS
        is_start = flag == 1 if flag else should_start  # The flag is 0 if it is not set.
        if is_start and sentences[-1]:
            sentences.append([])
        if not is_space:
            sentences[-1].append((token, start, start + length))
    return [_with_words(text, tokens, found.multiword_tokens) for tokens in sentences]


def _with_words(
    text: str, tokens: list[tuple[int, int, int]], expansions: dict[tuple[int, int], list[str]]
) -> DocSentence:
    """Make a sentence from each token's index, start and end.

    Multiword tokens are expanded, unless that would make the sentence too long to parse.
    """
    words: list[str] = []
    token_of_word: list[int] = []
    for token, start, end in tokens:
        for word in expansions.get((start, end)) or [" ".join(text[start:end].split())]:
            words.append(word)
            token_of_word.append(token)
    if expansions and len(words) > MAX_WORDS:
        return _with_words(text, tokens, {})
    return DocSentence(words, token_of_word)


def annotate(doc: Doc, parses: "list[tuple[DocSentence, Tree]]", keeps_tags: bool) -> None:
    """Write the trees of all of a document's sentences to its tokens, with their tags and lemmas.

    What the trees lack is cleared, or with `keeps_tags` is left as it was.
    """
    add_noun_chunks(doc.vocab)  # The document may come from another pipeline.
    doc.noun_chunks_iterator = doc.vocab.get_noun_chunks  # type: ignore[attr-defined]
    if not len(doc):
        return
    columns = _Columns(doc, keeps_tags)
    for sentence, tree in parses:
        columns.set_sentence(sentence, tree)
    columns.set_spaces([tree for _, tree in parses])
    columns.write()


class _Columns:
    """A document's new annotations, as a list of spaCy's numbers for each attribute.

    Writing them all at once is several times quicker than setting attributes on tokens.
    """

    def __init__(self, doc: Doc, keeps_tags: bool) -> None:
        self._doc = doc
        self._key = doc.vocab.strings.add
        old = doc.to_array(_TAG_ATTRIBUTES)
        tags = (old if keeps_tags else np.zeros_like(old)).T.tolist()
        self._pos, self._tags, self._morphs, self._lemmas = tags
        self._heads = list(range(len(doc)))
        self._labels = [0] * len(doc)

    def set_sentence(self, sentence: DocSentence, tree: "Tree") -> None:
        """Give each token the arc, tags and lemma of its main word, and the features of all."""
        key, morphology = self._key, self._doc.vocab.morphology
        for token, words in _words_by_token(sentence, tree).items():
            word = words[0]
            head = tree.heads[word]
            self._heads[token] = sentence.token_of_word[head - 1] if head else token
            self._labels[token] = key(tree.deprels[word] if head else "ROOT")
            if tree.upos[word] != "_":
                self._pos[token] = IDS.get(tree.upos[word], 0)
            if tree.lemmas:
                self._lemmas[token] = key(tree.lemmas[word])
            if tree.xpos:
                self._tags[token] = 0 if tree.xpos[word] == "_" else key(tree.xpos[word])
            if tree.feats:
                features = tree.feats[word]
                for other in words[1:]:
                    features = _merged_features(features, tree.feats[other])
                self._morphs[token] = morphology.add(features)

    def set_spaces(self, trees: "list[Tree]") -> None:
        """Annotate whitespace as spaCy does. It hangs from the token before, or from the first word."""
        is_space = self._doc.to_array(IS_SPACE)
        first_word = int(is_space.argmin())
        has_lemmas = any(tree.lemmas for tree in trees)
        has_xpos = any(tree.xpos for tree in trees)
        for token in np.flatnonzero(is_space).tolist():
            self._heads[token] = first_word if token <= first_word else token - 1
            self._labels[token] = self._key("dep")
            self._pos[token] = IDS["SPACE"]
            if has_xpos:
                self._tags[token] = self._key("_SP")
            if has_lemmas:
                self._lemmas[token] = self._doc[token].orth

    def write(self) -> None:
        head_offsets = (np.array(self._heads) - np.arange(len(self._doc))).astype(np.uint64)
        others = [self._labels, self._pos, self._tags, self._morphs, self._lemmas]
        columns: Any = np.column_stack([head_offsets, *np.array(others, np.uint64)])
        self._doc.from_array([HEAD, DEP, *_TAG_ATTRIBUTES], columns)


def _words_by_token(sentence: DocSentence, tree: "Tree") -> dict[int, list[int]]:
    """Return the indices of each token's words. The main one, which is nearest the root, is first.

    A token takes its main word's arc. Its head is then a token that is nearer still, so the tokens
    form a tree whatever the arcs of the other words are.
    """

    def depth(word: int) -> int:
        steps = 0
        while head := tree.heads[word]:
            word = head - 1
            steps += 1
        return steps

    by_token: dict[int, list[int]] = {}
    for word, token in enumerate(sentence.token_of_word):
        if token in by_token:
            by_token[token] = sorted([*by_token[token], word], key=depth)
        else:
            by_token[token] = [word]
    return by_token


def _merged_features(first: str, second: str) -> str:
    """Join two FEATS values. Where both have a feature, the first wins."""
    merged = Morphology.feats_to_dict(second) | Morphology.feats_to_dict(first)
    return Morphology.dict_to_feats(merged)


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
