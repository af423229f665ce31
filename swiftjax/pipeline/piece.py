"""Take one piece of a stream from its reader to its writer, in a thread or in a worker process.

A piece is a list of chunks with some tens of thousands of words, and becomes one `Batch`.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from swiftjax.batch import Batch, Chunk
from swiftjax.engine.device import Device
from swiftjax.errors import InputError, SwiftjaxError
from swiftjax.formats.readers import ReadOptions, estimated_words, read, reader_of
from swiftjax.pipeline.analysis import Components, analyse
from swiftjax.pipeline.numbering import ChunkStarts, Tally, number_sentences
from swiftjax.pipeline.routing import routed
from swiftjax.pipeline.task import Task
from swiftjax.storage.models import LANGUAGES

Piece = Sequence[Chunk] | Batch
"""Chunks to read and analyse, or a batch that was already analysed, as a restartable job's are."""


class Plan(NamedTuple):
    """What is to be done to every piece of a stream."""

    task: Task | None
    """None to find only the sentences and the words."""
    write: Callable[[Batch], Any] | None = None
    """Turns each batch into what the stream yields. It may run in a worker, so it must be picklable."""
    is_part: bool = False
    """Whether the stream is a part of a job, which is numbered and reported on only when it is joined."""


class Processed(NamedTuple):
    """A piece's result, and what must be said about it in the stream's order."""

    result: Any
    skipped: list[str]
    """A message for each problem that was passed over."""
    error: SwiftjaxError | None
    """The problem that ends the stream. The result has all that came before it."""
    foreign_source: str | None
    """The name of its input, if its words seem to be of another language than the model's."""
    unparsed_languages: set[str]
    """The languages of its documents that we have no model for."""


def process(
    components: Components,
    piece: Piece,
    plan: Plan,
    device: Device,
    advance: Callable[[Tally], ChunkStarts],
) -> Processed:
    """Read, analyse, number and write a piece. `advance` is as for `number_sentences`."""
    task = plan.task
    batch = piece if isinstance(piece, Batch) else read_and_analyse(components, device, piece, task)

    foreign_source = max(batch.chunks, key=estimated_words).source if batch.is_foreign else None
    skipped, error = [], None
    if not (task and task.skips):
        batch, error = _before_first_problem(batch)
    elif not plan.is_part:
        problems = batch.placed_problems()
        skipped = [str(batch.chunks[chunk].error(problem)) for chunk, _, problem in problems]

    if not plan.is_part:
        batch = number_sentences(batch, advance)
    languages = batch.sentences.language
    unparsed = (
        set(languages.names).difference(LANGUAGES)
        if languages and task and not task.search.kept_columns
        else set()
    )
    result = plan.write(batch) if plan.write else batch
    return Processed(result, skipped, error, foreign_source, unparsed)


def read_and_analyse(
    components: Components, device: Device, chunks: Sequence[Chunk], task: Task | None
) -> Batch:
    """Return the analysis of some chunks, by the one model or by that of each document's language."""
    if components.routes and reader_of(chunks[0]) != "words":
        return routed(_by_one_model, components, device, chunks, task)
    return _by_one_model(components, device, chunks, task)


def _by_one_model(
    components: Components, device: Device, chunks: Sequence[Chunk], task: Task | None
) -> Batch:
    return analyse(read(chunks, _read_options(task, components)), task, components, device)


def _read_options(task: Task | None, components: Components) -> ReadOptions:
    if task is None:
        return ReadOptions()
    return ReadOptions(
        keep_heads=task.search.keeps_arcs,
        keep_deps=not task.enhanced,
        given_columns=task.given,
        always_filled=components.model.vocabulary.always_filled,
    )


def _before_first_problem(batch: Batch) -> tuple[Batch, SwiftjaxError | None]:
    """Return the sentences before a batch's first problem, and the error for it, if it has one."""
    if not (problems := batch.placed_problems()):
        return batch, None
    chunk, sentence, problem = problems[0]
    error = batch.chunks[chunk].error(problem)
    if isinstance(error, InputError):
        error = error.hinting(problem.remedy)
    return batch.take(np.arange(sentence)).take_chunks(0, chunk + 1), error
