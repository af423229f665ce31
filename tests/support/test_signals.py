"""A signal ends a program at once, quietly, and with no temporary file left."""

import os
import signal
import socket
import subprocess
import sys
import time
import tomllib
from contextlib import contextmanager

import pytest

from tests.helpers import ROOT, tool

SIGNALS = [signal.SIGINT, signal.SIGTERM, signal.SIGHUP]

# Like a compile, pbkdf2 releases the GIL and does not look at signals.
BUSY = """
import atexit, hashlib, sys, time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from swiftjax.support.files import atomic_write
from swiftjax.support.process import run_as_program

def compile():
    print(flush=True)
    hashlib.pbkdf2_hmac("sha256", b"", b"", 10**9)

def main():
    atexit.register(time.sleep, 60)
    with atomic_write(Path("out")), ThreadPoolExecutor(1) as pool:
        compile() if sys.argv[1] == "main" else pool.submit(compile).result()

run_as_program(main)
"""

SLOW_IMPORT = """
import sys, time

class Finder:
    def find_spec(self, name, *_):
        if name in ("jax", "numpy"):
            print(flush=True)
            time.sleep(60)

sys.meta_path.insert(0, Finder())
"""

EARLY_CTRL_C = """
import signal, sys

class Finder:
    def find_spec(self, name, *_):
        if name == "{}":
            signal.raise_signal(signal.SIGINT)

signal.signal(signal.SIGINT, signal.default_int_handler)
sys.meta_path.insert(0, Finder())
"""

JOINED = """
import sys, time
from swiftjax.support.cluster import join
from swiftjax.support.process import run_as_program

def main():
    join(sys.argv[1], 2, int(sys.argv[2]), None)
    print(flush=True)
    time.sleep(60)

run_as_program(main)
"""


@contextmanager
def started(arguments, hangup="SIG_DFL", **options):
    """Run a script, whichever signals the shell that started the tests ignores."""
    script = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
    script += f"signal.signal(signal.SIGHUP, signal.{hangup})\n{arguments[0]}"
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command = [sys.executable, "-c", script, *arguments[1:]]
    with subprocess.Popen(command, **pipes, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def assert_stops(process, number):
    process.send_signal(number)
    assert process.wait(timeout=5) == 128 + number
    assert process.stderr.read() == b""


@pytest.mark.parametrize("thread", ["main", "worker"])
@pytest.mark.parametrize("number", SIGNALS)
def test_a_signal_does_not_wait_for_native_code(number, thread, tmp_path):
    with started([BUSY, thread], cwd=tmp_path) as process:
        process.stdout.readline()
        time.sleep(0.05)
        assert len(list(tmp_path.iterdir())) == 1
        assert_stops(process, number)
    assert list(tmp_path.iterdir()) == []


def test_an_ignored_signal_stays_ignored(tmp_path):
    with started([BUSY, "main"], "SIG_IGN", cwd=tmp_path) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGHUP)
        time.sleep(0.1)
        assert_stops(process, signal.SIGTERM)


@pytest.mark.parametrize("how", ["module", "package", "script"])
def test_a_signal_during_imports(how, tmp_path):
    script = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["scripts"]["swiftjax"]
    start = {
        "module": "import runpy; sys.argv.pop(); runpy.run_module('swiftjax.parse', None, '__main__')",
        "package": "import runpy; runpy.run_module('swiftjax', None, '__main__')",
        "script": f"import pkgutil; pkgutil.resolve_name({script!r})()",
    }[how]
    with started([SLOW_IMPORT + start, "parse"], cwd=tmp_path) as process:
        process.stdout.readline()
        assert_stops(process, signal.SIGHUP)


@pytest.mark.parametrize("module", ["swiftjax.errors", "argparse"])
@pytest.mark.parametrize(
    "start",
    [[tool("swiftjax"), "parse"], ["-m", "swiftjax", "parse"], ["-m", "swiftjax.parse", "-"]],
)
def test_ctrl_c_before_the_handler_is_set(start, module, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(EARLY_CTRL_C.format(module))
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, (tmp_path, ROOT)))}
    result = subprocess.run([sys.executable, *start], env=environment, capture_output=True)
    assert (result.returncode, result.stderr) == (-signal.SIGINT, b"")


@pytest.mark.parametrize("start", [["-m", "mine.main"], ["mine/main.py"]])
def test_importing_the_library_leaves_ctrl_c_alone(start, tmp_path):
    (tmp_path / "mine").mkdir()
    script = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
    script += "import swiftjax; assert callable(signal.getsignal(signal.SIGINT))"
    for name in ("__init__", "main"):
        (tmp_path / f"mine/{name}.py").write_text(script)
    subprocess.run([sys.executable, *start, "swiftjax"], cwd=tmp_path, check=True)


@pytest.mark.slow
def test_sigterm_ends_one_process_of_a_job():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    member = [JOINED, address]
    with started([*member, "0"]) as first, started([*member, "1"]) as second:
        first.stdout.readline()
        second.stdout.readline()
        assert_stops(second, signal.SIGTERM)
