"""Record a sweep's grid, and launch the jobs whose results are not yet whole."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

from swiftjax.errors import SwiftjaxError
from swiftjax.model.registry import needs
from swiftjax.storage.runs import holds_files
from swiftjax.storage.sweeps import (
    MANIFEST,
    Json,
    presets_of,
    read_record,
    result_path,
    write_record,
)
from swiftjax.support.files import reading
from swiftjax.support.machine import core_count, memory_bytes
from swiftjax.sweeps.grid import Job
from swiftjax.sweeps.launchers import Finished, SweepTask
from swiftjax.sweeps.progress import SweepProgress

_WORKER_BYTES = 1536 * 2**20
_WORKER_WITH_ENCODER_BYTES = 8 * 2**30

log = logging.getLogger(__name__)


def default_workers(jobs: Sequence[Job]) -> int:
    """Return how many workers suit this machine: one for each core, as far as its memory goes."""
    has_encoder = any(job.config.encoder for job in jobs)
    each = _WORKER_WITH_ENCODER_BYTES if has_encoder else _WORKER_BYTES
    return max(1, min(core_count(), memory_bytes() // each))


def run_sweep(
    jobs: Sequence[Job],
    published: Mapping[str, Any],
    out: Path,
    work: Path,
    launch: Callable[[Sequence[SweepTask]], Iterator[list[Finished]]],
) -> int:
    """Record the grid in `out`, launch the unfinished jobs, and return how many of them failed."""
    if read_record(out / MANIFEST) is None and holds_files(out):
        raise SwiftjaxError(f"{out}: it is not empty, and holds no sweep; choose another --out")
    by_treebank = {job.treebank: job for job in jobs}.values()
    manifest = {
        "presets": presets_of(out),
        "models": [*map(_entry, jobs)],
        "axes": sorted({name for job in jobs for name in job.axes}),
        "decodings": {job.treebank: [*map(asdict, job.decodings)] for job in by_treebank},
        "published": published,
    }
    write_record(out / MANIFEST, manifest)
    waiting = [job for job in jobs if not _is_done(job, out)]
    log.info(f"Models: {len(jobs):,}, of which {len(jobs) - len(waiting):,} are done.")
    if not waiting:
        return 0
    log.info(f"Each logs its progress under {work}.")
    failures = 0
    tasks = [_task(job, out, work) for job in waiting]
    with closing(SweepProgress(waiting, out, work)) as progress:
        for ended in launch(tasks):
            for number, fault in ended:
                if fault:
                    failures += 1
                progress.end(number, fault)
            progress.refresh()
    return failures


def _entry(job: Job) -> Json:
    """Return what the manifest says of a model."""
    code = []
    for need in needs(job.config):
        source = need.registry.source(need.name)
        code.append(f"{need} from {source.path.name}" if source and source.path else str(need))
    return {
        "name": job.name,
        "variant": job.variant,
        "treebank": job.treebank,
        "given": job.given,
        "code": "; ".join(code),
    }


def _is_done(job: Job, out: Path) -> bool:
    """Tell whether a job's saved result has all of its decodings."""
    path = result_path(out, job.name)
    record = read_record(path)
    with reading(path):
        return bool(record and {one.name for one in job.decodings} <= record["decodings"].keys())


def _task(job: Job, out: Path, work: Path) -> SweepTask:
    (work / job.group).mkdir(parents=True, exist_ok=True)
    return SweepTask(
        partial(_do_job, job, out, work), job.path(work, ".log"), job.family, job.is_small
    )


def _do_job(job: Job, out: Path, work: Path) -> None:
    from swiftjax.sweeps.worker import do_job  # Only a worker need wait for Flax and Orbax.

    do_job(job, out, work)
