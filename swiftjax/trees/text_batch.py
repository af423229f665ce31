"""Words that were found in text, with their places in the documents that it came from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Int

from swiftjax.support.spans import Spans, offsets
from swiftjax.trees.word_batch import WordBatch


@dataclass(eq=False, slots=True)
class Document:
    """A file, a record of one, or a string. Two are two even if their ids are the same."""

    id: str | int
    source: str = ""
    record_line: int | None = None
    """Where a record stands in its file. Its own line breaks are then no lines of the file."""
    is_continued: bool = False
    """Whether another part of the job has its first sentence."""
    sentences: int = 0
    """How many have been found in it so far."""


class Excerpt(NamedTuple):
    """A document as the user gave it, or a piece of a long one."""

    text: str
    document: Document
    offset: int = 0
    """The characters of the document that come before it."""
    first_line: int = 1
    opens_paragraph: bool = True

    def line_at(self, offset: int) -> int:
        text, end = self.text, offset - self.offset
        breaks = text.count("\n", 0, end)
        if "\r" in text:
            breaks += text.count("\r", 0, end) - text.count("\r\n", 0, end)
        return self.document.record_line or self.first_line + breaks


@dataclass(frozen=True)
class TextBatch:
    words: WordBatch
    written: Spans
    """Each word's place in the cleaned text, where a gap is one space and a space ends the last.

    Words that do not add up to their token, as `de le` does not to `du`, share its place.
    """
    spans: Int[np.ndarray, "words 2"]
    """The same places in the documents, before any cleaning."""
    opens_token: Bool[np.ndarray, " words"]
    opens_paragraph: Bool[np.ndarray, " sentences"]
    excerpts: Sequence[Excerpt]
    counts: Int[np.ndarray, " excerpts"]
    """The sentences of each excerpt."""

    @property
    def texts(self) -> Spans:
        """Each sentence as it was written."""
        written, first = self.written, offsets(self.words.lengths)
        last = first + self.words.lengths - 1
        return Spans(written.codes, written.starts[first], written.ends[last])

    @property
    def space_after(self) -> Bool[np.ndarray, " words"]:
        return self.written.codes[self.written.ends] == ord(" ")

    def excerpt_of(self, sentence: int) -> Excerpt:
        return self.excerpts[int(np.searchsorted(self.counts.cumsum(), sentence, "right"))]

    def take_numbers(self) -> Int[np.ndarray, " sentences"]:
        """Number the sentences in their documents, from 1. Batches must ask once, and in order."""
        firsts = np.empty(len(self.excerpts), np.intp)
        for place, count in enumerate(self.counts.tolist()):
            document = self.excerpts[place].document
            firsts[place] = document.sentences + 1
            document.sentences += count
        return np.repeat(firsts - offsets(self.counts), self.counts) + np.arange(self.counts.sum())

    def part(self, start: int, stop: int) -> Self:
        """Keep a range of the excerpts, and none of the others' characters."""
        if stop - start == len(self.excerpts):
            return self
        sentences = slice(self.counts[:start].sum(), self.counts[:stop].sum())
        lengths = self.words.lengths
        words = slice(lengths[: sentences.start].sum(), lengths[: sentences.stop].sum())
        written = self.written.take(words)
        first, last = (written.starts[0], written.ends[-1]) if len(written) else (0, 0)
        return replace(
            self,
            words=WordBatch(self.words.forms.take(words).packed(), lengths[sentences]),
            written=Spans(
                written.codes[first : last + 1], written.starts - first, written.ends - first
            ),
            spans=self.spans[words],
            opens_token=self.opens_token[words],
            opens_paragraph=self.opens_paragraph[sentences],
            excerpts=self.excerpts[start:stop],
            counts=self.counts[start:stop],
        )
