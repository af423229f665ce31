"""Read sentences from spaCy's documents, and write trees to them.

Both work on columns for many documents at once, and take no Python step for each token.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache, reduce
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Int, UInt64
from spacy.attrs import DEP, HEAD, IS_SPACE, LEMMA, LENGTH, MORPH, ORTH, POS, SENT_START, SPACY, TAG
from spacy.morphology import Morphology
from spacy.parts_of_speech import IDS
from spacy.tokens import Doc
from spacy.vocab import Vocab

from swiftjax.batch import Batch, Labels, Strings, as_spans
from swiftjax.spacy_noun_chunks import add_noun_chunks
from swiftjax.support.spans import distinct_keys, gaps_to, offsets, ranges
from swiftjax.trees.sentence import MAX_WORDS

_TAG_ATTRIBUTES = [POS, TAG, MORPH, LEMMA]
_NO_UPOS = 2**64 - 1
"""Stands for the UPOS `_`, which leaves a token's own as it is."""

_ByWord = Int[np.ndarray, " words"]
_Columns = dict[int, UInt64[np.ndarray, " n"]]
"""spaCy's numbers for some attributes, by the attributes' ids."""


class DocTokens:
    """The tokens of some documents that share a vocabulary, laid end to end as columns."""

    def __init__(self, docs: Sequence[Doc]) -> None:
        self.docs = docs
        self.vocab = docs[0].vocab
        attributes = [ORTH, LENGTH, SPACY, IS_SPACE, SENT_START]
        rows = np.concatenate([doc.to_array(attributes) for doc in docs])
        _, lengths, space_after, is_space, flags = rows.view(np.int64).T
        self.orths = rows[:, 0]
        self.is_space = is_space > 0
        self.flags = flags
        """Each token's `is_sent_start`: 1 for True, -1 for False and 0 if it is not set."""
        self.bounds = np.array([0, *map(len, docs)]).cumsum()
        """The index of each document's first token, and then the number of tokens."""

        characters = np.concatenate([[0], lengths + space_after]).cumsum()
        self.starts = characters[:-1]
        self.ends = self.starts + lengths
        self.text_bounds = characters[self.bounds]
        """Like `starts` and `ends`, these are offsets in all the documents' texts, joined."""

        examples, self._places = distinct_keys(self.orths)
        keys: list[int] = self.orths[examples].tolist()
        self._distinct = [self.vocab.strings[key] for key in keys]
        self._space_after = space_after

    def texts(self) -> list[str]:
        """Return each document's text, which `Doc.text` would build from a `Token` at a time."""
        spaced = [string + " " for string in self._distinct]
        pieces = np.array([self._distinct, spaced], object)[self._space_after, self._places]
        text = "".join(pieces.tolist())
        return [text[start:end] for start, end in pairwise(self.text_bounds.tolist())]

    def forms(self, tokens: _ByWord) -> list[str]:
        """Return the strings of some tokens, with one space for each run of whitespace inside."""
        distinct = [" ".join(string.split()) for string in self._distinct]
        forms: list[str] = np.array(distinct, object)[self._places[tokens]].tolist()
        return forms

    def lack_sentence_starts(self) -> Bool[np.ndarray, " docs"]:
        """Mark the documents in which some token's `is_sent_start` is not set."""
        unset = np.flatnonzero(self.flags == 0).searchsorted(self.bounds)
        return unset[1:] > unset[:-1]


class SplitText(NamedTuple):
    """What the model's tokenizer found in the documents' texts, by the indices of spaCy's tokens."""

    sentence_starts: Int[np.ndarray, " sentences"]
    multiword_tokens: Mapping[int, list[str]]
    """The words of each, such as `à` and `le` for French `au`."""


def split_text(tokens: DocTokens, batches: Iterable[Batch], expands: bool) -> SplitText:
    """Match the sentences and, if `expands`, the multiword tokens of some batches to spaCy's tokens.

    Each chunk's id is the index of its document. What does not fit a token's bounds is dropped.
    """
    sentence_starts = [np.empty(0, np.intp)]
    multiword_tokens: dict[int, list[str]] = {}
    for batch in batches:
        assert batch.words.offsets
        assert batch.words.tokens
        docs = np.array([chunk.id for chunk in batch.chunks])[batch.sentences.chunk]
        shifts = tokens.text_bounds[docs].repeat(batch.lengths)
        starts, ends = (column + shifts for column in batch.words.offsets)

        found, is_exact = _tokens_at(tokens, starts[batch.first_words])
        sentence_starts.append(found[is_exact])

        sizes = batch.words.tokens.multiword_size
        if expands and len(firsts := sizes.nonzero()[0]):
            found, is_exact = _tokens_at(tokens, starts[firsts])
            is_exact &= tokens.ends[found] == ends[firsts + sizes[firsts] - 1]
            firsts = firsts[is_exact]
            words = as_spans(batch.words.form).take(ranges(firsts, sizes[firsts])).packed()
            by_token = _cut(words.strings(), sizes[firsts])
            multiword_tokens.update(zip(found[is_exact].tolist(), by_token, strict=True))
    return SplitText(np.concatenate(sentence_starts), multiword_tokens)


