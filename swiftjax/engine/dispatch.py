"""Run a model on words: features, batches and the compiled program, on every local device."""

import logging
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from queue import LifoQueue
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Float, Int

from swiftjax.engine.device_batch import (
    ROW_LENGTHS,
    DeviceBatch,
    Placed,
    empty_batch,
    make_batches,
    shapes_of,
)
from swiftjax.engine.program_cache import get_program
from swiftjax.engine.search import Search, Splitting, Work, check_settings
from swiftjax.engine.tuning import Tuning, prefers_bfloat16, tuning_for
from swiftjax.errors import SwiftjaxError
from swiftjax.features.lookup import Slots
from swiftjax.features.vocabulary import featurizer
from swiftjax.lemmatizer.model import Lemmatizer
from swiftjax.model.adapters import merged
from swiftjax.splitter.model import Splitter, network_weights, splitter_sizes
from swiftjax.storage.models import Model
from swiftjax.support.allocator import keep_some_freed_memory
from swiftjax.support.machine import core_count, is_out_of_memory
from swiftjax.support.ordered_map import ordered_map, stop_if_abandoned
from swiftjax.support.spans import offsets
from swiftjax.trees.kept_arcs import FREE
from swiftjax.trees.lifting import Lowering
from swiftjax.trees.predictions import GIVEN_LABEL, Predictions
from swiftjax.trees.word_batch import WordBatch

_RULED_OUT = -1e5
"""A tree that scores less has a label that cannot go on its arc, or lacks a kept arc."""

log = logging.getLogger(__name__)

_ByWord = dict[str, np.ndarray]
"""The program's outputs, with words in place of slots."""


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
        self._host_weights = model.weights
        if devices[0].platform == "cpu" and len(devices) > 1:
            # Views of JAX's own aligned arrays let every core share one copy.
            self._host_weights = jax.tree.map(np.asarray, jax.device_put(model.weights, devices[0]))
        self._weights: dict[tuple[int, type], dict[str, Array]] = {}
        # A stream borrows a device for a batch. Two may share one, so that it need not wait for the
        # host, but more would only fill its memory. Last in, first out, so small jobs compile for one.
        self._idle: LifoQueue[int] = LifoQueue()
        for loan in reversed(range(min(self.streams, 2 * len(devices)))):
            self._idle.put(loan % len(devices))

    @cached_property
    def splitter(self) -> Splitter | None:
        if saved := self.model.parts.get("splitter"):
            return Splitter(saved, self.model.parts.get("expansions"))
        log.info("This model has learnt no splitter, so raw text is split by rules for English.")
        return None

    @cached_property
    def lemmatize(self) -> Lemmatizer:
        return Lemmatizer(self.model.parts["lemmas"])

    @cached_property
    def splitting(self) -> Splitting:
        return Splitting(splitter_sizes(self.model.parts["splitter"]))

    def mark(self, atoms: Slots) -> Int[np.ndarray, " slots"]:
        """Run the splitter's network on windows of atoms."""
        found = {"marks": np.empty((1, len(atoms.places)), np.int32)}
        lay_out = partial(make_batches, atoms, atoms.widths, None, beam=1)
        self._fill_retrying(found, lay_out, self.splitting)
        return found["marks"][0]

    def search(self, beam: int = 1, length_normalize: bool = False) -> Search:
        check_settings(beam=beam)
        normalizes = bool(length_normalize) and beam > 1
        return Search(int(beam), normalizes, self.tuning.unroll, self.bfloat16)

    def predict(self, words: WordBatch, search: Search) -> Predictions:
        return self._tree(self._run(words, search), 0, words, search)

    def predict_beam(
        self, words: WordBatch, search: Search
    ) -> tuple[list[Predictions], Float[np.ndarray, "width sentences"]]:
        """Return every tree in the beam, best first, and their scores: -inf where there is no tree."""
        found = self._run(words, replace(search, keep_beam=True))
        scores = found["scores"].take(offsets(words.lengths), axis=1)
        scores[1:][scores[1:] < _RULED_OUT] = -np.inf
        return [self._tree(found, rank, words, search) for rank in range(search.beam)], scores

    def warm_up(self, search: Work, longest: int, keeps_heads: bool = False) -> None:
        """Run an empty batch of every shape that sentences of up to `longest` slots can take."""
        if isinstance(search, Splitting) and self.splitter:
            feature_count = self.splitter.feature_count
        else:
            word = WordBatch.of([["a"]])
            feature_count = self.featurize.slots(word.forms, word.lengths).features.shape[1]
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

    def lay_out(
        self, words: WordBatch, beam: int, tuning: Tuning | None = None
    ) -> Iterable[Placed]:
        if not len(words.forms):
            return []
        lengths = words.lengths[words.lengths > 0]
        slots = self.featurize.slots(words.forms, lengths)
        return make_batches(slots, lengths, words.kept, tuning or self.tuning, beam)

    def launch(self, batch: DeviceBatch, search: Work, device: int = 0) -> dict[str, Array]:
        """Start a batch on one of the devices."""
        if (key := (device, type(search))) not in self._weights:
            on_host = (
                network_weights(self.model.parts["splitter"])
                if isinstance(search, Splitting)
                else self._host_weights
            )
            self._weights[key] = jax.device_put(on_host, self._devices[device])
        weights = self._weights[key]
        return get_program(self.model, search, weights, batch, self._devices[device])(
            weights, batch
        )

    def _tree(self, found: _ByWord, rank: int, words: WordBatch, search: Search) -> Predictions:
        heads, labels, kept = found["heads"][rank], found["labels"][rank], words.kept
        self._lower(heads, labels, words.lengths, None if kept is None else kept.heads != FREE)
        if kept is not None:
            labels[kept.has_label] = GIVEN_LABEL
        return Predictions({column: found[column][0] for column in search.tags}, heads, labels)

    def _run(self, words: WordBatch, search: Search) -> _ByWord:
        trees = search.beam if search.keep_beam else 1
        found = {
            name: np.empty(
                (1 if name in search.tags else trees, len(words.forms)),
                np.float32 if name == "scores" else np.int32,
            )
            for name in search.outputs
        }
        self._fill_retrying(found, partial(self.lay_out, words, search.beam), search)
        # A user's system was searched for dead ends only on short sentences.
        if found["heads"][0].min(initial=0) < 0:
            raise SwiftjaxError(f"the system {self.model.config.system} left a sentence unfinished")
        return found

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
