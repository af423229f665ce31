"""A job's `job.json`, which keeps every other job out of its folder."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock

from swiftjax.errors import SwiftjaxError
from swiftjax.inference.bulk.pipeline import Pipeline
from swiftjax.inference.bulk.sources import Source
from swiftjax.inference.confidence import CALIBRATION
from swiftjax.model.storage import fingerprint
from swiftjax.support.files import (
    check_format,
    reading,
    remove_partial_files,
    write_json,
)

FORMAT_VERSION = 2
_MANIFEST, _LOCK = "job.json", ".lock"


def describe(pipeline: Pipeline, sources: Sequence[Source], part_bytes: int) -> dict[str, Any]:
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
        "tags": list(task.tags),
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


@contextmanager
def claimed(folder: Path, job: dict[str, Any]) -> Iterator[None]:
    """Make the folder this job's own, and keep a second copy of the job out."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(folder / _LOCK).acquire(blocking=False)
    except filelock.Timeout:
        raise SwiftjaxError(f"{folder}: another process is running a job there") from None
    with lock:
        manifest = folder / _MANIFEST
        if not manifest.exists():
            if any(folder.glob("part-*")):
                raise SwiftjaxError(
                    f"{folder}: it holds parts of an unknown job; choose another --work-dir"
                )
            write_json(manifest, job)
        check_job(folder, job)
        remove_partial_files(folder)
        yield


def check_job(folder: Path, job: dict[str, Any]) -> None:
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
