"""Turn words into rows of the embedding table, without a Python loop over the words."""

import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

import numpy as np
from jaxtyping import Int, Int32, UInt64

from swiftjax.errors import SwiftjaxError
from swiftjax.features.registry import FEATURES, Cut
from swiftjax.support.characters import CharacterTable
from swiftjax.support.spans import Spans, distinct_keys
from swiftjax.support.typography import typewritten

UNKNOWN = 0
"""In each feature's part of the table, the row for values that are not in the vocabulary."""


_SCRAMBLE = np.uint64(0xD6E8FEB86659FD93)

Given = Mapping[str, Spans]
"""Columns of the input, with a value for each word."""
NOTHING_GIVEN: Given = MappingProxyType({})


class Slots(NamedTuple):
    """What an encoder reads, for sentences laid end to end. A sentence's words take its first slots."""

    features: Int32[np.ndarray, "distinct features"]
    places: Int[np.ndarray, " slots"]
    """Each slot's row of `features`."""
    widths: Int[np.ndarray, " sentences"]


def _character_class(character: str) -> str:
    category = unicodedata.category(character)
    if category[0] in "LM":
        return "X" if category in ("Lu", "Lt") else "x"
    return "d" if category[0] == "N" else character


# Turkish İ gains a combining dot in lower case, which we drop.
lower_codes = CharacterTable(lambda character: ord(character.lower()[0]), np.uint32)
_class_codes = CharacterTable(lambda character: ord(_character_class(character)), np.uint32)


def _spelled(spelling: str, words: Spans, given: Given) -> Spans:
    codes, starts, ends = words.codes, words.starts, words.ends
    if spelling in given or spelling == "form":
        return given.get(spelling, words)
    if spelling == "lower":
        return Spans(lower_codes(codes), starts, ends)
    classes = _class_codes(codes)
    if spelling == "classes":
        return Spans(classes, starts, ends)
    # A shape has no repeats, so that `McCoy-99` becomes `XxXx-d`.
    keep = np.ones(len(codes) + 1, bool)
    keep[1:-1] = classes[1:] != classes[:-1]
    keep[starts] = True
    places = np.cumsum(keep) - keep
    return Spans(classes[keep[:-1]], places[starts], places[ends])


def _called(name: str, words: Spans) -> Spans:
    values = [*map(FEATURES[name], words.strings())]  # type: ignore[arg-type]
    if others := [value for value in values if not isinstance(value, str)]:
        raise SwiftjaxError(f"the feature {name} gave {others[0]!r}, which is not a string")
    return Spans.of(values)


def _features(names: Sequence[str], words: Spans, given: Given = NOTHING_GIVEN) -> Spans:
    """Return one feature of every word, then the next, as spans of a single array."""
    codes: list[np.ndarray] = []
    spellings: dict[object, tuple[np.ndarray, np.ndarray]] = {}

    def span(name: str) -> tuple[np.ndarray, np.ndarray]:
        feature = FEATURES[name]
        key, size = (
            (feature.spelling, feature.size) if isinstance(feature, Cut) else (f"{name}()", 0)
        )
        if key not in spellings:
            new = _spelled(key, words, given) if isinstance(feature, Cut) else _called(name, words)
            shift = sum(map(len, codes))
            spellings[key] = new.starts + shift, new.ends + shift
            codes.append(new.codes)
        starts, ends = spellings[key]
        if size < 0:
            return np.maximum(starts, ends + size), ends
        return starts, np.minimum(ends, starts + size) if size else ends

    starts, ends = map(np.concatenate, zip(*map(span, names), strict=True))
    return Spans(np.concatenate(codes), starts, ends)


def feature_values(name: str, words: Sequence[str]) -> list[str]:
    """Return one feature of each word as text."""
    return _features([name], Spans.of(words)).strings()


def count_values(name: str, word_counts: Mapping[str, int]) -> Counter[str]:
    return recounted(word_counts, feature_values(name, list(word_counts)))


