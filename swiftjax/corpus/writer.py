"""Write a block back with new UPOS, HEAD and DEPREL columns, and every other byte as it was."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Int

from swiftjax.corpus.reader import DEPREL, HEAD, MAX_WORDS, UPOS, Block
from swiftjax.corpus.spans import offsets, ranges


@dataclass(frozen=True)
class Predictions:
    """One entry per word, for sentences laid end to end. Tags and labels are vocabulary indices."""

    tags: Int[np.ndarray, " words"]
    heads: Int[np.ndarray, " words"]
    labels: Int[np.ndarray, " words"]


class BlockWriter:
    def __init__(self, tags: Sequence[str], labels: Sequence[str]) -> None:
        heads = [f"{head}\t" for head in range(MAX_WORDS + 1)]
        texts = [text.encode() for text in (*tags, *heads, *labels)]
        self._texts = np.frombuffer(b"".join(texts), np.uint8)
        self._lengths = np.array([len(text) for text in texts])
        self._starts = offsets(self._lengths)
        self._first_head, self._first_label = len(tags), len(tags) + len(heads)

    def write(self, block: Block, predictions: Predictions) -> bytes:
        """Gather the output from runs of old bytes, with each word's new values between them."""
        tabs = block.tabs
        new_texts = np.stack(
            [
                predictions.tags,
                predictions.heads + self._first_head,
                predictions.labels + self._first_label,
            ],
            axis=1,
        )
        # A line is six pieces: old, UPOS, old, HEAD, DEPREL, old. Other lines use only the last.
        starts, ends = np.zeros((2, len(block.line_starts), 6), np.intp)
        starts[:, 5], ends[:, 5] = block.line_starts, block.line_ends
        rows = block.word_lines
        starts[rows, 0], ends[rows, 0] = block.line_starts[rows], tabs[:, UPOS - 1] + 1
        starts[rows, 2], ends[rows, 2] = tabs[:, UPOS], tabs[:, HEAD - 1] + 1
        starts[rows, 5] = tabs[:, DEPREL]
        new = (rows[:, None], [1, 3, 4])
        starts[new] = len(block.data) + self._starts[new_texts]
        ends[new] = starts[new] + self._lengths[new_texts]
        source = np.concatenate([block.data, self._texts])
        return source.take(ranges(starts.ravel(), (ends - starts).ravel())).tobytes()
