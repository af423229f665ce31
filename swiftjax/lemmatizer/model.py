"""Find the lemmas of forms, or the words of tokens: by a lexicon, or else by the best edit."""

from collections.abc import Mapping

import numpy as np
from jaxtyping import Bool, Int, UInt64

from swiftjax.lemmatizer.edits import Edits
from swiftjax.lemmatizer.features import casing_features, edit_features, lemma_facts
from swiftjax.lemmatizer.keys import TaggedForms, find, in_both_cases, lexicon_keys, tag_keys
from swiftjax.lemmatizer.lexicon import Lexicon
from swiftjax.lemmatizer.signs import Respelling
from swiftjax.support.characters import CharacterTable
from swiftjax.support.spans import Spans, distinct_keys, rolled

_FEW_WORDS = 64
"""Too few for finding the distinct ones to pay."""
_SURE = np.float32(100)


def is_never_added(character: str) -> bool:
    """A target with more of these than its form has is somebody's address or number."""
    return character.isdigit() or character == "@"


_never_added = CharacterTable(lambda character: 1 + is_never_added(character))


def _never_added_counts(spans: Spans) -> Int[np.ndarray, " strings"]:
    totals = np.append(0, np.cumsum(_never_added(spans.codes) > 1))
    return totals[spans.ends] - totals[spans.starts]


def _has_mixed_case(
    forms: Spans,
    is_upper: Bool[np.ndarray, " characters"],
    is_lower: Bool[np.ndarray, " characters"],
) -> Bool[np.ndarray, " words"]:
    """Such as `pH` and `GPUs`, whose capitals no sentence's start or heading explains."""
    after_letter = is_upper & rolled(is_upper | is_lower, 1)
    inner, small = (np.append(0, flags.cumsum()) for flags in (after_letter, is_lower))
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
    """Runs what `learn_lemmatizer` returned. A call changes nothing, so threads can share one."""

    def __init__(self, saved: Mapping[str, np.ndarray]) -> None:
        self._dotless = bool(saved["dotless"][0])
        self._lexicon, self._respelt = Lexicon(saved), Respelling(saved["signs"])
        self._facts = saved["lemma_facts"]
        self._edits = Edits(saved["rules"], self._dotless)
        self._edit_weights = saved["edit_weights"].astype(np.float32)
        self._casing_weights = saved["casing_weights"].astype(np.float32)

    def __call__(self, forms: Spans, tags: Mapping[str, Int[np.ndarray, " words"]]) -> Spans:
        """Return one string for each form."""
        forms = self._respelt(forms)
        keys, tagged = forms.keys(), tag_keys(tags, len(forms))
        if len(forms) <= _FEW_WORDS:
            return self._look_up(forms, keys, tagged)
        examples, places = distinct_keys(keys + tagged[1])
        return self._look_up(forms.take(examples), keys[examples], tagged[:, examples]).take(places)

    def _look_up(
        self, forms: Spans, keys: UInt64[np.ndarray, " words"], tags: UInt64[np.ndarray, "2 words"]
    ) -> Spans:
        results, listed = self._lexicon(lexicon_keys(keys, tags))
        results, unknown = results.packed(), np.flatnonzero(~listed)
        if len(unknown):
            guesses = self._guess(forms.take(unknown).packed(), tags[:, unknown])
            results = results.replaced(unknown, guesses.packed())
        # Learning leaves such targets out, but a saved model may have been taught them.
        foreign = np.flatnonzero(_never_added_counts(results) > _never_added_counts(forms.packed()))
        return results.replaced(foreign, forms.take(foreign).packed()) if len(foreign) else results

    def _guess(self, forms: Spans, tags: UInt64[np.ndarray, "2 words"]) -> Spans:
        words = TaggedForms.of(forms, tags, self._dotless)
        found = self._edits.candidates(words)
        _, known = find(self._facts, lemma_facts(found.keys, tags[0][found.words], cased=False))
        scores = self._edit_weights.take(edit_features(self._edits, words, found, known)).sum(0)
        lower, upper = in_both_cases(forms.codes, self._dotless)
        is_upper, is_lower = forms.codes != lower, forms.codes != upper
        # The small letters after an acronym are its ending, though `GPUs` ends as `virus` does.
        opens_ending = is_lower & rolled(is_upper & rolled(is_upper, 1), 1)
        is_inside = (found.ends < forms.ends[found.words]) & (found.ends - found.starts > 1)
        scores += _SURE * (is_inside & opens_ending.take(found.ends, mode="clip"))
        results = self._edits.apply(forms, found.take(best_of_groups(found.words, scores)))

        keys = results.keys()
        _, known = find(self._facts, lemma_facts(keys, tags[0], cased=True))
        scores = self._casing_weights.take(casing_features(words, keys, known)).sum(0)
        best = scores.argmax(0) * ~_has_mixed_case(forms, is_upper, is_lower), np.arange(len(forms))
        return Spans(results.codes, results.starts[best], results.ends[best])
