"""A write takes all of its bytes, or the command fails and names the file."""

import os
import signal
import subprocess
import sys

import pytest

from swiftjax import evaluate
from tests.helpers import SAMPLE, command, words_of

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


def in_shell(line, *arguments, **options):
    """Run a line of the shell, in which "$@" is the arguments."""
    shell = ["sh", "-c", line, "sh", *map(str, arguments)]
    return subprocess.run(shell, capture_output=True, timeout=120, **options)


@pytest.mark.parametrize("closed", ["<&-", ">&-", "2>&-", "<&- >&- 2>&-"])
@pytest.mark.parametrize("entry", ["run_as_program(main)", "main()"])
def test_no_file_takes_the_place_of_a_closed_stream(closed, entry, tmp_path):
    script = f"""
import logging, os, sys
from swiftjax.support.process import run_as_program
from swiftjax.support.reporting import reporting
def main():
    with reporting("command"), open(sys.argv[1], "w") as file:
        os.write(2, b"from a C library")
        logging.getLogger("swiftjax").info("a notice")
        print(file.fileno() > 2, sys.stdin.isatty(), sys.stdout.isatty(), sys.stderr.isatty(), file=file)
{entry}
"""
    result = in_shell(f'"$@" {closed}', sys.executable, "-c", script, tmp_path / "out", input=b"")
    assert (result.returncode, (tmp_path / "out").read_text()) == (0, "True False False False\n")


def test_a_result_for_a_closed_standard_output_is_an_error():
    result = in_shell('"$@" >&-', *command("evaluate", SAMPLE, SAMPLE))
    assert result.stderr == b"swiftjax evaluate: standard output: Bad file descriptor\n"
    assert result.returncode == 1


@pytest.mark.slow
def test_a_parse_needs_no_standard_stream_and_no_large_file(tmp_path):
    (tmp_path / "a.tok").write_text("Gulls cry\n")
    parse = command("parse", tmp_path / "a.tok", "-o", tmp_path / "out")
    environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path / "cache")}
    assert in_shell('ulimit -f 1; "$@" <&- >&- 2>&-', *parse, env=environment).returncode == 0
    assert [word["head"] for word in words_of((tmp_path / "out").read_text())[0]] == [2, 0]
    assert not list(tmp_path.glob("cache/swiftjax/*"))
