"""The probability that an arc is right, from how a beam's trees agree with it.

A beam holds only the nearest rivals, so its own shares are too sure. A logistic regression, fitted on
dev trees, turns them into probabilities.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from jaxtyping import Bool, Float, Int

from swiftjax.batch import Batch
from swiftjax.engine.dispatch import GIVEN_LABEL, Engine, Parses
from swiftjax.engine.search import Search
from swiftjax.formats.cleaning import clean_words
from swiftjax.support.spans import Spans
from swiftjax.trees.sentence import Sentence, base_label

CALIBRATION = "confidence"
"""The key in a model's measures. Other evidence or another width would need a new key."""
_WIDTH = 8
_WIDEST_MARGIN = 10
_PENALTY = 1.0
"""On the squared weights. It keeps them finite for a label that was always right."""

_ByWord = Int[np.ndarray, " words"]


def rival_search(search: Search) -> Search:
    changes: dict[str, Any] = {"tags": (), "keep_beam": True, "ranks_labels": True}
    return replace(search, beam=_WIDTH, length_normalize=False, **changes)


class _Rivals:
    """The beam of each word's sentence."""

    def __init__(self, engine: Engine, batch: Batch, search: Search) -> None:
        beam, lengths = engine.predict(batch, rival_search(search)), batch.lengths
        bases = [base_label(label) for label in engine.model.vocabulary.labels]
        # A given label is -1, and so takes the last place.
        self.label_names, self.bases = np.unique([*bases, ""], return_inverse=True)
        self._heads = beam.heads
        self._labels = self.bases[beam.labels]
        scores = np.asarray(beam.scores)
        self._scores = np.repeat(scores - scores[0], lengths, axis=1).astype(np.float64)
        self._lengths, self._numbers = np.repeat(lengths, lengths), batch.word_numbers()

    def share(self, heads: _ByWord, labels: _ByWord) -> Float[np.ndarray, " words"]:
        return np.average(self._agree(heads, labels), axis=0, weights=np.exp(self._scores))

    def evidence(self, heads: _ByWord, labels: _ByWord) -> Float[np.ndarray, "words kinds"]:
        agree, scores = self._agree(heads, labels), self._scores.clip(-_WIDEST_MARGIN)
        # A tree that is not in the beam is taken to score as its last one does.
        last = scores[-1]
        margin = np.where(agree, scores, last).max(0) - np.where(agree, last, scores).max(0)
        is_unopposed = (agree | (self._scores == -np.inf)).all(0)
        return np.column_stack(
            [
                np.ones_like(margin),
                margin,
                is_unopposed,
                margin * is_unopposed,
                self.share(heads, labels),
                np.log(self._lengths),
                np.log1p(np.abs(heads - self._numbers)) * (heads > 0),
            ]
        )

    def _agree(self, heads: _ByWord, labels: _ByWord) -> Bool[np.ndarray, "width words"]:
        """Subtypes do not count, since LAS ignores them."""
        return (self._heads == heads) & (self._labels == self.bases[labels])


def confidence_of(
    parses: Parses, engine: Engine, batch: Batch, search: Search
) -> Float[np.ndarray, "trees words"]:
    rivals, fitted = _Rivals(engine, batch, search), engine.model.measures.get(CALIBRATION)

    def confidence(heads: _ByWord, labels: _ByWord) -> Float[np.ndarray, " words"]:
        if fitted is None:
            return rivals.share(heads, labels)
        by_label = np.array([fitted["labels"].get(name, 0) for name in rivals.label_names.tolist()])
        logits = (rivals.evidence(heads, labels) * fitted["weights"]).sum(1)
        return np.where(labels == GIVEN_LABEL, 1, _sigmoid(logits + by_label[rivals.bases[labels]]))

    return np.stack([*map(confidence, parses.heads, parses.labels)])


def calibrate(engine: Engine, trees: Sequence[Sentence]) -> dict[str, Any]:
    """Fit the regression to the arcs that the model finds for trees that it did not learn from."""
    from scipy.optimize import minimize

    forms = Spans.of([form for tree in trees for form in tree.forms])
    search = engine.search(engine.model.config.own_beam)
    lookup = clean_words(forms, engine.model.vocabulary.normal_form)
    batch = Batch([], np.array([*map(len, trees)]), {"lookup": lookup})
    _, (heads,), (found,), _ = engine.predict(batch, search)
    rivals = _Rivals(engine, batch, search)
    evidence, labels = rivals.evidence(heads, found), rivals.bases[found]
    gold_labels = [base_label(label) for tree in trees for label in tree.deprels]
    is_right = (rivals.label_names[labels] == gold_labels) & (
        heads == [head for tree in trees for head in tree.heads]
    )
    inputs = np.column_stack([evidence, labels[:, None] == np.arange(len(rivals.label_names))])

    def loss(weights: Float[np.ndarray, " inputs"]) -> tuple[float, Float[np.ndarray, " inputs"]]:
        logits = inputs @ weights
        value = (
            np.sum(np.logaddexp(0, logits) - is_right * logits) + _PENALTY * weights @ weights / 2
        )
        return value, inputs.T @ (_sigmoid(logits) - is_right) + _PENALTY * weights

    fitted = (
        minimize(loss, np.zeros(inputs.shape[1]), jac=True, method="L-BFGS-B").x.round(4).tolist()
    )
    kinds = evidence.shape[1]
    by_label = zip(rivals.label_names.tolist(), fitted[kinds:], strict=True)
    return {"weights": fitted[:kinds], "labels": dict(by_label)}


def _sigmoid(logits: Float[np.ndarray, " words"]) -> Float[np.ndarray, " words"]:
    return (1 + np.tanh(logits / 2)) / 2
