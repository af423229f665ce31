"""A write takes all of its bytes, or the command fails and names the file."""

import os
import signal
import subprocess
import sys

import pytest

from swiftjax import evaluate
from tests.helpers import SAMPLE

SIZE = 2**20
COMMAND = """
import os, resource, sys
from pathlib import Path
from swiftjax.formats.streams import open_output
from swiftjax.support.reporting import reporting

resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
with reporting("command"):
    {}
"""
WRITES = [f"sys.stdout.buffer.write(bytes({SIZE}))", f"print(end='x' * {SIZE})"]


def started(write, unbuffered="1", **options):
    environment = os.environ | {"PYTHONUNBUFFERED": unbuffered, "PYTHONDONTWRITEBYTECODE": "1"}
    arguments = [sys.executable, "-c", COMMAND.format(write)]
    return subprocess.Popen(arguments, env=environment, stderr=subprocess.PIPE, **options)


@pytest.mark.parametrize("unbuffered", ["1", ""])
@pytest.mark.parametrize("write", [*WRITES, "print(end='x' * 1001)"])
def test_standard_output_that_fills_up_is_an_error(write, unbuffered, tmp_path):
    with (tmp_path / "out").open("wb") as file, started(write, unbuffered, stdout=file) as process:
        assert process.stderr.read() == b"command: standard output: File too large\n"
    assert process.returncode == 1


@pytest.mark.parametrize(
    ("name", "size"), [("out", 1001), *((f"out.{end}", SIZE) for end in ("gz", "xz", "bz2", "zst"))]
)
def test_a_file_that_fills_up_is_named_and_kept(name, size, tmp_path):
    (tmp_path / name).write_text("old")
    write = f"with open_output(Path('{name}')) as file: file.write(os.urandom({size}))"
    with started(write, cwd=tmp_path) as process:
        assert process.stderr.read().decode() == f"command: {name}: File too large\n"
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize("write", WRITES)
def test_a_write_goes_on_after_ctrl_z(write):
    with started(write, stdout=subprocess.PIPE, bufsize=0) as process:
        first = process.stdout.read(1)
        process.send_signal(signal.SIGSTOP)
        os.waitpid(process.pid, os.WUNTRACED)
        process.send_signal(signal.SIGCONT)
        assert len(first + process.stdout.read()) == SIZE
    assert process.returncode == 0


@pytest.mark.parametrize("unbuffered", ["1", ""])
def test_a_reader_that_leaves_is_no_error_to_report(unbuffered):
    with started("while True: print()", unbuffered, stdout=subprocess.PIPE) as process:
        process.stdout.close()
        assert process.stderr.read() == b""
    assert process.returncode == 128 + signal.SIGPIPE


def test_a_caller_keeps_its_stream_and_the_order_of_its_lines(tmp_path, monkeypatch):
    with (tmp_path / "out").open("w") as stream, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", stream)
        print("before")
        evaluate.main([SAMPLE, SAMPLE])
        assert sys.stdout is stream
        print("after")
    first, *scores, last = (tmp_path / "out").read_text().splitlines()
    assert (first, bool(scores), last) == ("before", True, "after")
