"""Deal the training set into batches of packed rows, the same on any number of devices."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Bool, Int

from swiftjax.config import Config
from swiftjax.features.packing import pack
from swiftjax.support.spans import offsets
from swiftjax.training.data.examples import Candidates, Examples, GoldWords
from swiftjax.training.data.spools import PADDING

_ROW_LENGTHS = np.array([64, 256, 2048])
"""Sentences are batched with others that are under the same one of these lengths."""
_SLOTS_PER_COMPILE = 50_000
"""About how much padding takes as long to train on as one more shape takes to compile."""
_RARE_SLOTS = 500_000
"""A shape with fewer slots in a whole run gains less from an optimised program than that costs."""
_SPARE_ROOM = 1.08

Shape = tuple[int, int]
"""A batch's length and its number of rows."""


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
    """The batches of every epoch of a run.

    All the epochs are laid out once at the start, to find the number of steps and the array sizes.
    """

    def __init__(self, examples: Examples, config: Config, shards: int) -> None:
        self.examples = examples
        self._config = config
        self._shards = shards
        sample = self._deal_once(0, seed=0)
        # How many times an epoch reads the trees.
        self.passes = max(1, round(config.epoch_updates / len(sample)))
        self.steps: list[int] = []
        counts: Counter[Shape] = Counter()
        needed: dict[Shape, int] = defaultdict(int)
        for layouts in map(self._deal, range(config.epochs)):
            self.steps.append(len(layouts))
            for layout in layouts:
                counts[layout.shape] += 1
                needed[layout.shape] = max(needed[layout.shape], self._load(layout))
        self._shapes = _fewer_shapes(counts)
        self._counts = Counter(self._shapes[shape] for shape in counts.elements())
        # The room is part of a program's shape, so it starts from a size that no seed changes.
        self._candidate_room: dict[Shape, int] = defaultdict(int)
        for shape, padded in self._shapes.items():
            loads = (self._load(one) for one in sample if self._shapes.get(one.shape) == padded)
            least = 1 if examples.candidates else 0
            room = math.ceil(_SPARE_ROOM * max([*loads, least]))
            while room < needed[shape]:
                room = math.ceil(_SPARE_ROOM * room)
            self._candidate_room[padded] = max(self._candidate_room[padded], room)

    def _load(self, layout: Layout) -> int:
        """Count the candidates of the shard that has the most."""
        if not (paths := self.examples.candidates):
            return 0
        return int(np.bincount(layout.row % self._shards, paths.counts[layout.sentences]).max())

    def is_rare(self, shape: Shape) -> bool:
        """Tell whether the run spends only a few seconds on the batches of a padded shape."""
        return self._counts[shape] * math.prod(shape) < _RARE_SLOTS

    def plan(self, epoch: int) -> list[Layout]:
        """Return the layouts of an epoch's batches, with their padded shapes."""
        return [replace(layout, shape=self._shapes[layout.shape]) for layout in self._deal(epoch)]

    def _deal(self, epoch: int) -> list[Layout]:
        readings = range(epoch * self.passes, (epoch + 1) * self.passes)
        return [
            layout for reading in readings for layout in self._deal_once(reading, self._config.seed)
        ]

    def _deal_once(self, reading: int, seed: int) -> list[Layout]:
        """Return the layouts for one shuffled pass over the training set."""
        random = np.random.default_rng([seed, reading])
        widths = self.examples.features.counts
        layouts = []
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
        """Pack sentences into rows of length `time`, and group the rows into batches."""
        packing = pack(self.examples.features.counts[sentences], time)
        rows = min(max(1, self._config.batch_size // time), packing.row_count)
        # Dealing the rows out in turn leaves no nearly empty batch at the end.
        batch_count = math.ceil(packing.row_count / rows)
        row, batch = np.divmod(random.permutation(packing.row_count)[packing.row], batch_count)
        order = np.argsort(batch, kind="stable")
        groups = np.split(order, np.flatnonzero(np.diff(batch[order])) + 1)
        return [
            Layout(sentences[group], row[group], packing.column[group], (time, rows))
            for group in groups
        ]

    def _by_sentences(self, sentences: Int[np.ndarray, " n"], time: int) -> list[Layout]:
        """Group sentences into batches of equal numbers, and pack each into rows."""
        size = self._config.batch_size
        layouts = []
        for start in range(0, len(sentences), size):
            group = sentences[start : start + size]
            packing = pack(self.examples.features.counts[group], time)
            # Each number of rows costs a compile, so only the top three bits of it may vary.
            grain = 2 ** max(1, packing.row_count.bit_length() - 3)
            rows = math.ceil(packing.row_count / grain) * grain
            layouts.append(Layout(group, packing.row, packing.column, (time, rows)))
        return layouts

    def build(self, layout: Layout, shards: range) -> Any:
        """Return some shards of a batch, stacked along a new first axis."""
        return jax.tree.map(
            lambda *arrays: np.stack(arrays), *(self.shard(layout, shard) for shard in shards)
        )

    def shard(self, layout: Layout, shard: int) -> Shard:
        """Return the arrays of one device's rows of a batch."""
        examples = self.examples
        time = layout.shape[0]
        rows = math.ceil(layout.shape[1] / self._shards)
        is_mine = layout.row % self._shards == shard
        sentences = layout.sentences[is_mine]
        starts = (layout.row // self._shards * time + layout.column)[is_mine]
        features, slot_ids = examples.features.spread(sentences, starts, time, rows)
        words, word_ids = examples.words.spread(sentences, starts, time, rows)
        begins = word_ids == PADDING
        begins[starts % time, starts // time] = True

        candidates = None
        room = self._candidate_room[layout.shape]
        candidate_ids, first_slots = np.zeros((2, room), np.int32)
        if paths := examples.candidates:
            counts = paths.counts[sentences]
            candidates, candidate_ids = paths.spread(sentences, offsets(counts), room)
            first_slots[: counts.sum()] = np.repeat(starts, counts)
        return Shard(
            features, slot_ids, words, word_ids, begins, candidates, candidate_ids, first_slots
        )
