"""Run commands here or on Slurm. Each launcher yields a `Finished` as each command ends."""

import os
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from pathlib import Path
from queue import SimpleQueue
from typing import Any

from swiftjax.errors import SwiftjaxError
from swiftjax.support.machine import allowed_cores

_ENVIRONMENT = {
    # XLA frees its scratch memory after each step. These keep glibc from handing it back to the
    # system, only to take page faults on it again.
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TOP_PAD_": str(2**28),
    "MALLOC_TRIM_THRESHOLD_": str(2**32),
    # Or the first job would take most of a GPU's memory, and leave none for those beside it.
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
}


@dataclass(frozen=True)
class Command:
    command: list[str]
    log: Path


Finished = tuple[int, str | None]
"""A task's place in the list, and why it failed, if it did."""


def run_locally(tasks: Sequence[Command], at_once: int) -> Iterator[Finished]:
    """Give each running task its share of the cores, as a last argument."""
    shares: SimpleQueue[str] = SimpleQueue()
    cores = allowed_cores()
    for slot in range(at_once):
        shares.put(",".join(map(str, cores[slot::at_once])) if len(cores) >= at_once else "")
    # The tasks watch this pipe, and end when it closes, however this process does.
    watched, lifeline = os.pipe()

    def run(number: int) -> Finished:
        task, share = tasks[number], shares.get()
        try:
            status = _call([*task.command, share], str(task.log), watched)
        finally:
            shares.put(share)
        if status < 0:
            return number, f"killed by signal {-status} (see {task.log})"
        return number, _last_line(task.log) if status else None

    pool = ThreadPoolExecutor(at_once)
    try:
        for future in as_completed([pool.submit(run, number) for number in range(len(tasks))]):
            yield future.result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        os.close(lifeline)
        pool.shutdown()
        os.close(watched)


def run_on_slurm(
    tasks: Sequence[Command], folder: Path, options: Mapping[str, Any]
) -> Iterator[Finished]:
    """Submit one job array. `options` are those of submitit's `SlurmExecutor`."""
    try:
        import submitit
    except ImportError:
        raise SwiftjaxError("--launcher slurm needs submitit: install swiftjax[slurm]") from None
    try:
        executor = submitit.SlurmExecutor(folder)
        executor.update_parameters(**{"job_name": "swiftjax", "time": 24 * 60, **options})
        with executor.batch():
            jobs = [executor.submit(_call, task.command, str(task.log)) for task in tasks]
    except (RuntimeError, ValueError, TypeError) as error:
        raise SwiftjaxError(
            f"could not submit to Slurm: {' '.join(str(error).split())[:300]}"
        ) from None
    waiting = dict(enumerate(jobs))
    while waiting:
        time.sleep(1)  # submitit asks Slurm itself far less often.
        for number in [number for number, job in waiting.items() if job.done()]:
            job = waiting.pop(number)
            if job.exception():
                yield number, f"Slurm job {job.job_id} ended as {job.state} (see {folder})"
            else:
                yield number, _last_line(tasks[number].log) if job.result() else None


def _call(command: Sequence[str], log: str, stdin: int | None = None) -> int:
    with open(log, "ab") as stream:
        return subprocess.call(
            command, stdin=stdin, stdout=stream, stderr=stream, env=_ENVIRONMENT | os.environ
        )


def _last_line(log: Path) -> str:
    lines = log.read_text(errors="replace").strip().splitlines() or ["it gave no reason"]
    return f"{lines[-1].removeprefix('swiftjax sweep: ')} (see {log})"
