"""Run a model on words: features, batches and the compiled program, on every local device."""

import logging
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from queue import LifoQueue
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float, Int

from swiftjax.batch import Batch
from swiftjax.engine.device_batch import (
    ROW_LENGTHS,
    DeviceBatch,
    Placed,
    empty_batch,
    make_batches,
    shapes_of,
)
from swiftjax.engine.program_cache import get_program
from swiftjax.engine.search import Search, Work, check_settings
from swiftjax.engine.tuning import Tuning, prefers_bfloat16, tuning_for
from swiftjax.errors import SwiftjaxError
from swiftjax.features.lookup import Slots
from swiftjax.features.vocabulary import featurizer
from swiftjax.model.adapters import merged
from swiftjax.storage.models import Model
from swiftjax.support.allocator import keep_some_freed_memory
from swiftjax.support.machine import core_count, is_out_of_memory
from swiftjax.support.ordered_map import ordered_map, stop_if_abandoned
from swiftjax.support.spans import Spans
from swiftjax.trees.kept_arcs import FREE, Kept
from swiftjax.trees.lifting import Lowering

GIVEN_LABEL = -1
"""The label of a word that keeps the one it has in the input."""
_RULED_OUT = -1e5
"""A tree that scores less has a label that cannot go on its arc, or lacks a kept arc."""

log = logging.getLogger(__name__)

_ByWord = dict[str, np.ndarray]
"""The program's outputs, with words in place of slots."""


class Parses(NamedTuple):
    """What a search found for a batch, as numbers in the model's vocabulary. Trees come best first."""

    tags: dict[str, Int[np.ndarray, " words"]]
    heads: Int[np.ndarray, "trees words"]
    labels: Int[np.ndarray, "trees words"]
    scores: Float[np.ndarray, "trees sentences"] | None = None
    """Only if the beam is kept. It is -inf where a sentence has no tree of a rank."""


