"""Turn words into rows of the embedding table, without a Python loop over the words."""

import unicodedata
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property

import numpy as np
from jaxtyping import Int, Int32, UInt32

from swiftjax.support.spans import Spans

UNKNOWN = 0
"""In each feature's part of the table, the row for values that are not in the vocabulary."""


class _Views:
    """The forms of some words that features are cut from."""

    def __init__(self, words: Spans) -> None:
        self.form = words

    @cached_property
    def lower(self) -> Spans:
        return replace(self.form, codes=_translate(self.form.codes, _lower))

    @cached_property
    def shape(self) -> Spans:
        """`McCoy-99` becomes `XxXx-d`: classes of characters, without repeats."""
        classes, starts = _translate(self.form.codes, _character_class), self.form.starts
        keep = np.ones(len(classes) + 1, bool)
        keep[1:-1] = classes[1:] != classes[:-1]
        keep[starts] = True
        kept_before = np.cumsum(keep) - keep
        return Spans(classes[keep[:-1]], kept_before[starts], kept_before[self.form.ends])

    def feature(self, name: str) -> Spans:
        if name.startswith("prefix"):
            return self.lower.prefixes(int(name.removeprefix("prefix")))
        if name.startswith("suffix"):
            return self.lower.suffixes(int(name.removeprefix("suffix")))
        return getattr(self, name)


@cache
def _lower(character: str) -> str:
    return character.lower()[0]  # Turkish İ gains a combining dot, which we drop.


@cache
def _character_class(character: str) -> str:
    category = unicodedata.category(character)
    if category[0] in "LM":
        return "X" if category in ("Lu", "Lt") else "x"
    return "d" if category[0] == "N" else character


def _translate(
    codes: UInt32[np.ndarray, " characters"], rule: Callable[[str], str]
) -> UInt32[np.ndarray, " characters"]:
    table = np.zeros(codes.max(initial=0) + 1, np.uint32)
    table[codes] = 1
    present = np.flatnonzero(table)
    table[present] = [ord(rule(chr(code))) for code in present.tolist()]
    return table[codes]


def feature_values(name: str, words: Sequence[str]) -> list[str]:
    """Return one feature of each word as text."""
    return _Views(Spans.of(words)).feature(name).strings()


def count_values(name: str, word_counts: Mapping[str, int]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for value, count in zip(
        feature_values(name, list(word_counts)), word_counts.values(), strict=True
    ):
        counts[value] += count
    return counts


class _Index:
    """Finds strings in a list by their hashes. Places count from 1, after UNKNOWN."""

    def __init__(self, values: Sequence[str]) -> None:
        # The largest key closes the list, so that every search lands on an entry.
        keys = np.append(Spans.of(values).keys(), np.uint64(2**64 - 1))
        order = np.argsort(keys)
        self._keys, self._places = keys[order], np.where(order < len(values), order + 1, UNKNOWN)

    def find(self, strings: Spans) -> Int32[np.ndarray, " strings"]:
        keys = strings.keys()
        nearest = np.searchsorted(self._keys, keys)
        return np.where(self._keys[nearest] == keys, self._places[nearest], UNKNOWN)


class Featurizer:
    """Looks up each feature of each word. The first feature stands for the whole word."""

    def __init__(
        self, values: Mapping[str, Sequence[str]], pretrained: Sequence[str] | None
    ) -> None:
        """`pretrained` lists the words that have only a pretrained vector, if vectors were used."""
        first, *others = values
        self._has_vectors = pretrained is not None
        self._indexes = {first: _Index([*values[first], *(pretrained or ())])}
        self._indexes |= {name: _Index(values[name]) for name in others}

    def __call__(self, words: Spans) -> Int32[np.ndarray, "words features"]:
        types, places = words.distinct()
        views = _Views(types)
        columns = [index.find(views.feature(name)) for name, index in self._indexes.items()]
        if self._has_vectors:
            lower_case = next(iter(self._indexes.values())).find(views.lower)
            columns[0] = np.where(columns[0] == UNKNOWN, lower_case, columns[0])
        return np.stack(columns, axis=1).astype(np.int32).take(places, axis=0)

    def slots(
        self, words: Spans, lengths: Int[np.ndarray, " sentences"]
    ) -> tuple[Int32[np.ndarray, "slots features"], Int[np.ndarray, " sentences"]]:
        """Return the features of all the slots, and how many each sentence has: one a word."""
        return self(words), lengths
