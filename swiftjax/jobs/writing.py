"""Write parsed batches to their outputs, and say what was skipped or not predicted."""

import logging
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import chain, groupby, pairwise
from typing import Any, NamedTuple

import numpy as np

from swiftjax.batch import Batch
from swiftjax.engine.task import Task
from swiftjax.errors import SwiftjaxError
from swiftjax.formats.conllu_writer import Extras, write_conllu
from swiftjax.formats.streams import STANDARD_STREAM, open_output
from swiftjax.jobs.outputs import Output

_SCORED_COLUMNS = ("lemma", "upos", "xpos", "feats", "deps")

log = logging.getLogger(__name__)


class _Written(NamedTuple):
    output: int
    data: Any
    words: int
    problems: int
    lost_files: int
    copied: list[str]
    """The columns that a scorer looks at, and that have values from the input."""


class _UnreadError(SwiftjaxError):
    """An output must not be replaced when none of its inputs could be read."""


def by_output(batch: Batch) -> list[Batch]:
    """Cut a batch where the output changes."""
    outputs = [chunk.output for chunk in batch.chunks]
    cuts = [n for n, (a, b) in enumerate(pairwise(outputs), 1) if a != b]
    return [batch.of_chunks(*bounds) for bounds in pairwise([0, *cuts, len(outputs)])]


def packed_by_output(batch: Batch) -> list[tuple[int, bytes]]:
    """For a job in parts, where each part counts as an output."""
    from swiftjax.storage.parts import packed

    return [(some.chunks[0].output, packed(some)) for some in by_output(batch)]


@dataclass(frozen=True)
class Writing:
    """Turning batches into their outputs' format, on any core, and then writing those in order."""

    task: Task
    extras: Extras
    is_table: bool

    @property
    def schema(self) -> Any:
        if not self.is_table:
            return None
        from swiftjax.formats.table import pa, table_schema

        return table_schema(pa.string(), self.task.confidence, self.task.enhanced)

    def __call__(self, batch: Batch) -> list[_Written]:
        return [self._written(some) for some in by_output(batch)]

    def _written(self, batch: Batch) -> _Written:
        predicted = {*self.task.search.tags, "lemma"}.intersection(self.task.tags)
        predicted |= {"deps"} if self.task.enhanced else set()
        given = _SCORED_COLUMNS if batch.format == "conllu" else ()
        copied = [name for name in given if name in batch.words and name not in predicted]
        if self.is_table:
            from swiftjax.formats.parquet_writer import prepared
            from swiftjax.formats.table import write_table

            data: Any = prepared(
                write_table(batch.without(*set(copied).difference(self.task.given)), self.schema)
            )
            copied = []
        else:
            data = np.asarray(write_conllu(batch, self.extras))
            copied = [name for name in copied if not batch.words[name].is_blank().all()]
        problems = [placed.problem.is_of_file for placed in batch.placed_problems()]
        counts = int(batch.lengths.sum()), problems.count(False), sum(problems)
        return _Written(batch.chunks[0].output, data, *counts, copied)


def write_outputs(
    results: Iterable[list[_Written]], outputs: Sequence[Output], schema: Any
) -> None:
    skipped, lost, finished, copied = 0, 0, 0, set[str]()
    with _progress(outputs[0]) as advance:
        for number, pieces in groupby(chain.from_iterable(results), lambda piece: piece.output):
            lost_before = lost
            with suppress(_UnreadError), _writer(outputs[number], schema) as write:
                for piece in pieces:
                    write(piece.data)
                    advance(piece.words)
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
def _progress(output: Output) -> Iterator[Callable[[int], Any]]:
    """Count words on a terminal, unless the trees themselves go there."""
    if not sys.stderr.isatty() or (output.path in (None, STANDARD_STREAM) and sys.stdout.isatty()):
        yield lambda _: None
        return
    from tqdm import tqdm
    from tqdm.contrib.logging import logging_redirect_tqdm

    with (
        tqdm(desc="Parsed", unit=" words", unit_scale=True, leave=False, delay=1) as bar,
        logging_redirect_tqdm([logging.getLogger("swiftjax")]),
    ):
        yield bar.update


@contextmanager
def _writer(output: Output, schema: Any) -> Iterator[Callable[[Any], Any]]:
    with open_output(output.path) as stream:
        if schema is None:
            yield stream.write
        else:
            from swiftjax.formats.parquet_writer import parquet_joiner

            with parquet_joiner(stream, schema) as write:
                yield write
