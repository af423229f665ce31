"""Steer a tagger towards the tags that a user gave, and towards those that go with them.

A kept tag is 1 plus its index in the vocabulary. 0 stands for a blank, or for a tag that the model
does not know. `pipeline/kept_tags.py` numbers them, and puts the user's own values in the output.
"""

from collections.abc import Mapping, Sequence

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from swiftjax.config import TAG_COLUMNS
from swiftjax.decoding.agreement import NEVER, UNSEEN
from swiftjax.model.layers import rows_at
from swiftjax.storage.vocabulary import Vocabulary
from swiftjax.trees.agreement import ANY

_FOR_UPOS, _FOR_LATER_COLUMNS = 10 * UNSEEN, 1.5 * NEVER
"""The penalties for a tag that does not go with a kept one.

A kept tag outweighs the word's label. But in the later columns, all the penalties together stay below
`UNSEEN`, so that the tags which are filled in fit the UPOS even where the kept ones do not.
"""
_OWN_COLUMN = 3
"""How many times more a column's own kept tag counts, so that it outweighs both the others."""


def favouring_kept(
    vocabulary: Vocabulary,
    scores: Mapping[str, Float[Array, "*words tags"]],
    kept: Sequence[Int[Array, "*words"]],
) -> dict[str, Float[Array, "*words tags"]]:
    """Penalise the tags that conflict with the `kept` UPOS, XPOS and FEATS."""
    steered = dict(scores)
    for column in scores:
        unit = _FOR_UPOS if column == "upos" else _FOR_LATER_COLUMNS
        for kept_column, tags in zip(TAG_COLUMNS, kept, strict=True):
            if kept_column in vocabulary.tags:
                penalty = _OWN_COLUMN * unit if kept_column == column else unit
                allowed = _going_together(vocabulary, kept_column, column)
                steered[column] += rows_at(jnp.asarray(penalty * ~allowed, jnp.float32), tags)
    return steered


def _going_together(
    vocabulary: Vocabulary, kept_column: str, column: str
) -> Bool[np.ndarray, "1+kept tags"]:
    """Mark the tags of a column that may go with each kept tag. Row 0 allows them all."""
    kept_tags, tags = vocabulary.tags[kept_column], vocabulary.tags[column]
    allowed = np.zeros((1 + len(kept_tags), len(tags)), bool)
    if kept_column == column:
        allowed[1:] = np.eye(len(tags), dtype=bool)
    elif vocabulary.agreement:
        first, second = map(list(vocabulary.tags).index, (kept_column, column))
        rows = {tag: row for row, tag in enumerate(kept_tags, 1)}
        places = {tag: place for place, tag in enumerate(tags)}
        for together in vocabulary.agreement["tags"]:
            if ANY not in (together[first], together[second]):
                allowed[rows[together[first]], places[together[second]]] = True
    return allowed | ~allowed.any(1, keepdims=True)
