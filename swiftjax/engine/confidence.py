"""The probability that an arc is right, from how a beam's trees agree with it.

A beam holds only the nearest rivals, so its own shares are too sure. A logistic regression, fitted on
dev trees, turns them into probabilities.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from jaxtyping import Bool, Float, Int

from swiftjax.engine.dispatch import Engine
from swiftjax.engine.search import Search
from swiftjax.support.spans import ranges
from swiftjax.trees.predictions import Predictions
from swiftjax.trees.sentence import Sentence, base_label
from swiftjax.trees.word_batch import WordBatch

CALIBRATION = "confidence"
"""The key in a model's measures. Other evidence or another width would need a new key."""
_WIDTH = 8
_WIDEST_MARGIN = 10
_PENALTY = 1.0
"""On the squared weights. It keeps them finite for a label that was always right."""


def rival_search(engine: Engine) -> Search:
    return replace(engine.search(_WIDTH), tags=(), keep_beam=True, ranks_labels=True)


class _Rivals:
    """The beam of each word's sentence."""

    def __init__(self, engine: Engine, words: WordBatch) -> None:
        words = replace(words, lengths=(lengths := words.lengths[words.lengths > 0]))
        beam, scores = engine.predict_beam(words, rival_search(engine))
        bases = [base_label(label) for label in engine.model.vocabulary.labels]
        # A given label is -1, and so takes the last place.
        self.label_names, self._bases = np.unique([*bases, ""], return_inverse=True)
        self._heads = np.stack([one.heads for one in beam])
        self._labels = np.stack([self.labels_of(one) for one in beam])
        self._scores = np.repeat(scores - scores[0], lengths, axis=1).astype(np.float64)
        self._lengths, self._numbers = (
            np.repeat(lengths, lengths),
            ranges(np.ones_like(lengths), lengths),
        )

    def labels_of(self, found: Predictions) -> Int[np.ndarray, " words"]:
        """Number the labels without their subtypes, which LAS ignores."""
        return self._bases[found.labels]

    def share(self, found: Predictions) -> Float[np.ndarray, " words"]:
        return np.average(self._agree(found), axis=0, weights=np.exp(self._scores))

    def evidence(self, found: Predictions) -> Float[np.ndarray, "words kinds"]:
        agree, scores = self._agree(found), self._scores.clip(-_WIDEST_MARGIN)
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
                self.share(found),
                np.log(self._lengths),
                np.log1p(np.abs(found.heads - self._numbers)) * (found.heads > 0),
            ]
        )

    def _agree(self, found: Predictions) -> Bool[np.ndarray, "width words"]:
        return (self._heads == found.heads) & (self._labels == self.labels_of(found))


def with_confidence(
    engine: Engine, words: WordBatch, ranked: Sequence[Predictions]
) -> list[Predictions]:
    rivals, fitted = _Rivals(engine, words), engine.model.measures.get(CALIBRATION)

    def confidence(found: Predictions) -> Float[np.ndarray, " words"]:
        if fitted is None:
            return rivals.share(found)
        by_label = np.array([fitted["labels"].get(name, 0) for name in rivals.label_names.tolist()])
        logits = (rivals.evidence(found) * fitted["weights"]).sum(1)
        estimate = _sigmoid(logits + by_label[rivals.labels_of(found)])
        return estimate if words.kept is None else np.where(words.kept.has_label, 1, estimate)

    return [replace(found, confidence=confidence(found)) for found in ranked]


def calibrate(engine: Engine, trees: Sequence[Sentence]) -> dict[str, Any]:
    """Fit the regression to the arcs that the model finds for trees that it did not learn from."""
    from scipy.optimize import minimize

    words = WordBatch.of([tree.forms for tree in trees])
    found = engine.predict(words, engine.search(engine.model.config.own_beam))
    rivals = _Rivals(engine, words)
    evidence, labels = rivals.evidence(found), rivals.labels_of(found)
    gold_labels = [base_label(label) for tree in trees for label in tree.deprels]
    is_right = (rivals.label_names[labels] == gold_labels) & (
        found.heads == [head for tree in trees for head in tree.heads]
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
