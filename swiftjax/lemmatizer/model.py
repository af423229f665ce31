"""Rewrite forms as lemmas, or tokens as their words: by a lexicon, or else by the best edit."""

from collections.abc import Mapping

import numpy as np
from jaxtyping import Int, UInt64

from swiftjax.lemmatizer.edits import Edits
from swiftjax.lemmatizer.features import casing_features, edit_features, lemma_facts
from swiftjax.lemmatizer.keys import (
    TaggedForms,
    find,
    in_both_cases,
    lexicon_keys,
    tag_keys,
    unpack,
)
from swiftjax.support.spans import Spans

_FEW_WORDS = 64
"""Too few for finding the distinct ones to pay."""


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
        self._targets = unpack(saved["targets"])
        self._lexicon, self._entries = saved["lexicon_keys"], saved["lexicon_targets"]
        self._facts = saved["lemma_facts"]
        self._edits = Edits(saved["rules"], self._dotless)
        self._edit_weights = saved["edit_weights"].astype(np.float32)
        self._casing_weights = saved["casing_weights"].astype(np.float32)

    def __call__(self, forms: Spans, tags: Mapping[str, Int[np.ndarray, " words"]]) -> Spans:
        """Return one string for each form."""
        keys, tagged = forms.keys(), tag_keys(tags, len(forms))
        if len(forms) <= _FEW_WORDS:
            return self._rewrite(forms, keys, tagged)
        distinct, places = np.unique(keys + tagged[1], return_inverse=True)
        examples = np.empty(len(distinct), np.intp)
        examples[places] = np.arange(len(forms))
        return self._rewrite(forms.take(examples), keys[examples], tagged[:, examples]).take(places)

    def _rewrite(
        self, forms: Spans, keys: UInt64[np.ndarray, " words"], tags: UInt64[np.ndarray, "2 words"]
    ) -> Spans:
        places, listed = find(self._lexicon, lexicon_keys(keys, tags))
        place = np.where(listed[2], places[2], np.where(listed[1], places[1], places[0]))
        results = self._targets.take(self._entries[place]).packed()
        unknown = np.flatnonzero(~listed.any(0))
        if not len(unknown):
            return results
        guesses = self._guess(forms.take(unknown).packed(), tags[:, unknown])
        results.starts[unknown] = guesses.starts + len(results.codes)
        results.ends[unknown] = guesses.ends + len(results.codes)
        return Spans(np.concatenate([results.codes, guesses.codes]), results.starts, results.ends)

    def _guess(self, forms: Spans, tags: UInt64[np.ndarray, "2 words"]) -> Spans:
        words = TaggedForms(forms, in_both_cases(forms.codes, self._dotless)[0], tags)
        found = self._edits.candidates(words)
        _, known = find(self._facts, lemma_facts(found.keys, tags[0][found.words], cased=False))
        scores = self._edit_weights.take(edit_features(self._edits, words, found, known)).sum(0)
        results = self._edits.apply(forms, found.take(best_of_groups(found.words, scores)))

        keys = results.keys()
        _, known = find(self._facts, lemma_facts(keys, tags[0], cased=True))
        scores = self._casing_weights.take(casing_features(words, keys, known)).sum(0)
        best = scores.argmax(0), np.arange(len(forms))
        return Spans(results.codes, results.starts[best], results.ends[best])
