"""Lay sentences out in batches of a few fixed shapes."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from jaxtyping import ArrayLike, Bool, Int

from swiftjax.features.packing import pack, word_slots
from swiftjax.support.spans import offsets, ranges

ROW_LENGTHS = (128, 512, 2048, 8192, 32768)
"""A sentence goes in the shortest row that holds it, so its neighbours never change its shape."""
LONGEST = 2048
"""Enough for the words of any sentence. Only subwords need the rows that are longer."""
_MIN_LONG_ROWS = 4
LABEL_BITS = 16
"""An arc comes back as one number: head << LABEL_BITS | label."""


class DeviceBatch(NamedTuple):
    features: Int[ArrayLike, "rows time features"]
    begins: Bool[ArrayLike, "rows time"]
    first_slots: Int[ArrayLike, "groups lanes"]
    lengths: Int[ArrayLike, "groups lanes"]
    """Longest first, so that the sentences decoded together finish together. Then zeros."""


@dataclass(frozen=True)
class Tuning:
    """The sizes that suit a back end."""

    batch_words: int
    words_per_lane: int
    """Sets how many sentences are decoded at once. Fewer finish closer together."""
    unroll: int
    chunk_bytes: int

    @property
    def window_words(self) -> int:
        """How many words a thread takes at a time."""
        return 16 * self.batch_words


CPU = Tuning(batch_words=2048, words_per_lane=64, unroll=1, chunk_bytes=2 * 2**20)
ACCELERATOR = Tuning(batch_words=65536, words_per_lane=16, unroll=4, chunk_bytes=16 * 2**20)


@dataclass(frozen=True)
class Placed:
    """Batches of one shape, and which slot, counted through them all, holds each word."""

    batches: list[DeviceBatch]
    words: Int[np.ndarray, " words"]
    slots: Int[np.ndarray, " words"]


def make_batches(
    features: Int[np.ndarray, "slots features"],
    widths: Int[np.ndarray, " sentences"],
    lengths: Int[np.ndarray, " sentences"],
    tuning: Tuning,
    beam: int,
) -> Iterator[Placed]:
    """`widths` counts each sentence's slots. Its words take the first of them."""
    first_words, first_features = offsets(lengths), offsets(widths)
    for shorter, time in zip((0, *ROW_LENGTHS), ROW_LENGTHS, strict=False):
        sentences = np.flatnonzero((widths > shorter) & (widths <= time))
        if not len(sentences):
            continue
        rows = max(-(-tuning.batch_words // time), _MIN_LONG_ROWS if 0 < shorter < LONGEST else 1)
        lanes = max(1, rows * time // max(tuning.words_per_lane * min(beam, 4), 2 * shorter))
        groups = -(-rows * (time // (shorter + 1)) // lanes)
        sizes, spans = lengths[sentences], widths[sentences]
        packing = pack(spans, time)
        count, starts = -(-packing.row_count // rows), packing.row * time + packing.column
        words = ranges(first_words[sentences], sizes)
        slots, begins = word_slots(starts, sizes, count * rows * time)
        source = np.zeros(len(begins), np.intp)  # Padding copies the first slot, and is never read.
        if widths is lengths:  # A fast model would notice the two calls of `ranges`.
            source[slots] = words
        else:
            source[ranges(starts, spans)] = ranges(first_features[sentences], spans)

        batch, first_slots = np.divmod(starts, rows * time)
        order = np.lexsort((-sizes, batch))
        rank = np.arange(len(order)) - offsets(np.bincount(batch))[batch[order]]
        places = np.zeros((2, count, groups * lanes), np.int32)
        places[:, batch[order], rank] = first_slots[order], sizes[order]
        arrays = (
            features.take(source, axis=0).reshape(count, rows, time, -1),
            begins.reshape(count, rows, time),
            *places.reshape(2, count, groups, lanes),
        )
        yield Placed(list(map(DeviceBatch, *arrays)), words, slots)
