"""Lay sentences out in rows of slots, and rows in batches of a few fixed shapes.

Each shape costs a compile, so there are few. `time` is the length of a row, in slots.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Int, Int32

from swiftjax.engine.tuning import BatchShape, Tuning
from swiftjax.features.lookup import Slots
from swiftjax.features.packing import Packing, pack, spread
from swiftjax.support.spans import offsets, ranges

_MOST_SPREAD = 48
"""A batch that is not full spreads its words over so many rows, since its loops end with its words."""

_BySentence = Int[np.ndarray, " sentences"]
KeptColumns = Int[np.ndarray, "columns words"]
"""What the user gave and the parse must keep. `SearchSettings.kept_columns` says which they are."""


class DeviceBatch(NamedTuple):
    """The arrays that go to a device. Padding is zeros, and its results are never read."""

    features: Int32[np.ndarray, "distinct features"]
    """A table with the features of each distinct word."""
    grid: Int32[np.ndarray, "3 rows time"]
    """Each slot's row of `features`; each sentence's length, at its first slot; and 1 for a word."""
    kept: Int32[np.ndarray, "columns rows time"] | None = None
    """The `KeptColumns`, if there are any."""

    @property
    def shape(self) -> BatchShape:
        return BatchShape(*self.grid.shape[1:])


class Placed(NamedTuple):
    """A batch, with the indices of the words that it holds, and their slots: row * time + column."""

    batch: DeviceBatch
    words: Int[np.ndarray, " words"]
    slots: Int[np.ndarray, " words"]


class _Extents(NamedTuple):
    """Each sentence's words and slots in the input. A word takes several slots if it has subwords."""

    lengths: _BySentence
    widths: _BySentence
    first_words: _BySentence
    first_slots: _BySentence


def make_batches(
    slots: Slots, lengths: _BySentence, kept: KeptColumns | None, tuning: Tuning, beam: int
) -> Iterator[Placed]:
    """Pack sentences into batches. If the tuning merges requests, the batches are not padded yet."""
    widths = slots.widths
    extents = _Extents(lengths, widths, offsets(lengths), offsets(widths))
    for shape in tuning.small_shapes:
        if shape.rows == 1 and shape.time >= len(slots.places):  # There is nothing to plan.
            yield _placed(slots, kept, tuning, shape, extents.first_slots, extents)
            return
    longest = widths.max()
    for shorter, time in zip((0, *tuning.row_lengths), tuning.row_lengths, strict=False):
        if shorter >= longest:
            break
        sentences = ((widths > shorter) & (widths <= time)).nonzero()[0]
        for shape, members, starts in _plan(widths[sentences], time, tuning, beam):
            own = _Extents(*(column[sentences[members]] for column in extents))
            yield _placed(slots, kept, tuning, shape, starts, own)


