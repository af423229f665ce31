"""Record a sweep's grid, and launch the jobs whose results are not yet whole."""

import hashlib
import json
import logging
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import Any

from swiftjax.errors import SwiftjaxError
from swiftjax.storage.runs import holds_files
from swiftjax.storage.sweeps import MANIFEST, read_record, result_path, unset_of, write_record
from swiftjax.support.files import reading, write_bytes
from swiftjax.support.machine import core_count, memory_bytes
from swiftjax.sweeps.grid import Job
from swiftjax.sweeps.launchers import Command, Finished
from swiftjax.sweeps.progress import SweepProgress

_WORKER_BYTES, _WITH_ENCODER_BYTES = 3 * 2**29, 8 * 2**30

log = logging.getLogger(__name__)


def default_workers(jobs: Sequence[Job]) -> int:
    """One for each core, as far as the memory goes."""
    each = _WITH_ENCODER_BYTES if any(job.config.encoder for job in jobs) else _WORKER_BYTES
    return max(1, min(core_count(), memory_bytes() // each))


def run_sweep(
    jobs: Sequence[Job],
    published: Mapping[str, Any],
    out: Path,
    work: Path,
    launch: Callable[[Sequence[Command]], Iterator[list[Finished]]],
) -> int:
    """Return how many jobs failed."""
    if read_record(out / MANIFEST) is None and holds_files(out):
        raise SwiftjaxError(f"{out}: it is not empty, and holds no sweep; choose another --out")
    manifest = {
        "unset": unset_of(out),
        "models": [{"name": job.name, "variant": job.variant} for job in jobs],
        "decodings": [asdict(decoding) for decoding in jobs[0].decodings],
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
                failures += bool(fault)
                progress.end(number, fault)
            progress.refresh()
    return failures


def _is_done(job: Job, out: Path) -> bool:
    path = result_path(out, job.name)
    record = read_record(path)
    with reading(path):
        return bool(record and {way.name for way in job.decodings} <= record["decodings"].keys())


def _task(job: Job, out: Path, work: Path) -> Command:
    text = json.dumps(asdict(job), default=lambda path: str(path.resolve())).encode()
    # Sweeps that share a model may ask different things of it, so each request has its own file.
    job_file = work / job.group / "jobs" / f"{hashlib.sha256(text).hexdigest()[:12]}.json"
    job_file.parent.mkdir(parents=True, exist_ok=True)
    write_bytes(job_file, text)
    paths = (str(path.resolve()) for path in (job_file, out, work))
    command = [sys.executable, "-m", "swiftjax.sweeps.worker", *paths]
    return Command(command, job.path(work, ".log"), job.family, job.is_small)
