"""Tag and parse words on a device: features go out, and tags, heads and labels come back."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from swiftjax.batch import Indices, KeptArcs, map_columns
from swiftjax.engine.device import Arrays, Device
from swiftjax.engine.search import Search
from swiftjax.errors import SwiftjaxError
from swiftjax.features.vocabulary import featurizer
from swiftjax.storage.models import Model
from swiftjax.support.spans import Spans, offsets, ranges
from swiftjax.trees.kept_arcs import FREE, Kept
from swiftjax.trees.lifting import Lowering

GIVEN_LABEL = -1
"""The label of a word that keeps the one it has in the input."""
_RULED_OUT = -1e5
"""A tree that scores less has a label that cannot go on its arc, or lacks a kept arc."""


class ModelInput(NamedTuple):
    """Some sentences as a model reads them, laid end to end. A sentence may be empty."""

    lengths: Int[np.ndarray, " sentences"]
    forms: Spans
    """Normalised, as the model looks them up."""
    given: Mapping[str, Spans] = {}
    """The columns of the input that the model takes as features."""
    kept: KeptArcs | None = None
    kept_tags: Int[np.ndarray, "3 words"] | None = None
    """The UPOS, XPOS and FEATS to keep, as `decoding.kept_tags` numbers them."""

    def take(self, sentences: Indices) -> "ModelInput":
        words = ranges(offsets(self.lengths)[sentences], self.lengths[sentences])
        return ModelInput(
            self.lengths[sentences],
            self.forms.take(words),
            {name: column.take(words) for name, column in self.given.items()},
            map_columns(lambda column: column.take(words), self.kept),
            None if self.kept_tags is None else self.kept_tags[:, words],
        )


class Parses(NamedTuple):
    """What a search found, as indices in the model's vocabulary. The best tree comes first."""

    tags: dict[str, Int[np.ndarray, " words"]]
    heads: Int[np.ndarray, "trees words"]
    labels: Int[np.ndarray, "trees words"]
    scores: Float[np.ndarray, "trees sentences"] | None = None
    """Given only if the whole beam is kept. It is -inf where a sentence has fewer trees."""
    label_shares: Float[np.ndarray, "trees words"] | None = None
    """The probability of each word's label, if the search was asked for it."""


class Predictor:
    """The host's half of a model's tagger and parser. It needs the vocabulary, and not the weights."""

    def __init__(self, model: Model) -> None:
        self.featurizer = featurizer(model.vocabulary)
        self._restore_arcs = Lowering(model.vocabulary.labels, model.vocabulary.once_only)
        self._system = model.config.system

    def predict(self, sentences: ModelInput, device: Device, *searches: Search) -> list[Parses]:
        """Return what each search finds. The searches share one run of the encoder."""
        kept = sentences.kept and Kept.of(sentences.kept, sentences.lengths)
        lengths = sentences.lengths[sentences.lengths > 0]
        if len(lengths):
            slots = self.featurizer.slots(sentences.forms, lengths, sentences.given)
            columns = [*(kept or ()), *(() if sentences.kept_tags is None else sentences.kept_tags)]
            found = device.run(searches, slots, lengths, np.array(columns) if columns else None)
        else:
            found = [_without_words(search) for search in searches]
        return [
            self._parses(sentences, kept, search, arrays)
            for search, arrays in zip(searches, found, strict=True)
        ]

    def _parses(
        self, sentences: ModelInput, kept: Kept | None, search: Search, found: Arrays
    ) -> Parses:
        """Turn a search's outputs into trees: restore crossing arcs, and put the kept arcs back."""
        heads, labels, lengths = found["heads"], found["labels"], sentences.lengths
        # A user's system was searched for dead ends only on short sentences.
        if heads[0].min(initial=0) < 0:
            raise SwiftjaxError(f"the system {self._system} left a sentence unfinished")
        is_kept = None if kept is None else kept.heads != FREE
        for own_heads, own_labels in zip(heads, labels, strict=True):
            self._restore_arcs(own_heads, own_labels, lengths, is_kept)
        if kept and sentences.kept and is_kept is not None:
            labels[:, kept.has_label] = GIVEN_LABEL
            # The search kept lifted arcs in place of crossing ones.
            np.copyto(heads, sentences.kept.head, "unsafe", is_kept & (heads >= 0))

        scores = None
        if search.keep_beam:
            has_words = lengths > 0
            scores = np.full((search.beam, len(lengths)), -np.inf, np.float32)
            scores[0] = 0  # An empty sentence has one tree, made with no moves.
            scores[:, has_words] = found["scores"][:, offsets(lengths)[has_words]]
            scores[1:][scores[1:] < _RULED_OUT] = -np.inf
        tags = {column: found[column][0] for column in search.tags}
        return Parses(tags, heads, labels, scores, found.get("label_shares"))


def _without_words(search: Search) -> Arrays:
    """Return a search's outputs for input with no words, on which no device need run."""
    trees = search.beam if search.keep_beam else 1
    return {
        name: np.empty((trees, 0), np.float32 if name in ("scores", "label_shares") else np.int32)
        for name in search.outputs
    }
