"""Many strings as slices of one UTF-8 byte array, which can be joined without a Python loop."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from jaxtyping import Bool, Int, UInt8, UInt32

from swiftjax.support.spans import Spans, offsets, ranges

_BLOCK = 32
"""The number of bytes that `concatenated` copies at a time."""
PADDING = _BLOCK + 1
"""The spare bytes after the last string that let `concatenated` read an array without copying it."""


@dataclass(frozen=True)
class Utf8:
    """A list of strings as slices of one byte array: string i is data[starts[i]:][:sizes[i]].

    In a Python string, a byte that is not valid UTF-8 is a lone surrogate, as with
    `surrogateescape`.
    """

    data: UInt8[np.ndarray, " bytes"]
    starts: Int[np.ndarray, " strings"]
    sizes: Int[np.ndarray, " strings"]

    @classmethod
    def of(cls, strings: Sequence[str]) -> Self:
        """Encode Python strings."""
        encoded = [string.encode(errors="surrogateescape") for string in strings]
        return cls.end_to_end(b"".join(encoded), np.fromiter(map(len, encoded), np.intp))

    @classmethod
    def end_to_end(cls, data: bytes, sizes: Int[np.ndarray, " strings"]) -> Self:
        """Wrap bytes that hold strings of these sizes one after another."""
        return cls(np.frombuffer(data, np.uint8), offsets(sizes), sizes)

    @classmethod
    def of_spans(cls, spans: Spans) -> Self:
        """Encode strings that are slices of an array of code points."""
        if (spans.ends - spans.starts).sum() * 8 < len(spans.codes):
            spans = spans.packed()
        codes = spans.codes
        data = spans.text().encode(errors="surrogateescape")
        starts, ends = spans.starts, spans.ends
        if len(data) > len(codes):  # Not all ASCII, so offsets in bytes differ.
            sizes = 1 + (codes > 0x7F).view(np.uint8) + (codes > 0x7FF) + (codes > 0xFFFF)
            sizes[is_surrogate(codes)] = 1
            places = np.concatenate([[0], sizes.cumsum(dtype=np.intp)])
            starts, ends = places[starts], places[ends]
        return cls(np.frombuffer(data, np.uint8), starts, ends - starts)

    @classmethod
    def of_numbers(cls, numbers: Int[np.ndarray, " strings"]) -> Self:
        """Write non-negative integers in decimal."""
        largest = int(numbers.max(initial=0))
        if largest < len(numbers) // 8:  # With many repeats, write each number once.
            return cls.of_numbers(np.arange(largest + 1)).take(numbers)
        width = len(str(largest))
        leading = numbers[:, None] // 10 ** np.arange(width)[::-1]
        sizes = np.maximum(1, np.count_nonzero(leading, axis=1))
        digits = (leading % 10 + ord("0")).astype(np.uint8).ravel()
        return cls(digits, width * np.arange(1, len(numbers) + 1) - sizes, sizes)

    def __len__(self) -> int:
        return len(self.starts)

    def take(self, places: Int[np.ndarray, " taken"] | slice) -> Self:
        """Return the strings at these indices, sharing `data`."""
        return replace(self, starts=self.starts[places], sizes=self.sizes[places])

    def only(self, is_kept: Bool[np.ndarray, " strings"]) -> Self:
        """Return the same list with every string empty except those marked."""
        return replace(self, sizes=self.sizes * is_kept)

    def replaced(self, places: Int[np.ndarray, " n"], new: "Utf8") -> "Utf8":
        """Return the list with the strings at these indices replaced by those of `new`."""
        if not len(places):
            return self
        starts, sizes = self.starts.copy(), self.sizes.copy()
        starts[places] = new.starts + len(self.data)
        sizes[places] = new.sizes
        return Utf8(np.concatenate([self.data, new.data]), starts, sizes)

    def merged(self, owners: Int[np.ndarray, " strings"], count: int) -> "Utf8":
        """Concatenate the strings by group into `count` strings, given each one's group in
        `owners`.

        The strings must lie end to end from the start of `data`, in the order of their groups.
        """
        sizes = np.bincount(owners, self.sizes, count).astype(np.intp)
        return Utf8(self.data, offsets(sizes), sizes)

    def packed(self) -> "Utf8":
        """Return the same strings end to end in a new array that holds nothing else."""
        return concatenated(self)

    def spans(self) -> Spans:
        """Decode the strings into code points. None of them may hold a tab."""
        return Spans.ended_by_tabs(
            str(concatenated(self, "\t").data.data, "utf-8", "surrogateescape")
        )

    def strings(self) -> list[str]:
        """Decode the strings into Python strings."""
        data = self.data.data
        runs = zip(self.starts.tolist(), self.sizes.tolist(), strict=True)
        return [str(data[start : start + size], "utf-8", "surrogateescape") for start, size in runs]

    def is_just_before(self, other: "Utf8") -> bool:
        """Tell whether each string is followed, in the same array, by one byte and then `other`'s."""
        return self.data is other.data and np.array_equal(
            self.starts + self.sizes + 1, other.starts
        )

    def is_blank(self) -> Bool[np.ndarray, " strings"]:
        """Mark the strings that are empty or `_`."""
        if not len(self.data):
            return self.sizes == 0
        starts_with_underscore = self.data.take(self.starts, mode="clip") == ord("_")
        return (self.sizes == 0) | ((self.sizes == 1) & starts_with_underscore)


def concatenated(*operands: Utf8 | str) -> Utf8:
    """Concatenate lists of strings element by element. A `str` is repeated for every element.

    The results lie end to end in a new array.
    """
    count = next(len(operand) for operand in operands if isinstance(operand, Utf8))
    columns: list[Utf8] = []
    separators: dict[int, int] = {}
    for operand in operands:
        if isinstance(operand, Utf8):
            columns.append(_narrowed(operand))
        elif len(operand.encode()) == 1 and columns and len(columns) - 1 not in separators:
            separators[len(columns) - 1] = ord(operand)  # Cheaper to set than to copy.
        else:
            columns.append(Utf8.of([operand]))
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
    """Move the strings into an array of their own if they are a tiny share of their data.

    Otherwise writing one small file of a batch would copy all the batch's bytes.
    """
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
    """Return the runs of `source` with these starts and sizes end to end, each ending at `ends`.

    It copies whole blocks, which overshoot a run's end. So the runs' first blocks are copied last,
    in order, and overwrite what the run before them overshot.
    """
    data = np.empty(ends[-1:].sum() + _BLOCK, np.uint8)
    places = ends - sizes
    old, new = _blocks(source), _blocks(data)
    long = np.flatnonzero(sizes > _BLOCK)
    counts = (sizes[long] - 1) // _BLOCK
    later = (ranges(firsts[long] + _BLOCK, counts, _BLOCK) for firsts in (starts, places))
    for origins, targets in (later, (starts, places)):
        new[targets] = old[origins]
    return data[:-_BLOCK]


def _blocks(data: UInt8[np.ndarray, " bytes"]) -> np.ndarray:
    """Return a view whose element i is the block of `_BLOCK` bytes that starts at byte i."""
    return np.ndarray(len(data) - _BLOCK + 1, f"V{_BLOCK}", data, strides=(1,))


def is_surrogate(codes: UInt32[np.ndarray, " n"]) -> Bool[np.ndarray, " n"]:
    return (codes >= 0xD800) & (codes <= 0xDFFF)
