"""Learn log-linear rankings of edits and casings, for the forms that no lexicon has."""

from itertools import compress

import numpy as np
from jaxtyping import Bool, Float16, Int, UInt32, UInt64
from scipy import sparse

from swiftjax.lemmatizer.edits import Edits, find_rules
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
"""The most distinct words that the rankings learn from."""
_WRONG_TAGS = 0.3
"""The share of the examples for edits that get wrong tags, as unknown words often do."""
_UNLISTED = 0.4
"""The share of the examples that ignore a dictionary, which lacks more of a new text's words."""
_STEPS = 30
_LEARNING_RATE = 0.15
_MOMENTUM = 0.7
_L2_PENALTY = 1.0


def facts_of(lemmas: TaggedForms) -> UInt32[np.ndarray, "4 words"]:
    """Return the `lemma_facts` of some lemmas, in lower case and as they stand."""
    upos = lemmas.tags[0]
    lower = lemma_facts(lemmas.lowered().keys(), upos, cased=False)
    cased = lemma_facts(lemmas.forms.keys(), upos, cased=True)
    return np.concatenate([lower, cased])


def learn_rankings(
    words: TaggedForms,
    answers: TaggedForms,
    gives_rule: Bool[np.ndarray, " words"],
    more_facts: UInt32[np.ndarray, " facts"],
    dotless: bool,
) -> dict[str, np.ndarray]:
    """Return a lemmatizer's rules, its known lemmas, and the weights that rank edits and casings.

    `answers` are the words' targets. Rules are drawn only from the words that `gives_rule` marks.
    `more_facts` are the `lemma_facts` of a dictionary.
    """
    random = np.random.default_rng(0)
    lower, cased = answers.lowered().keys(), answers.forms.keys()
    form_keys = words.lowered().keys() * MIX
    answer_facts = facts_of(answers)
    facts_by_form, firsts = np.unique(answer_facts + form_keys, return_index=True)
    # A fact's witnesses are the distinct forms that show it.
    facts, witnesses = np.unique(answer_facts.ravel()[firsts], return_counts=True)
    is_listed = np.random.default_rng(1).random(len(form_keys)) >= _UNLISTED

    def known(asked: UInt32[np.ndarray, "*n"], by: Int[np.ndarray, " n"]) -> Bool[np.ndarray, "*n"]:
        """Tell which facts would be known if the form that asks had been left out of training."""
        places, is_fact = find(facts, asked)
        _, is_own = find(facts_by_form, asked + form_keys[by])
        has_other_witness = is_fact & (witnesses[places] > np.where(is_own, 1, 0))
        return has_other_witness | (np.isin(asked, more_facts) & is_listed[by])

    sample = np.sort(random.permutation(len(form_keys))[:_MOST_EXAMPLES])
    forms = words.lowered().take(sample).strings()
    targets = answers.lowered().take(sample).strings()
    pairs = zip(forms, targets, strict=True)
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
    asked = lemma_facts(keys, words.tags[0], cased=True)
    features = casing_features(words, keys, known(asked, sample))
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
    """Return the tags, with some taken from another word that ends alike, as a tagger might err."""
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
    """Return weights that maximise the summed probability of each word's right candidates.

    `words` says whose candidate each is. The optimizer is full-batch AdaGrad with momentum.
    """
    usable = np.isin(words, words[right])
    places = features.T[usable].astype(np.int32)
    right = right[usable]
    _, firsts, words = np.unique(words[usable], return_index=True, return_inverse=True)
    weights, squares, velocity = np.zeros((3, 2**bits), np.float32)
    rows = np.arange(len(words) + 1, dtype=np.int32) * len(features)
    matrix = sparse.csr_array(
        (np.ones(places.size, np.float32), places.ravel(), rows), (len(words), len(weights))
    )
    for _ in range(_STEPS):
        scores = matrix @ weights
        odds = np.exp(np.maximum(scores - np.maximum.reduceat(scores, firsts)[words], -50))
        right_odds = odds * right
        predicted = odds / np.add.reduceat(odds, firsts)[words]
        wanted = right_odds / np.add.reduceat(right_odds, firsts)[words]
        gradient = matrix.T @ (predicted - wanted) + _L2_PENALTY * weights
        squares += gradient**2
        velocity = _MOMENTUM * velocity + _LEARNING_RATE * gradient / np.sqrt(squares + 1)
        weights -= velocity
    return weights.astype(np.float16)
