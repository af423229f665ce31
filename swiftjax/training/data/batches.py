"""Deal the training set into batches of packed rows, the same on any number of devices."""

from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Bool, Int

from swiftjax.config import Config
from swiftjax.features.packing import pack, word_slots
from swiftjax.support.spans import offsets, ranges
from swiftjax.training.data.examples import Candidates, Examples, GoldWords

_ROW_LENGTHS = np.array([64, 256, 2048])
PADDING = -1
_SLOTS_PER_COMPILE = 50_000
"""About how much padding takes as long to train on as one more shape takes to compile."""

Shape = tuple[int, int]
"""Time and rows."""


class Shard(NamedTuple):
    """One device's rows of a batch."""

    features: Int[np.ndarray, "time rows features"]
    slot_ids: Int[np.ndarray, "time rows"]
    """Each slot's place in the training set, or PADDING."""
    words: GoldWords
    word_ids: Int[np.ndarray, "time rows"]
    """Each word's place in the training set, or PADDING."""
    begins: Bool[np.ndarray, "time rows"]
    candidates: Candidates | None
    candidate_ids: Int[np.ndarray, " candidates"]
    first_slots: Int[np.ndarray, " candidates"]
    """Where each candidate's sentence starts: row * time + column."""


@dataclass(frozen=True)
class Layout:
    """Which sentences make up a batch, and where."""

    sentences: Int[np.ndarray, " sentences"]
    row: Int[np.ndarray, " sentences"]
    column: Int[np.ndarray, " sentences"]
    shape: Shape


def _fewer_shapes(counts: Counter[Shape]) -> dict[Shape, Shape]:
    """Map each shape to itself or, where padding costs less than a compile, to one with more rows."""
    padded: dict[Shape, Shape] = {}
    kept = (0, 0)
    for time, rows in sorted(counts, reverse=True):
        if time != kept[0] or counts[time, rows] * time * (kept[1] - rows) > _SLOTS_PER_COMPILE:
            kept = (time, rows)
        padded[time, rows] = kept
    return padded


class Batches:
    """Every epoch is planned at the start, which gives the number of steps and the array sizes."""

    def __init__(self, examples: Examples, config: Config, shards: int) -> None:
        self._examples, self._config, self._shards = examples, config, shards
        self._first_words, self._first_slots, self._first_candidates = map(
            offsets, (examples.lengths, examples.widths, examples.candidate_counts)
        )
        # How many times an epoch reads the trees.
        self.passes = max(1, round(config.epoch_updates / len(self._deal_once(0))))
        plans = [self._deal(epoch) for epoch in range(config.epochs)]
        self.steps = [len(layouts) for layouts in plans]
        self._shapes = _fewer_shapes(Counter(layout.shape for plan in plans for layout in plan))
        self._candidate_room: dict[Shape, int] = defaultdict(int)
        for layout in chain.from_iterable(plans):
            shape = self._shapes[layout.shape]
            loads = np.bincount(layout.row % shards, examples.candidate_counts[layout.sentences])
            self._candidate_room[shape] = max(self._candidate_room[shape], int(loads.max()))

    def plan(self, epoch: int) -> list[Layout]:
        return [replace(layout, shape=self._shapes[layout.shape]) for layout in self._deal(epoch)]

    def _deal(self, epoch: int) -> list[Layout]:
        readings = range(epoch * self.passes, (epoch + 1) * self.passes)
        return [layout for reading in readings for layout in self._deal_once(reading)]

    def _deal_once(self, reading: int) -> list[Layout]:
        random = np.random.default_rng([self._config.seed, reading])
        widths, layouts = self._examples.widths, []
        order = random.permutation(len(widths))
        classes = np.searchsorted(_ROW_LENGTHS, widths[order])
        for number in np.unique(classes):
            sentences = order[classes == number]
            time = int(_ROW_LENGTHS[0] if number == 0 else widths[sentences].max())
            if self._config.batch_unit == "words":
                layouts += self._by_words(sentences, time, random)
            else:
                layouts += self._by_sentences(sentences, time)
        return [layouts[number] for number in random.permutation(len(layouts))]

    def _by_words(
        self, sentences: Int[np.ndarray, " n"], time: int, random: np.random.Generator
    ) -> list[Layout]:
        packing = pack(self._examples.widths[sentences], time)
        rows = min(max(1, self._config.batch_size // time), packing.row_count)
        # Dealing the rows out in turn leaves no nearly empty batch at the end.
        row, batch = np.divmod(
            random.permutation(packing.row_count)[packing.row], -(-packing.row_count // rows)
        )
        order = np.argsort(batch, kind="stable")
        groups = np.split(order, np.flatnonzero(np.diff(batch[order])) + 1)
        return [
            Layout(sentences[group], row[group], packing.column[group], (time, rows))
            for group in groups
        ]

    def _by_sentences(self, sentences: Int[np.ndarray, " n"], time: int) -> list[Layout]:
        layouts, size = [], self._config.batch_size
        for start in range(0, len(sentences), size):
            group = sentences[start : start + size]
            packing = pack(self._examples.widths[group], time)
            # Each number of rows costs a compile, so only the top three bits of it may vary.
            grain = 2 ** max(1, packing.row_count.bit_length() - 3)
            layouts.append(
                Layout(
                    group,
                    packing.row,
                    packing.column,
                    (time, -(-packing.row_count // grain) * grain),
                )
            )
        return layouts

    def build(self, layout: Layout, shards: range) -> Any:
        """Return some shards of a batch, stacked along a new first axis."""
        return jax.tree.map(
            lambda *parts: np.stack(parts), *(self.shard(layout, shard) for shard in shards)
        )

    def shard(self, layout: Layout, shard: int) -> Shard:
        examples, time, rows = self._examples, layout.shape[0], -(-layout.shape[1] // self._shards)
        is_mine = layout.row % self._shards == shard
        sentences, starts = (
            layout.sentences[is_mine],
            (layout.row // self._shards * time + layout.column)[is_mine],
        )

        def by_slot(firsts: np.ndarray, counts: np.ndarray) -> Int[np.ndarray, "time rows"]:
            ids = np.full(rows * time, PADDING, np.int32)
            ids[ranges(starts, counts[sentences])] = ranges(firsts[sentences], counts[sentences])
            return ids.reshape(rows, time).T

        word_ids = by_slot(self._first_words, examples.lengths)
        slot_ids = by_slot(self._first_slots, examples.widths)
        _, begins = word_slots(starts, examples.lengths[sentences], rows * time)

        counts, room = examples.candidate_counts[sentences], self._candidate_room[layout.shape]
        candidate_ids, first_slots = np.full(room, PADDING, np.int32), np.zeros(room, np.int32)
        candidate_ids[: counts.sum()] = ranges(self._first_candidates[sentences], counts)
        first_slots[: counts.sum()] = np.repeat(starts, counts)
        # Padding copies the first word or candidate. It is valid in any row, and the loss masks it.
        words = jax.tree.map(lambda array: array[word_ids.clip(0)], examples.words)
        candidates = jax.tree.map(lambda array: array[candidate_ids.clip(0)], examples.candidates)
        return Shard(
            examples.features[slot_ids.clip(0)],
            slot_ids,
            words,
            word_ids,
            begins.reshape(rows, time).T,
            candidates,
            candidate_ids,
            first_slots,
        )
