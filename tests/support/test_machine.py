"""A process takes only its share of the cores and of a GPU's memory."""

import errno
import os
import subprocess
import sys

import jax
import pytest

from swiftjax.support import machine, runtime
from swiftjax.support.control_groups import cpu_quota, memory_limit
from swiftjax.support.locks import locked

PREALLOCATE = "XLA_PYTHON_CLIENT_PREALLOCATE"


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize(
    ("group", "mounted", "quotas", "cores"),
    [
        ("/", "/", {"": 2}, 2),
        ("/", "/", {"": None}, None),
        ("/", "/", {"": 0.1}, 1),
        ("/pod/box", "/", {"pod": 2.5, "pod/box": None}, 3),
        ("/pod/box", "/", {"pod": 8, "pod/box": 4, "pod/other": 1}, 4),
        ("/docker/box", "/docker/box", {"": 2}, 2),
        ("/docker/box/job", "/docker/box", {"": 4, "job": 3}, 3),
        ("/", "/docker/box", {"": 2}, 2),
    ],
)
def test_the_tightest_quota_binds(version, group, mounted, quotas, cores, tmp_path):
    membership, kind = ("3:cpu,cpuacct", "cgroup") if version == 1 else ("0:", "cgroup2")
    (tmp_path / "cgroup").write_text(f"{membership}:{group}\n2:cpuset:/elsewhere\n")
    (tmp_path / "mountinfo").write_text(
        "20 1 8:1 / / rw - ext4 /dev/sda1 rw\n"
        f"30 20 0:26 {mounted} {tmp_path}/groups rw shared:4 - {kind} {kind} rw\n"
    )
    for name, quota in quotas.items():
        folder, time = tmp_path / "groups" / name, quota and int(quota * 50_000)
        folder.mkdir(parents=True)
        if version == 1:
            (folder / "cpu.cfs_quota_us").write_text(f"{time or -1}\n")
            (folder / "cpu.cfs_period_us").write_text("50000\n")
        else:
            (folder / "cpu.max").write_text(f"{time or 'max'} 50000\n")
    assert cpu_quota(tmp_path) == cores


def test_no_control_groups_are_no_quota(tmp_path):
    assert cpu_quota(tmp_path) is None


@pytest.mark.parametrize(("quota", "cores"), [(None, 8), (3, 3), (16, 8)])
def test_the_core_count_keeps_to_the_quota(quota, cores, monkeypatch):
    monkeypatch.setattr(machine, "allowed_cores", lambda: list(range(8)))
    monkeypatch.setattr(machine, "cpu_quota", lambda: quota)
    assert machine.core_count() == cores


@pytest.mark.parametrize(("quota", "cores"), [(None, 4), (4, 2), (1, 1), (16, 4)])
def test_half_of_the_cores_come_with_half_of_the_quota(quota, cores, monkeypatch):
    allowed = {0: list(range(8))}
    monkeypatch.setattr(os, "sched_setaffinity", allowed.__setitem__, raising=False)
    monkeypatch.setattr(machine, "allowed_cores", lambda: allowed[0])
    monkeypatch.setattr(machine, "cpu_quota", lambda: quota)
    monkeypatch.setattr(machine, "_core_limit", None)
    monkeypatch.setenv("PJRT_NPROC", "8")
    machine.keep_to_cores([1, 3, 5, 7])
    assert allowed[0] == [1, 3, 5, 7]
    assert machine.core_count() == int(os.environ["PJRT_NPROC"]) == cores


@pytest.fixture
def environment(monkeypatch):
    kept = {name: value for name, value in os.environ.items() if not name.startswith("XLA_")}
    monkeypatch.setattr(os, "environ", kept)
    return kept


@pytest.mark.parametrize(
    ("chosen", "value"),
    [({}, "false"), ({PREALLOCATE: "true"}, "true"), ({"XLA_CLIENT_MEM_FRACTION": ".4"}, "None")],
)
def test_a_program_preallocates_only_if_the_user_chose_to(chosen, value, environment):
    script = "import os; from swiftjax.support.process import run_as_program as run\n"
    script += f"run(lambda: print(os.getenv({PREALLOCATE!r})))"
    output = subprocess.check_output([sys.executable, "-c", script], env=environment | chosen)
    assert output.decode().strip() == value


def test_the_library_turns_preallocation_off_only_before_jax_starts(environment, monkeypatch):
    jax.devices()
    runtime.use_every_core()
    assert PREALLOCATE not in environment
    monkeypatch.setattr(runtime, "backends_are_initialized", lambda: False)
    runtime.use_every_core()
    assert environment[PREALLOCATE] == "false"


def test_the_tightest_memory_limit_counts(tmp_path):
    (tmp_path / "cgroup").write_text("0::/job/step\n")
    (tmp_path / "mountinfo").write_text(f"1 0 0:1 / {tmp_path} rw - cgroup2 none rw\n")
    (tmp_path / "job/step").mkdir(parents=True)
    (tmp_path / "job/step/memory.max").write_text("max\n")
    assert memory_limit(tmp_path) is None
    (tmp_path / "job/memory.max").write_text("4096\n")
    assert memory_limit(tmp_path) == 4096


@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK])
def test_work_goes_on_where_there_are_no_locks(tmp_path, monkeypatch, code):
    def refuse(*_):
        raise OSError(code, "no locks here")

    monkeypatch.setattr("fcntl.flock", refuse)
    with locked(tmp_path / "lock", "taken"), locked(tmp_path / "lock", "taken"):
        assert (tmp_path / "lock").read_bytes() == b""
