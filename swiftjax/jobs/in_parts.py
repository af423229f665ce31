"""A parsing job in parts, which processes share and which outlive a kill."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Any

import jax
from tqdm import tqdm

from swiftjax.batch import Batch
from swiftjax.engine.confidence import CALIBRATION
from swiftjax.engine.task import Task
from swiftjax.errors import InputError, SwiftjaxError
from swiftjax.formats import order
from swiftjax.formats.conllu_writer import Extras
from swiftjax.formats.parts import Part, parts_of
from swiftjax.jobs.outputs import Output
from swiftjax.jobs.straight import chunks_for, task_and_extras
from swiftjax.jobs.writing import by_output, write_outputs
from swiftjax.parser import Parser
from swiftjax.storage.hub import local_model
from swiftjax.storage.jobs import JobRecord, claimed, read_job, write_job
from swiftjax.storage.models import NAMED, fingerprint
from swiftjax.storage.parts import SavedPart, saved_parts
from swiftjax.support.cluster import together

log = logging.getLogger(__name__)


def parse_in_parts(
    parser: Parser,
    options: Mapping[str, Any],
    outputs: Sequence[Output],
    folder: Path,
    part_bytes: int,
    model_name: str,
) -> None:
    """Parse this process's share of the unfinished parts. Process 0 then joins all the parts."""
    sources = [source for output in outputs for source in output.sources]
    for source in sources:
        if not source.path.is_file():
            raise SwiftjaxError(
                f"{source.path}: not a file; --work-dir needs inputs that can be read again"
            )
    is_first = jax.process_index() == 0
    layout = {
        "model": fingerprint(parser.model),
        "part size": part_bytes,
        "output format": "parquet" if outputs[0].is_table else "conllu",
        "fields": [*sources[0].fields],
    }
    with ExitStack() as claim, together("joining"):
        with together("parsing"):
            with together("claiming"):
                if is_first:
                    claim.enter_context(claimed(folder))
                    _begin(folder, parser, options, layout, model_name)
            task, extras = _resume(folder, parser, options, layout)
            settings = layout | _settings(parser, task, extras)
            parts = {
                source: saved_parts(parts_of(source, part_bytes), folder, settings)
                for source in sources
            }
            distinct = list(
                {saved.path: saved for some in parts.values() for saved in some}.values()
            )
            share = distinct[jax.process_index() :: jax.process_count()]
            _parse_share(parser, task, share, is_alone=len(sources) == 1)
        if missing := sum(not saved.path.exists() for saved in distinct):
            raise SwiftjaxError(f"another process failed, and left {missing:,} of the parts undone")
        if is_first:
            batches = (
                batch
                for number, output in enumerate(outputs)
                for source in output.sources
                for batch in _joined(parts[source], number)
            )
            write_outputs(
                order.settled(batches, task.skips), outputs, task, extras, parser.engine.streams
            )


def _settings(parser: Parser, task: Task, extras: Extras) -> dict[str, Any]:
    """With the model and the layout, all that decides the output."""
    search = task.search
    return {
        "search": [search.beam, search.length_normalize, search.bfloat16],
        "tags": list(task.tags),
        "k-best": task.k_best,
        "confidence": task.confidence and parser.model.measures.get(CALIBRATION, True),
        "keep-heads": task.keep_heads,
        **extras._asdict(),
    }


def _begin(
    folder: Path,
    parser: Parser,
    options: Mapping[str, Any],
    layout: dict[str, Any],
    model_name: str,
) -> None:
    """Record a new job, or begin again if an upgrade has replaced the package's model."""
    saved, name = (
        read_job(folder),
        model_name if local_model(model_name) in NAMED.values() else None,
    )
    if saved and name and saved.model_name == name and saved.settings["model"] != layout["model"]:
        log.warning(f"{folder}: its parts are from an older {name}, so all will be parsed again.")
    elif saved:
        return
    write_job(
        folder, JobRecord(layout | _settings(parser, *task_and_extras(parser, options)), name)
    )


def _resume(
    folder: Path, parser: Parser, options: Mapping[str, Any], layout: dict[str, Any]
) -> tuple[Task, Extras]:
    """Make sure that the folder holds this job. It keeps the precision that `auto` first chose."""
    if (saved := read_job(folder)) is None:
        raise SwiftjaxError(f"{folder}: process 0 has recorded no job there")
    task, extras = task_and_extras(parser, saved.defaults | dict(options))
    if parser.engine.precision == "auto":
        task = replace(
            task, search=replace(task.search, bfloat16=bool(saved.settings["search"][2]))
        )
    for key, value in (layout | _settings(parser, task, extras)).items():
        if saved.settings.get(key) != value:
            raise SwiftjaxError(
                f"{folder}: its job differs in its {key}; choose another --work-dir"
            )
    return task, extras


def _parse_share(parser: Parser, task: Task, share: Sequence[SavedPart], is_alone: bool) -> None:
    waiting = [saved for saved in share if not saved.is_finished()]
    if len(waiting) < len(share):
        log.info(f"Parts already finished: {len(share) - len(waiting):,} of {len(share):,}")
    chunks = (
        chunk
        for number, saved in enumerate(waiting)
        for chunk in chunks_for(number, saved.part, is_alone)
    )
    with closing(parser.stream(chunks, task, is_part=True)) as batches:
        groups = groupby(by_output(batches), lambda batch: batch.chunks[0].output)
        for saved in tqdm(waiting, unit="part", disable=None, leave=False):
            try:
                saved.save(next(groups)[1])
            except InputError as error:
                before = (
                    Part(saved.part.source, 0, saved.part.start).extent()[0]
                    if saved.part.start
                    else 0
                )
                raise InputError(error.source, before + error.line, error.cause) from None


def _joined(parts: Sequence[SavedPart], output: int) -> Iterator[Batch]:
    """Yield the batches of an input's parts, with lines and characters counted from its start."""
    lines = characters = 0
    for saved in parts:
        source, extent, batches = saved.part.source.empty_chunk.source, *saved.read()
        for batch in batches:
            chunks = [
                chunk._replace(
                    source=source if chunk.first_line else "",
                    first_line=chunk.first_line and lines + chunk.first_line,
                    offset=characters + chunk.offset,
                    output=output,
                )
                for chunk in batch.chunks
            ]
            yield replace(batch, chunks=chunks)
        lines, characters = lines + extent[0], characters + extent[1]
