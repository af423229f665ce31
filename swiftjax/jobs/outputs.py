"""Which inputs go to which output, and parsing them straight through."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import jax

from swiftjax.errors import InputError, SwiftjaxError
from swiftjax.formats.streams import (
    STANDARD_STREAM,
    is_compressed,
    is_same_file,
    open_output,
    uncompressed_name,
)
from swiftjax.jobs.pipeline import SCORED_COLUMNS, Feed, Pipeline
from swiftjax.jobs.sources import Source

log = logging.getLogger(__name__)


class Output(NamedTuple):
    path: Path | None
    """None for standard output."""
    sources: Sequence[Source]


def is_table(path: Path | None) -> bool:
    if path is None or uncompressed_name(path).suffix.lower() != ".parquet":
        return False
    if is_compressed(path):
        raise SwiftjaxError(f"{path}: Parquet is compressed already; end the name in .parquet")
    return True


@contextmanager
def writer_to(stream: BinaryIO, schema: Any) -> Iterator[Callable[[Any], Any]]:
    """Write bytes, or else tables that have the schema."""
    if schema is None:
        yield stream.write
        return
    from swiftjax.formats.word_table import parquet_writer

    with parquet_writer(stream, schema) as write:
        yield write


def one_output(path: Path | None, sources: Sequence[Source]) -> list[Output]:
    """Only CoNLL-U may be replaced by its parse, which keeps all that it had."""
    for source in sources:
        if (source.format != "conllu" or is_table(path)) and is_same_file(source.path, path):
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
    size, summary = pipeline.engine.tuning.chunk_bytes, Summary(pipeline, outputs)
    feeds = (
        Feed(passage for source in output.sources for passage in source.read(size))
        for output in outputs
    )
    with closing(pipeline.run(feeds)) as results:
        for output, parsed in zip(outputs, results, strict=True):
            with open_output(output.path) as stream, writer_to(stream, pipeline.schema) as write:
                for one in parsed:
                    if one.output is not None:
                        write(one.output)
                    summary.add(one.problems, one.copied)
    summary.report()


class Summary:
    """Tells the user what was skipped, as it comes, and at the end what was not predicted."""

    def __init__(self, pipeline: Pipeline, outputs: Sequence[Output]) -> None:
        has_records = any(source.has_records for one in outputs for source in one.sources)
        is_kept = pipeline.schema is None and not has_records
        self._fate = (
            "Sentences passed through unparsed" if is_kept else "Records or sentences skipped"
        )
        self._skipped = 0
        self._copied: set[str] = set()

    def add(self, problems: Iterable[InputError], copied: Iterable[str]) -> None:
        self._copied.update(copied)
        for problem in problems:
            self._skipped += 1
            log.warning(f"{problem}")

    def report(self) -> None:
        if names := [name.upper() for name in SCORED_COLUMNS if name in self._copied]:
            log.info(
                f"Copied from the input, and not predicted: {', '.join(names)}. "
                "If those are gold, udeval's scores that use them will be too high."
            )
        if self._skipped:
            log.warning(f"{self._fate}: {self._skipped:,}")
