"""The lemmas of auxiliaries. The tree decides some: `'s` is `have` in `he's written it`.

They are also a closed class, so a misspelt one takes the lemma of the nearest: `woud` is `would`.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

import numpy as np
from jaxtyping import Int, UInt64

from swiftjax.batch import Labels
from swiftjax.features.lookup import lower_codes
from swiftjax.features.vocabulary import as_looked_up, numbered
from swiftjax.formats.cleaning import clean_strings, clean_words
from swiftjax.lemmatizer.evidence import lemmas_to_learn
from swiftjax.lemmatizer.keys import (
    MIX,
    SALTS,
    Entries,
    Lexicon,
    pack,
    saved_lexicon,
    unpack_strings,
)
from swiftjax.storage.vocabulary import Vocabulary
from swiftjax.support.spans import Spans, offsets
from swiftjax.support.typography import typewritten
from swiftjax.trees.sentence import Sentence, base_label, plain

_MOST_TREES = 50_000
_LEAST_COUNT = 2
"""How often a lemma must be seen, with a form or in a context, to count."""
_RAREST_LEMMA = 0.02
"""A form is ambiguous if two lemmas each have this share of its uses."""
_MAJORITY = 2 / 3
"""The share of a context's uses that a lemma needs for the context to decide it."""
_MOST_NEW_LEMMAS = 0.001
"""A treebank has shown the whole class if at most this share of its auxiliaries have a unique lemma."""
_LEAST_SIMILARITY = 0.8
"""How like a known form a misspelling must be, by `difflib`'s ratio."""


class ParsedWords(NamedTuple):
    """The words of many sentences, end to end. Tags and labels are numbered as in the vocabulary."""

    forms: Spans
    tags: Mapping[str, Int[np.ndarray, " words"]]
    heads: Int[np.ndarray, " words"]
    labels: Int[np.ndarray, " words"]
    lengths: Int[np.ndarray, " sentences"]


class Auxiliaries:
    """Corrects the lemmas of auxiliaries and copulas, by the arrays from `learn_auxiliaries`."""

    def __init__(self, saved: Mapping[str, np.ndarray], vocabulary: Vocabulary) -> None:
        self._lexicon = Lexicon(saved)
        self._label_keys = _label_keys(vocabulary.labels)
        self._upos = numbered(["AUX"], vocabulary.tags["upos"])
        self._spellings = _spellings(saved)
        self._known_lemmas = set(self._spellings.values())
        self._nearest = lru_cache(2**12)(self._lemma_of_nearest_form)

    def __call__(self, words: ParsedWords, lemmas: Labels) -> Labels:
        if np.count_nonzero(self._label_keys[words.labels]):
            places, _, keys = _contexts(words, self._label_keys)
            found, listed = self._lexicon(keys)
            if np.count_nonzero(listed):
                lemmas = lemmas.replaced(places[listed], found[listed].tolist())
        if not self._spellings:
            return lemmas
        places = (words.tags["upos"] == self._upos).nonzero()[0]
        guesses = [lemmas.names[number] for number in lemmas.numbers[places].tolist()]
        unknown = [index for index, guess in enumerate(guesses) if guess not in self._known_lemmas]
        if not unknown:
            return lemmas
        forms = typewritten(words.forms.take(places[unknown]).packed()).strings()
        corrected = [
            self._nearest(form) or guesses[index]
            for form, index in zip(forms, unknown, strict=True)
        ]
        return lemmas.replaced(places[unknown], corrected)

    def _lemma_of_nearest_form(self, form: str) -> str | None:
        alike = get_close_matches(form.lower(), self._spellings, 1, _LEAST_SIMILARITY)
        return self._spellings[alike[0]] if alike else None


def _spellings(saved: Mapping[str, np.ndarray]) -> dict[str, str]:
    """Return the lemma of each known form. There are none unless the class is closed."""
    strings = unpack_strings(saved["spellings"])
    return dict(zip(strings[::2], strings[1::2], strict=True))


def _label_keys(labels: Sequence[str]) -> UInt64[np.ndarray, " labels"]:
    """Return a key for each `aux` or `cop` label, and 0 for any other.

    One more 0 ends them, for the label -1, which was given and not predicted.
    """
    names = [*map(plain, labels)]
    is_wanted = np.array([base_label(name) in ("aux", "cop") for name in names])
    return np.append(Spans.of(names).keys() * is_wanted, np.uint64(0))


