"""The probability that an arc is right, from how a beam's trees agree with it.

A beam holds only the nearest rivals, so its own shares are too sure. A logistic regression, fitted on
dev trees, turns them into probabilities.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from jaxtyping import Bool, Float, Int

from swiftjax.engine.device import Device
from swiftjax.engine.predictor import GIVEN_LABEL, ModelInput, Parses, Predictor
from swiftjax.engine.search import Search
from swiftjax.features.given import given_by
from swiftjax.formats.cleaning import clean_words
from swiftjax.storage.models import Model
from swiftjax.support.spans import Spans, ranges
from swiftjax.trees.sentence import Sentence, base_label

CALIBRATION = "confidence"
"""The key of the fitted regression in a model's measures. Other evidence would need a new key."""
_BENDS = (0, 2, 4)
"""The log-odds of a share at which the regression may change its slope."""
_WIDEST_MARGIN = 10
"""The most by which one tree counts as better than another, in log-probability."""
_PENALTY = 1.0
"""The L2 penalty on the weights. It keeps them finite for a label that was always right."""
_DOUBTED_WORDS = 50
"""On a dev set of this many words, the fitted log-odds are halved. A larger set shrinks them less."""
_CAUTION = 2
"""By about how many standard errors a small dev set lowers the confidence."""

_ByWord = Int[np.ndarray, " words"]
_BySentence = Int[np.ndarray, " sentences"]


def rival_search(model: Model, search: Search) -> Search:
    """Return the beam search whose trees the confidence of a search's arcs comes from.

    A beam that leaves the labels until last is far quicker. But a regression holds only for the kind
    of beam that it was fitted on, so a calibrated model keeps that kind.
    """
    fitted = model.measures.get(CALIBRATION, {"labels_last": model.config.scorer == "factored"})
    search = replace(search, length_normalize=False, tags=(), keep_beam=True)
    if fitted.get("labels_last"):
        # With no places spent on labels, half the width holds as many trees.
        return replace(search, beam=4, ranks_labels=False, has_label_shares=True)
    return replace(search, beam=8, ranks_labels=True)


class _Rivals:
    """The trees of a beam, with what they say for or against any arc of their sentences."""

    def __init__(self, model: Model, lengths: _BySentence, beam: Parses) -> None:
        bases = [base_label(label) for label in model.vocabulary.labels]
        # A given label is -1, and so takes the last place.
        self.label_names, self.bases = np.unique([*bases, ""], return_inverse=True)
        self._heads = beam.heads
        self._labels = self.bases[beam.labels]
        self._label_shares = beam.label_shares
        scores = np.asarray(beam.scores)
        self._scores = np.repeat(scores - scores[0], lengths, axis=1)
        self._lengths = np.repeat(lengths, lengths)
        self._numbers = ranges(np.ones_like(lengths), lengths)

    def share(self, heads: _ByWord, labels: _ByWord) -> Float[np.ndarray, " words"]:
        """Return the share of the beam's probability that lies in trees with each arc."""
        return np.average(self._agreement(heads, labels), axis=0, weights=np.exp(self._scores))

    def evidence(self, heads: _ByWord, labels: _ByWord) -> Float[np.ndarray, "words kinds"]:
        """Return the regression's inputs for each arc, such as its margin over its best rival."""
        agreement, weights = self._agreement(heads, labels), np.exp(self._scores)
        # A tree that is not in the beam is taken to score as its last one does.
        last = weights[-1].clip(np.exp(-_WIDEST_MARGIN))
        best, rival = (
            np.maximum(weights * side, last).max(0) for side in (agreement, 1 - agreement)
        )
        margin = np.log(best / rival)
        is_unopposed = ((agreement > 0.5) | (self._scores == -np.inf)).all(0)
        share = np.average(agreement, axis=0, weights=weights)
        distance = np.where(heads > 0, np.log1p(np.abs(heads - self._numbers)), 0)
        kinds = [np.ones_like(margin), margin, is_unopposed, margin * is_unopposed, share]
        kinds += [np.log(self._lengths), distance]
        if self._label_shares is not None:
            of_head = np.average(self._heads == heads, axis=0, weights=weights)
            odds = _log_odds(share)
            kinds += [_log_odds(share / of_head.clip(1e-9)), odds]
            kinds += [(odds - bend).clip(0) for bend in _BENDS]
        return np.column_stack(kinds)

    def _agreement(self, heads: _ByWord, labels: _ByWord) -> Float[np.ndarray, "width words"]:
        """Return how likely each tree is to have each arc. Subtypes do not count, since LAS ignores them."""
        shares = np.float32(1) if self._label_shares is None else self._label_shares
        return (self._heads == heads) * np.where(
            self._labels == self.bases[labels], shares, 1 - shares
        )


