"""Which inputs go to which output, and parsing them straight through."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import jax

from swiftjax.corpus.chunks import Chunk
from swiftjax.corpus.streams import STANDARD_STREAM, open_output
from swiftjax.errors import InputError, SwiftjaxError
from swiftjax.inference.bulk.pipeline import Pipeline
from swiftjax.inference.bulk.sources import Source

log = logging.getLogger(__name__)


class Output(NamedTuple):
    path: Path | None
    """None for standard output."""
    sources: Sequence[Source]


def one_output(path: Path | None, sources: Sequence[Source]) -> list[Output]:
    """Only CoNLL-U may be replaced by its parse, which keeps all that it had."""
    for source in sources:
        if (
            path
            and source.format != "conllu"
            and path.is_file()
            and path.resolve() == source.path.resolve()
        ):
            raise SwiftjaxError(f"{path}: it is an input; choose another -o")
    return [Output(path, sources)]


def outputs_in(folder: Path, sources: Sequence[Source]) -> list[Output]:
    """Give each input a file of its own in a folder, and make the folder."""
    inputs = {source.path.resolve() for source in sources}
    taken: dict[Path, Source] = {}
    for source in sources:
        path = folder / source.output_name
        if source.path == STANDARD_STREAM:
            raise SwiftjaxError("--output-dir needs files as inputs, to name its files after")
        if path in taken:
            raise SwiftjaxError(
                f"{taken[path].path} and {source.path} would both be written to {path}"
            )
        if path.resolve() in inputs:
            raise SwiftjaxError(f"{path}: it is an input; choose another --output-dir")
        # In a UD release, `x.txt` lies beside the gold trees in `x.conllu`.
        if path.exists() and folder.samefile(source.path.parent):
            raise SwiftjaxError(f"{path}: it exists beside its input; choose another --output-dir")
        taken[path] = source
    folder.mkdir(parents=True, exist_ok=True)
    return [Output(path, [source]) for path, source in taken.items()]


def parse_straight(pipeline: Pipeline, outputs: Sequence[Output]) -> None:
    if jax.process_count() > 1:
        raise SwiftjaxError("several processes need a --work-dir that all of them can reach")
    report(_write_all(pipeline, outputs))


def _write_all(pipeline: Pipeline, outputs: Sequence[Output]) -> Iterator[InputError]:
    """All the chunks share one queue, so that many small files keep every core busy."""

    def chunks() -> Iterator[tuple[int, Chunk | None]]:
        for number, output in enumerate(outputs):
            yield number, None  # Even an empty input gets its output.
            yield from ((number, chunk) for chunk in pipeline.read(output.sources))

    def parse(item: tuple[int, Chunk | None]) -> tuple[int, bytes, list[InputError]]:
        number, chunk = item
        return (number, b"", []) if chunk is None else (number, *pipeline.parse_chunk(chunk))

    for number, results in groupby(pipeline.engine.map(parse, chunks()), key=lambda item: item[0]):
        with open_output(outputs[number].path) as stream:
            for _, parsed, problems in results:
                stream.write(parsed)
                yield from problems


def report(problems: Iterable[InputError]) -> None:
    count = 0
    for problem in problems:
        count += 1
        log.warning(f"{problem}")
    if count:
        log.warning(f"Sentences passed through unparsed: {count:,}")
