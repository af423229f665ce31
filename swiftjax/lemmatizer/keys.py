"""The 64-bit hash keys of forms and tags, and the lexicon that maps such keys to strings.

Saved lemmatizers hold these keys, so a change to any of them is a change of file format.
"""

from collections.abc import Mapping
from functools import cache
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Int, Integer, Shaped, UInt8, UInt32, UInt64

from swiftjax.support.spans import Spans, code_points

MIX = np.uint64(0xD6E8FEB86659FD93)
"""An odd multiplier that scrambles a key before another is added to it."""
SALTS = np.cumprod(np.full((32, 1), MIX), axis=0)
"""Constants that are added to keys, or multiplied with them, to keep different kinds apart."""

_CASED_CODES = 0x2D30
"""How many code points have their case mapped. They reach as far as Coptic and Georgian."""


class TaggedForms(NamedTuple):
    """Forms with their tags, as the features read them."""

    forms: Spans
    lower: UInt32[np.ndarray, " characters"]
    """The forms' codes in lower case."""
    tags: UInt64[np.ndarray, "2 words"]
    """As `tag_keys` returns them."""

    @classmethod
    def of(cls, forms: Spans, tags: UInt64[np.ndarray, "2 words"], dotless: bool) -> Self:
        return cls(forms, in_both_cases(forms.codes, dotless)[0], tags)

    def take(self, places: Int[np.ndarray, " taken"]) -> "TaggedForms":
        return TaggedForms(self.forms.take(places), self.lower, self.tags[:, places])

    def lowered(self) -> Spans:
        return Spans(self.lower, self.forms.starts, self.forms.ends)


def tag_keys(
    tags: Mapping[str, Int[np.ndarray, " words"]], count: int
) -> UInt64[np.ndarray, "2 words"]:
    """Return a key for each word's UPOS, and one for all its tags."""
    keys = np.zeros((3, count), np.uint64)
    for row, name in enumerate(("upos", "xpos", "feats")):
        if name in tags:
            keys[row] = tags[name]
    keys *= SALTS[-3:]
    keys[1] += keys[0] + keys[2]
    return keys[:2]


def lexicon_keys(
    forms: UInt64[np.ndarray, " words"], tags: UInt64[np.ndarray, "2 words"]
) -> UInt64[np.ndarray, "3 words"]:
    """Return the keys of each form alone, with its UPOS, and with all its tags."""
    return np.concatenate([forms[None], forms + tags + SALTS[:2]])


def find(
    ordered: Integer[np.ndarray, " n"], keys: Integer[np.ndarray, "*keys"]
) -> tuple[Int[np.ndarray, "*keys"], Bool[np.ndarray, "*keys"]]:
    """Return each key's first place in a sorted array, and whether it is really there."""
    places = ordered[:-1].searchsorted(keys)
    return places, ordered[places] == keys


@cache
def _case_shifts(dotless: bool) -> UInt32[np.ndarray, "2 codes"]:
    """Return what must be added to each code point to make it lower case, and upper case."""
    letters = list(map(chr, range(_CASED_CODES)))
    lower = [letter.lower()[0] for letter in letters]
    upper = [letter.upper() if len(letter.upper()) == 1 else letter for letter in letters]
    if dotless:
        lower[ord("I")] = "ı"
        upper[ord("i")] = "İ"
    return code_points("".join(lower + upper)).reshape(2, -1) - np.arange(
        _CASED_CODES, dtype=np.uint32
    )


def in_both_cases(codes: UInt32[np.ndarray, " n"], dotless: bool) -> UInt32[np.ndarray, "2 n"]:
    """Return lower case and upper case. `dotless` pairs I with ı and İ with i, as Turkish does."""
    return codes + _case_shifts(dotless).take(codes, axis=1, mode="clip")


def pack(strings: list[str]) -> UInt8[np.ndarray, " bytes"]:
    """Return strings as one array of UTF-8. Each ends with a byte that UTF-8 never uses."""
    ended = (string.encode("utf-8", "surrogatepass") + b"\xff" for string in strings)
    return np.frombuffer(b"".join(ended), np.uint8)


def unpack_strings(packed: UInt8[np.ndarray, " bytes"]) -> list[str]:
    """Return the strings that `pack` was given."""
    pieces = packed.tobytes().split(b"\xff")[:-1]
    return [piece.decode("utf-8", "surrogatepass") for piece in pieces]


def unpack(packed: UInt8[np.ndarray, " bytes"]) -> Spans:
    """Return the strings that `pack` was given, as spans."""
    return Spans.of(unpack_strings(packed))


class KeySet:
    """A large sorted set of 32-bit hashes, for queries most of which are not in it."""

    _BITS = 22

    def __init__(self, ordered: UInt32[np.ndarray, " n"]) -> None:
        self._ordered = ordered
        # A binary search misses the cache a dozen times. This table rules most keys out with one miss.
        self._has_prefix = np.zeros(2**self._BITS, bool)
        self._has_prefix[ordered >> (32 - self._BITS)] = True

    def contains(self, keys: UInt32[np.ndarray, "*keys"]) -> Bool[np.ndarray, "*keys"]:
        found = self._has_prefix.take(keys >> (32 - self._BITS))
        found[found] = find(self._ordered, keys[found])[1]
        return found


Entries = dict[int, str]
"""The target of each key in a lexicon."""


def saved_lexicon(entries: Entries) -> dict[str, np.ndarray]:
    """Return the arrays that a `Lexicon` reads. Each distinct target is stored once."""
    entries = entries or {0: ""}  # A search needs a table that is not empty.
    keys = sorted(entries)
    numbers = {target: number for number, target in enumerate(sorted({*entries.values()}))}
    return {
        "targets": pack(list(numbers)),
        "lexicon_keys": np.array(keys, np.uint64),
        "lexicon_targets": np.array([numbers[entries[key]] for key in keys], np.int32),
    }


class Lexicon:
    """A sorted table from keys to targets, in which many words are looked up at once."""

    def __init__(self, saved: Mapping[str, np.ndarray]) -> None:
        self._targets = np.array(unpack_strings(saved["targets"]), object)
        self._keys = saved["lexicon_keys"]
        self._numbers = saved["lexicon_targets"]

    def __call__(
        self, keys: UInt64[np.ndarray, "levels words"]
    ) -> tuple[Shaped[np.ndarray, " words"], Bool[np.ndarray, " words"]]:
        """Return the target of each word's last key that is listed, and whether any is."""
        places, listed = find(self._keys, keys)
        place, is_listed = places[0], listed[0]
        for level in range(1, len(keys)):
            place = np.where(listed[level], places[level], place)
            is_listed = is_listed | listed[level]
        return self._targets[self._numbers[place]], is_listed

    def entries(self) -> Entries:
        return dict(zip(self._keys.tolist(), self._targets[self._numbers].tolist(), strict=True))