def confidence_of(
    parses: Parses, beam: Parses, model: Model, lengths: _BySentence
) -> Float[np.ndarray, "trees words"]:
    """Return the probability that each arc is right. `beam` is what the `rival_search` found."""
    rivals = _Rivals(model, lengths, beam)
    fitted = model.measures.get(CALIBRATION)

    def confidence(heads: _ByWord, labels: _ByWord) -> Float[np.ndarray, " words"]:
        if fitted is None:
            return rivals.share(heads, labels)
        by_label = np.array([fitted["labels"].get(name, 0) for name in rivals.label_names.tolist()])
        logits = (rivals.evidence(heads, labels) * fitted["weights"]).sum(1)
        shares = _sigmoid(logits + by_label[rivals.bases[labels]])
        return np.where(labels == GIVEN_LABEL, 1, _held_below(shares, fitted.get("ceiling", 1)))

    return np.stack([*map(confidence, parses.heads, parses.labels)])


def _held_below(shares: Float[np.ndarray, " words"], ceiling: float) -> Float[np.ndarray, " words"]:
    """Squeeze the highest probabilities so that 1 becomes the `ceiling`. Their order is kept."""
    knee = ceiling**2
    return (
        np.minimum(shares, knee + (shares - knee) * ceiling / (1 + ceiling)) if knee < 1 else shares
    )


def _ceiling(logits: Float[np.ndarray, " words"], is_right: Bool[np.ndarray, " words"]) -> float:
    """Return the highest confidence that a dev set can vouch for.

    That is the lower end of Wilson's interval for the accuracy of its surest words, with the number
    of them that makes it highest.
    """
    counts = np.arange(1, len(logits) + 1)
    accuracy = is_right[np.argsort(-logits, kind="stable")].cumsum() / counts
    pull = _CAUTION**2 / counts
    margin = np.sqrt(pull * accuracy * (1 - accuracy) + pull**2 / 4)
    return float(((accuracy + pull / 2 - margin) / (1 + pull)).max(initial=0))


def calibrate(
    model: Model, device: Device, search: Search, trees: Sequence[Sentence]
) -> dict[str, Any]:
    """Return the regression, fitted to the model's parses of gold trees that it did not learn from."""
    from scipy.optimize import minimize

    forms = Spans.of([form for tree in trees for form in tree.forms])
    model = replace(model, measures={})
    sentences = ModelInput(
        lengths=np.array([*map(len, trees)]),
        forms=clean_words(forms, model.vocabulary.normal_form),
        given=given_by(trees, model.config.given_columns),
    )
    parses, beam = Predictor(model).predict(sentences, device, search, rival_search(model, search))
    rivals = _Rivals(model, sentences.lengths, beam)
    heads, labels = parses.heads[0], rivals.bases[parses.labels[0]]
    evidence = rivals.evidence(heads, parses.labels[0])

    gold_labels = np.array([base_label(label) for tree in trees for label in tree.deprels])
    gold_heads = np.array([head for tree in trees for head in tree.heads])
    is_right = (rivals.label_names[labels] == gold_labels) & (heads == gold_heads)
    inputs = np.column_stack([evidence, labels[:, None] == np.arange(len(rivals.label_names))])
    is_known = (gold_heads >= 0) & ((gold_labels != "_") | ("_" in model.vocabulary.labels))
    inputs, is_right = inputs[is_known], is_right[is_known]

    def loss(weights: Float[np.ndarray, " inputs"]) -> tuple[float, Float[np.ndarray, " inputs"]]:
        logits = inputs @ weights
        value = (
            np.sum(np.logaddexp(0, logits) - is_right * logits) + _PENALTY * weights @ weights / 2
        )
        return value, inputs.T @ (_sigmoid(logits) - is_right) + _PENALTY * weights

    solution = minimize(loss, np.zeros(inputs.shape[1]), jac=True, method="L-BFGS-B")
    # A few trees make the regression too sure, and in ways that those trees cannot show.
    words = max(1, len(is_right))
    weights = solution.x * words / (words + _DOUBTED_WORDS)
    weights[0] -= _CAUTION / np.sqrt(words)  # The first input is the constant.
    fitted = weights.round(4).tolist()
    kinds = evidence.shape[1]
    by_label = zip(rivals.label_names.tolist(), fitted[kinds:], strict=True)
    return {
        "weights": fitted[:kinds],
        "labels": dict(by_label),
        "labels_last": beam.label_shares is not None,
        "ceiling": round(_ceiling(inputs @ weights, is_right), 4),
    }


def _log_odds(shares: Float[np.ndarray, " words"]) -> Float[np.ndarray, " words"]:
    shares = shares.clip(1e-4, 1 - 1e-4)
    return np.log(shares / (1 - shares))


def _sigmoid(logits: Float[np.ndarray, " words"]) -> Float[np.ndarray, " words"]:
    return (1 + np.tanh(logits / 2)) / 2