def _plan(
    widths: _BySentence, time: int, tuning: Tuning, beam: int
) -> Iterator[tuple[BatchShape, _BySentence, _BySentence]]:
    """Yield each batch's shape, its sentences, and their first slots in it.

    Full batches come first, and then the cheapest shapes for what is left.
    """
    shapes = tuning.shapes(time, beam)
    full = shapes[0].rows * time
    small_shapes = tuning.small_shapes
    if widths.sum() >= full:
        # The end of a large input is not worth the wait for a tiny shape to compile.
        shapes = shapes[: tuning.shapes_for_large_input]
        small_shapes = ()
    left = np.arange(len(widths))
    while len(left):
        own = widths[left]
        total, longest = int(own.sum()), int(own.max())
        if total >= full or tuning.merges_requests:
            shape = shapes[0]
        else:
            fitting = [shape for shape in small_shapes if shape.time >= longest]
            shape = min(shapes + fitting, key=lambda shape: tuning.cost(shape, total))
        packing = _packed(own, total, shape)
        count = max(1, packing.row_count // shape.rows)
        batch_numbers, rows = np.divmod(packing.row, shape.rows)
        for number in range(count):
            members = (batch_numbers == number).nonzero()[0]
            yield shape, left[members], rows[members] * shape.time + packing.column[members]
        left = left[batch_numbers >= count]


def _packed(widths: _BySentence, total: int, shape: BatchShape) -> Packing:
    """Pack sentences into rows, and use only the start of each row if they all fit one batch so."""
    rows = min(shape.rows, _MOST_SPREAD)
    if total <= rows * shape.time:
        packing = spread(widths, rows)
        if (packing.column + widths).max() <= shape.time:
            return packing
    return pack(widths, shape.time)


def _placed(
    inputs: Slots,
    kept: KeptColumns | None,
    tuning: Tuning,
    shape: BatchShape,
    starts: _BySentence,
    extents: _Extents,
) -> Placed:
    """Return a batch in which some sentences begin at the slots `starts`."""
    lengths, widths = extents.lengths, extents.widths
    words, word_slots = ranges(extents.first_words, lengths), ranges(starts, lengths)
    if len(words) == widths.sum():
        input_slots, slots = words, word_slots
    else:
        input_slots, slots = ranges(extents.first_slots, widths), ranges(starts, widths)
    features, places = _used_features(inputs.features, inputs.places[input_slots])
    if tuning.merges_requests:
        shape = BatchShape(int(starts.max()) // shape.time + 1, shape.time)
        table_size = len(features)
    else:
        table_size = tuning.table_size(shape, len(features))

    batch = empty_batch(shape, table_size, features.shape[1], _column_count(kept))
    batch.features[: len(features)] = features
    grid_places, grid_lengths, is_word = batch.grid.reshape(3, -1)
    grid_places[slots] = places
    grid_lengths[starts] = lengths
    is_word[word_slots] = 1
    if kept is not None and batch.kept is not None:
        batch.kept.reshape(len(kept), -1)[:, word_slots] = kept[:, words]
    return Placed(batch, words, word_slots)


def _column_count(kept: np.ndarray | None) -> int:
    return 0 if kept is None else len(kept)


def _used_features(
    features: Int32[np.ndarray, "distinct features"], places: Int[np.ndarray, "*slots"]
) -> tuple[Int32[np.ndarray, "used features"], Int32[np.ndarray, "*slots"]]:
    """Return the rows of a table that some slots point to, and the slots' places among those."""
    is_used = np.zeros(len(features), bool)
    is_used[places] = True
    used = is_used.nonzero()[0]
    new_places = np.empty(len(features), np.int32)
    new_places[used] = np.arange(len(used))
    return features.take(used, axis=0), new_places[places]


def empty_batch(
    shape: BatchShape, table_size: int, feature_count: int, kept_columns: int = 0
) -> DeviceBatch:
    """Return a batch that is all padding."""
    return DeviceBatch(
        features=np.zeros((table_size, feature_count), np.int32),
        grid=np.zeros((3, *shape), np.int32),
        kept=np.zeros((kept_columns, *shape), np.int32) if kept_columns else None,
    )


Origins = list[tuple[int, slice]]
"""For each run of a batch's rows: the index of the batch that it came from, and where it now lies."""


def fitted_batches(
    batches: Sequence[DeviceBatch], tuning: Tuning, beam: int
) -> Iterator[tuple[DeviceBatch, Origins]]:
    """Yield batches in a tuning's shapes that hold all the rows of the given ones.

    A batch is cut if it was made before memory ran out, and so has too many rows. Batches are stacked
    if the tuning merges requests. The rows of one batch stay in their order.
    """
    by_time: dict[int, list[tuple[int, DeviceBatch]]] = {}
    for origin, batch in enumerate(batches):
        rows, time = batch.shape
        if not tuning.merges_requests and (rows == 1 or rows <= tuning.shapes(time, beam)[0].rows):
            yield batch, [(origin, slice(None))]
        else:
            by_time.setdefault(time, []).append((origin, batch))
    for time, waiting in sorted(by_time.items()):
        shapes = tuning.shapes(time, beam)
        rows = sum(batch.shape.rows for _, batch in waiting)
        if rows < shapes[0].rows:
            shapes += [shape for shape in tuning.small_shapes if shape.time == time]
        yield from _restacked(waiting, shapes, tuning)


def _restacked(
    batches: list[tuple[int, DeviceBatch]], shapes: list[BatchShape], tuning: Tuning
) -> Iterator[tuple[DeviceBatch, Origins]]:
    """Fill batches of the largest shape with numbered batches' rows, and a smaller one with the rest.

    Launches cost more than empty rows do, so two small batches never stand in for a large one.
    """
    full = shapes[0].rows
    runs: list[tuple[int, DeviceBatch]] = []
    used = 0
    for origin, batch in batches:
        start = 0
        while start < batch.shape.rows:
            count = min(batch.shape.rows - start, full - used)
            runs.append((origin, _take_rows(batch, start, count)))
            start += count
            used += count
            if used == full:
                yield _stacked(runs, shapes[0], tuning)
                runs, used = [], 0
    if runs:
        yield _stacked(runs, min(shape for shape in shapes if shape.rows >= used), tuning)


def _take_rows(batch: DeviceBatch, start: int, count: int) -> DeviceBatch:
    if count == batch.shape.rows:
        return batch
    rows = slice(start, start + count)
    grid = batch.grid[:, rows].copy()
    features, grid[0] = _used_features(batch.features, grid[0])
    return DeviceBatch(features, grid, None if batch.kept is None else batch.kept[:, rows])


def _stacked(
    runs: Sequence[tuple[int, DeviceBatch]], shape: BatchShape, tuning: Tuning
) -> tuple[DeviceBatch, Origins]:
    """Return one padded batch with the rows of several numbered ones, and where those lie."""
    first = runs[0][1]
    table_size = tuning.table_size(shape, sum(len(run.features) for _, run in runs))
    batch = empty_batch(shape, table_size, first.features.shape[1], _column_count(first.kept))
    origins = []
    first_row = first_feature = 0
    for origin, run in runs:
        rows = slice(first_row, first_row + run.shape.rows)
        batch.features[first_feature : first_feature + len(run.features)] = run.features
        batch.grid[:, rows] = run.grid
        batch.grid[0, rows] += first_feature
        if batch.kept is not None:
            batch.kept[:, rows] = run.kept
        origins.append((origin, rows))
        first_row = rows.stop
        first_feature += len(run.features)
    return batch, origins
