"""Learn a lemmatiser: a lexicon, and log-linear rankings of edits and casings for other forms."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import compress, repeat
from typing import Any

import numpy as np
from jaxtyping import Bool, Float16, Int, UInt32, UInt64
from scipy import sparse

from swiftjax.features.vocabulary import numbered
from swiftjax.formats.cleaning import clean_strings
from swiftjax.lemmatizer.edit_search import find_rules
from swiftjax.lemmatizer.edits import Edits
from swiftjax.lemmatizer.evidence import accounted_for, lemmas_to_learn
from swiftjax.lemmatizer.features import (
    CASING_BITS,
    EDIT_BITS,
    casing_features,
    edit_features,
    lemma_facts,
)
from swiftjax.lemmatizer.keys import MIX, TaggedForms, find, lexicon_keys, pack, tag_keys
from swiftjax.lemmatizer.model import best_of_groups
from swiftjax.storage.models import Parts
from swiftjax.storage.vocabulary import Vocabulary
from swiftjax.support.spans import Spans
from swiftjax.trees.sentence import Sentence

_MOST_EXAMPLES = 60_000
"""Distinct words that the rankings learn from."""
_WRONG_TAGS = 0.3
"""Unknown words are often tagged wrongly, so this share of the examples for edits are too."""
_SURE_COUNT = 5
"""A form in lower case that was seen this often keeps its target under a new UPOS."""
_STEPS, _RATE, _MOMENTUM, _PENALTY = 30, 0.15, 0.7, 1.0
_ADDRESS = re.compile(r"\w@|@\w|://|www\.|\w\?\w")
_PERSONAL = re.compile(_ADDRESS.pattern + r"|\d{4}")
"""Addresses and long numbers are left to the edits, so that a model keeps no list of them."""


def learn_lemmas(trees: Iterable[Sentence], vocabulary: Vocabulary) -> Parts:
    """A treebank with no lemmas gives nothing."""
    words = Counter(
        word
        for tree in trees
        for word in zip(
            tree.forms,
            lemmas_to_learn(tree),
            *(getattr(tree, tag) for tag in vocabulary.tags),
            strict=True,
        )
        if word[1] not in ("_", "") or word[0] == "_"
    )
    if all(word[1] == "_" for word in words):
        return {}
    forms, lemmas, *tags = map(list, zip(*words, strict=True))
    forms, lemmas = clean_strings(forms), clean_strings(lemmas)
    numbers = zip(vocabulary.tags, map(numbered, tags, vocabulary.tags.values()), strict=True)
    return {"lemmas": learn_lemmatizer(forms, dict(numbers), lemmas, list(words.values()))}


def learn_lemmatizer(
    forms: Sequence[str],
    tags: Mapping[str, Int[np.ndarray, " words"]],
    targets: Sequence[str],
    times: Sequence[int] = (),
) -> dict[str, np.ndarray]:
    """Return the arrays for a `Lemmatizer`, given words that were each seen so many `times`."""
    entries = zip(forms, map(str.strip, targets), *tag_keys(tags, len(forms)), strict=True)
    counts: Counter[tuple[Any, ...]] = Counter()
    pairs: Counter[tuple[str, str]] = Counter()
    for entry, count in zip(entries, times or repeat(1), strict=False):
        if entry[1]:
            counts[entry] += count
            pairs[entry[:2]] += count
    regular, irregular = accounted_for(pairs)
    learnt = regular | irregular
    counts = Counter({key: count for key, count in counts.items() if key[:2] in learnt})
    # No edit makes `mouse`, so `Mice` is listed too, with no vote against what was seen.
    for form, target, *tagged in [key for key in counts if key[:2] in irregular]:
        for case in (str.lower, str.capitalize, str.upper):
            counts[case(form), case(target) if "\t" in target else target, *tagged] += 0
    if all(_PERSONAL.search(target) for _, target, *_ in counts):
        counts["_", "_", 0, 0] = 1  # Lookups need a table that is not empty.
    forms, targets, *columns = zip(*counts, strict=True)
    initials = Counter(target[0] for form, target, *_ in counts if form.startswith("I"))
    dotless = initials["ı"] > initials["i"]
    keys = np.array(columns, np.uint64)
    words, answers = (TaggedForms.of(Spans.of(side), keys, dotless) for side in (forms, targets))
    listed = np.flatnonzero([not _PERSONAL.search(target) for target in targets])
    gives_rule = np.array([key[:2] in regular and not _ADDRESS.search(key[0]) for key in counts])
    seen = np.array(list(counts.values()))
    return {
        "dotless": np.array([dotless], np.uint8),
        **_lexicon(_take(words, listed), answers.forms.take(listed), seen[listed]),
        **_rankings(words, answers, gives_rule, dotless),
    }


def _take(words: TaggedForms, places: Int[np.ndarray, " taken"]) -> TaggedForms:
    return TaggedForms(words.forms.take(places), words.lower, words.tags[:, places])


def _lower(words: TaggedForms) -> Spans:
    return Spans(words.lower, words.forms.starts, words.forms.ends)


def _lexicon(
    words: TaggedForms, targets: Spans, counts: Int[np.ndarray, " words"]
) -> dict[str, np.ndarray]:
    """Give each key its commonest target, unless a less telling key gives that already."""
    targets, numbers = targets.distinct()
    forms, overall = words.forms.keys(), np.bincount(numbers, counts)[numbers]
    given, keys, entries = np.full(len(forms), -1), [], []
    for level, level_keys in enumerate(lexicon_keys(forms, words.tags)):
        distinct, groups = np.unique(level_keys, return_inverse=True)
        _, pairs = np.unique(groups * len(targets) + numbers, return_inverse=True)
        votes = np.bincount(pairs, counts)[pairs]
        best = best_of_groups(groups, votes, overall)[groups]
        needed = numbers[best] != given
        if level == 0:
            needed = (votes[best] >= _SURE_COUNT) & (forms == _lower(words).keys())
        given[needed] = numbers[best[needed]]
        kept, examples = np.unique(groups[needed], return_index=True)
        keys.append(distinct[kept])
        entries.append(given[needed][examples])
    ordered, order = np.unique(np.concatenate(keys), return_index=True)
    return {
        "targets": pack(targets.strings()),
        "lexicon_keys": ordered,
        "lexicon_targets": np.concatenate(entries)[order].astype(np.int32),
    }


def _rankings(
    words: TaggedForms, answers: TaggedForms, gives_rule: Bool[np.ndarray, " words"], dotless: bool
) -> dict[str, np.ndarray]:
    random = np.random.default_rng(0)
    owners, lower, cased = _lower(words).keys() * MIX, _lower(answers).keys(), answers.forms.keys()
    upos = words.tags[0]
    told = np.concatenate([lemma_facts(lower, upos, False), lemma_facts(cased, upos, True)])
    owned, firsts = np.unique(told + owners, return_index=True)
    facts, witnesses = np.unique(told.ravel()[firsts], return_counts=True)

    def known(asked: UInt32[np.ndarray, "*n"], by: Int[np.ndarray, " n"]) -> Bool[np.ndarray, "*n"]:
        """A form is to seem new, so what only that form tells does not count."""
        places, there = find(facts, asked)
        return witnesses[places] * there > find(owned, asked + owners[by])[1]

    sample = np.sort(random.permutation(len(owners))[:_MOST_EXAMPLES])
    pairs = zip(*(_lower(side).take(sample).strings() for side in (words, answers)), strict=True)
    found_rules = find_rules(dict.fromkeys(compress(pairs, gives_rule[sample])))
    rules = pack([affix for rule in found_rules for affix in rule])
    edits = Edits(rules, dotless)
    words = _take(words, sample)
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
        "lemma_facts": facts,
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
