"""A job's `job.json`, which keeps every other job out of its folder."""

import json
import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from swiftjax.engine.confidence import CALIBRATION
from swiftjax.engine.task import LEMMA
from swiftjax.errors import SwiftjaxError
from swiftjax.formats.text_block import Extras
from swiftjax.jobs.pipeline import Pipeline
from swiftjax.jobs.sources import Source
from swiftjax.storage.models import BUNDLED, fingerprint, load_model
from swiftjax.support.files import (
    check_format,
    reading,
    remove_partial_files,
    write_json,
)
from swiftjax.support.locks import locked

FORMAT_VERSION = 3
_MANIFEST, _LOCK = "job.json", ".lock"
_EARLIER_BUNDLED = (693087951,)
"""The fingerprints of the models that earlier releases came with."""

log = logging.getLogger(__name__)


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
        **pipeline.extras._asdict(),
        "output format": "conllu" if pipeline.schema is None else "parquet",
        "fields": [[*source.fields] for source in sources if source.has_records][:1],
    }


def _migrated(saved: dict[str, Any]) -> dict[str, Any]:
    """Format 1 had only CoNLL-U in, and UPOS and one tree out. Format 2 had no documents."""
    if saved["format_version"] == 1:
        saved |= {"input formats": ["conllu"] * len(saved["inputs"]), "tags": ["upos"]}
        saved |= {"k-best": None, "confidence": False, "keep-heads": False}
    if saved["format_version"] <= 2:
        saved |= {**Extras()._asdict(), "output format": "conllu", "fields": []}
    return saved | {"format_version": FORMAT_VERSION}


@contextmanager
def claimed(folder: Path, job: dict[str, Any]) -> Iterator[None]:
    """Make the folder this job's own, and keep a second copy of the job out."""
    folder.mkdir(parents=True, exist_ok=True)
    with locked(folder / _LOCK, f"{folder}: another process is running a job there"):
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


def follow_saved_job(pipeline: Pipeline, folder: Path) -> None:
    """A job keeps the precision that `auto` first chose, and what `--tags all` first meant."""
    engine, task = pipeline.engine, pipeline.task
    if not (folder / _MANIFEST).exists():
        return
    with reading(folder / _MANIFEST):
        saved = _saved(folder)
        if engine.precision == "auto":
            engine.bfloat16 = bool(saved["search"][2])
        search = replace(task.search, bfloat16=engine.bfloat16)
        if saved["model"] in _EARLIER_BUNDLED and task.tags == (*search.tags, LEMMA):
            task = replace(task, tags=search.tags)
    pipeline.task = replace(task, search=search)


def _saved(folder: Path) -> dict[str, Any]:
    saved = json.loads((folder / _MANIFEST).read_bytes())
    check_format(saved, folder / _MANIFEST, FORMAT_VERSION)
    return _migrated(saved)


def check_job(folder: Path, job: dict[str, Any]) -> None:
    """Make sure that the folder holds this job's parts and no other's."""
    with reading(folder / _MANIFEST):
        saved = _saved(folder)
        differing = [key for key in job if saved[key] != job[key]]
        if "model" in differing and _is_upgrade(saved["model"], job["model"]):
            log.warning(
                f"{folder}: its finished parts are from the bundled model of an older release."
            )
            differing.remove("model")
            if saved["confidence"] and job["confidence"] and "confidence" in differing:
                differing.remove("confidence")
    if differing:
        raise SwiftjaxError(
            f"{folder}: its job differs in its {differing[0]}; choose another --work-dir"
        )


def _is_upgrade(old_model: int, new_model: int) -> bool:
    return old_model in _EARLIER_BUNDLED and new_model == fingerprint(load_model(BUNDLED))
