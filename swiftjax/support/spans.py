"""Many strings as slices of one array, so that NumPy can work on all of them at once."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from jaxtyping import Int, Integer, Shaped, UInt32, UInt64

_BASE = 0x9E3779B97F4A7C15  # Odd, so it has an inverse modulo 2**64.
"""The base of the polynomial hash in `Spans.keys`."""
_INVERSE = pow(_BASE, -1, 2**64)
_FEW_STRINGS = 128
"""Up to this many strings, finding the distinct ones or joining them takes longer than it saves."""
_MOST_KEPT_POWERS = 2**21
_LONGEST_POLYNOMIAL = 128
"""The longest string that gets the polynomial hash. Longer ones get BLAKE2.

Patterns such as the Thue-Morse sequence make longer strings collide, whatever the base.
"""


def ranges(
    starts: Int[np.ndarray, " n"], lengths: Int[np.ndarray, " n"], step: int = 1
) -> Int[np.ndarray, " total"]:
    """Concatenate one range for each start and length: `ranges([5, 0], [2, 3])` is [5, 6, 0, 1, 2]."""
    if len(starts) == 1:  # A single sentence's latency depends on the number of NumPy calls.
        return np.arange(starts[0], starts[0] + lengths[0] * step, step, dtype=np.intp)
    if len(starts) <= _FEW_STRINGS and step == 1:  # Fewer calls, but more work for each number.
        shifts = (starts - offsets(lengths)).repeat(lengths)
        return np.arange(len(shifts)) + shifts
    if not lengths.all():
        used = lengths.nonzero()
        starts, lengths = starts[used], lengths[used]
    ends = lengths.cumsum()
    jumps = np.full(ends[-1] if len(ends) else 0, step, np.intp)
    jumps[:1] = starts[:1]
    jumps[ends[:-1]] = starts[1:] - (starts + (lengths - 1) * step)[:-1]
    return jumps.cumsum(out=jumps)


def offsets(lengths: Int[np.ndarray, " n"]) -> Int[np.ndarray, " n"]:
    """Return where each piece starts when pieces of these lengths are laid end to end."""
    return lengths.cumsum() - lengths


def gaps_to(starts: Int[np.ndarray, " n"], end: int) -> Int[np.ndarray, " n"]:
    """Return the lengths of consecutive pieces, given their starts and where the last one ends.

    It is `np.diff` with less overhead for each call.
    """
    return np.concatenate([starts[1:], [end]])[: len(starts)] - starts


def rolled(values: Shaped[np.ndarray, " n"], shift: int) -> Shaped[np.ndarray, " n"]:
    """Return `np.roll(values, shift)` for a shift of 1 or -1, with less overhead for each call."""
    return np.concatenate([values[-shift:], values[:-shift]])


def distinct_keys(keys: Integer[np.ndarray, " n"]) -> tuple[np.ndarray, Int[np.ndarray, " n"]]:
    """Return the index of one occurrence of each distinct key, and each key's place among those.

    These are the index and the inverse of `np.unique`, found faster. The occurrence may not be the
    first.
    """
    order = keys.argsort()
    ordered = keys[order]
    is_new = np.ones(len(keys), bool)
    numbers = np.empty(len(keys), np.intp)
    np.not_equal(ordered[1:], ordered[:-1], out=is_new[1:])
    numbers[order] = is_new.cumsum() - 1
    return order[is_new], numbers


def code_points(text: str) -> UInt32[np.ndarray, " characters"]:
    """Return a string's Unicode code points, lone surrogates included."""
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<u4")


def as_text(codes: UInt32[np.ndarray, " characters"]) -> str:
    """Return the string that has these code points."""
    return codes.astype("<u4", copy=False).tobytes().decode("utf-32-le", "surrogatepass")


