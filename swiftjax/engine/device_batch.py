"""Lay sentences out in batches of a few fixed shapes."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import ArrayLike, Bool, Int

from swiftjax.engine.tuning import Tuning
from swiftjax.features.lookup import Slots
from swiftjax.features.packing import pack
from swiftjax.support.spans import offsets, ranges
from swiftjax.trees.kept_arcs import Kept

ROW_LENGTHS = (128, 512, 2048, 8192, 32768)
"""A sentence goes in the shortest row that holds it."""
LONGEST = 2048
"""Enough for the words of any sentence. Only subwords need the rows that are longer."""
_SHORT_ROWS = (48, 16)
"""For calls with no more words than these."""


class DeviceBatch(NamedTuple):
    features: Int[ArrayLike, "distinct features"]
    places: Int[ArrayLike, "rows time"]
    """Each slot's row of `features`."""
    lengths: Int[ArrayLike, "rows time"]
    """Each sentence's length, at its first slot."""
    begins: Bool[ArrayLike, "rows time"]
    """Where a sentence starts, and every slot that holds no word."""
    kept: Kept | None = None
    """With arrays of [rows, time]."""


class Placed(NamedTuple):
    """A batch, with the words that it holds and their slots: row * time + column."""

    batch: DeviceBatch
    words: Int[np.ndarray, " words"]
    slots: Int[np.ndarray, " words"]


class BatchShape(NamedTuple):
    rows: int
    time: int
    feature_rows: tuple[int, ...]
    """The sizes that its table of distinct words may have."""


def shapes_of(time: int, tuning: Tuning, beam: int) -> list[BatchShape]:
    """Return the shapes for sentences that need rows of one length, from the largest down."""
    rows = [-(-tuning.words_at(beam) // time)]
    if tuning.is_exact:
        return [BatchShape(rows[0], time, (rows[0] * time,))]
    while rows[-1] // 4 * time >= tuning.smallest_step:
        rows.append(rows[-1] // 4)
    sizes = [(count, time) for count in dict.fromkeys([*rows, 1])]
    sizes += [(1, short) for short in _SHORT_ROWS if time == ROW_LENGTHS[0]]
    return [BatchShape(rows, time, _feature_rows(rows * time)) for rows, time in sizes]


def _feature_rows(slots: int) -> tuple[int, ...]:
    """A longer text has a smaller share of new words. The last size holds any text."""
    return (slots,) if slots < 2**12 else (slots // (2 if slots < 2**17 else 8), slots)


def _plan(rows: int, time: int, tuning: Tuning, beam: int) -> list[BatchShape]:
    """Cover the rows with full batches, and then with the shape that wastes the least time."""
    full, *smaller = (shape for shape in shapes_of(time, tuning, beam) if shape.time == time)
    count, rest = divmod(rows, full.rows)
    # A large input should not wait for a tiny shape to compile.
    choices = [full, *(shape for shape in smaller if not count or shape.rows > 1)]
    last = min(
        choices,
        key=lambda shape: -(-rest // shape.rows) * (shape.rows * time + tuning.overhead_words),
    )
    return [full] * count + [last] * -(-rest // last.rows)


def make_batches(
    slots: Slots,
    lengths: Int[np.ndarray, " sentences"],
    kept: Kept | None,
    tuning: Tuning,
    beam: int,
) -> Iterator[Placed]:
    widths = slots.widths
    if len(slots.places) <= ROW_LENGTHS[0]:
        *_, shape = (
            small
            for small in shapes_of(ROW_LENGTHS[0], tuning, beam)
            if small.time >= len(slots.places)
        )
        starts = offsets(widths)
        yield _placed(slots, kept, shape, starts, lengths, widths, offsets(lengths), starts)
        return
    by_sentence = np.stack([lengths, widths, offsets(lengths), offsets(widths)])
    for shorter, time in zip((0, *ROW_LENGTHS), ROW_LENGTHS, strict=False):
        sentences = np.flatnonzero((widths > shorter) & (widths <= time))
        if not len(sentences):
            continue
        packing, first = pack(widths[sentences], time), 0
        starts = packing.row * time + packing.column
        for shape in _plan(packing.row_count, time, tuning, beam):
            mine = np.flatnonzero((packing.row >= first) & (packing.row < first + shape.rows))
            yield _placed(
                slots, kept, shape, starts[mine] - first * time, *by_sentence[:, sentences[mine]]
            )
            first += shape.rows


def _placed(
    source: Slots,
    kept: Kept | None,
    shape: BatchShape,
    starts: Int[np.ndarray, " sentences"],
    lengths: Int[np.ndarray, " sentences"],
    widths: Int[np.ndarray, " sentences"],
    first_words: Int[np.ndarray, " sentences"],
    first_slots: Int[np.ndarray, " sentences"],
) -> Placed:
    def spread(values: Any, slots: np.ndarray, kind: Any = np.int32) -> Any:
        array: Any = np.zeros(shape[:2], kind)
        array.ravel()[slots] = values
        return array

    words, word_slots = ranges(first_words, lengths), ranges(starts, lengths)
    has_subwords = len(words) < widths.sum()
    wanted = source.places[ranges(first_slots, widths) if has_subwords else words]
    is_used = np.zeros(len(source.features), bool)
    is_used[wanted] = True
    used = np.flatnonzero(is_used)
    size = next(size for size in shape.feature_rows if size >= len(used))
    # Padding reads the first row of features. Its results are never read.
    features = np.zeros((size, source.features.shape[1]), np.int32)
    features[: len(used)] = source.features.take(used, axis=0)
    new_places = np.empty(len(is_used), np.int32)
    new_places[used] = np.arange(len(used))
    places = spread(new_places[wanted], ranges(starts, widths) if has_subwords else word_slots)
    sizes = spread(lengths, starts)
    begins = ~spread(True, word_slots, bool) | (sizes > 0)
    kept = kept and Kept(*(spread(part, word_slots, part.dtype) for part in kept.take(words)))
    return Placed(DeviceBatch(features, places, sizes, begins, kept), words, word_slots)


def empty_batch(
    shape: BatchShape, feature_rows: int, feature_count: int, keeps: bool
) -> DeviceBatch:
    zeros, ones = np.zeros(shape[:2], np.int32), np.ones(shape[:2], bool)
    features = np.zeros((feature_rows, feature_count), np.int32)
    return DeviceBatch(features, zeros, zeros, ones, Kept(zeros, ones, zeros) if keeps else None)