def _contexts(
    words: ParsedWords, label_keys: UInt64[np.ndarray, " labels"]
) -> tuple[Int[np.ndarray, " n"], UInt64[np.ndarray, " n"], UInt64[np.ndarray, "3 n"]]:
    """Return the auxiliaries' indices, the keys of their forms, and three keys of their contexts.

    A context is the form and label, with the partner's last two letters, its tag or its whole form.
    A partner is the next auxiliary of the same head, or else that head.
    """
    labels = label_keys[words.labels]
    places = labels.nonzero()[0]
    firsts = offsets(words.lengths)
    partners = (
        firsts[firsts.searchsorted(places, "right") - 1] + np.maximum(words.heads[places], 1) - 1
    )
    partners[:-1] = np.where(partners[1:] == partners[:-1], places[1:], partners[:-1])
    both = typewritten(words.forms.take(np.concatenate([places, partners])).packed())
    starts = np.array([both.starts, np.maximum(both.starts, both.ends - 2)])
    keys = Spans(lower_codes(both.codes), starts, np.array([both.ends] * 2)).keys()
    own, other, _, ending = keys.reshape(4, -1)
    tags = [*words.tags.values()][-1][partners].astype(np.uint64) * SALTS[2]
    with_label = (own * MIX + labels[places]) * MIX
    return places, own, with_label + np.array([ending * MIX, tags, other])


def learn_auxiliaries(
    trees: Iterable[Sentence], vocabulary: Vocabulary, earlier: Mapping[str, np.ndarray] | None
) -> dict[str, np.ndarray]:
    """Return the arrays for `Auxiliaries`, which add to any `earlier` ones."""
    some = list(islice(trees, _MOST_TREES))
    words = Counter(
        (form, lemma)
        for tree in some
        for form, lemma, upos in zip(tree.forms, tree.lemmas, tree.upos, strict=True)
        if upos == "AUX" and "_" not in (form, lemma)
    )
    # A form's commonest lemma comes last, and so stays in the dictionary.
    rising = [pair for pair, _ in reversed(words.most_common())]
    forms = as_looked_up([form.lower() for form, _ in rising])
    lemmas = clean_strings([lemma for _, lemma in rising])
    spellings = dict(zip(forms, lemmas, strict=True))
    contexts = _deciding_contexts(some, vocabulary)
    uses = Counter(lemma for _, lemma in words.elements())
    # One more is counted, so that a small treebank never seems to have shown them all.
    seen_once = 1 + list(uses.values()).count(1)
    is_closed = seen_once <= _MOST_NEW_LEMMAS * uses.total()
    if earlier:
        contexts = Lexicon(earlier).entries() | contexts
        known = _spellings(earlier)
        spellings = known | spellings
        is_closed = is_closed or bool(known)
    pairs = spellings.items() if is_closed else ()
    return saved_lexicon(contexts) | {"spellings": pack([text for pair in pairs for text in pair])}


def _deciding_contexts(some: Sequence[Sentence], vocabulary: Vocabulary) -> Entries:
    """Return the lemma of each context that decides one, for the forms that have several."""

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
    entries = {}
    for keys in contexts:
        for key, votes in _votes(keys[is_ambiguous], lemmas[is_ambiguous]).items():
            lemma, count = votes.most_common(1)[0]
            if count >= max(_LEAST_COUNT, _MAJORITY * votes.total()):
                entries[key] = lemma
    return entries


def _votes(keys: UInt64[np.ndarray, " n"], lemmas: Iterable[str]) -> dict[int, Counter[str]]:
    """Count the lemmas that were seen with each key."""
    votes = defaultdict[int, Counter[str]](Counter)
    for key, lemma in zip(keys.tolist(), lemmas, strict=True):
        if lemma not in ("", "_"):
            votes[key][lemma] += 1
    return votes


def _has_rival(votes: Counter[str]) -> bool:
    """Tell whether more than one of a form's lemmas is common enough to count."""
    least = max(_LEAST_COUNT, _RAREST_LEMMA * votes.total())
    return len([count for count in votes.values() if count >= least]) > 1
