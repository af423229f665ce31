"""A parsing job in parts, which processes share and which outlive a kill."""

import logging
from collections.abc import Sequence
from contextlib import ExitStack, closing
from itertools import count
from pathlib import Path
from typing import Any

import jax
from tqdm import tqdm

from swiftjax.errors import InputError, SwiftjaxError
from swiftjax.formats.streams import open_output
from swiftjax.jobs.file_splitting import split_file
from swiftjax.jobs.job_record import check_job, claimed, describe, follow_saved_job
from swiftjax.jobs.outputs import Output, Summary, writer_to
from swiftjax.jobs.pipeline import Feed, Pipeline
from swiftjax.jobs.saved_part import SavedPart
from swiftjax.support.cluster import together
from swiftjax.support.files import check_writable

log = logging.getLogger(__name__)


def parse_in_parts(
    pipeline: Pipeline, outputs: Sequence[Output], folder: Path, part_bytes: int
) -> None:
    """Parse this process's share of the unfinished parts. Process 0 then joins all the parts."""
    sources = [source for output in outputs for source in output.sources]
    for source in sources:
        if not source.path.is_file():
            raise SwiftjaxError(
                f"{source.path}: not a file; --work-dir needs inputs that can be read again"
            )
    numbers, extras = count(), pipeline.extras
    needs_places = extras.offsets or extras.newdoc or pipeline.schema is not None
    by_output = [
        [
            SavedPart(part, next(numbers), folder, pipeline.schema)
            for source in output.sources
            for part in split_file(source, part_bytes, needs_places)
        ]
        for output in outputs
    ]
    parts = [part for some in by_output for part in some]
    is_first = jax.process_index() == 0

    def job() -> dict[str, Any]:
        follow_saved_job(pipeline, folder)
        return describe(pipeline, sources, part_bytes)

    # An output that cannot be written should fail now, and not after the parsing.
    for path in filter(None, (output.path for output in outputs)):
        check_writable(path)
    with ExitStack() as claim, together("joining"):
        with together("parsing"):
            with together("claiming"):
                if is_first:
                    claim.enter_context(claimed(folder, job()))
            if not is_first:
                check_job(folder, job())
            _parse_share(pipeline, parts[jax.process_index() :: jax.process_count()])
        if missing := sum(not part.path.exists() for part in parts):
            raise SwiftjaxError(f"another process failed, and left {missing:,} of the parts undone")
        if is_first:
            summary = Summary(pipeline, outputs)
            for some, output in zip(by_output, outputs, strict=True):
                _join(some, output.path, pipeline.schema, summary)
            summary.report()


def _parse_share(pipeline: Pipeline, share: Sequence[SavedPart]) -> None:
    waiting = [part for part in share if not part.is_whole()]
    if len(waiting) < len(share):
        log.info(f"Parts already finished: {len(share) - len(waiting):,} of {len(share):,}")
    for damaged in (part.path for part in waiting if part.path.exists()):
        log.warning(f"{damaged}: it is damaged, and will be parsed again")
        damaged.unlink()
    # How many sentences of plain text came before a part is not known, so each counts its own.
    size = pipeline.engine.tuning.chunk_bytes
    feeds = [Feed(saved.part.read(size), f"{saved.number + 1}-") for saved in waiting]
    with closing(pipeline.run(feeds)) as results:
        shown = tqdm(waiting, unit="part", disable=None, leave=False)
        for saved, feed, parsed in zip(shown, feeds, results, strict=True):
            saved.save(feed, parsed)


def _join(parts: Sequence[SavedPart], path: Path | None, schema: Any, summary: Summary) -> None:
    """Copy the parts to the output, and count their faults' lines from the start of the input."""
    lines_before = sentences_before = 0
    with open_output(path) as stream, writer_to(stream, schema) as write:
        for saved in parts:
            lines_before *= saved.part.start > 0
            sentences_before *= saved.part.start > 0 and not saved.part.source.has_records
            for piece in saved.read() if schema is None else saved.tables(sentences_before):
                write(piece)
            notes, source = saved.notes(), str(saved.part.source.path)
            sentences_before += notes.get("sentences", 0)
            summary.add(
                (
                    InputError(source, lines_before + line, cause)
                    for line, cause in notes["skipped"]
                ),
                notes["copied"],
            )
            lines_before += notes["lines"]
