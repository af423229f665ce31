"""The launcher that runs a sweep's tasks on Slurm, as one job array."""

import signal
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from swiftjax.errors import SwiftjaxError, import_extra
from swiftjax.support.workers import Worker
from swiftjax.sweeps.launchers import Finished, SweepTask, run_in

_MOST_TIMEOUTS = 10
_SECONDS_FOR_SLURM_TO_ACT = 120
_PAUSED = ("SUSPENDED", "REQUEUE_HOLD", "REQUEUE_FED", "RESIZING")
"""States that submitit takes for the end of a job."""


def run_on_slurm(
    tasks: Sequence[SweepTask], folder: Path, options: Mapping[str, Any]
) -> Iterator[list[Finished]]:
    """Submit the tasks, and yield them as they end. `options` are those of submitit's `SlurmExecutor`."""
    waiting = dict(enumerate(_submit(tasks, folder, options)))
    while waiting:
        time.sleep(1)  # submitit asks Slurm itself far less often.
        ended: list[Finished] = []
        for number, job in list(waiting.items()):
            if not job.done() or (job.state in _PAUSED and not job.paths.result_pickle.exists()):
                continue
            del waiting[number]
            if not (error := job.exception()):
                ended.append((number, job.result()))
            else:
                is_late = "timed-out too many times" in str(error)
                cause = "ran out of time too often" if is_late else f"ended as {job.state}"
                ended.append((number, f"Slurm job {job.job_id} {cause} (see {folder})"))
        yield ended


def _submit(tasks: Sequence[SweepTask], folder: Path, options: Mapping[str, Any]) -> list[Any]:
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
            return [executor.submit(_Requeued(), task) for task in tasks]
    except (RuntimeError, ValueError, TypeError) as error:
        cause = " ".join(str(error).split())[:300]
        raise SwiftjaxError(f"could not submit to Slurm: {cause}") from None


class _Requeued:
    """Runs a task on a node. At the time limit, submitit requeues only what has `checkpoint`."""

    def __call__(self, task: SweepTask) -> str | None:
        # This process must stay free to act on Slurm's warnings, which XLA would hold up.
        # The worker ends with it, or it would keep the task's lock from the next attempt.
        with closing(Worker(log=task.folder / task.log)) as worker:
            fault = run_in(worker, task)
            # Slurm's warnings may reach the worker too, before submitit acts on them. To return now
            # would record a failure for a job that is about to be requeued.
            if worker.exit_status in (-signal.SIGTERM, -signal.SIGUSR2):
                time.sleep(_SECONDS_FOR_SLURM_TO_ACT)
        return fault

    def checkpoint(self, task: SweepTask) -> Any:
        """Submit the same task again. It resumes from its own files."""
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self, task)
