"""Parsing jobs: straight through, or in parts that processes share and that outlive a kill."""

import json
import logging
import os
import shutil
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, BinaryIO

import jax
from tqdm import tqdm

from swiftjax.corpus.parts import Part, split_file
from swiftjax.errors import InputError, SwiftjaxError
from swiftjax.files import (
    atomic_write,
    check_format,
    check_writable,
    reading,
    remove_partial_files,
    write_json,
)
from swiftjax.inference.pipeline import STANDARD_INPUT, Pipeline
from swiftjax.model.storage import fingerprint
from swiftjax.runtime import together

FORMAT_VERSION = 1
_MANIFEST = "job.json"

log = logging.getLogger(__name__)


def parse_straight(pipeline: Pipeline, inputs: Sequence[Path], output: Path | None) -> None:
    if jax.process_count() > 1:
        raise SwiftjaxError("several processes need a --work-dir that all of them can reach")
    for path in inputs:
        if path != STANDARD_INPUT:
            path.stat()  # A mistyped last file should not wait for the first to be parsed.
    with _open_output(output) as stream:
        _report(pipeline.run(pipeline.read(inputs), stream))


def parse_in_parts(
    pipeline: Pipeline, inputs: Sequence[Path], output: Path | None, folder: Path, part_bytes: int
) -> None:
    """Parse this process's share of the unfinished parts. Process 0 then joins all the parts."""
    for path in inputs:
        if not path.is_file():
            raise SwiftjaxError(
                f"{path}: not a file; --work-dir needs inputs that can be read again"
            )
    parts = [part for path in inputs for part in split_file(path, part_bytes)]
    files = [folder / f"part-{number:06}.conllu" for number in range(len(parts))]
    job, is_first = _describe(pipeline, inputs, part_bytes), jax.process_index() == 0
    # An output that cannot be written should fail now, and not after the parsing.
    if output is not None:
        check_writable(output)
    with together("joining"):
        with together("parsing"):
            with together("claiming"):
                if is_first:
                    _claim(folder, job)
            _check_job(folder, job)
            _parse_share(pipeline, list(zip(parts, files, strict=True)))
        if missing := sum(not file.exists() for file in files):
            raise SwiftjaxError(f"another process failed, and left {missing:,} of the parts undone")
        if is_first:
            with _open_output(output) as stream:
                _report(_join(parts, files, stream))


def _parse_share(pipeline: Pipeline, parts: Sequence[tuple[Part, Path]]) -> None:
    share = parts[jax.process_index() :: jax.process_count()]
    waiting = [(part, file) for part, file in share if not file.exists()]
    if len(waiting) < len(share):
        log.info(f"Parts already finished: {len(share) - len(waiting):,} of {len(share):,}")
    for part, file in tqdm(waiting, unit="part", disable=None, leave=False):
        _parse_part(pipeline, part, file)


def _open_output(path: Path | None) -> AbstractContextManager[BinaryIO]:
    # Replacing /dev/stdout would lose what a file that it appends to already holds.
    if path in (None, STANDARD_INPUT) or (
        path.exists() and os.path.samestat(path.stat(), os.fstat(1))
    ):
        return nullcontext(sys.stdout.buffer)
    return atomic_write(path)


def _report(problems: Iterable[InputError]) -> None:
    count = 0
    for problem in problems:
        count += 1
        log.warning(f"{problem}")
    if count:
        log.warning(f"Sentences passed through unparsed: {count:,}")


def _describe(pipeline: Pipeline, inputs: Sequence[Path], part_bytes: int) -> dict[str, Any]:
    """All that decides the contents of the parts."""
    search = pipeline.search
    return {
        "format_version": FORMAT_VERSION,
        "inputs": [
            [str(path.resolve()), path.stat().st_size, path.stat().st_mtime_ns] for path in inputs
        ],
        "part size": part_bytes,
        "model": fingerprint(pipeline.engine.model),
        "search": [search.beam, search.length_normalize, search.bfloat16],
    }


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
        for key in job:
            if saved[key] != job[key]:
                raise SwiftjaxError(
                    f"{folder}: its job differs in its {key}; choose another --work-dir"
                )


def _parse_part(pipeline: Pipeline, part: Part, file: Path) -> None:
    try:
        with atomic_write(file) as stream:
            chunks = part.read(pipeline.engine.tuning.chunk_bytes)
            skipped = [[problem.line, problem.cause] for problem in pipeline.run(chunks, stream)]
            # The notes come first, since the part's file is what marks it as finished.
            write_json(file.with_suffix(".json"), {"lines": part.count_lines(), "skipped": skipped})
    except InputError as error:
        lines_before = Part(part.path, 0, part.start).count_lines()
        raise InputError(error.source, lines_before + error.line, error.cause) from None


def _join(parts: Sequence[Part], files: Sequence[Path], output: BinaryIO) -> Iterator[InputError]:
    """Copy the parts to the output, and yield their faults with lines counted from the file's start."""
    lines_before = 0
    for part, file in zip(parts, files, strict=True):
        with file.open("rb") as stream:
            shutil.copyfileobj(stream, output)
        if part.start == 0:
            lines_before = 0
        with reading(file.with_suffix(".json")):
            notes = json.loads(file.with_suffix(".json").read_bytes())
            yield from (
                InputError(str(part.path), lines_before + line, cause)
                for line, cause in notes["skipped"]
            )
            lines_before += notes["lines"]