@dataclass(frozen=True)
class Spans:
    """A list of strings as slices of one array of code points: string i is
    codes[starts[i]:ends[i]].

    The slices may overlap, repeat, or leave code points out.
    """

    codes: UInt32[np.ndarray, " characters"]
    starts: Int[np.ndarray, " strings"]
    ends: Int[np.ndarray, " strings"]

    @classmethod
    def of(cls, strings: Sequence[str]) -> Self:
        """Lay Python strings end to end in a new array."""
        lengths = np.fromiter(map(len, strings), np.intp, len(strings))
        starts = offsets(lengths)
        return cls(code_points("".join(strings)), starts, starts + lengths)

    @classmethod
    def ended_by_tabs(cls, text: str) -> Self:
        """Split a text in which a tab follows every string."""
        codes = code_points(text)
        ends = np.flatnonzero(codes == ord("\t"))
        return cls(codes, np.concatenate([[0], ends + 1])[:-1], ends)

    def __len__(self) -> int:
        return len(self.starts)

    def text(self) -> str:
        """Return all of `codes` as one string, including what lies outside the slices."""
        return as_text(self.codes)

    def strings(self) -> list[str]:
        """Return the slices as Python strings."""
        if len(self) > _FEW_STRINGS and len(self.codes):
            # Joining them with tabs and splitting that is several times as fast as slicing.
            sizes = self.ends - self.starts + 1
            joined = self.codes.take(ranges(self.starts, sizes), mode="clip")
            joined[sizes.cumsum() - 1] = ord("\t")
            strings = as_text(joined[:-1]).split("\t")
            if len(strings) == len(self):  # Otherwise one of them holds a tab.
                return strings
        text = self.text()
        return [text[a:b] for a, b in zip(self.starts.tolist(), self.ends.tolist(), strict=True)]

    def take(self, places: Int[np.ndarray, " taken"] | slice) -> Self:
        """Return the strings at these indices, sharing `codes`."""
        return type(self)(self.codes, self.starts[places], self.ends[places])

    def replaced(self, places: Int[np.ndarray, " n"], new: "Spans") -> "Spans":
        """Return a copy in which the strings at these indices are those of `new`."""
        starts, ends = self.starts.copy(), self.ends.copy()
        starts[places] = new.starts + len(self.codes)
        ends[places] = new.ends + len(self.codes)
        return Spans(np.concatenate([self.codes, new.codes]), starts, ends)

    def packed(self) -> "Spans":
        """Return the same strings end to end in a new array that holds nothing else."""
        lengths = self.ends - self.starts
        starts = offsets(lengths)
        return Spans(self.codes[ranges(self.starts, lengths)], starts, starts + lengths)

    def keys(self) -> UInt64[np.ndarray, " strings"]:
        """Return a 64-bit hash of each string.

        It is a polynomial hash, so one running sum over `codes` serves all the strings.
        """
        size = len(self.codes) + 1
        powers, inverses = _powers(size)
        sums = np.zeros(size, np.uint64)
        ((self.codes + 1) * powers[1:size]).cumsum(out=sums[1:])
        keys = (sums[self.ends] - sums[self.starts]) * inverses[self.starts]
        if size > _LONGEST_POLYNOMIAL:
            for long in (
                (self.ends - self.starts > _LONGEST_POLYNOMIAL).ravel().nonzero()[0].tolist()
            ):
                codes = self.codes[self.starts.flat[long] : self.ends.flat[long]].astype("<u4")
                keys.flat[long] = int.from_bytes(
                    hashlib.blake2b(codes.data, digest_size=8).digest()
                )
        return keys

    def short_keys(self) -> UInt32[np.ndarray, " strings"]:
        """Return a 32-bit hash of each string, for a list that is saved without its words."""
        return (self.keys() * np.uint64(_BASE) >> np.uint64(32)).astype(np.uint32)

    def distinct(self) -> tuple["Spans", Int[np.ndarray, " strings"]]:
        """Return the distinct strings, laid end to end, and each string's place among them."""
        examples, places = distinct_keys(self.keys())
        return self.take(examples).packed(), places

    def fewer(self) -> tuple["Spans", Int[np.ndarray, " strings"]]:
        """Return what `distinct` does or, for a few strings, all of them with their own indices."""
        return self.distinct() if len(self) > _FEW_STRINGS else (self, np.arange(len(self)))


_known_powers: tuple[np.ndarray, ...] = (np.empty(0, np.uint64),) * 2


def _powers(count: int) -> tuple[UInt64[np.ndarray, " powers"], ...]:
    """Return at least the powers 1 to `count` of the hash's base and of its inverse, modulo 2**64."""
    global _known_powers
    powers = _known_powers
    if len(powers[0]) < count:
        size = 1 << count.bit_length()
        powers = tuple(np.full(size, base, np.uint64).cumprod() for base in (_BASE, _INVERSE))
        if size <= _MOST_KEPT_POWERS:
            _known_powers = powers
    return powers
