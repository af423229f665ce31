"""Train a lemmatizer from a treebank, or extend an earlier one."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import compress, repeat
from operator import eq
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Int

from swiftjax.features.vocabulary import numbered
from swiftjax.formats.cleaning import clean_strings
from swiftjax.lemmatizer.auxiliaries import learn_auxiliaries
from swiftjax.lemmatizer.evidence import Pair, accounted_for, lemmas_to_learn
from swiftjax.lemmatizer.keys import (
    Entries,
    Lexicon,
    TaggedForms,
    lexicon_keys,
    saved_lexicon,
    tag_keys,
)
from swiftjax.lemmatizer.model import Lemmatizer, Respelling, best_of_groups, signs_of
from swiftjax.lemmatizer.rankings import facts_of, learn_rankings
from swiftjax.storage.models import Model, SavedComponents
from swiftjax.storage.vocabulary import Vocabulary
from swiftjax.support.spans import Spans
from swiftjax.trees.sentence import Sentence

_SURE_COUNT = 5
"""A form in lower case that was seen this often keeps its target under a new UPOS."""
_SAME_LANGUAGE = 0.8
"""The share of new words that a lemmatizer must get right to keep its edits."""
_ADDRESS = re.compile(r"\w@|@\w|://|www\.|\w\?\w")
_PERSONAL = re.compile(_ADDRESS.pattern + r"|\d{4}")
"""Matches addresses and long numbers. They are left to the edits, so that a model keeps no list of them."""

Counts = Counter[tuple[Any, ...]]
"""How often each example was seen. One is a form, its target and its two `tag_keys`."""


class FormsAndTargets(NamedTuple):
    """Training examples, as columns. `tags` holds the numbers of the words' tags."""

    forms: Sequence[str]
    tags: Mapping[str, Int[np.ndarray, " words"]]
    targets: Sequence[str]
    times: Sequence[float] = ()
    """How often each was seen, if not once."""


class Dictionary(NamedTuple):
    """Words from outside the treebank, such as WordNet's. `accounted_for` does not filter them."""

    inflections: FormsAndTargets
    """Entries for the lexicon. Their `times` are below 1, so that the treebank outvotes them."""
    lemmas: FormsAndTargets
    """Known lemmas. An edit that gives one of them is favoured."""


def examples_of(words: Mapping[tuple[str, ...], float], vocabulary: Vocabulary) -> FormsAndTargets:
    """Turn counts of words into examples. A word is a form, a lemma and a tag for each tag column."""
    forms, lemmas, *tags = map(list, zip(*words, strict=True))
    numbers = {
        name: numbered(column, known)
        for column, (name, known) in zip(tags, vocabulary.tags.items(), strict=True)
    }
    return FormsAndTargets(clean_strings(forms), numbers, clean_strings(lemmas), [*words.values()])


def learn_lemmas(
    trees: Callable[[], Iterable[Sentence]],
    model: Model,
    dictionary: Dictionary | None = None,
) -> SavedComponents:
    """Return the model's `lemmas` and `auxiliaries` after learning from trees, if those have lemmas."""
    vocabulary, earlier = model.vocabulary, model.components
    words: Counter[tuple[str, ...]] = Counter()
    for tree in trees():
        columns = [getattr(tree, name) for name in vocabulary.tags]
        for form, lemma, *tags in zip(tree.forms, lemmas_to_learn(tree), *columns, strict=True):
            if lemma not in ("_", "") or form == "_":
                words[form, lemma, *tags] += 1
    if all(lemma == "_" for _, lemma, *_ in words):
        return {}
    lemmas = learn_lemmatizer(examples_of(words, vocabulary), dictionary, earlier.get("lemmas"))
    auxiliaries = learn_auxiliaries(trees(), vocabulary, earlier.get("auxiliaries"))
    return {"lemmas": lemmas, "auxiliaries": auxiliaries}


def learn_lemmatizer(
    examples: FormsAndTargets,
    dictionary: Dictionary | None = None,
    earlier: Mapping[str, np.ndarray] | None = None,
) -> dict[str, np.ndarray]:
    """Return the arrays for a `Lemmatizer`, which add to any `earlier` ones."""
    signs = earlier["signs"] if earlier else signs_of(examples.targets)
    respelt = Respelling(signs)
    counts, regular = _worth_learning(_counted(examples, respelt))
    # Where `I` more often stands for `ı` than for `i`, the alphabet is Turkish.
    initials = Counter(target[0] for form, target, *_ in counts if form.startswith("I"))
    dotless = bool(earlier["dotless"][0]) if earlier else initials["ı"] > initials["i"]
    listed = Counter({key: n for key, n in counts.items() if not _PERSONAL.search(key[1])})
    more_facts = np.empty(0, np.uint32)
    if dictionary:
        listed.update(_in_each_case(_counted(dictionary.inflections, respelt)))
        more_facts = facts_of(_tagged(_counted(dictionary.lemmas, respelt), dotless)[1]).ravel()
    gives_rule = np.array([key[:2] in regular and not _ADDRESS.search(key[0]) for key in counts])
    rankings = learn_rankings(*_tagged(counts, dotless), gives_rule, more_facts, dotless)
    saved = {"dotless": np.array([dotless], np.uint8), "signs": signs, **rankings}
    if earlier:
        return _extended(earlier, saved, listed, examples)
    return saved | saved_lexicon(_entries(listed, dotless))


