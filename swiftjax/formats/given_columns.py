"""Find the sentences of an input that lack a column which the model reads, such as UPOS."""

from collections.abc import Mapping, Sequence

import numpy as np

from swiftjax.batch import Batch, as_spans, as_utf8
from swiftjax.support.spans import Spans


def lacks(column: str) -> str:
    """Return the message for input without a column."""
    return f"this model reads each word's {column.upper()}, and the input has none"


def sentences_lacking(
    batch: Batch, columns: Sequence[str], always_filled: Mapping[str, Sequence[str]]
) -> dict[int, str]:
    """Return the index of each sentence that lacks one of the columns, with the message for it.

    A sentence lacks a column if all its words have `_` there. But `_` is a real value in the columns
    that `always_filled` names, such as FEATS. For those a whole chunk must be blank, and must also
    hold one of the listed forms, which always had a value in training.
    """
    found: dict[int, str] = {}
    for column in reversed(columns):
        sentences = np.arange(len(batch.lengths))
        telling_forms = always_filled.get(column)
        sentence_groups = sentences if telling_forms is None else batch.sentences.chunk
        word_groups = sentence_groups.repeat(batch.lengths)
        is_blank = as_utf8(getattr(batch.words, column)).is_blank()
        is_suspect = ~np.isin(word_groups, word_groups[~is_blank])
        if telling_forms is not None and is_suspect.any():
            forms = as_spans(batch.words.form)
            is_suspect &= np.isin(forms.keys(), Spans.of(telling_forms).keys())
        is_lacking = np.isin(sentence_groups, word_groups[is_suspect]) & (batch.lengths > 0)
        found |= dict.fromkeys(sentences[is_lacking].tolist(), lacks(column))
    return found
