"""The one form in which words reach a model, whatever they were read from."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, chain, pairwise
from typing import Self

import numpy as np
from jaxtyping import Bool, Int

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


@dataclass(frozen=True)
class TextBatch:
    """Words that are spans of a text, in which every gap is one space and a space ends the last."""

    words: WordBatch
    opens_paragraph: Bool[np.ndarray, " sentences"]
    lines: Int[np.ndarray, " sentences"]
    """Where each sentence starts in its source, or else where its first byte that is not UTF-8 is."""

    @classmethod
    def of(cls, text: Spans, sentences: Sequence[tuple[int, bool, int]]) -> Self:
        """Each sentence comes as its length, whether it opens a paragraph, and its line."""
        lengths, opens_paragraph, lines = np.array(sentences, np.intp).reshape(-1, 3).T
        return cls(WordBatch(text, lengths), opens_paragraph > 0, lines)

    @property
    def texts(self) -> Spans:
        """Each sentence as it was written."""
        forms, first = self.words.forms, offsets(self.words.lengths)
        return Spans(forms.codes, forms.starts[first], forms.ends[first + self.words.lengths - 1])

    @property
    def space_after(self) -> Bool[np.ndarray, " words"]:
        return self.words.forms.codes[self.words.forms.ends] == ord(" ")
