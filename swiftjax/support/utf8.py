"""Many strings as runs of UTF-8 in one array, which are joined with no Python step for each."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from jaxtyping import Bool, Int, UInt8, UInt32

from swiftjax.support.spans import Spans, offsets, ranges

_BLOCK = 32
PADDING = _BLOCK + 1
"""Strings are joined without a copy of their data if so many bytes follow the last of them."""


@dataclass(frozen=True)
class Utf8:
    """String i is data[starts[i]:][:sizes[i]]. As text, a surrogate stands for a stray byte."""

    data: UInt8[np.ndarray, " bytes"]
    starts: Int[np.ndarray, " strings"]
    sizes: Int[np.ndarray, " strings"]

    @classmethod
    def of(cls, strings: Sequence[str]) -> Self:
        encoded = [string.encode(errors="surrogateescape") for string in strings]
        return cls.end_to_end(b"".join(encoded), np.fromiter(map(len, encoded), np.intp))

    @classmethod
    def end_to_end(cls, data: bytes, sizes: Int[np.ndarray, " strings"]) -> Self:
        return cls(np.frombuffer(data, np.uint8), offsets(sizes), sizes)

    @classmethod
    def of_spans(cls, spans: Spans) -> Self:
        if (spans.ends - spans.starts).sum() * 8 < len(spans.codes):
            spans = spans.packed()
        codes, data = spans.codes, spans.text().encode(errors="surrogateescape")
        starts, ends = spans.starts, spans.ends
        if len(data) > len(codes):
            sizes = 1 + (codes > 0x7F).view(np.uint8) + (codes > 0x7FF) + (codes > 0xFFFF)
            sizes[is_surrogate(codes)] = 1
            places = np.concatenate([[0], sizes.cumsum(dtype=np.intp)])
            starts, ends = places[starts], places[ends]
        return cls(np.frombuffer(data, np.uint8), starts, ends - starts)

    @classmethod
    def of_numbers(cls, numbers: Int[np.ndarray, " strings"]) -> Self:
        if (largest := int(numbers.max(initial=0))) < len(numbers) // 8:
            return cls.of_numbers(np.arange(largest + 1)).take(numbers)
        width = len(str(largest))
        leading = numbers[:, None] // 10 ** np.arange(width)[::-1]
        sizes = np.maximum(1, np.count_nonzero(leading, axis=1))
        digits = (leading % 10 + ord("0")).astype(np.uint8).ravel()
        return cls(digits, width * np.arange(1, len(numbers) + 1) - sizes, sizes)

    def __len__(self) -> int:
        return len(self.starts)

    def take(self, places: Int[np.ndarray, " taken"] | slice) -> Self:
        return replace(self, starts=self.starts[places], sizes=self.sizes[places])

    def only(self, is_kept: Bool[np.ndarray, " strings"]) -> Self:
        """Make the other strings empty."""
        return replace(self, sizes=self.sizes * is_kept)

    def replaced(self, places: Int[np.ndarray, " n"], new: "Utf8") -> "Utf8":
        if not len(places):
            return self
        starts, sizes = self.starts.copy(), self.sizes.copy()
        starts[places], sizes[places] = new.starts + len(self.data), new.sizes
        return Utf8(np.concatenate([self.data, new.data]), starts, sizes)

    def merged(self, owners: Int[np.ndarray, " strings"], count: int) -> "Utf8":
        """Join the strings of each of `count` owners. They must lie end to end, by owner."""
        sizes = np.bincount(owners, self.sizes, count).astype(np.intp)
        return Utf8(self.data, offsets(sizes), sizes)

    def packed(self) -> "Utf8":
        """Lay the strings end to end, and leave all other bytes behind."""
        return concatenated(self)

    def spans(self) -> Spans:
        """Only for strings that hold no tab."""
        return Spans.ended_by_tabs(
            str(concatenated(self, "\t").data.data, "utf-8", "surrogateescape")
        )

    def strings(self) -> list[str]:
        data, runs = self.data.data, zip(self.starts.tolist(), self.sizes.tolist(), strict=True)
        return [str(data[start : start + size], "utf-8", "surrogateescape") for start, size in runs]

    def is_just_before(self, other: "Utf8") -> bool:
        """Tell whether one byte parts each string from the other's."""
        return self.data is other.data and np.array_equal(
            self.starts + self.sizes + 1, other.starts
        )

    def is_blank(self) -> Bool[np.ndarray, " strings"]:
        """Mark those that are empty or `_`."""
        if not len(self.data):
            return self.sizes == 0
        return self.sizes == (self.data.take(self.starts, mode="clip") == ord("_")) * (
            self.sizes > 0
        )


