"""The host's side of running a model: words to batches, and the device's answers back to words.

Its steps are generators that yield a `DeviceRequest` and are sent the answer. They import no JAX, so
they can run in another process than the one that owns the device.
"""

from collections.abc import Generator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np
from jaxtyping import Float, Int

from swiftjax.batch import Batch
from swiftjax.engine.device_batch import DeviceBatch, make_batches
from swiftjax.engine.search import Search, Work
from swiftjax.engine.tuning import Tuning
from swiftjax.errors import SwiftjaxError
from swiftjax.features.given import given_in
from swiftjax.features.lookup import Featurizer, Slots
from swiftjax.features.subwords import Subwords
from swiftjax.features.vocabulary import featurizer
from swiftjax.storage.models import Model
from swiftjax.trees.kept_arcs import FREE, Kept
from swiftjax.trees.lifting import Lowering

GIVEN_LABEL = -1
"""The label of a word that keeps the one it has in the input."""
_RULED_OUT = -1e5
"""A tree that scores less has a label that cannot go on its arc, or lacks a kept arc."""

Arrays = dict[str, np.ndarray]
Found = TypeVar("Found")


class DeviceRequest(NamedTuple):
    """The answer has each batch's `Arrays` for each work, or is a `Tuning` to ask again with."""

    works: tuple[Work, ...]
    tuning: Tuning
    batches: list[DeviceBatch]


Asking = Generator[Any, Any, Found]


class Parses(NamedTuple):
    """What a search found for a batch, as numbers in the model's vocabulary. Trees come best first."""

    tags: dict[str, Int[np.ndarray, " words"]]
    heads: Int[np.ndarray, "trees words"]
    labels: Int[np.ndarray, "trees words"]
    scores: Float[np.ndarray, "trees sentences"] | None = None
    """Only if the beam is kept. It is -inf where a sentence has no tree of a rank."""
    label_shares: Float[np.ndarray, "trees words"] | None = None


@dataclass(frozen=True)
class Client:
    model: Model
    """It needs no weights."""
    tuning: Tuning
    featurize: Featurizer | Subwords
    lower: Lowering

    @classmethod
    def of(cls, model: Model, tuning: Tuning) -> Self:
        words = model.vocabulary
        return cls(model, tuning, featurizer(words), Lowering(words.labels, words.once_only))

    def predict(self, batch: Batch, *searches: Search) -> Asking[list[Parses]]:
        """Tag and parse the words of the `lookup` column. The searches share one encoding."""
        lengths, kept = batch.lengths[batch.lengths > 0], Kept.of(batch)
        found = [_blank(search, int(lengths.sum())) for search in searches]
        if len(lengths):
            given = given_in(batch, self.model.config.given_columns)
            slots = self.featurize.slots(batch.words["lookup"], lengths, given)
            yield from self._fill(found, searches, slots, lengths, kept)
        return [self._parses(batch, kept, *pair) for pair in zip(searches, found, strict=True)]

    def run(self, work: Work, slots: Slots) -> Asking[Int[np.ndarray, " slots"]]:
        """Run a program that gives one number for each slot."""
        (name,), found = work.outputs, np.empty((1, len(slots.places)), np.int32)
        yield from self._fill([{name: found}], (work,), slots, slots.widths, None)
        return found[0]

    def _fill(
        self,
        found: Sequence[Arrays],
        works: tuple[Work, ...],
        slots: Slots,
        lengths: Int[np.ndarray, " sentences"],
        kept: Kept | None,
    ) -> Asking[None]:
        answer: Any = self.tuning
        while isinstance(answer, Tuning):
            placed = list(make_batches(slots, lengths, kept, answer, widest(works)))
            answer = yield DeviceRequest(works, answer, [one.batch for one in placed])
        for (_, words, places), results in zip(placed, answer, strict=True):
            for by_word, by_slot in zip(found, results, strict=True):
                for name, array in by_word.items():
                    array[:, words] = by_slot[name].reshape(len(array), -1).take(places, axis=1)

    def _parses(self, batch: Batch, kept: Kept | None, search: Search, found: Arrays) -> Parses:
        # A user's system was searched for dead ends only on short sentences.
        if found["heads"][0].min(initial=0) < 0:
            raise SwiftjaxError(f"the system {self.model.config.system} left a sentence unfinished")
        lengths, scores = batch.lengths, None
        for heads, labels in zip(found["heads"], found["labels"], strict=True):
            self.lower(heads, labels, lengths, kept and kept.heads != FREE)
        if kept:
            found["labels"][:, kept.has_label] = GIVEN_LABEL
            is_kept = (kept.heads != FREE) & (found["heads"] >= 0)  # Crossing arcs come back.
            np.copyto(found["heads"], batch.words["kept_head"], "unsafe", is_kept)
        if search.keep_beam:
            scores = np.full((search.beam, len(lengths)), -np.inf, np.float32)
            scores[0] = 0  # No words make one tree, with no moves.
            scores[:, lengths > 0] = found["scores"][:, batch.first_words[lengths > 0]]
            scores[1:][scores[1:] < _RULED_OUT] = -np.inf
        tags = {column: found[column][0] for column in search.tags}
        return Parses(tags, found["heads"], found["labels"], scores, found.get("label_shares"))


def widest(works: Sequence[Work]) -> int:
    return max(work.beam for work in works)


def _blank(search: Search, words: int) -> Arrays:
    trees = search.beam if search.keep_beam else 1
    return {
        name: np.empty(
            (1 if name in search.tags else trees, words),
            np.float32 if name in ("scores", "label_shares") else np.int32,
        )
        for name in search.outputs
    }
