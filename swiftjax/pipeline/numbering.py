"""Number the sentences of a stream, whose batches are analysed side by side.

A batch's numbers depend on all the batches before it. So that little has to wait its turn, each batch
is summed up in a small `Tally`. A `SentenceCounter` takes the tallies in order, and gives back where
each chunk starts.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from swiftjax.batch import Batch, Numbering, Offsets


class Tally(NamedTuple):
    """What the counter must know of a batch, with an entry for each chunk."""

    outputs: list[int]
    opens_document: list[bool]
    lines_before: list[int] | None
    """The lines of its file before it, if sentences take their line's number."""
    last_numbers: list[int]
    """Its last sentence's number within the chunk, or 0 if it has none."""
    paragraphs: list[int]
    """How many paragraphs it opens."""


ChunkStarts = Int[np.ndarray, "chunks 4"]
"""For each chunk: the sentences before it in its document; the sentences in earlier documents of its
output; 1 if its document has had no sentence yet; and the paragraphs before it in its document."""


class SentenceCounter:
    """Counts the sentences of the current document and output, over the batches of one stream."""

    def __init__(self) -> None:
        self._output = 0
        self._in_earlier_documents = 0
        self._in_document = 0
        self._is_document_empty = False
        self._paragraphs = 0

    def advance(self, tally: Tally) -> ChunkStarts:
        """Count the next batch, and return where each of its chunks starts."""
        starts: list[int] = []
        chunks = zip(tally.outputs, tally.opens_document, tally.last_numbers, strict=True)
        for index, (output, opens_document, last_number) in enumerate(chunks):
            if output != self._output:
                self._output = output
                self._in_earlier_documents = self._in_document = 0
            if opens_document:
                self._in_earlier_documents += self._in_document
                self._in_document = 0
                self._is_document_empty = True
                self._paragraphs = 0
            before = tally.lines_before[index] if tally.lines_before else self._in_document
            starts += before, self._in_earlier_documents, self._is_document_empty, self._paragraphs
            self._paragraphs += tally.paragraphs[index]
            if last_number:
                self._in_document = before + last_number
                self._is_document_empty = False
        return np.array(starts, np.intp).reshape(-1, 4)


def number_sentences(batch: Batch, advance: Callable[[Tally], ChunkStarts]) -> Batch:
    """Return a batch with its sentences numbered, and its offsets counted from its documents' starts.

    `advance` is that of the stream's `SentenceCounter`, and blocks until it is this batch's turn.
    A sentence that is a line of its file takes that line's number.
    """
    sentences, bounds = batch.sentences, batch.chunk_bounds
    # Comments with no words are no sentence, and the trees of a k-best list share one number.
    is_sentence = batch.lengths > 0
    is_sentence[list(batch.problems)] = True
    is_counted = is_sentence & (sentences.ranking.rank == 1) if sentences.ranking else is_sentence
    counted = np.concatenate([[0], is_counted.cumsum()])
    in_chunk = counted[1:] - counted[bounds[sentences.chunk]]
    is_first = is_sentence & (in_chunk == 1)

    lines_before = None
    if sentences.line_number is not None:
        in_chunk = sentences.line_number
        lines_before = [chunk.first_line - 1 for chunk in batch.chunks]
    has_sentences = bounds[1:] > bounds[:-1]
    last_numbers = np.where(has_sentences, np.concatenate([[0], in_chunk])[bounds[1:]], 0)
    has_paragraphs = sentences.written is not None and sentences.line_number is None
    opens_paragraph = is_counted & (
        sentences.written.opens_paragraph if sentences.written else False
    )
    opened = np.concatenate([[0], opens_paragraph.cumsum()])
    tally = Tally(
        [chunk.output for chunk in batch.chunks],
        [chunk.opens_document for chunk in batch.chunks],
        lines_before,
        last_numbers.tolist(),
        (opened[bounds[1:]] - opened[bounds[:-1]]).tolist(),
    )

    in_document, in_earlier_documents, is_document_empty, paragraphs = advance(tally)[
        sentences.chunk
    ].T
    paragraphs = paragraphs + opened[1:] - opened[bounds[sentences.chunk]]
    numbering = Numbering(
        in_document=in_document + in_chunk,
        in_output=in_earlier_documents + in_document + in_chunk,
        opens_document=is_first & (is_document_empty > 0),
        paragraph=paragraphs.clip(1) if has_paragraphs else None,
    )
    return _with_document_offsets(batch.with_sentences(sentences._replace(numbering=numbering)))


def _with_document_offsets(batch: Batch) -> Batch:
    chunk_offsets = [chunk.offset for chunk in batch.chunks]
    if not (batch.words.offsets and any(chunk_offsets)):
        return batch
    shifts = np.array(chunk_offsets)[batch.sentences.chunk].repeat(batch.lengths)
    start, end = batch.words.offsets
    return batch.with_words(batch.words._replace(offsets=Offsets(start + shifts, end + shifts)))
