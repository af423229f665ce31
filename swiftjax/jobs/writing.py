"""Write parsed batches to their outputs, and say what was skipped or not predicted."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from itertools import groupby, pairwise
from typing import Any, NamedTuple

from swiftjax.batch import Batch
from swiftjax.engine.task import Task
from swiftjax.errors import SwiftjaxError
from swiftjax.formats.conllu_writer import Extras, write_conllu
from swiftjax.formats.streams import open_output
from swiftjax.jobs.outputs import Output
from swiftjax.support.ordered_map import ordered_map

_SCORED_COLUMNS = ("lemma", "upos", "xpos", "feats", "deps")

log = logging.getLogger(__name__)


class _Written(NamedTuple):
    output: int
    data: Any
    problems: int
    lost_files: int
    copied: list[str]
    """The columns that a scorer looks at, and that have values from the input."""


class _UnreadError(SwiftjaxError):
    """An output must not be replaced when none of its inputs could be read."""


def by_output(batches: Iterable[Batch]) -> Iterator[Batch]:
    """Cut batches where the output changes."""
    for batch in batches:
        outputs = [chunk.output for chunk in batch.chunks]
        cuts = [n for n, (a, b) in enumerate(pairwise(outputs), 1) if a != b]
        yield from (batch.of_chunks(*bounds) for bounds in pairwise([0, *cuts, len(outputs)]))


def write_outputs(
    batches: Iterable[Batch], outputs: Sequence[Output], task: Task, extras: Extras, threads: int
) -> None:
    schema, predicted = None, {*task.search.tags, "lemma"}.intersection(task.tags)
    if outputs[0].is_table:
        from swiftjax.formats.table import pa, table_schema, write_table

        schema = table_schema(pa.string(), task.confidence)

    def written(batch: Batch) -> _Written:
        given = _SCORED_COLUMNS if batch.format == "conllu" else ()
        copied = [name for name in given if name in batch.words and name not in predicted]
        if schema is None:
            data = write_conllu(batch, extras)
            copied = [name for name in copied if not batch.words[name].is_blank().all()]
        else:
            data, copied = write_table(batch.without(*copied), schema), []
        problems = [placed.problem.is_of_file for placed in batch.placed_problems()]
        return _Written(batch.chunks[0].output, data, problems.count(False), sum(problems), copied)

    skipped, lost, finished, copied = 0, 0, 0, set[str]()
    with closing(ordered_map(written, by_output(batches), threads)) as results:
        for number, pieces in groupby(results, lambda piece: piece.output):
            lost_before = lost
            with suppress(_UnreadError), _writer(outputs[number], schema, threads) as write:
                for piece in pieces:
                    write(piece.data)
                    skipped, lost = skipped + piece.problems, lost + piece.lost_files
                    copied.update(piece.copied)
                if lost - lost_before >= len(outputs[number].sources):
                    raise _UnreadError
                finished += 1
    if not finished:
        raise SwiftjaxError("none of the inputs could be read")
    if names := [name.upper() for name in _SCORED_COLUMNS if name in copied]:
        log.info(
            f"Copied from the input, and not predicted: {', '.join(names)}. "
            "If those are gold, udeval's scores that use them will be too high."
        )
    if skipped:
        has_records = any(source.has_records for output in outputs for source in output.sources)
        fate = (
            "Records or sentences skipped"
            if has_records or schema
            else "Sentences passed through unparsed"
        )
        log.warning(f"{fate}: {skipped:,}")
    if lost:
        log.warning(f"Files that could not be read to their end: {lost:,}")


@contextmanager
def _writer(output: Output, schema: Any, threads: int) -> Iterator[Callable[[Any], Any]]:
    with open_output(output.path) as stream:
        if schema is None:
            yield stream.write
        else:
            from swiftjax.formats.parquet_writer import parquet_writer

            with parquet_writer(stream, schema, threads) as write:
                yield write
