"""Pack sentences into rows of one length, so that few shapes are compiled and few slots are idle."""

from bisect import bisect_right
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from swiftjax.support.spans import ranges


@dataclass(frozen=True)
class Packing:
    """Where each sentence starts."""

    row: Int[np.ndarray, " sentences"]
    column: Int[np.ndarray, " sentences"]

    @property
    def row_count(self) -> int:
        return int(self.row.max(initial=-1)) + 1


def pack(lengths: Int[np.ndarray, " sentences"], row_length: int) -> Packing:
    """Fill each row with the longest sentences that fit. Lengths run from 1 to `row_length`."""
    left = dict(
        zip(*(array.tolist() for array in np.unique(lengths, return_counts=True)), strict=True)
    )
    runs = []  # (length, column, first row, number of rows)
    row_count = 0
    while left:
        # A row's pattern of lengths is worked out once, and repeated while the sentences last.
        pattern = _fill_row(left, row_length)
        repeats = min(left[length] // count for length, count in pattern.items())
        column = 0
        for length, count in pattern.items():
            runs += [(length, column + length * n, row_count, repeats) for n in range(count)]
            column += length * count
            left[length] -= count * repeats
            if not left[length]:
                del left[length]
        row_count += repeats

    _, columns, first_rows, counts = np.array(sorted(runs), np.intp).reshape(-1, 4).T
    order = np.argsort(lengths, kind="stable")
    row, column_of = np.empty((2, len(lengths)), np.intp)
    row[order], column_of[order] = ranges(first_rows, counts), np.repeat(columns, counts)
    return Packing(row, column_of)


def _fill_row(left: dict[int, int], room: int) -> dict[int, int]:
    """Choose how many sentences of each length go in a row. `left` is sorted by length."""
    lengths, pattern = list(left), {}
    fitting = len(lengths)
    while fitting := bisect_right(lengths, room, hi=fitting):
        fitting -= 1
        length = lengths[fitting]
        pattern[length] = min(left[length], room // length)
        room -= length * pattern[length]
    return pattern


class Windows(NamedTuple):
    """Each place of a sequence is one window's own, and only context in any other."""

    owner: Int[np.ndarray, " windows"]
    number: Int[np.ndarray, " windows"]
    """Its place among those of its sequence."""
    start: Int[np.ndarray, " windows"]
    size: Int[np.ndarray, " windows"]
    own_from: Int[np.ndarray, " windows"]
    own_to: Int[np.ndarray, " windows"]


def overlapping(sizes: Int[np.ndarray, " sequences"], room: int, margin: int) -> Windows:
    """Cover each sequence with windows that give every place `margin` others on each side."""
    if sizes.max(initial=0) <= room:
        zeros = np.zeros_like(sizes)
        return Windows(np.arange(len(sizes)), zeros, zeros, sizes, zeros, sizes)
    stride = room - 2 * margin
    counts = 1 + -(-np.maximum(sizes - room, 0) // stride)
    owner = np.repeat(np.arange(len(sizes)), counts)
    number, whole = ranges(0 * counts, counts), sizes[owner]
    # The last window slides back until it is full, so that long sequences fill whole windows.
    size = np.minimum(whole, room)
    start = np.minimum(number * stride, whole - size)
    own_from = np.where(number == 0, 0, margin + number * stride)
    own_to = np.where(number == counts[owner] - 1, whole, margin + (number + 1) * stride)
    return Windows(owner, number, start, size, own_from, own_to)
