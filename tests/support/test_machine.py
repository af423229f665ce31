"""A process takes only its share of the cores and of a GPU's memory."""

import errno
import os
import subprocess
import sys

import jax
import pytest

from swiftjax.errors import SwiftjaxError
from swiftjax.support import machine, runtime
from swiftjax.support.accelerators import Accelerators
from swiftjax.support.locks import locked
from tests.helpers import ROOT, SAMPLE, SIZES, python, run

PREALLOCATE = "XLA_PYTHON_CLIENT_PREALLOCATE"


@pytest.mark.parametrize(("quota", "cores"), [(4, 2), (1, 1), (16, 4)])
def test_half_of_the_cores_come_with_half_of_the_quota(quota, cores, monkeypatch, tmp_path):
    (tmp_path / "cpu.max").write_text(f"{quota}00000 100000\n")
    monkeypatch.setattr(machine, "_CPU_QUOTAS", [tmp_path / "absent", tmp_path / "cpu.max"])
    allowed = {0: list(range(8))}
    monkeypatch.setattr(os, "sched_setaffinity", allowed.__setitem__, raising=False)
    monkeypatch.setattr(machine, "allowed_cores", lambda: allowed[0])
    monkeypatch.setattr("loky.cpu_count", lambda: min(quota, len(allowed[0])))
    monkeypatch.setattr(machine, "_core_limit", None)
    monkeypatch.setenv("PJRT_NPROC", "8")
    machine.keep_to_cores([1, 3, 5, 7])
    assert allowed[0] == [1, 3, 5, 7]
    assert machine.core_count() == int(os.environ["PJRT_NPROC"]) == cores


@pytest.mark.parametrize(("quota", "cores"), [("max 100000", 4), ("-1", 4), ("200000 100000", 1)])
def test_loky_is_not_imported_where_it_can_change_nothing(quota, cores, monkeypatch, tmp_path):
    (tmp_path / "quota").write_text(quota)
    monkeypatch.setattr(machine, "_CPU_QUOTAS", [tmp_path / "quota"])
    monkeypatch.setattr(machine, "allowed_cores", lambda: range(cores))
    monkeypatch.setattr(machine, "_core_limit", None)
    monkeypatch.setitem(sys.modules, "loky", None)  # An import of it now fails.
    assert machine.core_count() == cores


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


def test_the_library_turns_preallocation_off_only_before_jax_starts(environment):
    jax.devices()
    runtime._set_defaults.cache_clear()
    runtime.use_every_core()
    assert PREALLOCATE not in environment
    script = (
        "import jax, os; from swiftjax.support.runtime import *; split_cpu(3); use_every_core()"
    )
    script += f"; print(os.getenv({PREALLOCATE!r}), len(jax.devices('cpu')), has_started())"
    assert python(script).split() == ["false", "3", "True"]


@pytest.mark.parametrize(
    ("membership", "file", "none"),
    [("0:", "{}/memory.max", "max"), ("4:memory", "memory/{}/memory.limit_in_bytes", 2**63 - 4096)],
)
@pytest.mark.parametrize("limited", [".", "job", "job/step"])
def test_the_tightest_memory_limit_counts(membership, file, none, limited, tmp_path):
    assert machine.memory_bytes(tmp_path) > 2**20
    (tmp_path / "proc/self").mkdir(parents=True)
    (tmp_path / "proc/self/cgroup").write_text(f"5:cpu:/other\n{membership}:/job/step\n")
    for group, limit in ({"job/step": none, "other": 1} | {limited: 4096}).items():
        path = tmp_path / "sys/fs/cgroup" / file.format(group)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{limit}\n")
    assert machine.memory_bytes(tmp_path) == 4096


@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK])
def test_a_lock_that_cannot_be_taken_is_an_error(tmp_path, monkeypatch, code):
    def refuse(*_):
        raise OSError(code, "no locks here")

    monkeypatch.setattr("fcntl.flock", refuse)
    with pytest.raises(SwiftjaxError, match="lock: cannot lock it"), locked(tmp_path / "lock"):
        pass


AUTOTUNING = (
    "INTERNAL: Autotuning failed for HLO: %dot = f32[8,8] fusion(). Failed to pick best config"
)
FAILURES = ": All configs failed during profiling.\nFailures (1):\nEXECUTION FAILED: "


@pytest.mark.parametrize(
    ("failure", "expected"),
    [("RESOURCE_EXHAUSTED: Out of memory", True), ("INTERNAL: an illegal address", False)],
)
def test_the_autotuner_may_run_out_of_memory(failure, expected):
    error = jax.errors.JaxRuntimeError(AUTOTUNING + FAILURES + failure)
    assert machine.is_out_of_memory(error) == expected


def test_a_tpu_chip_with_two_devices_counts_once(tmp_path, monkeypatch):
    (tmp_path / "libtpu.py").touch()
    (tmp_path / "jax.py").write_text("""
from types import SimpleNamespace as Fake
def local_devices():
    client = Fake(platform_version="PJRT C API")
    return [
        Fake(platform="tpu", id=n, coords=[n // 2 % 2, n // 4, 0], core_on_chip=n % 2, client=client)
        for n in range(8)
    ]
""")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.delenv("JAX_PLATFORMS", raising=False)
    assert Accelerators.here() == ("tpu", ("0", "1", "2", "3"))


WITHOUT_POSIX = """
import os, signal, sys
import filelock, jax, orbax.checkpoint, psutil  # They choose by the system's name, which stays.
for name in "sysconf register_at_fork fork pread pwrite memfd_create killpg getuid".split():
    delattr(os, name)
for name in [name for name in dir(os) if name.startswith("sched_")]:
    delattr(os, name)
os.process_cpu_count = os.cpu_count  # As Python does where there is no `sched_getaffinity`.
for name in "SIGHUP SIGPIPE SIGUSR1 SIGUSR2 SIGALRM".split():  # `Popen.kill` needs SIGKILL here.
    delattr(signal, name)
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="it hides names that Linux has")
def test_a_sweep_needs_no_name_that_windows_lacks(tmp_path):
    """Its worker trains and parses, and hides the names too."""
    (tmp_path / "sitecustomize.py").write_text(WITHOUT_POSIX)
    settings = {
        "PYTHONPATH": f"{tmp_path}{os.pathsep}{ROOT}",
        "JAX_DISABLE_MOST_OPTIMIZATIONS": "1",
    }
    flags = ["--train", SAMPLE, *SIZES, "--epochs", 1, "--out", tmp_path / "out"]
    notices = run("sweep", *flags, env=os.environ | settings).stderr
    assert b"sitecustomize" not in notices
    assert (tmp_path / "out/report/README.md").exists()
