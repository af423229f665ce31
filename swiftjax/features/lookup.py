"""Turn words into rows of the embedding table, without a Python loop over the words.

Each value of a feature, such as the suffix `ing`, is hashed to a 64-bit key. The keys of a whole
batch are then looked up at once in a hash table made of NumPy arrays.
"""

import unicodedata
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from itertools import accumulate
from types import MappingProxyType
from typing import NamedTuple

import numpy as np
from jaxtyping import Int, Int32, UInt64

from swiftjax.errors import SwiftjaxError
from swiftjax.features.emoji import EMOTICON, with_emoticons
from swiftjax.features.registry import FEATURES, Cut
from swiftjax.support.characters import CharacterTable
from swiftjax.support.spans import Spans, distinct_keys
from swiftjax.support.typography import typewritten

UNKNOWN = 0
"""The number that each feature gives to the values that are not in the vocabulary."""


_SCRAMBLE = np.uint64(0xD6E8FEB86659FD93)
"""An odd multiplier that mixes a key's bits."""

_ANY_LENGTH = 2**30

Given = Mapping[str, Spans]
"""Columns of the input that a model reads as features, such as UPOS, with a value for each word."""
NOTHING_GIVEN: Given = MappingProxyType({})


class Slots(NamedTuple):
    """The network's input for sentences laid end to end, before they are packed into rows.

    A slot is one position of that input. It holds a word or, with a pretrained encoder, a subword
    or a special token. The encoder leaves the vectors of a sentence's words in its first slots.
    """

    features: Int32[np.ndarray, "distinct features"]
    places: Int[np.ndarray, " slots"]
    """Each slot's row of `features`."""
    widths: Int[np.ndarray, " sentences"]
    """The number of slots in each sentence."""


def _character_class(character: str) -> str:
    """Return `X` for a capital, `x` for another letter or a mark, `d` for a number, or else itself."""
    category = unicodedata.category(character)
    if category[0] in "LM":
        return "X" if category in ("Lu", "Lt") else "x"
    return "d" if category[0] == "N" else character


# Turkish İ gains a combining dot in lower case, which we drop.
lower_codes = CharacterTable(lambda character: ord(character.lower()[0]), np.uint32)
_class_codes = CharacterTable(lambda character: ord(_character_class(character)), np.uint32)


def _spelled(spelling: str, words: Spans, given: Given) -> Spans:
    """Return the words in one of the spellings that `Cut.spelling` names."""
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
    places = keep.cumsum() - keep
    return Spans(classes[keep[:-1]], places[starts], places[ends])


def _called(name: str, feature: Callable[[str], str], words: Spans, _: Given) -> Spans:
    """Apply a user's feature function to each word."""
    values = [*map(feature, words.strings())]
    if others := [value for value in values if not isinstance(value, str)]:
        raise SwiftjaxError(f"the feature {name} gave {others[0]!r}, which is not a string")
    return Spans.of(values)


class _FeatureValues:
    """Computes some features of many words. Each is cut from a spelling, which several may share."""

    def __init__(self, names: Sequence[str]) -> None:
        self._spellers: dict[str, Callable[[Spans, Given], Spans]] = {}
        spellings, sizes = [], []
        for name in names:
            feature = FEATURES[name]
            if isinstance(feature, Cut):
                spelling, size = feature.spelling, feature.size
                self._spellers[spelling] = partial(_spelled, spelling)
            else:
                spelling, size = f"{name}()", 0
                self._spellers[spelling] = partial(_called, name, feature)
            spellings.append(list(self._spellers).index(spelling))
            sizes.append(size)
        self._spellings = np.array(spellings)
        cuts = np.array(sizes)[:, None]
        self._most_from_start = np.where(cuts > 0, cuts, _ANY_LENGTH)
        self._most_from_end = np.where(cuts < 0, -cuts, _ANY_LENGTH)

    def __call__(self, words: Spans, given: Given = NOTHING_GIVEN) -> Spans:
        """Return the values, with starts and ends of shape [features, words]."""
        spelt = [spell(words, given) for spell in self._spellers.values()]
        shifts = accumulate((len(one.codes) for one in spelt), initial=0)
        bounds = [(one.starts + at, one.ends + at) for one, at in zip(spelt, shifts, strict=False)]
        starts, ends = np.array(bounds)[self._spellings].swapaxes(0, 1)
        return Spans(
            np.concatenate([one.codes for one in spelt]),
            np.maximum(starts, ends - self._most_from_end),
            np.minimum(ends, starts + self._most_from_start),
        )


def feature_values(name: str, words: Sequence[str]) -> list[str]:
    """Return one feature of each word as text."""
    values = _FeatureValues([name])(Spans.of(words))
    return Spans(values.codes, values.starts[0], values.ends[0]).strings()