def _tokens_at(
    tokens: DocTokens, characters: Int[np.ndarray, " n"]
) -> tuple[Int[np.ndarray, " n"], Bool[np.ndarray, " n"]]:
    """Return the token that holds each character, and whether it starts there."""
    found = tokens.starts.searchsorted(characters, "right") - 1
    return found, tokens.starts[found] == characters


def _cut(words: list[str], lengths: Int[np.ndarray, " lists"]) -> list[list[str]]:
    return [words[start:end] for start, end in pairwise([0, *lengths.cumsum().tolist()])]


class DocSentences(NamedTuple):
    """Documents' sentences as the parser reads them: no whitespace, and multiword tokens expanded."""

    words: list[list[str]]
    token_of_word: _ByWord
    """For each word of all the sentences, its token's index in `DocTokens`."""


def sentences_of(tokens: DocTokens, found: SplitText) -> DocSentences:
    """Split documents into sentences. A token's `is_sent_start` wins over `found`, if it is set.

    Multiword tokens are expanded, unless that would make their sentence too long to parse.
    """
    kept = np.flatnonzero(~tokens.is_space)
    firsts = _first_tokens(tokens, kept, found.sentence_starts)
    lengths = gaps_to(firsts, len(kept))
    if not found.multiword_tokens:
        return DocSentences(_cut(tokens.forms(kept), lengths), kept)

    sizes = np.ones(len(tokens.is_space), np.intp)
    sizes[list(found.multiword_tokens)] = list(map(len, found.multiword_tokens.values()))
    sizes = sizes[kept]
    is_too_long = np.add.reduceat(sizes, firsts) > MAX_WORDS
    sizes[is_too_long.repeat(lengths)] = 1
    token_of_word = kept.repeat(sizes)
    words = tokens.forms(token_of_word)
    expanded = np.flatnonzero(sizes > 1)
    for token, first in zip(
        kept[expanded].tolist(), offsets(sizes)[expanded].tolist(), strict=True
    ):
        own = found.multiword_tokens[token]
        words[first : first + len(own)] = own
    return DocSentences(_cut(words, np.add.reduceat(sizes, firsts)), token_of_word)


def _first_tokens(
    tokens: DocTokens, kept: Int[np.ndarray, " kept"], predicted: Int[np.ndarray, " predicted"]
) -> Int[np.ndarray, " sentences"]:
    """Return where each sentence starts among `kept`, the tokens that are not whitespace."""
    flags = tokens.flags
    starts = [tokens.bounds, np.flatnonzero(flags == 1), predicted[flags[predicted] == 0]]
    # The last of these is the end of the last sentence.
    is_bound = np.zeros(len(kept) + 1, bool)
    is_bound[kept.searchsorted(np.concatenate(starts))] = True
    bounds = is_bound.nonzero()[0]
    # spaCy may cut more tokens than the model's tokenizer counted, so the length is checked too.
    for long in np.flatnonzero(bounds[1:] - bounds[:-1] > MAX_WORDS).tolist():
        for cut in range(bounds[long] + MAX_WORDS, bounds[long + 1], MAX_WORDS):
            if flags[kept[cut - 1] + 1 : kept[cut] + 1].all():
                break
            is_bound[cut] = True
    return is_bound[:-1].nonzero()[0]


def annotate(
    tokens: DocTokens, sentences: DocSentences, parses: Iterable[Batch], keeps_tags: bool
) -> None:
    """Write the trees of all the sentences to the documents' tokens, with their tags and lemmas.

    What the parses lack is cleared, or with `keeps_tags` is left as it was.
    """
    docs, count = tokens.docs, len(tokens.is_space)
    attributes = [HEAD, DEP, *_TAG_ATTRIBUTES]
    table = np.zeros((len(attributes), count), np.uint64)
    if keeps_tags:
        table[2:] = np.concatenate([doc.to_array(_TAG_ATTRIBUTES) for doc in docs]).T
    columns = dict(zip(attributes, table, strict=True))

    by_batch = [_word_columns(batch, tokens.vocab) for batch in parses]
    predicted = list(by_batch[0]) if by_batch else []
    if by_batch:
        by_word = {name: np.concatenate([one[name] for one in by_batch]) for name in predicted}
        _set_words(columns, by_word, sentences.token_of_word, tokens.vocab)
    if tokens.is_space.any():
        _set_spaces(columns, tokens, predicted)

    add_noun_chunks(tokens.vocab)  # The documents may come from another pipeline.
    for doc, (start, end) in zip(docs, pairwise(tokens.bounds.tolist()), strict=True):
        doc.noun_chunks_iterator = tokens.vocab.get_noun_chunks  # type: ignore[attr-defined]
        if end > start:
            doc.from_array(attributes, table[:, start:end].T)  # type: ignore[arg-type]


