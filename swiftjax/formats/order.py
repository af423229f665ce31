"""What must be done to batches in their order: dealing with problems, and counting places.

Only a small `Tally` of each batch has to wait its turn. The rest can be done on any core.
"""

import logging
from collections.abc import Generator, Iterable, Iterator
from typing import NamedTuple, TypeVar

import numpy as np
from jaxtyping import Int

from swiftjax.batch import Batch
from swiftjax.errors import InputError, SwiftjaxError

log = logging.getLogger(__name__)

Item = TypeVar("Item")
Bases = Int[np.ndarray, "chunks 3"]
"""For each chunk: the sentences before it in its document, those in earlier documents, and whether
its document has had none yet."""


class Tally(NamedTuple):
    chunks: list[tuple[int, bool, int, int]]
    """Each one's output, whether it opens a document, its lines before if those count or else -1, and
    its last sentence's number."""
    skipped: list[str]
    error: SwiftjaxError | None
    """To be raised after the batch, which ends where it lies."""
    foreign_source: str | None = None
    """Where it comes from, if its words seem to be of another language than the model's."""


def settling(
    batch: Batch, skips: bool, is_part: bool = False, is_foreign: bool = False
) -> Generator[Tally, Bases, Batch]:
    """Count sentences in their documents and outputs, and characters in their documents.

    A sentence that is a line of its file has that line's number. A part of a job is neither counted
    nor logged, since what comes before it is known only once it is joined.
    """
    problems, error = batch.placed_problems(), None
    foreign = max(batch.chunks, key=lambda chunk: chunk.weight).source if is_foreign else None
    if problems and not skips:
        (place, sentence, problem), problems = problems[0], []
        error = batch.chunks[place].error(problem)
        error = error.hinting(problem.remedy) if isinstance(error, InputError) else error
        batch = batch.take(np.arange(sentence)).of_chunks(0, place + 1)
    if is_part:
        yield Tally([], [], error, foreign)
        return batch

    bounds, chunks = batch.chunk_bounds, batch.sentences["chunk"]
    is_counted, by_line = batch.lengths > 0, "line_number" in batch.sentences
    is_counted[list(batch.problems)] = True
    counted = np.append(0, np.cumsum(is_counted & (batch.sentences.get("rank", 1) == 1)))
    is_first = (in_chunk := counted[1:] - counted[bounds[chunks]]) == 1
    in_chunk = batch.sentences.get("line_number", in_chunk)
    lasts = np.append(0, in_chunk)[bounds[1:]] * (bounds[1:] > bounds[:-1])
    each = [
        (chunk.output, chunk.opens_document, chunk.first_line - 1 if by_line else -1, last)
        for chunk, last in zip(batch.chunks, lasts.tolist(), strict=True)
    ]
    skipped = [str(batch.chunks[place].error(problem)) for place, _, problem in problems]
    bases = yield Tally(each, skipped, error, foreign)

    in_document, in_output, is_new = bases[chunks].T
    offsets = np.array([chunk.offset for chunk in batch.chunks])[chunks]
    if "start" in batch.words and offsets.any():
        shifts = offsets.repeat(batch.lengths)
        batch = batch.adding(**{name: batch.words[name] + shifts for name in ("start", "end")})
    return batch.adding_to_sentences(
        number=in_document + in_chunk,
        serial=in_output + in_document + in_chunk,
        opens_document=is_first & is_counted & (is_new > 0),
    )


def with_bases(tallied: Iterable[tuple[Item, Tally]]) -> Iterator[tuple[Item, Bases]]:
    """Swap each item's tally for its bases, log what was skipped, and end at the first error."""
    output, in_earlier_documents, latest, is_unopened = 0, 0, 0, False
    for item, tally in tallied:
        for problem in tally.skipped:
            log.warning(f"Skipped {problem}")
        bases: list[int] = []
        for own_output, opens_document, lines, last in tally.chunks:
            if own_output != output:
                output, in_earlier_documents, latest = own_output, 0, 0
            if opens_document:
                in_earlier_documents, latest, is_unopened = in_earlier_documents + latest, 0, True
            before = latest if lines < 0 else lines
            bases += before, in_earlier_documents, is_unopened
            if last:
                latest, is_unopened = before + last, False
        yield item, np.array(bases, np.intp).reshape(-1, 3)
        if tally.error:
            raise tally.error


def through_first_problem(batch: Batch) -> Batch:
    """A chunk with an error is not worth parsing, nor is what follows. The refusal should be quick."""
    for place, sentence, _ in batch.placed_problems():
        before = np.arange(batch.chunk_bounds[place])
        return batch.take(np.append(before, sentence) if sentence in batch.problems else before)
    return batch
