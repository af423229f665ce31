"""What must be done to batches in their order: dealing with problems, and counting places."""

import logging
from collections.abc import Iterable, Iterator

import numpy as np

from swiftjax.batch import Batch
from swiftjax.errors import InputError

log = logging.getLogger(__name__)


def settled(batches: Iterable[Batch], skips: bool, is_part: bool = False) -> Iterator[Batch]:
    if not skips:
        batches = _until_a_problem(batches)
    elif not is_part:
        batches = _logging_problems(batches)
    return iter(batches) if is_part else _placed(batches)


def through_first_problem(batch: Batch) -> Batch:
    """A chunk with an error is not worth parsing, nor is what follows. The refusal should be quick."""
    for place, sentence, _ in batch.placed_problems():
        before = np.arange(batch.chunk_bounds[place])
        return batch.take(np.append(before, sentence) if sentence in batch.problems else before)
    return batch


def _until_a_problem(batches: Iterable[Batch]) -> Iterator[Batch]:
    """Yield all that comes before the first problem, and then raise it."""
    for batch in batches:
        for place, sentence, problem in batch.placed_problems():
            yield batch.take(np.arange(sentence)).of_chunks(0, place + 1)
            error = batch.chunks[place].error(problem)
            raise error.hinting(problem.remedy) if isinstance(error, InputError) else error
        yield batch


def _logging_problems(batches: Iterable[Batch]) -> Iterator[Batch]:
    for batch in batches:
        for place, _, problem in batch.placed_problems():
            log.warning(f"Skipped {batch.chunks[place].error(problem)}")
        yield batch


def _placed(batches: Iterable[Batch]) -> Iterator[Batch]:
    """Count sentences in their documents and outputs, and characters in their documents.

    A sentence that is a line of its file has that line's number.
    """
    output, in_earlier_documents, latest, is_unopened = 0, 0, 0, False
    for batch in batches:
        bounds, chunks = batch.chunk_bounds, batch.sentences["chunk"]
        is_counted = batch.lengths > 0
        is_counted[list(batch.problems)] = True
        counted = np.append(0, np.cumsum(is_counted & (batch.sentences.get("rank", 1) == 1)))
        is_first = (in_chunk := counted[1:] - counted[bounds[chunks]]) == 1
        in_chunk = batch.sentences.get("line_number", in_chunk)
        lasts = np.append(0, in_chunk)[bounds[1:]] * (bounds[1:] > bounds[:-1])
        bases = []
        for chunk, last in zip(batch.chunks, lasts.tolist(), strict=True):
            if chunk.output != output:
                output, in_earlier_documents, latest = chunk.output, 0, 0
            if chunk.opens_document:
                in_earlier_documents, latest, is_unopened = in_earlier_documents + latest, 0, True
            before = chunk.first_line - 1 if "line_number" in batch.sentences else latest
            bases.append((before, in_earlier_documents, is_unopened, chunk.offset))
            if last:
                latest, is_unopened = before + last, False
        in_document, in_output, is_new, offset = np.array(bases)[chunks].T
        if "start" in batch.words and offset.any():
            shifts = offset.repeat(batch.lengths)
            batch = batch.adding(**{name: batch.words[name] + shifts for name in ("start", "end")})
        yield batch.adding_to_sentences(
            number=in_document + in_chunk,
            serial=in_output + in_document + in_chunk,
            opens_document=is_first & is_counted & (is_new > 0),
        )
