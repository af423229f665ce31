"""Lay sentences out in batches of a few fixed shapes."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from jaxtyping import Int

from swiftjax.corpus.packing import pack, word_slots
from swiftjax.corpus.spans import offsets, ranges
from swiftjax.inference.program import Batch

ROW_LENGTHS = (128, 512, 2048)
"""A sentence goes in the shortest row that holds it, so its neighbours never change its shape."""
_MIN_LONG_ROWS = 4


@dataclass(frozen=True)
class Tuning:
    """The sizes that suit a back end."""

    batch_words: int
    words_per_lane: int
    """Sets how many sentences are decoded at once. Fewer finish closer together."""
    unroll: int
    chunk_bytes: int


CPU = Tuning(batch_words=2048, words_per_lane=64, unroll=1, chunk_bytes=2 * 2**20)
ACCELERATOR = Tuning(batch_words=65536, words_per_lane=16, unroll=4, chunk_bytes=16 * 2**20)


@dataclass(frozen=True)
class Placed:
    """A batch, and which slot holds each of its words."""

    batch: Batch
    words: Int[np.ndarray, " words"]
    slots: Int[np.ndarray, " words"]


def make_batches(
    features: Int[np.ndarray, "words features"],
    lengths: Int[np.ndarray, " sentences"],
    tuning: Tuning,
    beam: int,
) -> Iterator[Placed]:
    first_words = offsets(lengths)
    for shorter, time in zip((0, *ROW_LENGTHS), ROW_LENGTHS, strict=False):
        sentences = np.flatnonzero((lengths > shorter) & (lengths <= time))
        if not len(sentences):
            continue
        rows = max(-(-tuning.batch_words // time), _MIN_LONG_ROWS if shorter else 1)
        lanes = max(1, rows * time // max(tuning.words_per_lane * min(beam, 4), 2 * shorter))
        groups = -(-rows * (time // (shorter + 1)) // lanes)
        packing = pack(lengths[sentences], time)
        batch_numbers, first_slots = np.divmod(packing.row * time + packing.column, rows * time)
        order = np.lexsort((-lengths[sentences], batch_numbers))
        for members in np.split(order, np.flatnonzero(np.diff(batch_numbers[order])) + 1):
            sizes, starts = lengths[sentences[members]], first_slots[members]
            words = ranges(first_words[sentences[members]], sizes)
            slots, begins = word_slots(starts, sizes, rows * time)
            packed = np.zeros((rows * time, features.shape[1]), np.int32)
            packed[slots] = features[words]
            places = np.zeros((2, groups * lanes), np.int32)
            places[:, : len(members)] = starts, sizes
            batch = Batch(
                packed.reshape(rows, time, -1),
                begins.reshape(rows, time),
                *places.reshape(2, groups, lanes),
            )
            yield Placed(batch, words, slots)
