"""Run a model on words: features, batches and the compiled program, on every local device."""

from collections.abc import Sequence
from dataclasses import replace
from queue import LifoQueue
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Float, Int

from swiftjax.errors import SwiftjaxError
from swiftjax.inference.engine import device_batch
from swiftjax.inference.engine.device_batch import LABEL_BITS, DeviceBatch
from swiftjax.inference.engine.program_cache import get_program
from swiftjax.inference.engine.search import Search, check_settings
from swiftjax.model.storage import Model
from swiftjax.support.machine import core_count
from swiftjax.support.spans import Spans, offsets, ranges
from swiftjax.trees.kept_arcs import FREE, Kept
from swiftjax.trees.lifting import Lowering
from swiftjax.trees.predictions import GIVEN_LABEL, Predictions
from swiftjax.trees.word_batch import WordBatch

BFLOAT16_TOLERANCE = 0.05
"""The most dev LAS that bfloat16 may cost a model before `auto` stops choosing it."""
_RULED_OUT = -1e5
"""A tree that scores less has a label that cannot go on its arc, or lacks a kept arc."""


class Engine:
    def __init__(
        self,
        model: Model,
        batch_words: int | None = None,
        precision: str = "auto",
        devices: Sequence[Any] = (),
    ) -> None:
        check_settings(precision=precision, batch_words=batch_words)
        devices = devices or jax.local_devices()
        on_cpu = devices[0].platform == "cpu"
        tuning = device_batch.CPU if on_cpu else device_batch.ACCELERATOR
        is_harmless = model.measures.get("bfloat16_las_cost", np.inf) < BFLOAT16_TOLERANCE

        self.model = model
        self.tuning = replace(tuning, batch_words=batch_words or tuning.batch_words)
        self.bfloat16 = precision == "bfloat16" or (
            precision == "auto" and not on_cpu and is_harmless
        )
        self.streams = max(core_count(), len(devices))
        self.featurize = model.vocabulary.featurizer()
        self._lower = Lowering(model.vocabulary.labels)
        self._devices = devices
        # A device calls itself `gpu`, where `jax.export` wants to know which kind.
        self._platform = "cpu" if on_cpu else jax.export.default_export_platform()
        self._host_weights = model.weights
        if on_cpu and len(devices) > 1:
            # Views of JAX's own aligned arrays let every core share one copy.
            self._host_weights = jax.tree.map(np.asarray, jax.device_put(model.weights, devices[0]))
        self._weights: dict[int, dict[str, Array]] = {}
        # Each stream borrows a device. Last in, first out, so that small jobs compile for only one.
        self._idle: LifoQueue[int] = LifoQueue()
        for stream in reversed(range(self.streams)):
            self._idle.put(stream % len(devices))

    def search(self, beam: int = 1, length_normalize: bool = False) -> Search:
        check_settings(beam=beam)
        return Search(int(beam), length_normalize and beam > 1, self.tuning.unroll, self.bfloat16)

    def predict(self, batch: WordBatch, search: Search) -> Predictions:
        """Parse sentences laid end to end. Safe to call from several threads."""
        words, lengths, kept = batch.forms, batch.lengths, batch.kept
        tags, (arcs,) = self._run(words, lengths, search, kept)
        return self._unpacked(tags, arcs, lengths, kept)

    def predict_beam(
        self, batch: WordBatch, search: Search
    ) -> tuple[list[Predictions], Float[np.ndarray, "width sentences"]]:
        """Return every tree in the beam, best first, and their scores: -inf where there is no tree."""
        words, lengths, kept = batch.forms, batch.lengths, batch.kept
        tags, planes = self._run(words, lengths, replace(search, keep_beam=True), kept)
        scores = np.take(planes[search.beam :], offsets(lengths), axis=1).view(np.float32)
        scores[1:][scores[1:] < _RULED_OUT] = -np.inf
        return [self._unpacked(tags, arcs, lengths, kept) for arcs in planes[: search.beam]], scores

    def _unpacked(
        self,
        tags: dict[str, Int[np.ndarray, " words"]],
        arcs: Int[np.ndarray, " words"],
        lengths: Int[np.ndarray, " sentences"],
        kept: Kept | None,
    ) -> Predictions:
        heads, labels = arcs >> LABEL_BITS, arcs & (1 << LABEL_BITS) - 1
        self._lower(heads, labels, lengths, None if kept is None else kept.heads != FREE)
        if kept is not None:
            labels[kept.has_label] = GIVEN_LABEL
        return Predictions(tags, heads, labels)

    def _run(
        self,
        words: Spans,
        lengths: Int[np.ndarray, " sentences"],
        search: Search,
        kept: Kept | None,
    ) -> tuple[dict[str, Int[np.ndarray, " words"]], Int[np.ndarray, "planes words"]]:
        """Return the tags, and the planes that follow them."""
        if kept is not None:
            search = replace(search, keep_heads=True)
        layouts = self.lay_out(words, lengths, search.beam, kept)
        planes = search.planes
        found, device = np.empty((planes, len(words)), np.int32), self._idle.get()
        try:
            for placed in layouts:
                # Every batch is under way before the first is awaited.
                results = jax.device_get(
                    [self.launch(batch, search, device) for batch in placed.batches]
                )
                found[:, placed.words] = (
                    np.hstack(results).reshape(planes, -1).take(placed.slots, axis=1)
                )
        finally:
            self._idle.put(device)
        # A user's system was searched for dead ends only on short sentences.
        if found[len(search.tags)].min(initial=0) < 0:
            raise SwiftjaxError(f"the system {self.model.config.system} left a sentence unfinished")
        return dict(zip(search.tags, found, strict=False)), found[len(search.tags) :]

    def lay_out(
        self,
        words: Spans,
        lengths: Int[np.ndarray, " sentences"],
        beam: int,
        kept: Kept | None = None,
    ) -> list[device_batch.Placed]:
        if not len(lengths := lengths[lengths > 0]):
            return []
        features, widths = self.featurize.slots(words, lengths)
        if kept is not None:
            given = np.zeros((len(features), len(kept)), np.int32)
            given[ranges(offsets(widths), lengths)] = np.column_stack(kept)
            features = np.hstack([features, given])
        return list(device_batch.make_batches(features, widths, lengths, self.tuning, beam))

    def launch(
        self, batch: DeviceBatch, search: Search, device: int = 0
    ) -> Int[Array, "planes rows time"]:
        """Start a batch on one of the devices."""
        if device not in self._weights:
            self._weights[device] = jax.device_put(self._host_weights, self._devices[device])
        program = get_program(self.model, search, batch, self._platform)
        return program(self._weights[device], *batch)
