"""Merge batches that several models analysed into one, in the order of their chunks."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Int

from swiftjax.batch import MISSING, Arcs, Batch, Labels, Strings, as_labels, as_utf8
from swiftjax.support.spans import offsets
from swiftjax.support.utf8 import Utf8

_LABELS = ("lemma", "upos", "xpos", "feats", "deprel")
_IF_ABSENT = {"head": -1, "confidence": np.nan, "rank": 1}
"""What a batch has in a column of numbers that it lacks, where that is not 0."""


def interleaved(batches: Sequence[Batch], places: Sequence[Int[np.ndarray, " chunks"]]) -> Batch:
    """Return one batch, in which each batch's chunks stand at its `places`."""
    chunks: list[Any] = [None] * sum(map(len, places))
    sentences = []
    for batch, own in zip(batches, places, strict=True):
        for place, chunk in zip(own.tolist(), batch.chunks, strict=True):
            chunks[place] = chunk
        sentences.append(batch.sentences._replace(chunk=own[batch.sentences.chunk]))
    counts = [len(batch.lengths) for batch in batches]
    problems = {
        before + sentence: problem
        for before, batch in zip(offsets(np.array(counts)).tolist(), batches, strict=True)
        for sentence, problem in batch.problems.items()
    }
    joined = Batch(
        chunks,
        np.concatenate([batch.lengths for batch in batches]),
        _joined("", [batch.words for batch in batches], [batch.lengths.sum() for batch in batches]),
        _joined("", sentences, counts),
        problems,
    )
    return joined.take(joined.sentences.chunk.argsort(kind="stable"))


def _joined(name: str, columns: Sequence[Any], sizes: Sequence[int]) -> Any:
    """Return a column, or a group of them, of all the batches. One that lacks it gets blanks."""
    first = next((column for column in columns if column is not None), None)
    if first is None:
        return None
    if isinstance(first, tuple):
        fields: Any = first._fields  # type: ignore[attr-defined]
        groups = ([getattr(column, field, None) for column in columns] for field in fields)
        return type(first)(*map(_joined, fields, groups, [sizes] * len(fields)))
    pairs = zip(columns, sizes, strict=True)
    filled = [_blank(name, first, size) if column is None else column for column, size in pairs]
    if isinstance(first, np.ndarray):
        return np.concatenate(filled)
    if isinstance(first, Arcs):
        counts, heads, labels = zip(
            *((one.counts, one.heads, one.labels) for one in filled), strict=True
        )
        return Arcs(np.concatenate(counts), np.concatenate(heads), _joined_labels(labels))
    if name in _LABELS or isinstance(first, Labels):
        return _joined_labels(filled)
    packed = [as_utf8(column).packed() for column in filled]
    data = b"".join(column.data.data for column in packed)
    return Utf8.end_to_end(data, np.concatenate([column.sizes for column in packed]))


def _blank(name: str, like: Any, size: int) -> Any:
    zeros = np.zeros(size, np.int32)
    if isinstance(like, np.ndarray):
        return np.full(size, _IF_ABSENT.get(name, 0), like.dtype)
    if isinstance(like, Arcs):
        return Arcs(zeros, zeros[:0], Labels([], zeros[:0]))
    return Labels([MISSING if name in _LABELS else "_"], zeros)


def _joined_labels(columns: Sequence[Strings]) -> Labels:
    names: list[str] = []
    numbers = []
    for column in map(as_labels, columns):
        numbers.append(column.numbers + len(names))
        names += column.names
    return Labels(names, np.concatenate(numbers))