def count_values(name: str, word_counts: Mapping[str, int]) -> Counter[str]:
    """Count the values of one feature, given the count of each word."""
    return recounted(word_counts, feature_values(name, list(word_counts)))


def recounted(counts: Mapping[str, int], new_keys: Sequence[str]) -> Counter[str]:
    """Return the counts under new keys, one for each old key, adding up those that then coincide."""
    totals: Counter[str] = Counter()
    for key, count in zip(new_keys, counts.values(), strict=True):
        totals[key] += count
    return totals


class _HashTable:
    """A read-only hash table with linear probing, which looks up a whole array of keys at once.

    A key's home is the place where probing for it starts. An empty place has the value UNKNOWN.
    """

    def __init__(self, keys: UInt64[np.ndarray, " n"], values: Int[np.ndarray, " n"]) -> None:
        self._shift = np.uint64(62 - len(keys).bit_length())
        homes = self._homes(keys)
        # In order of their homes, each key takes the first free place from its own on.
        order = np.argsort(homes, kind="stable")
        rank = np.arange(len(keys))
        places = np.maximum.accumulate(homes[order] - rank) + rank
        size = 2 ** (64 - int(self._shift)) + len(keys)
        self._keys = np.zeros(size, np.uint64)
        self._values = np.full(size, UNKNOWN, np.int32)
        self._keys[places], self._values[places] = keys[order], values[order]

    def _homes(self, keys: UInt64[np.ndarray, " n"]) -> Int[np.ndarray, " n"]:
        return (keys * _SCRAMBLE >> self._shift).view(np.intp)

    def find(self, keys: UInt64[np.ndarray, " n"]) -> Int32[np.ndarray, " n"]:
        """Return each key's value, or UNKNOWN."""
        places = self._homes(keys)
        found = self._values[places]
        waiting = ((self._keys[places] != keys) & (found != UNKNOWN)).nonzero()[0]
        while len(waiting):
            places[waiting] = at = places[waiting] + 1
            found[waiting] = values = self._values[at]
            waiting = waiting[(self._keys[at] != keys[waiting]) & (values != UNKNOWN)]
        return found


class Featurizer:
    """Maps words to the numbers of their features' values. The first feature is the whole word."""

    def __init__(
        self,
        values: Mapping[str, Sequence[str]],
        pretrained: Sequence[str] | None,
        plain_quotes: bool = False,
    ) -> None:
        """Index `values`, which lists each feature's known values.

        `pretrained` lists the words that have only a pretrained vector, or is None if no vectors
        were used. With `plain_quotes`, all shapes of a quote, an apostrophe or a hyphen are looked
        up as one.
        """
        self._plain_quotes = plain_quotes
        first, *others = values.values()
        self._knows_emoticon = EMOTICON in first
        lists = [[*first, *(pretrained or ())], *others]
        # With vectors, a word that is unknown as it stands is looked for in lower case.
        self._has_vectors = pretrained is not None
        self._names = [*values, "lower"] if self._has_vectors else [*values]
        # All features share one table, so each adds its own number to its keys. The extra `lower`
        # wraps round to the first feature's number.
        self._salts = np.arange(len(self._names), dtype=np.uint64)[:, None] % len(lists)
        keys = [
            Spans.of(known).keys() + salt for known, salt in zip(lists, self._salts, strict=False)
        ]
        rows = [np.arange(len(known)) + UNKNOWN + 1 for known in lists]
        self._index = _HashTable(np.concatenate(keys), np.concatenate(rows))

    @cached_property
    def _values_of(self) -> _FeatureValues:
        return _FeatureValues(self._names)

    def __call__(
        self, words: Spans, given: Given = NOTHING_GIVEN
    ) -> Int32[np.ndarray, "words features"]:
        """Return the number of each feature's value for each word, or UNKNOWN."""
        words = typewritten(words) if self._plain_quotes else words
        words = with_emoticons(words) if self._knows_emoticon else words
        keys = self._values_of(words, given).keys() + self._salts
        found = self._index.find(keys.ravel()).reshape(keys.shape)
        if self._has_vectors:
            found, lower_case = found[:-1], found[-1]
            found[0] = np.where(found[0] == UNKNOWN, lower_case, found[0])
        return np.ascontiguousarray(found.T)

    def slots(
        self, words: Spans, lengths: Int[np.ndarray, " sentences"], given: Given = NOTHING_GIVEN
    ) -> Slots:
        """Return the network's input, with one slot per word. Repeated words share their features."""
        if not given:
            distinct, places = words.fewer()
            return Slots(self(distinct), places, lengths)
        keys = words.keys()
        for column in given.values():
            keys = (keys ^ keys >> np.uint64(32)) * _SCRAMBLE + column.keys()
        examples, places = distinct_keys(keys)
        given = {name: column.take(examples).packed() for name, column in given.items()}
        return Slots(self(words.take(examples).packed(), given), places, lengths)
