"""The line about a long wait, on a real terminal."""

import os
import pty
import re
import subprocess
import sys
import termios
from contextlib import suppress

from tests.helpers import ROOT, python

START = """
import logging, multiprocessing, sys, threading
from time import sleep
from swiftjax.support import waiting as module
from swiftjax.support.waiting import waiting
module._QUIET_SECONDS, module._SECONDS_BETWEEN_REDRAWS = 0.05, 0.01
def until_shown(what):
    while not getattr(module._bar, "desc", "").startswith(what):
        sleep(0.01)
"""


def on_terminal(script, size=(24, 80)):
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, size)
    command = [sys.executable, "-X", "utf8", "-c", START + script]
    try:
        status = subprocess.run(command, stderr=theirs, cwd=ROOT, timeout=60).returncode
    finally:
        os.close(theirs)
    written = b""
    with open(ours, "rb", buffering=0) as terminal, suppress(OSError):  # Linux ends with EIO.
        while chunk := terminal.read(4096):
            written += chunk
    assert status == 0, written
    return written.decode()


def screen(written):
    """Return the lines that are left to see."""
    lines, row, column = {}, 0, 0
    for key in re.findall(r"\x1b\[[AJ]|.", written, re.DOTALL):
        if key == "\r":
            column = 0
        elif key == "\x1b[J":
            lines = {n: line for n, line in lines.items() if n < row}
        elif key in ("\n", "\x1b[A"):
            row += 1 if key == "\n" else -1
        else:
            line = lines.get(row, "").ljust(column)
            lines[row] = line[:column] + key + line[column + 1 :]
            column += 1
    return "\n".join(
        lines.get(row, "").rstrip() for row in range(max(lines, default=0) + 1)
    ).rstrip()


def test_a_long_wait_is_counted_and_then_cleared_even_after_an_error():
    script = """
try:
    with waiting("Reading"):
        until_shown("Reading… 1 s")
        raise KeyError
except KeyError:
    print("end", file=sys.stderr)
assert "jax" not in sys.modules
multiprocessing.set_start_method("spawn")
"""
    written = on_terminal(script, size=(0, 0))
    assert re.findall(r"Reading… (\d) s", written)[-1] == "1"
    assert screen(written) == "end"


def test_a_bar_that_starts_during_a_wait_is_left_once():
    script = """
from tqdm import tqdm
with waiting("Fetching"):
    until_shown("Fetching")
    tqdm(bar_format="a long bar that is there to stay").close()
print("end", file=sys.stderr)
"""
    assert screen(on_terminal(script)) == "a long bar that is there to stay\nend"


def test_nothing_is_shown_of_a_short_wait_or_in_a_worker_or_a_pipe():
    script = """
def wait():
    with waiting("Reading"):
        sleep(0.2)
    assert "tqdm" not in sys.modules
"""
    python(START + script + "wait()")
    script += """
worker = multiprocessing.get_context("fork").Process(target=wait)
worker.start()
worker.join()
module._QUIET_SECONDS = 30
wait()
"""
    assert on_terminal(script) == ""


def test_threads_and_nested_waits_share_a_line_with_room_for_bars_and_log_lines():
    script = """
from tqdm import tqdm
def inner():
    with waiting("Inner"):
        until_shown("Inner")
        logging.getLogger("any").warning("one")
with tqdm(total=2, bar_format="bar {n}", leave=False) as bar, waiting("A long outer wait"):
    until_shown("A long")
    thread = threading.Thread(target=inner)
    thread.start()
    thread.join()
    bar.n = 1
    bar.refresh()
    print(end="\\a", file=sys.stderr, flush=True)
    bar.close()
print("end", file=sys.stderr)
"""
    during, after = on_terminal(script).split("\a")
    assert "Inner… " in during
    assert re.fullmatch(r"one\nbar 1\nA long outer wait… \d+ s", screen(during))
    assert screen(during + after) == "one\nend"
