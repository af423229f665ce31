"""What a user asked of `parse`, and doing it straight through."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import jax

from swiftjax.batch import Chunk, Problem, bytes_per_word
from swiftjax.engine.task import Task
from swiftjax.errors import InputError, SwiftjaxError
from swiftjax.formats.conllu_writer import Extras
from swiftjax.formats.parts import Part
from swiftjax.formats.sources import Source
from swiftjax.jobs.outputs import Output
from swiftjax.jobs.writing import Writing, write_outputs
from swiftjax.parser import Parser


@dataclass(frozen=True)
class ParseJob:
    parser: Parser
    options: Mapping[str, Any]
    """Those of `Task` and `Extras` that were given."""
    outputs: Sequence[Output]

    @property
    def sources(self) -> list[Source]:
        return [source for output in self.outputs for source in output.sources]

    @property
    def words(self) -> int:
        """A low guess from the inputs' sizes."""
        files = (source for source in self.sources if source.path.is_file())
        return sum(one.path.stat().st_size // bytes_per_word(one.format) for one in files)

    def task_and_extras(self, **defaults: Any) -> tuple[Task, Extras]:
        options = {**defaults, **self.options}
        extras = Extras(**{name: options.pop(name) for name in Extras._fields if name in options})
        return self.parser.task(**options), extras

    def run(self) -> None:
        if jax.process_count() > 1:
            raise SwiftjaxError("several processes need a --work-dir that all of them can reach")
        task, extras = self.task_and_extras()
        each = enumerate(output.sources for output in self.outputs)
        chunks = self.chunks((n, Part(source)) for n, sources in each for source in sources)
        writing = Writing(task, extras, self.outputs[0].is_table)
        with closing(self.parser.stream(chunks, task, writing, words=self.words)) as results:
            write_outputs(results, self.outputs, writing.schema)

    def chunks(self, parts: Iterable[tuple[int, Part]]) -> Iterator[Chunk]:
        """Read parts for numbered outputs. One file among many that cannot be read is a problem."""
        is_alone = len(self.sources) == 1
        for output, part in parts:
            # Even an input that is empty, or that fails at once, gets its turn.
            yield (start := part.source.empty_chunk._replace(output=output, opens_document=False))
            try:
                yield from (chunk._replace(output=output) for chunk in part.chunks())
            except (SwiftjaxError, OSError) as error:
                if is_alone:
                    raise
                yield _unreadable(start, error)


def _unreadable(start: Chunk, error: SwiftjaxError | OSError) -> Chunk:
    if isinstance(error, InputError):
        return start._replace(first_line=error.line, problem=Problem(error.cause, is_of_file=True))
    cause = f"{start.source}: {error.strerror}" if isinstance(error, OSError) else str(error)
    return start._replace(source="", first_line=0, problem=Problem(cause, is_of_file=True))
