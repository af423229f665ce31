"""Keep the lemmas, tags and features that the input has, and predict only its blanks."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Int

from swiftjax.batch import Batch, Labels, as_labels
from swiftjax.config import GIVEN_COLUMNS, TAG_COLUMNS
from swiftjax.features.vocabulary import numbered
from swiftjax.formats.objects import token_list_column
from swiftjax.storage.vocabulary import Vocabulary
from swiftjax.trees.agreement import ANY

_BLANK = "_"


class KeptColumn(NamedTuple):
    """One column of the input, and the words at which it is not blank."""

    values: Labels
    is_kept: Bool[np.ndarray, " words"]


def tags_to_keep(batch: Batch, vocabulary: Vocabulary) -> dict[str, KeptColumn]:
    """Return the input's UPOS, XPOS, FEATS and lemmas, or nothing if its format has no such columns."""
    kept = {}
    for name in GIVEN_COLUMNS:
        column = getattr(batch.words, name) or token_list_column(batch, name)
        if not column:
            return {}
        values = as_labels(column)
        is_value = np.array([value not in ("", _BLANK) for value in values.names], bool)
        kept[name] = KeptColumn(values, is_value[values.numbers])
    values, has_features = kept["feats"]
    kept["feats"] = KeptColumn(values, has_features | _has_no_features(batch, kept, vocabulary))
    return kept


def _has_no_features(
    batch: Batch, kept: Mapping[str, KeptColumn], vocabulary: Vocabulary
) -> Bool[np.ndarray, " words"]:
    """Mark the words for which `_` in FEATS means "no features", and not "unknown".

    Their sentence has features, and they have a UPOS that the treebank also has without any.
    """
    sentences = batch.word_sentences()
    is_annotated = np.bincount(sentences, kept["feats"].is_kept)[sentences] > 0
    upos, has_upos = kept["upos"]
    if vocabulary.agreement and "feats" in vocabulary.tags:
        seen = vocabulary.agreement["tags"]
        bare = {tags[0] for tags in seen if tags[-1] in (_BLANK, ANY)}
        inflected = {tags[0] for tags in seen} - bare
        has_upos = has_upos & np.array([tag not in inflected for tag in upos.names])[upos.numbers]
    return is_annotated & has_upos


def numbered_tags(
    kept: Mapping[str, KeptColumn], vocabulary: Vocabulary
) -> Int[np.ndarray, "3 words"]:
    """Return the kept tags as `decoding.kept_tags` takes them."""
    rows = []
    for name in TAG_COLUMNS:
        values, is_kept = kept[name]
        known = vocabulary.tags.get(name, [])
        numbers = numbered(values.names, known)[values.numbers]
        rows.append(np.where(is_kept & (numbers < len(known)), 1 + numbers, 0))
    return np.array(rows)


def with_kept(predicted: Mapping[str, Labels], kept: Mapping[str, KeptColumn]) -> dict[str, Labels]:
    """Return the predicted columns, with the input's own value wherever it has one."""
    merged = {}
    for name, column in predicted.items():
        values, is_kept = kept[name]
        numbers = np.where(is_kept, len(column.names) + values.numbers, column.numbers)
        merged[name] = Labels([*column.names, *values.names], numbers)
    return merged
