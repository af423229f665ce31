"""A parse of some files into their outputs, and running it straight through."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import jax

from swiftjax.batch import Chunk, Problem
from swiftjax.errors import InputError, SwiftjaxError
from swiftjax.formats.conllu_writer import Extras
from swiftjax.formats.parts import Part
from swiftjax.formats.sources import Source
from swiftjax.jobs.outputs import Output
from swiftjax.jobs.writing import BatchEncoder, write_outputs
from swiftjax.parser import Parser
from swiftjax.pipeline.task import Task


@dataclass(frozen=True)
class ParseJob:
    """What a user asked of the `parse` command."""

    parser: Parser
    options: Mapping[str, Any]
    """The keywords of `Task.checked` and of `Extras` that were given."""
    outputs: Sequence[Output]

    @property
    def sources(self) -> list[Source]:
        return [source for output in self.outputs for source in output.sources]

    @property
    def estimated_words(self) -> int:
        return sum(source.estimated_words for source in self.sources)

    def task_and_extras(self, **defaults: Any) -> tuple[Task, Extras]:
        """Return the options, checked and divided. `defaults` stand for any that were not given."""
        options = {**defaults, **self.options}
        extras = Extras(**{name: options.pop(name) for name in Extras._fields if name in options})
        return self.parser.task(**options), extras

    def run(self) -> None:
        """Parse all the inputs and write the outputs."""
        if jax.process_count() > 1:
            raise SwiftjaxError("several processes need a --work-dir that all of them can reach")
        task, extras = self.task_and_extras()
        chunks = self.chunks(
            (index, Part(source))
            for index, output in enumerate(self.outputs)
            for source in output.sources
        )
        encoder = BatchEncoder(task, extras, self.outputs[0].is_table, self.parser.model.language)
        with closing(
            self.parser.stream(chunks, task, encoder, words=self.estimated_words)
        ) as results:
            write_outputs(results, self.outputs, encoder.schema)

    def chunks(self, parts: Iterable[tuple[int, Part]]) -> Iterator[Chunk]:
        """Yield the chunks of some parts, each of which comes with the index of its output.

        If one of several files cannot be read, that is a problem which `--on-error skip` can pass over.
        """
        is_only_input = len(self.sources) == 1
        for output, part in parts:
            # An empty chunk comes first, so that even an empty input gives its output a turn.
            start = part.source.empty_chunk._replace(output=output, opens_document=False)
            yield start
            try:
                yield from (chunk._replace(output=output) for chunk in part.chunks())
            except (SwiftjaxError, OSError) as error:
                if is_only_input:
                    raise
                yield _unreadable(start, error)


def _unreadable(start: Chunk, error: SwiftjaxError | OSError) -> Chunk:
    """Return an empty chunk that carries a file's error as its problem."""
    if isinstance(error, InputError):
        return start._replace(first_line=error.line, problem=Problem(error.cause, is_of_file=True))
    cause = f"{start.source}: {error.strerror}" if isinstance(error, OSError) else str(error)
    return start._replace(source="", first_line=0, problem=Problem(cause, is_of_file=True))
