"""The columns that the rules of enhanced dependencies read."""

from collections.abc import Collection, Mapping

import numpy as np

from swiftjax.batch import Batch, Column, Labels, as_labels
from swiftjax.formats.objects import token_column


def evidence(
    batch: Batch, found: Mapping[str, Column], shown: Collection[str]
) -> dict[str, Column]:
    """`found` is what the model predicts. Unless that is `shown`, the input's own comes first."""
    columns = {"form": batch.words["lookup"]}
    for name in ("lemma", "upos", "feats"):
        predicted = found.get(name) or Labels(["_"], np.zeros(batch.lengths.sum(), np.intp))
        if name in shown and name in found:
            columns[name] = predicted
        elif batch.format == "conllu":
            columns[name] = _filled_in(batch, as_labels(batch.words[name]), as_labels(predicted))
        elif batch.format == "words":
            columns[name] = _filled_in(batch, token_column(batch, name), as_labels(predicted))
        else:
            columns[name] = predicted
    return columns


def _filled_in(batch: Batch, given: Labels, predicted: Labels) -> Labels:
    """Take the prediction in the sentences whose every word is blank."""
    sentences = np.arange(len(batch.lengths)).repeat(batch.lengths)
    is_filled = np.array([name != "_" for name in given.names], bool)[given.numbers]
    is_given = np.bincount(sentences, is_filled)[sentences] > 0
    numbers = np.where(is_given, given.numbers, len(given.names) + predicted.numbers)
    return Labels([*given.names, *predicted.names], numbers)