def recounted(counts: Mapping[str, int], new_keys: Sequence[str]) -> Counter[str]:
    totals: Counter[str] = Counter()
    for key, count in zip(new_keys, counts.values(), strict=True):
        totals[key] += count
    return totals


class _Index:
    """Finds keys in a hash table, a whole array of them at each probe."""

    def __init__(self, keys: UInt64[np.ndarray, " n"], values: Int[np.ndarray, " n"]) -> None:
        self._shift = np.uint64(62 - len(keys).bit_length())
        homes = self._homes(keys)
        # In order of their homes, each key takes the first free place from its own on.
        order, rank = np.argsort(homes, kind="stable"), np.arange(len(keys))
        places = np.maximum.accumulate(homes[order] - rank) + rank
        size = 2 ** (64 - int(self._shift)) + len(keys)
        self._keys, self._values = np.zeros(size, np.uint64), np.full(size, UNKNOWN, np.int32)
        self._keys[places], self._values[places] = keys[order], values[order]

    def _homes(self, keys: UInt64[np.ndarray, " n"]) -> Int[np.ndarray, " n"]:
        return (keys * _SCRAMBLE >> self._shift).view(np.intp)

    def find(self, keys: UInt64[np.ndarray, " n"]) -> Int32[np.ndarray, " n"]:
        places = self._homes(keys)
        found = self._values[places]
        waiting = np.flatnonzero((self._keys[places] != keys) & (found != UNKNOWN))
        while len(waiting):
            places[waiting] = at = places[waiting] + 1
            found[waiting] = values = self._values[at]
            waiting = waiting[(self._keys[at] != keys[waiting]) & (values != UNKNOWN)]
        return found


class Featurizer:
    """Looks up each feature of each word. The first feature stands for the whole word."""

    def __init__(
        self,
        values: Mapping[str, Sequence[str]],
        pretrained: Sequence[str] | None,
        plain_quotes: bool = False,
    ) -> None:
        """`pretrained` lists the words that have only a pretrained vector, if vectors were used."""
        self._plain_quotes = plain_quotes
        first, *others = values.values()
        lists = [[*first, *(pretrained or ())], *others]
        # With vectors, a word that is unknown as it stands is looked for in lower case.
        self._has_vectors = pretrained is not None
        self._names = [*values, *["lower"] * self._has_vectors]
        self._salts = np.arange(len(self._names), dtype=np.uint64)[:, None] % len(lists)
        keys = [
            Spans.of(known).keys() + salt for known, salt in zip(lists, self._salts, strict=False)
        ]
        rows = [np.arange(len(known)) + UNKNOWN + 1 for known in lists]
        self._index = _Index(np.concatenate(keys), np.concatenate(rows))

    def __call__(
        self, words: Spans, given: Given = NOTHING_GIVEN
    ) -> Int32[np.ndarray, "words features"]:
        words = typewritten(words) if self._plain_quotes else words
        keys = _features(self._names, words, given).keys()
        keys = keys.reshape(len(self._names), -1) + self._salts
        found = self._index.find(keys.ravel()).reshape(keys.shape)
        if self._has_vectors:
            found, lower_case = found[:-1], found[-1]
            found[0] = np.where(found[0] == UNKNOWN, lower_case, found[0])
        return np.ascontiguousarray(found.T)

    def slots(
        self, words: Spans, lengths: Int[np.ndarray, " sentences"], given: Given = NOTHING_GIVEN
    ) -> Slots:
        """A word has one slot."""
        if not given:
            distinct, places = words.fewer()
            return Slots(self(distinct), places, lengths)
        keys = words.keys()
        for column in given.values():
            keys = (keys ^ keys >> np.uint64(32)) * _SCRAMBLE + column.keys()
        some, places = distinct_keys(keys)
        given = {name: column.take(some).packed() for name, column in given.items()}
        return Slots(self(words.take(some).packed(), given), places, lengths)
