"""Parse files straight through."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from typing import Any

import jax

from swiftjax.batch import Chunk, Problem
from swiftjax.engine.task import Task
from swiftjax.errors import InputError, SwiftjaxError
from swiftjax.formats.conllu_writer import Extras
from swiftjax.formats.parts import Part
from swiftjax.jobs.outputs import Output
from swiftjax.jobs.writing import write_outputs
from swiftjax.parser import Parser


def parse_straight(parser: Parser, options: Mapping[str, Any], outputs: Sequence[Output]) -> None:
    if jax.process_count() > 1:
        raise SwiftjaxError("several processes need a --work-dir that all of them can reach")
    task, extras = task_and_extras(parser, options)
    is_alone = sum(len(output.sources) for output in outputs) == 1
    chunks = (
        chunk
        for number, output in enumerate(outputs)
        for source in output.sources
        for chunk in chunks_for(number, Part(source), is_alone)
    )
    with closing(parser.stream(chunks, task)) as batches:
        write_outputs(batches, outputs, task, extras, parser.engine.streams)


def task_and_extras(parser: Parser, options: Mapping[str, Any]) -> tuple[Task, Extras]:
    for_task = {name: value for name, value in options.items() if name not in Extras._fields}
    extras = Extras(**{name: options[name] for name in Extras._fields if name in options})
    return parser.task(**for_task), extras


def chunks_for(output: int, part: Part, is_alone: bool) -> Iterator[Chunk]:
    """Even an empty file has a chunk. One among many that cannot be read has one with a problem."""
    last = None
    try:
        chunks: Iterable[Chunk] = part.chunks()
        for last in chunks:
            yield last._replace(output=output) if output else last
    except (SwiftjaxError, OSError) as error:
        if is_alone:
            raise
        empty = part.source.empty_chunk._replace(output=output)
        if isinstance(error, InputError):
            cause, empty = error.cause, empty._replace(first_line=error.line)
        else:
            named = (
                f"{empty.source}: {error.strerror}" if isinstance(error, OSError) else str(error)
            )
            cause, empty = named, empty._replace(source="", first_line=0)
        yield empty._replace(problem=Problem(cause, is_of_file=True))
        return
    if last is None:
        yield part.source.empty_chunk._replace(output=output, opens_document=not part.start)
