"""Find the lemmas of forms, or the words of tokens: by a lexicon, or else by the best edit."""

from collections import Counter
from collections.abc import Iterable, Mapping

import numpy as np
from jaxtyping import Bool, Int, UInt32, UInt64

from swiftjax.lemmatizer.edits import AS_IT_STANDS, Edits
from swiftjax.lemmatizer.features import casing_features, edit_features, lemma_facts
from swiftjax.lemmatizer.keys import (
    Lexicon,
    TaggedForms,
    find,
    in_both_cases,
    lexicon_keys,
    tag_keys,
)
from swiftjax.support.characters import CharacterTable
from swiftjax.support.spans import Spans, distinct_keys, rolled
from swiftjax.support.typography import INSIDE_WORDS, PLAIN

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


_ORDINARY, _NEVER_ADDED = 1, 2  # A `CharacterTable` keeps 0 for characters that it has not met.
_kind_of = CharacterTable(
    lambda character: _NEVER_ADDED if is_never_added(character) else _ORDINARY
)


def _never_added_counts(spans: Spans) -> Int[np.ndarray, " strings"]:
    totals = np.append(0, np.cumsum(_kind_of(spans.codes) == _NEVER_ADDED))
    return totals[spans.ends] - totals[spans.starts]


def _has_mixed_case(
    forms: Spans,
    is_upper: Bool[np.ndarray, " characters"],
    is_lower: Bool[np.ndarray, " characters"],
) -> Bool[np.ndarray, " words"]:
    """Tell which forms have both an inner capital and a small letter, as `pH` and `GPUs` do.

    No sentence's start or heading explains such capitals, so the lemma keeps them.
    """
    after_letter = is_upper & rolled(is_upper | is_lower, 1)
    inner = np.append(0, after_letter.cumsum())
    small = np.append(0, is_lower.cumsum())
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

    A call changes nothing, so threads can share one.
    """

    def __init__(self, saved: Mapping[str, np.ndarray]) -> None:
        self._dotless = bool(saved["dotless"][0])
        self._lexicon = Lexicon(saved)
        self._respelt = Respelling(saved["signs"])
        self._facts = saved["lemma_facts"]
        self._edits = Edits(saved["rules"], self._dotless)
        self._edit_weights = saved["edit_weights"].astype(np.float32)
        self._casing_weights = saved["casing_weights"].astype(np.float32)

    def __call__(self, forms: Spans, tags: Mapping[str, Int[np.ndarray, " words"]]) -> Spans:
        """Return each form's target. `tags` holds the numbers of the words' tags, by column."""
        forms = self._respelt(forms)
        keys = forms.keys()
        tagged = tag_keys(tags, len(forms))
        if len(forms) <= _FEW_WORDS:
            return self._look_up(forms, keys, tagged)
        examples, places = distinct_keys(keys + tagged[1])
        return self._look_up(forms.take(examples), keys[examples], tagged[:, examples]).take(places)

    def _look_up(
        self, forms: Spans, keys: UInt64[np.ndarray, " words"], tags: UInt64[np.ndarray, "2 words"]
    ) -> Spans:
        """Return each form's target from the lexicon, or else a guess."""
        results, listed = self._lexicon(lexicon_keys(keys, tags))
        results = results.packed()
        unknown = np.flatnonzero(~listed)
        if len(unknown):
            guesses = self._guess(forms.take(unknown).packed(), tags[:, unknown])
            results = results.replaced(unknown, guesses.packed())
        # Learning leaves such targets out, but a saved model may have been taught them.
        foreign = np.flatnonzero(_never_added_counts(results) > _never_added_counts(forms.packed()))
        return results.replaced(foreign, forms.take(foreign).packed()) if len(foreign) else results

    def _guess(self, forms: Spans, tags: UInt64[np.ndarray, "2 words"]) -> Spans:
        """Return each form after its best edit, in its best casing."""
        words = TaggedForms.of(forms, tags, self._dotless)
        found = self._edits.candidates(words)
        _, known = find(self._facts, lemma_facts(found.keys, tags[0][found.words], cased=False))
        scores = self._edit_weights.take(edit_features(self._edits, words, found, known)).sum(0)
        lower, upper = in_both_cases(forms.codes, self._dotless)
        is_upper, is_lower = forms.codes != lower, forms.codes != upper
        # The small letters after an acronym are its ending, though `GPUs` ends as `virus` does.
        opens_ending = is_lower & rolled(is_upper & rolled(is_upper, 1), 1)
        is_inside = (found.ends < forms.ends[found.words]) & (found.ends - found.starts > 1)
        scores += _DECISIVE_SCORE * (is_inside & opens_ending.take(found.ends, mode="clip"))
        results = self._edits.apply(forms, found.take(best_of_groups(found.words, scores)))

        keys = results.keys()
        _, known = find(self._facts, lemma_facts(keys, tags[0], cased=True))
        scores = self._casing_weights.take(casing_features(words, keys, known)).sum(0)
        casings = np.where(
            _has_mixed_case(forms, is_upper, is_lower), AS_IT_STANDS, scores.argmax(0)
        )
        best = casings, np.arange(len(forms))
        return Spans(results.codes, results.starts[best], results.ends[best])
