"""Find the lemmas of forms, or the words of tokens: by a lexicon, or else by the best edit."""

from collections import Counter
from collections.abc import Iterable, Mapping

import numpy as np
from jaxtyping import Bool, Int, UInt32, UInt64

from swiftjax.batch import Labels
from swiftjax.lemmatizer.edits import AS_IT_STANDS, Edits
from swiftjax.lemmatizer.features import casing_features, edit_features, lemma_facts
from swiftjax.lemmatizer.keys import (
    KeySet,
    Lexicon,
    TaggedForms,
    in_both_cases,
    lexicon_keys,
    tag_keys,
)
from swiftjax.support.characters import CharacterTable
from swiftjax.support.spans import Spans, distinct_keys, rolled
from swiftjax.support.typography import INSIDE_WORDS, PLAIN
from swiftjax.support.word_cache import WordCache

_FEW_WORDS = 64
"""Up to this many words are looked up as they come, since removing repeats would cost more."""
_DECISIVE_SCORE = np.float32(100)
"""A bonus that outweighs any learnt score."""


Signs = UInt32[np.ndarray, "signs 2"]
"""Pairs of code points: an apostrophe, hyphen or quote that is respelt, and what it becomes."""


def signs_of(targets: Iterable[str]) -> Signs:
    """Map each shape of an apostrophe, hyphen or quote to the one that the targets use most.

    A quote that is itself a lemma stays, as `«` and `»` do in French.
    """
    counts = Counter(sign for target in targets for sign in target if sign in PLAIN)
    usual = {PLAIN[sign]: sign for sign, _ in reversed(counts.most_common())}
    pairs = [
        (ord(sign), ord(usual.get(plain, plain)))
        for sign, plain in PLAIN.items()
        if sign in INSIDE_WORDS or sign not in counts
    ]
    return np.array(pairs, np.uint32)


class Respelling:
    """Spells apostrophes, hyphens and quotes as a treebank's lemmas do, however a text has them."""

    def __init__(self, signs: Signs) -> None:
        new = dict(signs.tolist())
        self._codes = CharacterTable(lambda sign: new.get(ord(sign), ord(sign)), np.uint32)

    def __call__(self, words: Spans) -> Spans:
        return Spans(self._codes(words.codes), words.starts, words.ends)


def is_never_added(character: str) -> bool:
    """Tell whether a character is a digit or `@`, which no target may add to its form.

    A target that did would be somebody's address or number, from the training data.
    """
    return character.isdigit() or character == "@"


def _adds_what_it_must_not(form: str, target: str) -> bool:
    if target == form or target.isalpha():
        return False
    return sum(map(is_never_added, target)) > sum(map(is_never_added, form))


def _has_mixed_case(
    forms: Spans,
    is_upper: Bool[np.ndarray, " characters"],
    is_lower: Bool[np.ndarray, " characters"],
) -> Bool[np.ndarray, " words"]:
    """Tell which forms have both an inner capital and a small letter, as `pH` and `GPUs` do.

    No sentence's start or heading explains such capitals, so the lemma keeps them.
    """
    after_letter = is_upper & rolled(is_upper | is_lower, 1)
    inner, small = totals = np.zeros((2, len(is_lower) + 1), np.intp)
    np.array([after_letter, is_lower]).cumsum(axis=1, out=totals[:, 1:])
    seconds = np.minimum(forms.starts + 1, forms.ends)
    return (inner[forms.ends] > inner[seconds]) & (small[forms.ends] > small[forms.starts])


def best_of_groups(
    groups: Int[np.ndarray, " n"], *scores: np.ndarray
) -> Int[np.ndarray, " groups"]:
    """Return the place of each group's highest score. Later scores break ties."""
    order = np.lexsort((*scores[::-1], groups))
    groups = groups[order]
    is_last = np.ones(len(order), bool)
    is_last[:-1] = groups[1:] != groups[:-1]
    return order[is_last]


class Lemmatizer:
    """Maps forms to targets, by the arrays that `learn_lemmatizer` returned.

    It remembers the targets of recent words. Threads can share one.
    """

    def __init__(self, saved: Mapping[str, np.ndarray]) -> None:
        self._dotless = bool(saved["dotless"][0])
        self._lexicon = Lexicon(saved)
        self._respelt = Respelling(saved["signs"])
        self._facts = KeySet(saved["lemma_facts"])
        self._edits = Edits(saved["rules"], self._dotless)
        self._edit_weights = saved["edit_weights"].astype(np.float32)
        self._casing_weights = saved["casing_weights"].astype(np.float32)
        self._cache = WordCache[str](len)

    def __call__(self, forms: Spans, tags: Mapping[str, Int[np.ndarray, " words"]]) -> Labels:
        """Return each form's target. `tags` holds the numbers of the words' tags, by column."""
        forms = self._respelt(forms)
        keys = forms.keys()
        tagged = tag_keys(tags, len(forms))
        with_tags = keys + tagged[1]
        if len(forms) <= _FEW_WORDS:
            examples = places = np.arange(len(forms))
        else:
            examples, places = distinct_keys(with_tags)

        def look_up(missing: list[int]) -> list[str]:
            some = examples[missing]
            return self._look_up(forms.take(some).packed(), keys[some], tagged[:, some])

        return Labels(self._cache(with_tags[examples].tolist(), look_up), places)

    def _look_up(
        self, forms: Spans, keys: UInt64[np.ndarray, " words"], tags: UInt64[np.ndarray, "2 words"]
    ) -> list[str]:
        """Return each form's target from the lexicon, or else a guess."""
        targets, listed = self._lexicon(lexicon_keys(keys, tags))
        unknown = (~listed).nonzero()[0]
        if len(unknown):
            guesses = self._guess(forms.take(unknown).packed(), tags[:, unknown])
            targets[unknown] = guesses.strings()
        # Learning leaves such targets out, but a saved model may have been taught them.
        pairs = zip(forms.strings(), targets.tolist(), strict=True)
        return [form if _adds_what_it_must_not(form, target) else target for form, target in pairs]

    def _guess(self, forms: Spans, tags: UInt64[np.ndarray, "2 words"]) -> Spans:
        """Return each form after its best edit, in its best casing."""
        words = TaggedForms.of(forms, tags, self._dotless)
        found = self._edits.candidates(words)
        known = self._facts.contains(lemma_facts(found.keys, tags[0][found.words], cased=False))
        scores = self._edit_weights.take(edit_features(self._edits, words, found, known)).sum(0)
        lower, upper = in_both_cases(forms.codes, self._dotless)
        is_upper, is_lower = forms.codes != lower, forms.codes != upper
        # The small letters after an acronym are its ending, though `GPUs` ends as `virus` does.
        opens_ending = is_lower & rolled(is_upper & rolled(is_upper, 1), 1)
        is_inside = (found.ends < forms.ends[found.words]) & (found.ends - found.starts > 1)
        scores += _DECISIVE_SCORE * (is_inside & opens_ending.take(found.ends, mode="clip"))
        results = self._edits.apply(forms, found.take(best_of_groups(found.words, scores)))

        keys = results.keys()
        known = self._facts.contains(lemma_facts(keys, tags[0], cased=True))
        scores = self._casing_weights.take(casing_features(words, keys, known)).sum(0)
        casings = np.where(
            _has_mixed_case(forms, is_upper, is_lower), AS_IT_STANDS, scores.argmax(0)
        )
        best = casings, np.arange(len(forms))
        return Spans(results.codes, results.starts[best], results.ends[best])