def _word_columns(batch: Batch, vocab: Vocab) -> _Columns:
    """Return the columns that a batch has. A head is its distance from its word, and 0 for ROOT."""
    words, key = batch.words, vocab.strings.add
    assert words.head is not None
    assert words.deprel is not None
    is_root = words.head == 0
    columns = {
        HEAD: np.where(is_root, 0, words.head - batch.word_numbers()).astype(np.uint64),
        DEP: _keys(words.deprel, key),
    }
    columns[DEP][is_root] = key("ROOT")
    if words.upos is not None:
        columns[POS] = _keys(words.upos, lambda tag: _NO_UPOS if tag == "_" else IDS.get(tag, 0))
    if words.xpos is not None:
        columns[TAG] = _keys(words.xpos, lambda tag: 0 if tag == "_" else key(tag))
    if words.feats is not None:
        columns[MORPH] = _keys(words.feats, vocab.morphology.add)
    if words.lemma is not None:
        columns[LEMMA] = _keys(words.lemma, key)
    return columns


def _keys(column: Strings, key: Callable[[str], int]) -> UInt64[np.ndarray, " words"]:
    """Return spaCy's number for each string, with about one call of `key` for each distinct one."""
    if not isinstance(column, Labels):
        distinct, places = as_spans(column).fewer()
        return np.fromiter(map(key, distinct.strings()), np.uint64)[places]
    used = np.bincount(column.numbers).nonzero()[0]
    keys = np.zeros(len(column.names), np.uint64)
    keys[used] = np.fromiter((key(column.names[number]) for number in used.tolist()), np.uint64)
    return keys[column.numbers]


def _set_words(columns: _Columns, by_word: _Columns, token_of_word: _ByWord, vocab: Vocab) -> None:
    """Give each token the arc, tags and lemma of its main word, and the features of all."""
    heads = np.arange(len(token_of_word)) + by_word[HEAD].view(np.int64)
    values = by_word | {HEAD: (token_of_word[heads] - token_of_word).astype(np.uint64)}
    if POS in values:
        values[POS] = np.where(values[POS] == _NO_UPOS, columns[POS][token_of_word], values[POS])
    for name, column in values.items():
        columns[name][token_of_word] = column

    words, sizes = _multiword_words(heads, token_of_word)
    if not len(words):
        return
    main_words = words[offsets(sizes)]
    tokens = token_of_word[main_words]
    for name, column in values.items():
        columns[name][tokens] = column[main_words]
    if MORPH in values:
        features = _cut([vocab.strings[key] for key in values[MORPH][words].tolist()], sizes)
        merged = (vocab.morphology.add(reduce(_merged_features, own)) for own in features)
        columns[MORPH][tokens] = np.fromiter(merged, np.uint64)


def _multiword_words(
    heads: _ByWord, token_of_word: _ByWord
) -> tuple[Int[np.ndarray, " some"], Int[np.ndarray, " multiword"]]:
    """Return the words of the multiword tokens, and how many each has. A root is its own head.

    A token's main word, which is nearest the root, is first. The token takes that word's arc. Its head
    is then a token that is nearer still, so the tokens form a tree whatever the other words' arcs are.
    """
    sizes = np.bincount(token_of_word)
    words = ancestors = np.flatnonzero(sizes[token_of_word] > 1)
    depths = np.zeros(len(words), np.intp)
    while (has_head := heads[ancestors] != ancestors).any():
        depths += has_head
        ancestors = heads[ancestors]
    return words[np.lexsort((depths, token_of_word[words]))], sizes[sizes > 1]


@lru_cache(1024)
def _merged_features(first: str, second: str) -> str:
    """Join two FEATS values. Where both have a feature, the first wins."""
    merged = Morphology.feats_to_dict(second) | Morphology.feats_to_dict(first)
    return Morphology.dict_to_feats(merged)


def _set_spaces(columns: _Columns, tokens: DocTokens, predicted: Sequence[int]) -> None:
    """Annotate whitespace as spaCy does. It hangs from the token before, or from the first word."""
    key = tokens.vocab.strings.add
    spaces = np.flatnonzero(tokens.is_space)
    docs = tokens.bounds.searchsorted(spaces, "right") - 1
    doc_starts, doc_ends = tokens.bounds[docs], tokens.bounds[docs + 1]
    words = np.flatnonzero(np.append(~tokens.is_space, True))
    first_words = words[words.searchsorted(doc_starts)]
    has_words = first_words < doc_ends
    first_words = np.where(has_words, first_words, doc_starts)

    columns[HEAD][spaces] = np.where(spaces <= first_words, first_words - spaces, -1)
    columns[DEP][spaces] = key("dep")
    columns[POS][spaces] = IDS["SPACE"]
    among_words = spaces[has_words]
    if TAG in predicted:
        columns[TAG][among_words] = key("_SP")
    if LEMMA in predicted:
        columns[LEMMA][among_words] = tokens.orths[among_words]
