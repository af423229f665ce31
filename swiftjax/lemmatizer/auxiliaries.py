"""The lemmas of auxiliaries. The tree decides some: `'s` is `have` in `he's written it`.

They are also a closed class, so `woud` is `would`.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

import numpy as np
from jaxtyping import Int, UInt64

from swiftjax.features.lookup import lower_codes
from swiftjax.features.vocabulary import as_looked_up, numbered
from swiftjax.formats.cleaning import clean_strings, clean_words
from swiftjax.lemmatizer.evidence import lemmas_to_learn
from swiftjax.lemmatizer.keys import MIX, SALTS, find, pack, unpack
from swiftjax.lemmatizer.lexicon import Entries, Lexicon, saved_lexicon
from swiftjax.storage.vocabulary import Vocabulary
from swiftjax.support.spans import Spans, offsets
from swiftjax.support.typography import typewritten
from swiftjax.trees.sentence import Sentence, base_label, plain

_MOST_TREES = 50_000
_LEAST_COUNT, _RAREST_LEMMA, _MAJORITY = 2, 0.02, 2 / 3
_MOST_NEW_LEMMAS, _LEAST_LIKENESS = 0.001, 0.8
"""A treebank has shown the whole class if hardly any of its auxiliaries has a lemma of its own."""


class ParsedWords(NamedTuple):
    forms: Spans
    tags: Mapping[str, Int[np.ndarray, " words"]]
    heads: Int[np.ndarray, " words"]
    labels: Int[np.ndarray, " words"]
    lengths: Int[np.ndarray, " sentences"]


class Auxiliaries:
    def __init__(self, saved: Mapping[str, np.ndarray], vocabulary: Vocabulary) -> None:
        self._lexicon, self._label_keys = Lexicon(saved), _label_keys(vocabulary.labels)
        self._upos, self._spellings = numbered(["AUX"], vocabulary.tags["upos"]), _spellings(saved)
        self._known = np.unique(Spans.of([*self._spellings.values()]).keys())
        self._nearest = lru_cache(2**12)(self._likest)

    def __call__(self, words: ParsedWords, lemmas: Spans) -> Spans:
        places, _, keys = _contexts(words, self._label_keys)
        found, listed = self._lexicon(keys)
        lemmas = lemmas.replaced(places[listed], found.take(listed.nonzero()[0]))
        if not self._spellings:
            return lemmas
        places = (words.tags["upos"] == self._upos).nonzero()[0]
        strange = places[~find(self._known, lemmas.take(places).packed().keys())[1]]
        if not len(strange):
            return lemmas
        forms, guesses = (side.take(strange).packed() for side in (words.forms, lemmas))
        pairs = zip(typewritten(forms).strings(), guesses.strings(), strict=True)
        return lemmas.replaced(strange, Spans.of([self._nearest(a) or b for a, b in pairs]))

    def _likest(self, form: str) -> str | None:
        alike = get_close_matches(form.lower(), self._spellings, 1, _LEAST_LIKENESS)
        return self._spellings[alike[0]] if alike else None


def _spellings(saved: Mapping[str, np.ndarray]) -> dict[str, str]:
    strings = unpack(saved["spellings"]).strings()
    return dict(zip(strings[::2], strings[1::2], strict=True))


def _label_keys(labels: Sequence[str]) -> UInt64[np.ndarray, " labels"]:
    """It is 0 for any that is not an auxiliary's."""
    names = [*map(plain, labels)]
    is_wanted = np.array([base_label(name) in ("aux", "cop") for name in names])
    return Spans.of(names).keys() * is_wanted


