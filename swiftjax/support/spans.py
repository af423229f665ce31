"""Many strings as slices of one array, so that NumPy can work on all of them at once."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import numpy as np
from jaxtyping import Int, Integer, Shaped, UInt32, UInt64

_BASE = 0x9E3779B97F4A7C15  # Odd, so it has an inverse modulo 2**64.
_INVERSE = pow(_BASE, -1, 2**64)
_FEW_STRINGS = 128
_LONGEST_POLYNOMIAL = 128
"""Patterns such as the Thue-Morse sequence make longer strings collide, whatever the base."""


def ranges(
    starts: Int[np.ndarray, " n"], lengths: Int[np.ndarray, " n"], step: int = 1
) -> Int[np.ndarray, " total"]:
    """Concatenate `length` numbers from `start` on, over all the pairs."""
    if len(starts) == 1:  # As for one sentence, where each of NumPy's calls counts.
        return np.arange(starts[0], starts[0] + lengths[0] * step, step, dtype=np.intp)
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
    """Return the lengths of pieces that start there, without the cost of a call of `np.diff`."""
    return np.concatenate([starts[1:], [end]])[: len(starts)] - starts


def rolled(values: Shaped[np.ndarray, " n"], shift: int) -> Shaped[np.ndarray, " n"]:
    """Like `np.roll` by one place either way, without its cost for each call."""
    return np.concatenate([values[-shift:], values[:-shift]])


def distinct_keys(keys: Integer[np.ndarray, " n"]) -> tuple[np.ndarray, Int[np.ndarray, " n"]]:
    """Return a place of each distinct key, and each key's number. `np.unique` would be slower."""
    order, is_new = keys.argsort(), np.ones(len(keys), bool)
    ordered, numbers = keys[order], np.empty(len(keys), np.intp)
    np.not_equal(ordered[1:], ordered[:-1], out=is_new[1:])
    numbers[order] = is_new.cumsum() - 1
    return order[is_new], numbers


def code_points(text: str) -> UInt32[np.ndarray, " characters"]:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<u4")


def as_text(codes: UInt32[np.ndarray, " characters"]) -> str:
    return codes.astype("<u4", copy=False).tobytes().decode("utf-32-le", "surrogatepass")


@dataclass(frozen=True)
class Spans:
    """String i is codes[starts[i]:ends[i]]."""

    codes: UInt32[np.ndarray, " characters"]
    starts: Int[np.ndarray, " strings"]
    ends: Int[np.ndarray, " strings"]

    @classmethod
    def of(cls, strings: Sequence[str]) -> Self:
        lengths = np.fromiter(map(len, strings), np.intp, len(strings))
        starts = offsets(lengths)
        return cls(code_points("".join(strings)), starts, starts + lengths)

    @classmethod
    def ended_by_tabs(cls, text: str) -> Self:
        codes = code_points(text)
        ends = np.flatnonzero(codes == ord("\t"))
        return cls(codes, np.concatenate([[0], ends + 1])[:-1], ends)

    def __len__(self) -> int:
        return len(self.starts)

    def text(self) -> str:
        return as_text(self.codes)

    def strings(self) -> list[str]:
        text, tabs = self.text(), np.flatnonzero(self.codes == ord("\t"))
        if np.array_equal([self.starts, self.ends], [np.append(0, tabs + 1)[:-1], tabs]):
            return text.split("\t")[:-1]  # Several times as fast.
        return [text[a:b] for a, b in zip(self.starts.tolist(), self.ends.tolist(), strict=True)]

    def take(self, places: Int[np.ndarray, " taken"] | slice) -> Self:
        return type(self)(self.codes, self.starts[places], self.ends[places])

    def replaced(self, places: Int[np.ndarray, " n"], new: "Spans") -> "Spans":
        starts, ends = self.starts.copy(), self.ends.copy()
        starts[places], ends[places] = new.starts + len(self.codes), new.ends + len(self.codes)
        return Spans(np.concatenate([self.codes, new.codes]), starts, ends)

    def packed(self) -> "Spans":
        """Lay the strings end to end, and leave all other characters behind."""
        lengths = self.ends - self.starts
        starts = offsets(lengths)
        return Spans(self.codes[ranges(self.starts, lengths)], starts, starts + lengths)

    def keys(self) -> UInt64[np.ndarray, " strings"]:
        """Hash each string to 64 bits, as a polynomial read off one running sum."""
        size = len(self.codes) + 1
        powers, inverses = _powers(1 << max(size, 2**12).bit_length())
        sums = np.zeros(size, np.uint64)
        np.cumsum((self.codes + 1) * powers[1:size], out=sums[1:])
        keys = (sums[self.ends] - sums[self.starts]) * inverses[self.starts]
        if size > _LONGEST_POLYNOMIAL:
            for long in np.flatnonzero(self.ends - self.starts > _LONGEST_POLYNOMIAL).tolist():
                codes = self.codes[self.starts.flat[long] : self.ends.flat[long]].astype("<u4")
                keys.flat[long] = int.from_bytes(
                    hashlib.blake2b(codes.data, digest_size=8).digest()
                )
        return keys

    def distinct(self) -> tuple["Spans", Int[np.ndarray, " strings"]]:
        """Return the distinct strings, laid end to end, and each string's place among them."""
        examples, places = distinct_keys(self.keys())
        return self.take(examples).packed(), places

    def fewer(self) -> tuple["Spans", Int[np.ndarray, " strings"]]:
        """As `distinct`, unless there are too few strings for that to pay."""
        return self.distinct() if len(self) > _FEW_STRINGS else (self, np.arange(len(self)))


@lru_cache(4)
def _powers(count: int) -> UInt64[np.ndarray, "2 count"]:
    bases = np.array([[_BASE], [_INVERSE]], np.uint64)
    return np.cumprod(np.broadcast_to(bases, (2, count)), axis=1)
