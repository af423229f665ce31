"""The Slurm launcher, with the real submitit and stand-ins for Slurm's commands."""

import os
import signal
import sys
import time
from functools import partial
from itertools import chain
from pathlib import Path

import filelock
import pytest
from submitit.slurm.slurm import SlurmInfoWatcher, SlurmJob

from swiftjax.errors import SwiftjaxError
from swiftjax.sweeps import launchers, slurm
from tests.helpers import ROOT
from tests.sweeps.tasks import hold_lock_once, say_where

FAKE_SLURM = {
    # Runs each task of the array in turn, as its node would, once the submission has returned.
    "sbatch": """
        last=$(sed -n 's/^#SBATCH --array=0-\\([0-9]*\\).*/\\1/p' "$1")
        cp "$1" script
        (for task in $(seq 0 "$last"); do
          while SLURM_JOB_ID=$((8 + task)) SLURM_ARRAY_JOB_ID=7 SLURM_ARRAY_TASK_ID=$task bash script
            rm requeued; do :; done
        done; echo COMPLETED >state) >/dev/null 2>&1 &
        echo Submitted batch job 7""",
    "srun": 'while [ "$1" != "$PYTHON" ]; do shift; done; exec "$@"',
    "scontrol": '[ "$1" = requeue ] && touch requeued',
    "sacct": """
        echo 'JobID|State|NodeList'
        [ ! -e state ] || echo "7_[0-1]|$(cat state)|node" """,
}
HOLDER = partial(hold_lock_once, Path())


@pytest.fixture
def submit(tmp_path, monkeypatch):
    def call(*functions, options=None, **commands):
        for name, script in (FAKE_SLURM | commands).items():
            (tmp_path / name).write_text(f"#!/bin/bash\n{script}\n")
            (tmp_path / name).chmod(0o755)
        tasks = [
            launchers.SweepTask(function, tmp_path / f"{number}.log")
            for number, function in enumerate(functions)
        ]
        return slurm.run_on_slurm(tasks, tmp_path / "slurm", options or {})

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setenv("PYTHON", sys.executable)
    monkeypatch.setattr(SlurmJob, "watcher", SlurmInfoWatcher())  # It remembers job 7.
    return call


def endings(launched):
    return dict(chain.from_iterable(launched))


def running(launched, tmp_path):
    """Wait for the worker to hold its lock, and return the process ids of the job and the worker."""
    deadline = time.monotonic() + 120
    while not (tmp_path / "pids").exists():
        assert 0 not in dict(next(launched))
        assert time.monotonic() < deadline
    return map(int, (tmp_path / "pids").read_text().split())


@pytest.mark.slow
def test_slurm_gets_one_array_with_the_users_options(submit, tmp_path):
    functions = partial(say_where, "bad"), partial(print, "fine")
    ended = endings(submit(*functions, options={"partition": "short"}))
    assert ended == {0: f"no luck (see {tmp_path / '0.log'})", 1: None}
    assert (tmp_path / "1.log").read_text() == "fine\n"
    assert "#SBATCH --partition=short" in (tmp_path / "script").read_text()


@pytest.mark.parametrize(("options", "at_once"), [({}, 300), ({"array_parallelism": 5}, 5)])
def test_all_jobs_may_run_at_once_and_none_ends_by_being_suspended(
    submit, tmp_path, options, at_once
):
    (tmp_path / "state").write_text("SUSPENDED")
    sbatch = 'cp "$1" script; echo Submitted batch job 7'
    assert next(submit(*[print] * 300, options=options, sbatch=sbatch)) == []
    lines = (tmp_path / "script").read_text().splitlines()
    assert {f"#SBATCH --array=0-299%{at_once}", "#SBATCH --requeue"} <= set(lines)


def test_a_bad_number_of_timeouts_is_refused(submit):
    with pytest.raises(SwiftjaxError, match="max_num_timeout must be"):
        next(submit(print, options={"max_num_timeout": "many"}))


@pytest.mark.slow
def test_a_job_is_requeued_at_its_time_limit(submit, tmp_path):
    # With a limit this short, submitit takes any warning for a timeout.
    launched = submit(HOLDER, print, options={"time": 5})
    job, _ = running(launched, tmp_path)
    os.kill(job, signal.SIGUSR2)
    assert endings(launched) == {0: None, 1: None}


@pytest.mark.slow
def test_a_preempted_job_is_requeued_though_its_worker_ends_first(submit, tmp_path):
    launched = submit(HOLDER, print, options={"max_num_timeout": 0})
    job, worker = running(launched, tmp_path)
    os.kill(job, signal.SIGTERM)
    os.kill(worker, signal.SIGTERM)
    assert [next(launched) for _ in range(4)] == [[]] * 4
    os.kill(job, signal.SIGUSR2)
    assert endings(launched) == {0: None, 1: None}


@pytest.mark.slow
def test_a_job_is_not_requeued_for_ever(submit, tmp_path):
    launched = submit(HOLDER, print, options={"time": 5, "max_num_timeout": 0})
    job, _ = running(launched, tmp_path)
    os.kill(job, signal.SIGUSR2)
    assert "7_0 ran out of time too often" in endings(launched)[0]


@pytest.mark.slow
def test_a_worker_does_not_keep_the_lock_when_its_job_is_killed(submit, tmp_path):
    launched = submit(HOLDER, print)
    job, _ = running(launched, tmp_path)
    os.kill(job, signal.SIGKILL)
    with filelock.FileLock(tmp_path / "lock", timeout=10):
        assert (1, None) in chain.from_iterable(launched)
