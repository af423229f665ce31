"""Hold a model to the tags and labels of one treebank, as a multilingual teacher must be."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from swiftjax.errors import SwiftjaxError
from swiftjax.storage.models import Model
from swiftjax.storage.vocabulary import Vocabulary
from swiftjax.trees.sentence import LIFT_MARK, base_label

_BY_LABEL = ("scorer.each_label", "scorer.bias")
"""The weights of the additive and factored scorers whose last axis runs over the labels."""
_NEVER = -100.0
"""The bias of a tag that the model has not learnt."""


def held_to(model: Model, own: Vocabulary) -> Model:
    """Return a model that gives only the tags, the labels and the combinations of `own`.

    Its tags take the order of `own`, so it can use a lemmatizer that was learnt with those.
    """
    if not all(name in model.weights for name in _BY_LABEL):
        raise SwiftjaxError("a teacher needs the factored or the additive scorer")
    known = model.vocabulary
    weights = dict(model.weights)
    for column, tags in own.tags.items():
        places = _places(tags, known.tags[column])
        kernel, bias = (f"encoder.taggers.{column}.{name}" for name in ("kernel", "bias"))
        weights[kernel] = weights[kernel].take(places, axis=1)
        weights[bias] = np.where(places < 0, np.float32(_NEVER), weights[bias][places])

    bases = {base_label(label) for label in (*own.root_labels, *own.word_labels)}

    def is_own(label: str) -> bool:
        name, _, head = label.partition(LIFT_MARK)
        return name in own.labels and (not head or head in bases)

    labels = [label for label in known.labels if is_own(label)]
    for name in _BY_LABEL:
        weights[name] = weights[name].take(_places(labels, known.labels), axis=-1)
    vocabulary = replace(
        known,
        tags=own.tags,
        labels=labels,
        root_labels=[label for label in own.root_labels if label in labels],
        word_labels=[
            label
            for label in labels
            if label.partition(LIFT_MARK)[0] in own.word_labels and label in known.word_labels
        ],
        once_only=own.once_only,
        agreement=own.agreement,
        language=own.language,
    )
    config = replace(model.config, once_only=bool(own.once_only), agreement=bool(own.agreement))
    return replace(model, config=config, vocabulary=vocabulary, weights=weights, written=None)


def _places(wanted: Sequence[str], known: Sequence[str]) -> np.ndarray:
    """Return the index of each wanted name among the known ones, or -1."""
    numbers = {name: number for number, name in enumerate(known)}
    return np.array([numbers.get(name, -1) for name in wanted])
