"""Learn log-linear rankings of edits and casings, for the forms that no lexicon has."""

from itertools import compress

import numpy as np
from jaxtyping import Bool, Float16, Int, UInt32, UInt64
from scipy import sparse

from swiftjax.lemmatizer.edit_search import find_rules
from swiftjax.lemmatizer.edits import Edits
from swiftjax.lemmatizer.features import (
    CASING_BITS,
    EDIT_BITS,
    casing_features,
    edit_features,
    lemma_facts,
)
from swiftjax.lemmatizer.keys import MIX, TaggedForms, find, pack
from swiftjax.support.spans import Spans

_MOST_EXAMPLES = 60_000
"""Distinct words that the rankings learn from."""
_WRONG_TAGS = 0.3
"""Unknown words are often tagged wrongly, so this share of the examples for edits are too."""
_UNLISTED = 0.4
"""A dictionary has nearly all of a treebank's words, but not a new text's. So this share ignore it."""
_STEPS, _RATE, _MOMENTUM, _PENALTY = 30, 0.15, 0.7, 1.0


def facts_of(lemmas: TaggedForms) -> UInt32[np.ndarray, "4 words"]:
    lower, cased, upos = lemmas.lowered().keys(), lemmas.forms.keys(), lemmas.tags[0]
    return np.concatenate([lemma_facts(lower, upos, False), lemma_facts(cased, upos, True)])


def learn_rankings(
    words: TaggedForms,
    answers: TaggedForms,
    gives_rule: Bool[np.ndarray, " words"],
    more_facts: UInt32[np.ndarray, " facts"],
    dotless: bool,
) -> dict[str, np.ndarray]:
    random, told = np.random.default_rng(0), facts_of(answers)
    owners, lower, cased = (
        words.lowered().keys() * MIX,
        answers.lowered().keys(),
        answers.forms.keys(),
    )
    owned, firsts = np.unique(told + owners, return_index=True)
    facts, witnesses = np.unique(told.ravel()[firsts], return_counts=True)
    is_listed = np.random.default_rng(1).random(len(owners)) >= _UNLISTED

    def known(asked: UInt32[np.ndarray, "*n"], by: Int[np.ndarray, " n"]) -> Bool[np.ndarray, "*n"]:
        """A form is to seem new, so what only that form tells does not count."""
        places, there = find(facts, asked)
        is_told = witnesses[places] * there > find(owned, asked + owners[by])[1]
        return is_told | np.isin(asked, more_facts) & is_listed[by]

    sample = np.sort(random.permutation(len(owners))[:_MOST_EXAMPLES])
    pairs = zip(*(side.lowered().take(sample).strings() for side in (words, answers)), strict=True)
    found_rules = find_rules(dict.fromkeys(compress(pairs, gives_rule[sample])))
    rules = pack([affix for rule in found_rules for affix in rule])
    edits = Edits(rules, dotless)
    words = words.take(sample)
    mistagged = words._replace(tags=_mistag(words, random))

    found = edits.candidates(words)
    asked = lemma_facts(found.keys, mistagged.tags[0][found.words], cased=False)
    features = edit_features(edits, mistagged, found, known(asked, sample[found.words]))
    right = found.keys == lower[sample[found.words]]
    edit_weights = _fit(features, found.words, right, EDIT_BITS)

    keys = edits.apply(words.forms, found.take(np.flatnonzero(right))).keys()
    features = casing_features(words, keys, known(lemma_facts(keys, words.tags[0], True), sample))
    casing_weights = _fit(
        features.swapaxes(1, 2).reshape(len(features), -1),
        np.arange(len(sample)).repeat(len(keys)),
        (keys == cased[sample]).T.ravel(),
        CASING_BITS,
    )
    return {
        "lemma_facts": np.union1d(facts, more_facts),
        "rules": rules,
        "edit_weights": edit_weights,
        "casing_weights": casing_weights,
    }


def _mistag(words: TaggedForms, random: np.random.Generator) -> UInt64[np.ndarray, "2 words"]:
    """Give some words the tags of another that ends alike, as a tagger might."""
    starts, ends = words.forms.starts, words.forms.ends
    endings = Spans(words.lower, np.maximum(starts, ends - 2), ends).keys()
    order = np.lexsort((random.random(len(ends)), endings))
    wrong = random.random(len(ends)) < _WRONG_TAGS
    tags = words.tags.copy()
    tags[:, order[wrong]] = words.tags[:, np.roll(order, 1)[wrong]]
    return tags


def _fit(
    features: Int[np.ndarray, "features candidates"],
    words: Int[np.ndarray, " candidates"],
    right: Bool[np.ndarray, " candidates"],
    bits: int,
) -> Float16[np.ndarray, " weights"]:
    """Raise the summed probability of each word's right candidates, by AdaGrad with momentum."""
    usable = np.isin(words, words[right])
    places, right = features.T[usable].astype(np.int32), right[usable]
    _, firsts, words = np.unique(words[usable], return_index=True, return_inverse=True)
    weights, squares, velocity = np.zeros((3, 2**bits), np.float32)
    rows = np.arange(len(words) + 1, dtype=np.int32) * len(features)
    matrix = sparse.csr_array(
        (np.ones(places.size, np.float32), places.ravel(), rows), (len(words), len(weights))
    )
    for _ in range(_STEPS):
        scores = matrix @ weights
        odds = np.exp(np.maximum(scores - np.maximum.reduceat(scores, firsts)[words], -50))
        given, wanted = (
            part / np.add.reduceat(part, firsts)[words] for part in (odds, odds * right)
        )
        gradient = matrix.T @ (given - wanted) + _PENALTY * weights
        squares += gradient**2
        velocity = _MOMENTUM * velocity + _RATE * gradient / np.sqrt(squares + 1)
        weights -= velocity
    return weights.astype(np.float16)