def _extended(
    old: Mapping[str, np.ndarray],
    new: dict[str, np.ndarray],
    listed: Counts,
    examples: FormsAndTargets,
) -> dict[str, np.ndarray]:
    """Return an old lemmatizer's arrays, with what a new one has learnt.

    A form that was listed changes its target only under the tags that the examples give it.
    The old edits stay unless they fail, as on another language. Doing this twice changes nothing.
    """
    lexicon = Lexicon(old)
    dotless = bool(old["dotless"][0])
    words, _ = _tagged(listed, dotless)
    keys = lexicon_keys(words.forms.keys(), words.tags)
    _, was_listed = lexicon(keys)
    unlisted = Counter(dict(compress(listed.items(), ~was_listed)))
    rising = sorted(zip(listed.values(), keys[-1].tolist(), listed, strict=True))
    exact = {key: word[1] for count, key, word in rising if count}
    entries = _entries(unlisted, dotless) | lexicon.entries() | exact

    found = Lemmatizer(old)(Spans.of(examples.forms), examples.tags).strings()
    right = np.average([*map(eq, found, examples.targets)], weights=examples.times or None)
    kept = old if right >= _SAME_LANGUAGE else new
    facts = np.union1d(old["lemma_facts"], new["lemma_facts"])
    return {**kept, "lemma_facts": facts} | saved_lexicon(entries)


def _counted(examples: FormsAndTargets, respelt: Respelling) -> Counts:
    """Count the examples that have a target, once they are respelt."""
    forms = respelt(Spans.of(examples.forms)).strings()
    targets = respelt(Spans.of(examples.targets)).strings()
    tags = tag_keys(examples.tags, len(forms)).tolist()
    entries = zip(forms, map(str.strip, targets), *tags, strict=True)
    counts = Counts()
    times: Iterable[Any] = examples.times or repeat(1)
    for entry, count in zip(entries, times, strict=False):
        if entry[1]:
            counts[entry] += count
    return counts


def _worth_learning(counts: Counts) -> tuple[Counts, set[Pair]]:
    """Return the examples that `accounted_for` accepts, and the pairs among them that follow a rule."""
    pairs: Counter[Pair] = Counter()
    for key, count in counts.items():
        pairs[key[:2]] += count
    regular, irregular = accounted_for(pairs)
    learnt = regular | irregular
    counts = Counts({key: count for key, count in counts.items() if key[:2] in learnt})
    # With a count of 0, another casing is listed but outvotes nothing that was seen.
    irregular_examples = Counts({key: 0 for key in counts if key[:2] in irregular})
    counts.update(_in_each_case(irregular_examples))
    return counts or Counts({("_", "_", 0, 0): 1}), regular


def _in_each_case(counts: Counts) -> Counts:
    """Return each example in lower case, with a capital and in capitals.

    No edit makes `mouse`, so `Mice` must be listed as well as `mice`.
    """
    return Counts(
        {
            (case(form), case(target) if "\t" in target else target, *tags): count
            for (form, target, *tags), count in counts.items()
            for case in (str.lower, str.capitalize, str.upper)
        }
    )


def _tagged(counts: Counts, dotless: bool) -> tuple[TaggedForms, TaggedForms]:
    """Return the examples' forms and their targets, each with the examples' tags."""
    tags = np.array([key[2:] for key in counts], np.uint64).reshape(-1, 2).T
    forms, targets = (Spans.of([key[side] for key in counts]) for side in (0, 1))
    return TaggedForms.of(forms, tags, dotless), TaggedForms.of(targets, tags, dotless)


def _entries(listed: Counts, dotless: bool) -> Entries:
    """Return a lexicon that gives each key its commonest target.

    An entry is left out if a key with fewer tags gives the same target already.
    """
    if not listed:
        return {}
    words, answers = _tagged(listed, dotless)
    counts = np.array([*listed.values()])
    targets, numbers = answers.forms.distinct()
    forms = words.forms.keys()
    overall = np.bincount(numbers, counts)[numbers]  # A target's total count breaks ties.
    given = np.full(len(forms), -1)  # The target that the entries so far give each example.
    keys, entries = [], []
    for level, level_keys in enumerate(lexicon_keys(forms, words.tags)):
        distinct, groups = np.unique(level_keys, return_inverse=True)
        _, pairs = np.unique(groups * len(targets) + numbers, return_inverse=True)
        votes = np.bincount(pairs, counts)[pairs]
        best = best_of_groups(groups, votes, overall)[groups]
        needed = numbers[best] != given
        if level == 0:
            needed = (votes[best] >= _SURE_COUNT) & (forms == words.lowered().keys())
        given[needed] = numbers[best[needed]]
        kept, examples = np.unique(groups[needed], return_index=True)
        keys.append(distinct[kept])
        entries.append(given[needed][examples])
    chosen = targets.take(np.concatenate(entries)).strings()
    return dict(zip(np.concatenate(keys).tolist(), chosen, strict=True))
