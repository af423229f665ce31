"""Lay sentences out in rows, and rows in batches of a few fixed shapes."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Int, Int32

from swiftjax.engine.tuning import BatchShape, Tuning
from swiftjax.features.lookup import Slots
from swiftjax.features.packing import Packing, pack
from swiftjax.support.spans import offsets, ranges
from swiftjax.trees.kept_arcs import Kept

_MOST_SPREAD = 48
"""A batch that is not full spreads its words over so many rows, since its loops end with them."""

_BySentence = Int[np.ndarray, " sentences"]


class DeviceBatch(NamedTuple):
    """Padding is zeros. It reads the first row of features, and its results are never read."""

    features: Int32[np.ndarray, "distinct features"]
    grid: Int32[np.ndarray, "3 rows time"]
    """Each slot's row of `features`; each sentence's length, at its first slot; and 1 for a word."""
    kept: Int32[np.ndarray, "3 rows time"] | None = None
    """The columns of `Kept`."""

    @property
    def shape(self) -> BatchShape:
        return BatchShape(*self.grid.shape[1:])


class Placed(NamedTuple):
    """A batch, with the words that it holds and their slots: row * time + column."""

    batch: DeviceBatch
    words: Int[np.ndarray, " words"]
    slots: Int[np.ndarray, " words"]


def make_batches(
    slots: Slots, lengths: _BySentence, kept: Kept | None, tuning: Tuning, beam: int
) -> Iterator[Placed]:
    """If the tuning gathers, they have no padding yet, and are for `gathered_batches`."""
    widths, total = slots.widths, len(slots.places)
    by_sentence = lengths, widths, offsets(lengths), offsets(widths)
    if time := next((time for time in tuning.single_rows if time >= total), 0):
        yield _placed(slots, kept, tuning, BatchShape(1, time), by_sentence[-1], *by_sentence)
        return
    for shorter, time in zip((0, *tuning.row_lengths), tuning.row_lengths, strict=False):
        sentences = np.flatnonzero((widths > shorter) & (widths <= time))
        for shape, mine, starts in _plan(widths[sentences], time, tuning, beam):
            own = (column[sentences[mine]] for column in by_sentence)
            yield _placed(slots, kept, tuning, shape, starts, *own)


def _plan(
    widths: _BySentence, time: int, tuning: Tuning, beam: int
) -> Iterator[tuple[BatchShape, _BySentence, _BySentence]]:
    """Yield full batches, and then the cheapest for the rest, with their sentences and first slots."""
    left, shapes = np.arange(len(widths)), tuning.shapes(time, beam)
    # A large input should not wait for a tiny shape to compile.
    singles = tuning.single_rows * bool(widths.sum() < shapes[0].rows * time)
    while len(left):
        own = widths[left]
        total, longest = int(own.sum()), int(own.max())
        choices = [*shapes, *(BatchShape(1, length) for length in singles if length >= longest)]
        if total >= shapes[0].rows * time or tuning.gathers:
            del choices[1:]
        shape = min(choices, key=lambda shape: tuning.cost(shape, total))
        packing = _packed(own, shape)
        count = max(1, packing.row_count // shape.rows)
        number, row = np.divmod(packing.row, shape.rows)
        for batch in range(count):
            mine = np.flatnonzero(number == batch)
            yield shape, left[mine], row[mine] * shape.time + packing.column[mine]
        left = left[number >= count]


def _packed(widths: _BySentence, shape: BatchShape) -> Packing:
    length = max(int(widths.max()), int(widths.sum()) // min(shape.rows, _MOST_SPREAD) + 2)
    while length < shape.time:
        if (packing := pack(widths, length)).row_count <= shape.rows:
            return packing
        length += length // 8 + 1
    return pack(widths, shape.time)


def _placed(
    source: Slots,
    kept: Kept | None,
    tuning: Tuning,
    shape: BatchShape,
    starts: _BySentence,
    lengths: _BySentence,
    widths: _BySentence,
    first_words: _BySentence,
    first_slots: _BySentence,
) -> Placed:
    words, word_slots = ranges(first_words, lengths), ranges(starts, lengths)
    has_subwords = len(words) < widths.sum()
    wanted = source.places[ranges(first_slots, widths) if has_subwords else words]
    is_used = np.zeros(len(source.features), bool)
    is_used[wanted] = True
    used = np.flatnonzero(is_used)
    new_places = np.empty(len(is_used), np.int32)
    new_places[used] = np.arange(len(used))
    if tuning.gathers:
        shape, size = BatchShape(int(starts.max()) // shape.time + 1, shape.time), len(used)
    else:
        size = tuning.table_size(shape, len(used))
    batch = empty_batch(shape, size, source.features.shape[1], kept is not None)
    batch.features[: len(used)] = source.features.take(used, axis=0)
    places, sentence_lengths, is_word = batch.grid.reshape(3, -1)
    places[ranges(starts, widths) if has_subwords else word_slots] = new_places[wanted]
    sentence_lengths[starts], is_word[word_slots] = lengths, 1
    if kept and batch.kept is not None:
        batch.kept.reshape(3, -1)[:, word_slots] = kept.take(words)
    return Placed(batch, words, word_slots)


def empty_batch(
    shape: BatchShape, table_size: int, feature_count: int, keeps: bool = False
) -> DeviceBatch:
    kept = np.zeros((3, *shape), np.int32) if keeps else None
    return DeviceBatch(
        np.zeros((table_size, feature_count), np.int32), np.zeros((3, *shape), np.int32), kept
    )


def gathered_batches(
    parts: Sequence[DeviceBatch], tuning: Tuning, beam: int
) -> Iterator[tuple[DeviceBatch, dict[int, slice]]]:
    """Stack the rows of many parts. Yield each batch with the rows that some of the parts have in it."""
    if not tuning.gathers:
        yield from ((part, {number: slice(None)}) for number, part in enumerate(parts))
        return
    for time in tuning.row_lengths:
        left = {n: part.shape.rows for n, part in enumerate(parts) if part.shape.time == time}
        while left:
            # Launches cost more than empty rows do, so two small batches never stand in for a large one.
            full, *smaller = tuning.shapes(time, beam)
            shape = min([full, *(one for one in smaller if one.rows >= sum(left.values()))])
            rows, taken = 0, {}
            for number in list(left):
                if rows + left[number] <= shape.rows:
                    taken[number] = slice(rows, rows := rows + left.pop(number))
            yield _stacked([(parts[n], own) for n, own in taken.items()], shape, tuning), taken


def _stacked(
    parts: Sequence[tuple[DeviceBatch, slice]], shape: BatchShape, tuning: Tuning
) -> DeviceBatch:
    distinct, (first, _) = sum(len(part.features) for part, _ in parts), parts[0]
    size = tuning.table_size(shape, distinct)
    batch: Any = empty_batch(shape, size, first.features.shape[1], first.kept is not None)
    start = 0
    for (features, grid, kept), rows in parts:
        batch.features[start : start + len(features)] = features
        batch.grid[:, rows] = grid
        batch.grid[0, rows] += start
        if kept is not None:
            batch.kept[:, rows] = kept
        start += len(features)
    return DeviceBatch(*batch)