def concatenated(*parts: Utf8 | str) -> Utf8:
    """Join the parts' first strings, then their second ones, and so on. A `str` is in each."""
    count = next(len(part) for part in parts if isinstance(part, Utf8))
    columns: list[Utf8] = []
    separators: dict[int, int] = {}
    for part in parts:
        if isinstance(part, Utf8):
            columns.append(_narrowed(part))
        elif len(part.encode()) == 1 and columns and len(columns) - 1 not in separators:
            separators[len(columns) - 1] = ord(part)  # Cheaper to set than to copy.
        else:
            columns.append(Utf8.of([part]))
    arrays = {id(column.data): column.data for column in columns}
    shifts = dict(zip(arrays, offsets(np.array([*map(len, arrays.values())])), strict=True))
    starts, sizes = np.empty((2, count, len(columns)), np.intp)
    for place, column in enumerate(columns):
        np.add(column.starts, shifts[id(column.data)], out=starts[:, place])
        np.add(column.sizes, place in separators, out=sizes[:, place])
    source, *others = arrays.values()
    if others or (starts + sizes).max(initial=0) + PADDING > len(source):
        source = np.concatenate([source, *others, np.zeros(PADDING, np.uint8)])
    ends = sizes.cumsum().reshape(sizes.shape)
    data = _copied(source, starts.ravel(), sizes.ravel(), ends.ravel())
    for place, separator in separators.items():
        data[ends[:, place] - 1] = separator
    totals = np.diff(ends[:, -1], prepend=0)
    return Utf8(data, ends[:, -1] - totals, totals)


def _narrowed(strings: Utf8) -> Utf8:
    """A small file's share of a batch must not cost a copy of all the batch's bytes."""
    if strings.sizes.sum() * 256 >= len(strings.data):
        return strings
    data = strings.data[ranges(strings.starts, strings.sizes)]
    return Utf8(data, offsets(strings.sizes), strings.sizes)


def _copied(
    source: UInt8[np.ndarray, " bytes"],
    starts: Int[np.ndarray, " runs"],
    sizes: Int[np.ndarray, " runs"],
    ends: Int[np.ndarray, " runs"],
) -> UInt8[np.ndarray, " total"]:
    """Copy whole blocks. Each run's first goes last, in order, and covers what others overshot."""
    data = np.empty(ends[-1:].sum() + _BLOCK, np.uint8)
    long, places = np.flatnonzero(sizes > _BLOCK), ends - sizes
    old, new, counts = _blocks(source), _blocks(data), (sizes[long] - 1) // _BLOCK
    later = (ranges(firsts[long] + _BLOCK, counts, _BLOCK) for firsts in (starts, places))
    for origins, targets in (later, (starts, places)):
        new[targets] = old[origins]
    return data[:-_BLOCK]


def _blocks(data: UInt8[np.ndarray, " bytes"]) -> np.ndarray:
    """View the block that starts at each byte."""
    return np.ndarray(len(data) - _BLOCK + 1, f"V{_BLOCK}", data, strides=(1,))


def is_surrogate(codes: UInt32[np.ndarray, " n"]) -> Bool[np.ndarray, " n"]:
    return (codes >= 0xD800) & (codes <= 0xDFFF)
