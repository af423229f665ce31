"""Workers that live on, and the accelerators that they are given."""

import json
import os
import subprocess
import sys
from contextlib import closing
from functools import partial
from itertools import chain
from types import SimpleNamespace

import psutil
import pytest

from swiftjax.support import accelerators
from swiftjax.support.accelerators import Accelerators
from swiftjax.sweeps.launchers import SweepTask, run_locally
from tests.helpers import SAMPLE, run
from tests.sweeps.tasks import hold_lock_once, say_where


def test_a_worker_keeps_its_family_and_its_card_and_is_replaced_if_it_fails(tmp_path):
    def launched(jobs, at_once):
        tasks = [SweepTask(partial(say_where, job), tmp_path / job, job[0]) for job in jobs]
        ended = dict(chain(*run_locally(tasks, at_once, Accelerators("cuda", ("4", "7")))))
        said = [(tmp_path / job).read_text().split()[:3] for job in jobs]
        assert [job for job, *_ in said] == jobs
        return [ended[number] for number in range(len(jobs))], [tuple(rest) for _, *rest in said]

    faults, places = launched(["a1", "c1", "a2", "c2"], 2)
    assert faults == [None] * 4
    assert sorted(card for _, card in set(places)) == ["4", "7"]
    faults, (first, failed, last) = launched(["a3", "bad", "a4"], 1)
    assert faults == [None, f"no luck (see {tmp_path / 'bad'})", None]
    assert first == failed != last


def test_a_crash_or_a_bug_fails_only_its_own_task(tmp_path):
    functions = [partial(os._exit, 3), partial(int, "x"), partial(print, "fine")]
    tasks = [SweepTask(function, tmp_path / str(n)) for n, function in enumerate(functions)]
    ended = dict(chain(*run_locally(tasks, 1, Accelerators())))
    assert "ended with status 3" in ended[0]
    assert ended[1].startswith("ValueError: invalid literal")
    assert "Traceback" in (tmp_path / "1").read_text()
    assert (ended[2], (tmp_path / "2").read_text()) == (None, "fine\n")


def test_closing_the_launcher_ends_its_workers(tmp_path):
    task = SweepTask(partial(hold_lock_once, tmp_path), tmp_path / "log")
    with closing(run_locally([task], 1, Accelerators())) as launched:
        while not (tmp_path / "pids").exists():
            assert next(launched) == []
    assert not psutil.pid_exists(int((tmp_path / "pids").read_text().split()[1]))


@pytest.mark.slow
def test_a_model_does_not_depend_on_what_ran_before_it(tmp_path, monkeypatch):
    def weights(name, *flags):
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / f"{name}-cache"))
        sizes = "--hidden-size 16 --embedding-size 16 --dense-size 16 --batch-size 128 --epochs 2"
        run(
            "sweep",
            "--train",
            SAMPLE,
            *sizes.split(),
            "--average-decay",
            0.9,
            "--out",
            tmp_path / name,
            *flags,
        )
        configs = {
            path.parent: json.loads(path.read_bytes())["config"]
            for path in (tmp_path / name).glob("work/*/seed*/run.json")
        }
        programs = len([*(tmp_path / f"{name}-cache").glob("swiftjax/program-*")])
        return programs, {
            (config["seed"], config["learning_rate"], config["dropout"]): (
                folder / "weights.safetensors"
            ).read_bytes()
            for folder, config in configs.items()
        }

    monkeypatch.setenv("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")
    grid = ["--seed", 0, 1, "--learning-rate", 0.01, 0.02, "--dropout", 0.1, 0.3]
    many, together = weights("together", *grid, "--jobs", min(2, os.cpu_count()))
    few, alone = weights("alone", "--seed", 1, "--learning-rate", 0.02, "--dropout", 0.3)
    assert alone == {(1, 0.02, 0.3): together[1, 0.02, 0.3]}
    assert len(set(together.values())) == 8
    assert many == few  # Numbers need no programs of their own.


@pytest.mark.parametrize(
    ("said", "visible", "expected", "most"),
    [
        ("gpu 2 cuda 13000", "", {"CUDA_VISIBLE_DEVICES": "1"}, 8),
        ("gpu 2 PJRT C API cuda 13000", "GPU-a,GPU-b", {"CUDA_VISIBLE_DEVICES": "GPU-b"}, 8),
        ("gpu 2 rocm 7", "", {"ROCR_VISIBLE_DEVICES": "1"}, 8),
        ("tpu 4 libtpu", "", {"TPU_VISIBLE_CHIPS": "1", **accelerators._ONE_CHIP}, 4),
        ("cpu 1 cpu", "0,1", {}, 8),
        ("", "", {}, 8),
    ],
)
def test_the_second_worker_gets_the_second_accelerator(monkeypatch, said, visible, expected, most):
    monkeypatch.setattr(accelerators, "find_spec", bool)
    monkeypatch.setattr(subprocess, "run", lambda *_, **__: SimpleNamespace(stdout=said))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    monkeypatch.delenv("JAX_PLATFORMS", raising=False)
    found = Accelerators.here()
    assert (found.environment(1), found.most_processes(8)) == (expected, most)


def test_the_probe_runs():
    said = subprocess.check_output([sys.executable, "-c", accelerators._PROBE], text=True)
    assert int(said.split()[1]) >= 1
