"""A parsing job in parts, which processes share and which outlive a kill."""

import json
import logging
import shutil
from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import jax
from tqdm import tqdm

from swiftjax.corpus.streams import open_output
from swiftjax.errors import InputError, SwiftjaxError
from swiftjax.inference.bulk.file_splitting import Part, split_file
from swiftjax.inference.bulk.outputs import Output, report
from swiftjax.inference.bulk.pipeline import Pipeline
from swiftjax.inference.bulk.sources import Source
from swiftjax.inference.confidence import CALIBRATION
from swiftjax.model.storage import fingerprint
from swiftjax.support.files import (
    atomic_write,
    check_format,
    check_writable,
    reading,
    remove_partial_files,
    write_json,
)
from swiftjax.support.runtime import together

FORMAT_VERSION = 2
_MANIFEST = "job.json"

log = logging.getLogger(__name__)


class _Piece(NamedTuple):
    """A part, with its number in the job and the file that its parse is kept in."""

    part: Part
    number: int
    file: Path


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
    numbers = count()
    by_output = [
        [
            _Piece(part, number, folder / f"part-{number:06}.conllu")
            for source in output.sources
            for part, number in zip(split_file(source, part_bytes), numbers, strict=False)
        ]
        for output in outputs
    ]
    pieces = [piece for some in by_output for piece in some]
    job, is_first = _describe(pipeline, sources, part_bytes), jax.process_index() == 0
    # An output that cannot be written should fail now, and not after the parsing.
    for path in filter(None, (output.path for output in outputs)):
        check_writable(path)
    with together("joining"):
        with together("parsing"):
            with together("claiming"):
                if is_first:
                    _claim(folder, job)
            _check_job(folder, job)
            _parse_share(pipeline, pieces)
        if missing := sum(not piece.file.exists() for piece in pieces):
            raise SwiftjaxError(f"another process failed, and left {missing:,} of the parts undone")
        if is_first:
            pairs = zip(by_output, outputs, strict=True)
            report(problem for some, output in pairs for problem in _join(some, output.path))


def _parse_share(pipeline: Pipeline, pieces: Sequence[_Piece]) -> None:
    share = pieces[jax.process_index() :: jax.process_count()]
    waiting = [piece for piece in share if not piece.file.exists()]
    if len(waiting) < len(share):
        log.info(f"Parts already finished: {len(share) - len(waiting):,} of {len(share):,}")
    for piece in tqdm(waiting, unit="part", disable=None, leave=False):
        _parse_part(pipeline, *piece)


def _describe(pipeline: Pipeline, sources: Sequence[Source], part_bytes: int) -> dict[str, Any]:
    """All that decides the contents of the parts."""
    task, model = pipeline.task, pipeline.engine.model
    search, paths = task.search, [source.path for source in sources]
    return {
        "format_version": FORMAT_VERSION,
        "inputs": [
            [str(path.resolve()), path.stat().st_size, path.stat().st_mtime_ns] for path in paths
        ],
        "part size": part_bytes,
        "model": fingerprint(model),
        "search": [search.beam, search.length_normalize, search.bfloat16],
        "input formats": [source.format for source in sources],
        "tags": list(search.tags),
        "k-best": task.k_best,
        "confidence": task.confidence and model.measures.get(CALIBRATION, True),
        "keep-heads": task.keep_heads,
    }


def _migrated(saved: dict[str, Any]) -> dict[str, Any]:
    """Format 1 had only CoNLL-U in, and UPOS and one tree out."""
    if saved["format_version"] == 1:
        saved |= {"input formats": ["conllu"] * len(saved["inputs"]), "tags": ["upos"]}
        saved |= {"k-best": None, "confidence": False, "keep-heads": False}
    return saved | {"format_version": FORMAT_VERSION}


def _claim(folder: Path, job: dict[str, Any]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    manifest = folder / _MANIFEST
    if not manifest.exists():
        if any(folder.glob("part-*")):
            raise SwiftjaxError(
                f"{folder}: it holds parts of an unknown job; choose another --work-dir"
            )
        write_json(manifest, job)
    _check_job(folder, job)
    remove_partial_files(folder)


def _check_job(folder: Path, job: dict[str, Any]) -> None:
    """Make sure that the folder holds this job's parts and no other's."""
    manifest = folder / _MANIFEST
    with reading(manifest):
        saved = json.loads(manifest.read_bytes())
        check_format(saved, manifest, FORMAT_VERSION)
        saved = _migrated(saved)
        for key in job:
            if saved[key] != job[key]:
                raise SwiftjaxError(
                    f"{folder}: its job differs in its {key}; choose another --work-dir"
                )


def _parse_part(pipeline: Pipeline, part: Part, number: int, file: Path) -> None:
    # How many sentences of plain text came before a part is not known, so each counts its own.
    ids = (f"{number + 1}-{sentence}" for sentence in count(1))
    try:
        with atomic_write(file) as stream:
            chunks = part.read(pipeline.engine.tuning.chunk_bytes, ids)
            skipped = [[problem.line, problem.cause] for problem in pipeline.run(chunks, stream)]
            # The notes come first, since the part's file is what marks it as finished.
            write_json(file.with_suffix(".json"), {"lines": part.count_lines(), "skipped": skipped})
    except InputError as error:
        lines_before = Part(part.source, 0, part.start).count_lines()
        raise InputError(error.source, lines_before + error.line, error.cause) from None


def _join(pieces: Sequence[_Piece], path: Path | None) -> Iterator[InputError]:
    """Copy the parts to the output, and yield their faults with lines counted from the file's start."""
    lines_before = 0
    with open_output(path) as output:
        for part, _, file in pieces:
            with file.open("rb") as stream:
                shutil.copyfileobj(stream, output)
            if part.start == 0:
                lines_before = 0
            with reading(file.with_suffix(".json")):
                notes = json.loads(file.with_suffix(".json").read_bytes())
                yield from (
                    InputError(str(part.source.path), lines_before + line, cause)
                    for line, cause in notes["skipped"]
                )
                lines_before += notes["lines"]