class Engine:
    """Threads may share one."""

    def __init__(
        self,
        model: Model,
        batch_words: int | None = None,
        precision: str = "auto",
        devices: Sequence[Any] = (),
    ) -> None:
        check_settings(precision=precision, batch_words=batch_words)
        keep_some_freed_memory()
        model = merged(model)
        self.model, self.precision = model, precision
        self._devices = devices = devices or jax.local_devices()
        self.streams = max(core_count(), len(devices))
        self.tuning = tuning_for(model, devices[0], self.streams, batch_words, precision)
        self.bfloat16 = precision == "bfloat16" or (
            precision == "auto" and prefers_bfloat16(model, devices[0].platform)
        )
        self.featurize = featurizer(model.vocabulary)
        self._lower = Lowering(model.vocabulary.labels, model.vocabulary.once_only)
        if devices[0].platform == "cpu" and len(devices) > 1:
            # Views of JAX's own aligned arrays let every core share one copy.
            weights = jax.tree.map(np.asarray, jax.device_put(model.weights, devices[0]))
            self.model = replace(model, weights=weights)
        self._weights: dict[tuple[int, type], dict[str, Array]] = {}
        # A stream borrows a device for a batch. Two may share one, so that it need not wait for the
        # host, but more would only fill its memory. Last in, first out, so small jobs compile for one.
        self._idle: LifoQueue[int] = LifoQueue()
        for loan in reversed(range(min(self.streams, 2 * len(devices)))):
            self._idle.put(loan % len(devices))

    def search(self, beam: int = 1, length_normalize: bool = False) -> Search:
        check_settings(beam=beam)
        normalizes = bool(length_normalize) and beam > 1
        return Search(int(beam), normalizes, self.tuning.unroll, self.bfloat16)

    def predict(self, batch: Batch, search: Search) -> Parses:
        """Tag and parse the words of the `lookup` column."""
        lengths, kept = batch.lengths, Kept.of(batch)
        count, trees = int(lengths.sum()), search.beam if search.keep_beam else 1
        found = {
            name: np.empty(
                (1 if name in search.tags else trees, count),
                np.float32 if name == "scores" else np.int32,
            )
            for name in search.outputs
        }
        self._fill_retrying(found, partial(self.lay_out, batch, search.beam), search)
        # A user's system was searched for dead ends only on short sentences.
        if found["heads"][0].min(initial=0) < 0:
            raise SwiftjaxError(f"the system {self.model.config.system} left a sentence unfinished")
        for heads, labels in zip(found["heads"], found["labels"], strict=True):
            self._lower(heads, labels, lengths, kept and kept.heads != FREE)
        if kept:
            found["labels"][:, kept.has_label] = GIVEN_LABEL
        scores = None
        if search.keep_beam:
            scores = np.full((trees, len(lengths)), -np.inf, np.float32)
            scores[0] = 0  # No words make one tree, with no moves.
            scores[:, lengths > 0] = found["scores"][:, batch.first_words[lengths > 0]]
            scores[1:][scores[1:] < _RULED_OUT] = -np.inf
        tags = {column: found[column][0] for column in search.tags}
        return Parses(tags, found["heads"], found["labels"], scores)

    def run(self, work: Work, slots: Slots) -> Int[np.ndarray, " slots"]:
        """Run a program that gives one number for each slot."""
        (name,), found = work.outputs, np.empty((1, len(slots.places)), np.int32)
        lay_out = partial(make_batches, slots, slots.widths, None, beam=work.beam)
        self._fill_retrying({name: found}, lay_out, work)
        return found[0]

    def warm_up(
        self, search: Work, longest: int, keeps_heads: bool = False, feature_count: int = 0
    ) -> None:
        """Run an empty batch of every shape that sentences of up to `longest` slots can take."""
        if not feature_count:
            feature_count = self.featurize.slots(Spans.of(["a"]), np.array([1])).features.shape[1]
        batches = [
            empty_batch(shape, size, feature_count, keeps_heads)
            for time in ROW_LENGTHS[: np.searchsorted(ROW_LENGTHS, longest) + 1]
            for shape in shapes_of(time, self.tuning, search.beam)
            for size in shape.feature_rows
        ]

        def run_all(device: int) -> None:
            for batch in batches:
                stop_if_abandoned()
                jax.block_until_ready(self.launch(batch, search, device))

        list(ordered_map(run_all, range(len(self._devices)), self.streams))

    def lay_out(self, batch: Batch, beam: int, tuning: Tuning | None = None) -> Iterable[Placed]:
        if not len(lengths := batch.lengths[batch.lengths > 0]):
            return []
        slots = self.featurize.slots(batch.words["lookup"], lengths)
        return make_batches(slots, lengths, Kept.of(batch), tuning or self.tuning, beam)

    def launch(self, batch: DeviceBatch, search: Work, device: int = 0) -> dict[str, Array]:
        """Start a batch on one of the devices."""
        if (key := (device, type(search))) not in self._weights:
            self._weights[key] = jax.device_put(search.weights(self.model), self._devices[device])
        weights = self._weights[key]
        return get_program(self.model, search, weights, batch, self._devices[device])(
            weights, batch
        )

    def _fill_retrying(
        self, found: _ByWord, lay_out: Callable[[Tuning], Iterable[Placed]], search: Work
    ) -> None:
        """Go on with smaller batches if the device runs out of memory, and keep them if that helped."""
        tuning = self.tuning
        while rows := self._fill(found, lay_out(tuning), search):
            if rows == 1:
                raise SwiftjaxError(
                    "the device ran out of memory even with the smallest batch; "
                    "free some, or use a narrower beam or a smaller model"
                )
            tuning = replace(tuning, batch_words=max(1, tuning.batch_words // 4))
            log.warning(f"Out of memory. Trying batches of {tuning.batch_words:,} words.")
        if tuning.batch_words < self.tuning.batch_words:
            self.tuning = tuning

    def _fill(self, found: _ByWord, batches: Iterable[Placed], search: Work) -> int:
        """Return 0, or the rows of a batch that there was no memory for."""
        for batch, words, slots in batches:
            stop_if_abandoned()
            device = self._idle.get()
            try:
                results = self.launch(batch, search, device)
                by_slot = [np.asarray(results[name]) for name in found]
            except Exception as error:
                if is_out_of_memory(error):
                    return np.shape(batch.places)[0]
                raise
            finally:
                self._idle.put(device)
            for array, values in zip(found.values(), by_slot, strict=True):
                array[:, words] = values.reshape(len(array), -1).take(slots, axis=1)
        return 0
