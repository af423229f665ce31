"""Run a sweep's jobs on Slurm, each in a task of one array."""

import os
import signal
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from swiftjax.errors import SwiftjaxError, import_extra
from swiftjax.sweeps.launchers import Command, Finished, fault_of

_MOST_TIMEOUTS = 10
_SECONDS_FOR_SLURM_TO_ACT = 120
_PAUSED = ("SUSPENDED", "REQUEUE_HOLD", "REQUEUE_FED", "RESIZING")
"""States that submitit takes for the end of a job."""


def run_on_slurm(
    tasks: Sequence[Command], folder: Path, options: Mapping[str, Any]
) -> Iterator[list[Finished]]:
    """Submit one job array. `options` are those of submitit's `SlurmExecutor`."""
    waiting = dict(enumerate(_submit(tasks, folder, options)))
    while waiting:
        time.sleep(1)  # submitit asks Slurm itself far less often.
        ended: list[Finished] = []
        for number, job in list(waiting.items()):
            if not job.done() or (job.state in _PAUSED and not job.paths.result_pickle.exists()):
                continue
            del waiting[number]
            if not (error := job.exception()):
                ended.append((number, fault_of(job.result(), tasks[number].log)))
            else:
                is_late = "timed-out too many times" in str(error)
                cause = "ran out of time too often" if is_late else f"ended as {job.state}"
                ended.append((number, f"Slurm job {job.job_id} {cause} (see {folder})"))
        yield ended


def _submit(tasks: Sequence[Command], folder: Path, options: Mapping[str, Any]) -> list[Any]:
    submitit = import_extra("submitit", "--launcher slurm", "slurm")
    # Left to itself, submitit runs at most 256 at a time.
    given = {"job_name": "swiftjax", "time": 24 * 60, "array_parallelism": len(tasks), **options}
    timeouts = given.pop("max_num_timeout", _MOST_TIMEOUTS)
    if type(timeouts) is not int or timeouts < 0:
        raise SwiftjaxError(f"max_num_timeout must be a whole number from 0, not {timeouts!r}")
    try:
        flags = dict(given.get("additional_parameters", {}))
        # A cluster may be set to requeue only the jobs that ask for it.
        if not flags.keys() & {"requeue", "no-requeue", "no_requeue"}:
            given["additional_parameters"] = flags | {"requeue": True}
        executor = submitit.SlurmExecutor(folder, max_num_timeout=timeouts)
        executor.update_parameters(**given)
        with executor.batch():
            return [executor.submit(_Requeued(), task.command, str(task.log)) for task in tasks]
    except (RuntimeError, ValueError, TypeError) as error:
        cause = " ".join(str(error).split())[:300]
        raise SwiftjaxError(f"could not submit to Slurm: {cause}") from None


class _Requeued:
    """Runs a command on a node. At the time limit, submitit requeues only what has `checkpoint`."""

    def __call__(self, command: Sequence[str], log: str) -> int:
        # The command ends when this closes. One that outlived its job would keep the lock from the next.
        watched, lifeline = os.pipe()
        try:
            with open(log, "ab") as stream:
                cores = ""  # Slurm has already chosen them.
                status = subprocess.call(
                    [*command, cores], stdin=watched, stdout=stream, stderr=stream
                )
        finally:
            os.close(lifeline)
            os.close(watched)
        # Slurm's warnings may reach the command too, before submitit acts on them. To return now
        # would record a failure for a job that is about to be requeued.
        if status in (128 + signal.SIGTERM, -signal.SIGTERM, -signal.SIGUSR2):
            time.sleep(_SECONDS_FOR_SLURM_TO_ACT)
        return status

    def checkpoint(self, command: Sequence[str], log: str) -> Any:
        """The same command goes on from its own files."""
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self, command, log)
