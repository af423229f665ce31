"""The one form in which words reach a model, whatever they were read from."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, chain, pairwise

import numpy as np
from jaxtyping import Int

from swiftjax.support.spans import Spans, offsets, ranges
from swiftjax.trees.kept_arcs import Kept


@dataclass(frozen=True)
class WordBatch:
    """Sentences laid end to end."""

    forms: Spans
    lengths: Int[np.ndarray, " sentences"]
    kept: Kept | None = None

    @classmethod
    def of(cls, sentences: Sequence[Sequence[str]]) -> "WordBatch":
        lengths = np.fromiter(map(len, sentences), np.intp, len(sentences))
        return WordBatch(Spans.of(list(chain.from_iterable(sentences))), lengths)

    @classmethod
    def joined(cls, many: Sequence["WordBatch"]) -> "WordBatch":
        if len(many) == 1:
            return many[0]
        kept = None
        if any(one.kept for one in many):
            each = (one.kept or Kept.free(len(one.forms)) for one in many)
            kept = Kept(*map(np.concatenate, zip(*each, strict=True)))
        lengths = np.concatenate([one.lengths for one in many])
        return WordBatch(Spans.joined([one.forms for one in many]), lengths, kept)

    def sentences(self) -> list[list[str]]:
        forms = self.forms.strings()
        return [forms[a:b] for a, b in pairwise(accumulate(self.lengths.tolist(), initial=0))]

    def words_of(self, sentences: Int[np.ndarray, " taken"]) -> Int[np.ndarray, " words"]:
        return ranges(offsets(self.lengths)[sentences], self.lengths[sentences])

    def take(self, sentences: Int[np.ndarray, " taken"]) -> "WordBatch":
        words = self.words_of(sentences)
        return WordBatch(
            self.forms.take(words), self.lengths[sentences], self.kept and self.kept.take(words)
        )
