"""Packing sentences end to end into rows of one length, and cutting long sequences into windows.

With rows of one length few shapes are compiled, and with several sentences in a row little is
padding.
"""

from bisect import bisect_right
from dataclasses import dataclass
from heapq import heapreplace
from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from swiftjax.support.spans import ranges


@dataclass(frozen=True)
class Packing:
    """The row of each sentence, and the column at which it starts there."""

    row: Int[np.ndarray, " sentences"]
    column: Int[np.ndarray, " sentences"]

    @property
    def row_count(self) -> int:
        return int(self.row.max(initial=-1)) + 1


def pack(lengths: Int[np.ndarray, " sentences"], row_length: int) -> Packing:
    """Assign sentences to rows, filling each row greedily with the longest that still fit.

    Lengths must be from 1 to `row_length`.
    """
    distinct_lengths, sentence_counts = np.unique(lengths, return_counts=True)
    unplaced = dict(zip(distinct_lengths.tolist(), sentence_counts.tolist(), strict=True))
    runs = []  # (length, column, first row, number of rows)
    row_count = 0
    while unplaced:
        # A row's pattern of lengths is worked out once, and repeated while the sentences last.
        pattern = _fill_row(unplaced, row_length)
        repeats = min(unplaced[length] // count for length, count in pattern.items())
        column = 0
        for length, count in pattern.items():
            runs += [(length, column + length * n, row_count, repeats) for n in range(count)]
            column += length * count
            unplaced[length] -= count * repeats
            if not unplaced[length]:
                del unplaced[length]
        row_count += repeats

    _, columns, first_rows, counts = np.array(sorted(runs), np.intp).reshape(-1, 4).T
    order = np.argsort(lengths, kind="stable")
    row, column_of = np.empty((2, len(lengths)), np.intp)
    row[order] = ranges(first_rows, counts)
    column_of[order] = np.repeat(columns, counts)
    return Packing(row, column_of)


def spread(lengths: Int[np.ndarray, " sentences"], rows: int) -> Packing:
    """Share sentences out among some rows, so that the fullest row is nearly as short as it can be.

    The longest goes first, each to the row that is then shortest.
    """
    shortest = [(0, row) for row in range(rows)]  # A heap of each row's length and number.
    sizes = lengths.tolist()
    places: list[tuple[int, int]] = [(0, 0)] * len(sizes)
    for sentence in sorted(range(len(sizes)), key=sizes.__getitem__, reverse=True):
        column, row = places[sentence] = shortest[0]
        heapreplace(shortest, (column + sizes[sentence], row))
    columns, row_numbers = np.array(places, np.intp).T
    return Packing(row_numbers, columns)


def _fill_row(unplaced: dict[int, int], room: int) -> dict[int, int]:
    """Return how many sentences of each length go in a row with `room` columns.

    `unplaced` counts the remaining sentences by length, shortest first.
    """
    lengths = list(unplaced)
    pattern = {}
    fitting = len(lengths)
    while fitting := bisect_right(lengths, room, hi=fitting):
        fitting -= 1
        length = lengths[fitting]
        pattern[length] = min(unplaced[length], room // length)
        room -= length * pattern[length]
    return pattern


class Windows(NamedTuple):
    """Overlapping windows that cover some sequences, with one entry per window in each array.

    Each position of a sequence is owned by exactly one window, whose output counts for it. In any
    other window it is only context.
    """

    owner: Int[np.ndarray, " windows"]
    """The index of the sequence that the window is cut from."""
    number: Int[np.ndarray, " windows"]
    """The window's index among those of its sequence."""
    start: Int[np.ndarray, " windows"]
    size: Int[np.ndarray, " windows"]
    own_from: Int[np.ndarray, " windows"]
    own_to: Int[np.ndarray, " windows"]
    """The window owns the positions of its sequence from `own_from` up to, but not including, this."""


def overlapping(sizes: Int[np.ndarray, " sequences"], room: int, margin: int) -> Windows:
    """Cover each sequence with windows of at most `room` positions.

    An owned position has at least `margin` others on each side in its window, except at the
    sequence's ends.
    """
    if sizes.max(initial=0) <= room:
        zeros = np.zeros_like(sizes)
        return Windows(np.arange(len(sizes)), zeros, zeros, sizes, zeros, sizes)
    stride = room - 2 * margin
    counts = 1 + -(-np.maximum(sizes - room, 0) // stride)
    owner = np.repeat(np.arange(len(sizes)), counts)
    number = ranges(0 * counts, counts)
    whole = sizes[owner]
    # The last window slides back until it is full, so that long sequences fill whole windows.
    size = np.minimum(whole, room)
    start = np.minimum(number * stride, whole - size)
    own_from = np.where(number == 0, 0, margin + number * stride)
    own_to = np.where(number == counts[owner] - 1, whole, margin + (number + 1) * stride)
    return Windows(owner, number, start, size, own_from, own_to)