def _contexts(
    words: ParsedWords, label_keys: UInt64[np.ndarray, " labels"]
) -> tuple[Int[np.ndarray, " n"], UInt64[np.ndarray, " n"], UInt64[np.ndarray, "3 n"]]:
    """Return the auxiliaries, their forms' keys, and those with their partners' endings, tags and forms.

    A partner is the next auxiliary of the same head, or else that head.
    """
    # A label that was given, and not predicted, is -1.
    labels = np.append(label_keys, np.uint64(0))[words.labels]
    places, firsts = labels.nonzero()[0], offsets(words.lengths)
    partners = firsts[firsts.searchsorted(places, "right") - 1] + words.heads[places].clip(1) - 1
    partners[:-1] = np.where(partners[1:] == partners[:-1], places[1:], partners[:-1])
    both = typewritten(words.forms.take(np.concatenate([places, partners])).packed())
    starts = np.array([both.starts, np.maximum(both.starts, both.ends - 2)])
    keys = Spans(lower_codes(both.codes), starts, np.array([both.ends] * 2)).keys()
    own, other, _, ending = keys.reshape(4, -1)
    tags = [*words.tags.values()][-1][partners].astype(np.uint64) * SALTS[2]
    return places, own, (own * MIX + labels[places]) * MIX + np.array([ending * MIX, tags, other])


def learn_auxiliaries(
    trees: Iterable[Sentence], vocabulary: Vocabulary, earlier: Mapping[str, np.ndarray] | None
) -> dict[str, np.ndarray]:
    some = list(islice(trees, _MOST_TREES))
    words = Counter(
        (form, lemma)
        for tree in some
        for form, lemma, upos in zip(tree.forms, tree.lemmas, tree.upos, strict=True)
        if upos == "AUX" and "_" not in (form, lemma)
    )
    rising = [pair for pair, _ in reversed(words.most_common())]
    forms, lemmas = (
        as_looked_up([a.lower() for a, _ in rising]),
        clean_strings([b for _, b in rising]),
    )
    spellings, contexts = dict(zip(forms, lemmas, strict=True)), _deciding(some, vocabulary)
    uses = Counter(lemma for _, lemma in words.elements())
    is_closed = [*uses.values(), 1].count(1) <= _MOST_NEW_LEMMAS * uses.total()
    if earlier:
        contexts, known = Lexicon(earlier).entries() | contexts, _spellings(earlier)
        spellings, is_closed = known | spellings, is_closed or bool(known)
    pairs = spellings.items() if is_closed else ()
    return saved_lexicon(contexts) | {"spellings": pack([text for pair in pairs for text in pair])}


def _deciding(some: Sequence[Sentence], vocabulary: Vocabulary) -> Entries:
    """List the contexts that decide, for the forms that have several lemmas."""

    def column(name: str) -> list[str]:
        return [value for tree in some for value in getattr(tree, name)]

    labels = sorted({*column("deprels")})
    words = ParsedWords(
        clean_words(Spans.of(column("forms"))),
        {name: numbered(column(name), known) for name, known in vocabulary.tags.items()},
        np.array(column("heads")),
        numbered(column("deprels"), labels),
        np.array([*map(len, some)]),
    )
    places, forms, contexts = _contexts(words, _label_keys(labels))
    lemmas = np.array([lemma for tree in some for lemma in lemmas_to_learn(tree)], object)[places]
    of_forms = _votes(forms, lemmas)
    is_ambiguous = np.array([_has_rival(of_forms[form]) for form in forms.tolist()], bool)
    return {
        key: lemma
        for keys in contexts
        for key, votes in _votes(keys[is_ambiguous], lemmas[is_ambiguous]).items()
        for lemma, count in votes.items()
        if count >= max(_LEAST_COUNT, _MAJORITY * votes.total())
    }


def _votes(keys: UInt64[np.ndarray, " n"], lemmas: Iterable[str]) -> dict[int, Counter[str]]:
    votes = defaultdict[int, Counter[str]](Counter)
    for key, lemma in zip(keys.tolist(), lemmas, strict=True):
        if lemma not in ("", "_"):
            votes[key][lemma] += 1
    return votes


def _has_rival(votes: Counter[str]) -> bool:
    least = max(_LEAST_COUNT, _RAREST_LEMMA * votes.total())
    return sum(count >= least for count in votes.values()) > 1
