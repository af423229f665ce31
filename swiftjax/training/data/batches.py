"""Deal the training set into batches of packed rows, the same on any number of devices."""

from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Bool, Int

from swiftjax.config import Config
from swiftjax.features.packing import pack, word_slots
from swiftjax.support.spans import offsets, ranges
from swiftjax.training.data.examples import Candidates, Examples, GoldWords
from swiftjax.training.data.spools import RowSpool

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
    """Every epoch is dealt once at the start, for the number of steps and the array sizes."""

    def __init__(self, examples: Examples, config: Config, shards: int) -> None:
        self._examples, self._config, self._shards = examples, config, shards
        self._first_words, self._first_slots, self._first_candidates = map(
            offsets, (examples.lengths, examples.widths, examples.candidate_counts)
        )
        # How many times an epoch reads the trees.
        self.passes = max(1, round(config.epoch_updates / len(self._deal_once(0))))
        self.steps: list[int] = []
        counts: Counter[Shape] = Counter()
        rooms: dict[Shape, int] = defaultdict(int)
        for layouts in map(self._deal, range(config.epochs)):
            self.steps.append(len(layouts))
            for layout in layouts:
                loads = np.bincount(
                    layout.row % shards, examples.candidate_counts[layout.sentences]
                )
                counts[layout.shape] += 1
                rooms[layout.shape] = max(rooms[layout.shape], int(loads.max()))
        self._shapes = _fewer_shapes(counts)
        self._candidate_room: dict[Shape, int] = defaultdict(int)
        for shape, padded in self._shapes.items():
            self._candidate_room[padded] = max(self._candidate_room[padded], rooms[shape])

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
            rows = -(-packing.row_count // grain) * grain
            layouts.append(Layout(group, packing.row, packing.column, (time, rows)))
        return layouts

    def build(self, layout: Layout, shards: range) -> Any:
        """Return some shards of a batch, stacked along a new first axis."""
        return jax.tree.map(
            lambda *parts: np.stack(parts), *(self.shard(layout, shard) for shard in shards)
        )

    def shard(self, layout: Layout, shard: int) -> Shard:
        examples, time, rows = self._examples, layout.shape[0], -(-layout.shape[1] // self._shards)
        is_mine = layout.row % self._shards == shard
        sentences = layout.sentences[is_mine]
        starts = (layout.row // self._shards * time + layout.column)[is_mine]

        def by_slot(counts: np.ndarray) -> Int[np.ndarray, "time rows"]:
            """Return the place of each slot's entry among those read."""
            places = np.zeros(rows * time, np.int32)
            places[ranges(starts, counts[sentences])] = np.arange(counts[sentences].sum()) + 1
            return places.reshape(rows, time).T

        def read(spool: RowSpool[Any], firsts: np.ndarray, counts: np.ndarray, places: Any) -> Any:
            # Padding copies the first word or candidate. It is valid in any row, and the loss masks it.
            firsts, counts = np.append(0, firsts[sentences]), np.append(1, counts[sentences])
            ids = ranges(firsts, counts).astype(np.int32)
            ids[0] = PADDING
            return jax.tree.map(lambda array: array[places], (spool.read(firsts, counts), ids))

        features, slot_ids = read(
            examples.features, self._first_slots, examples.widths, by_slot(examples.widths)
        )
        words, word_ids = read(
            examples.words, self._first_words, examples.lengths, by_slot(examples.lengths)
        )
        begins = (
            word_slots(starts, examples.lengths[sentences], rows * time)[1].reshape(rows, time).T
        )

        counts, room = examples.candidate_counts[sentences], self._candidate_room[layout.shape]
        places, first_slots = np.zeros((2, room), np.int32)
        places[: counts.sum()] = np.arange(counts.sum()) + 1
        first_slots[: counts.sum()] = np.repeat(starts, counts)
        candidates, candidate_ids = None, places
        if examples.candidates is not None:
            (moves, *others), candidate_ids = read(
                examples.candidates, self._first_candidates, examples.candidate_counts, places
            )
            labels = words.labels.T.ravel()[first_slots + np.maximum(moves.dependent - 1, 0)]
            candidates = Candidates._make([moves, *others, np.where(moves.is_arc, labels, 0)])
        return Shard(
            features, slot_ids, words, word_ids, begins, candidates, candidate_ids, first_slots
        )

    def features(self, layout: Layout) -> Int[np.ndarray, "slots features"]:
        """Return those of all the batch's shards."""
        chosen = layout.sentences
        return self._examples.features.read(
            self._first_slots[chosen], self._examples.widths[chosen]
        )
