"""Learn a lemmatiser: which forms it lists, and what it adds to an earlier one."""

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
from swiftjax.lemmatizer.keys import TaggedForms, lexicon_keys, tag_keys
from swiftjax.lemmatizer.lexicon import Entries, Lexicon, saved_lexicon
from swiftjax.lemmatizer.model import Lemmatizer, best_of_groups
from swiftjax.lemmatizer.rankings import facts_of, learn_rankings
from swiftjax.lemmatizer.signs import Respelling, signs_of
from swiftjax.storage.models import Model, Parts
from swiftjax.storage.vocabulary import Vocabulary
from swiftjax.support.spans import Spans
from swiftjax.trees.sentence import Sentence

_SURE_COUNT = 5
"""A form in lower case that was seen this often keeps its target under a new UPOS."""
_SAME_LANGUAGE = 0.8
"""The share of new words that a lemmatiser must get right to keep its edits."""
_ADDRESS = re.compile(r"\w@|@\w|://|www\.|\w\?\w")
_PERSONAL = re.compile(_ADDRESS.pattern + r"|\d{4}")
"""Addresses and long numbers are left to the edits, so that a model keeps no list of them."""

Counts = Counter[tuple[Any, ...]]
"""Of a form, its target and its two `tag_keys`."""


class FormsAndTargets(NamedTuple):
    forms: Sequence[str]
    tags: Mapping[str, Int[np.ndarray, " words"]]
    targets: Sequence[str]
    times: Sequence[float] = ()
    """How often each was seen, if not once."""


class Dictionary(NamedTuple):
    """What is known of a language beside its treebank. It is taken on trust."""

    inflections: FormsAndTargets
    """Their `times` are below 1, so that the treebank outvotes them."""
    lemmas: FormsAndTargets
    """The edit that gives one of these forms is favoured."""


def examples_of(words: Mapping[tuple[str, ...], float], vocabulary: Vocabulary) -> FormsAndTargets:
    """Each word is a form, a lemma and a tag for each of the vocabulary's columns."""
    forms, lemmas, *tags = map(list, zip(*words, strict=True))
    numbers = zip(vocabulary.tags, map(numbered, tags, vocabulary.tags.values()), strict=True)
    return FormsAndTargets(
        clean_strings(forms), dict(numbers), clean_strings(lemmas), [*words.values()]
    )


def learn_lemmas(
    trees: Callable[[], Iterable[Sentence]],
    model: Model,
    dictionary: Dictionary | None = None,
) -> Parts:
    """Add to what the model knows of lemmas. A treebank with none gives nothing."""
    vocabulary, parts = model.vocabulary, model.parts
    words = Counter(
        word
        for tree in trees()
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
    lemmas = learn_lemmatizer(examples_of(words, vocabulary), dictionary, parts.get("lemmas"))
    auxiliaries = learn_auxiliaries(trees(), vocabulary, parts.get("auxiliaries"))
    return {"lemmas": lemmas, "auxiliaries": auxiliaries}


def learn_lemmatizer(
    examples: FormsAndTargets,
    dictionary: Dictionary | None = None,
    earlier: Mapping[str, np.ndarray] | None = None,
) -> dict[str, np.ndarray]:
    """Return the arrays for a `Lemmatizer`."""
    signs = earlier["signs"] if earlier else signs_of(examples.targets)
    respelt = Respelling(signs)
    counts, regular = _worth_learning(_counted(examples, respelt))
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
    """A form that was listed changes its target only under the tags that the examples give it.

    The old edits stay unless they fail, as on another language. Doing this twice changes nothing.
    """
    lexicon, dotless = Lexicon(old), bool(old["dotless"][0])
    words, _ = _tagged(listed, dotless)
    keys = lexicon_keys(words.forms.keys(), words.tags)
    unlisted = Counter(dict(compress(listed.items(), ~lexicon(keys)[1])))
    rising = sorted(zip(listed.values(), keys[-1].tolist(), listed, strict=True))
    exact = {key: word[1] for count, key, word in rising if count}
    entries = _entries(unlisted, dotless) | lexicon.entries() | exact

    found = Lemmatizer(old)(Spans.of(examples.forms), examples.tags).strings()
    right = np.average([*map(eq, found, examples.targets)], weights=examples.times or None)
    kept = old if right >= _SAME_LANGUAGE else new
    facts = np.union1d(old["lemma_facts"], new["lemma_facts"])
    return {**kept, "lemma_facts": facts} | saved_lexicon(entries)


def _counted(examples: FormsAndTargets, respelt: Respelling) -> Counts:
    forms, targets = (respelt(Spans.of(side)).strings() for side in examples[:3:2])
    tags = tag_keys(examples.tags, len(forms)).tolist()
    entries = zip(forms, map(str.strip, targets), *tags, strict=True)
    counts = Counts()
    times: Iterable[Any] = examples.times or repeat(1)
    for entry, count in zip(entries, times, strict=False):
        if entry[1]:
            counts[entry] += count
    return counts


def _worth_learning(counts: Counts) -> tuple[Counts, set[Pair]]:
    """Also return the pairs that follow a rule."""
    pairs: Counter[Pair] = Counter()
    for key, count in counts.items():
        pairs[key[:2]] += count
    regular, irregular = accounted_for(pairs)
    learnt = regular | irregular
    counts = Counts({key: count for key, count in counts.items() if key[:2] in learnt})
    counts.update(_in_each_case(Counts({key: 0 for key in counts if key[:2] in irregular})))
    return counts or Counts({("_", "_", 0, 0): 1}), regular


def _in_each_case(counts: Counts) -> Counts:
    """No edit makes `mouse`, so `Mice` is listed too."""
    return Counts(
        {
            (case(form), case(target) if "\t" in target else target, *tags): count
            for (form, target, *tags), count in counts.items()
            for case in (str.lower, str.capitalize, str.upper)
        }
    )


def _tagged(counts: Counts, dotless: bool) -> tuple[TaggedForms, TaggedForms]:
    """Return the forms and the targets."""
    tags = np.array([key[2:] for key in counts], np.uint64).reshape(-1, 2).T
    forms, targets = (Spans.of([key[side] for key in counts]) for side in (0, 1))
    return TaggedForms.of(forms, tags, dotless), TaggedForms.of(targets, tags, dotless)


def _entries(listed: Counts, dotless: bool) -> Entries:
    """Give each key its commonest target, unless a less telling key gives that already."""
    if not listed:
        return {}
    (words, answers), counts = _tagged(listed, dotless), np.array([*listed.values()])
    targets, numbers = answers.forms.distinct()
    forms, overall = words.forms.keys(), np.bincount(numbers, counts)[numbers]
    given, keys, entries = np.full(len(forms), -1), [], []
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
