"""Generators in worker processes, and parses that use them."""

import gc
import json
import logging
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil
import pytest
from pyarrow import parquet

import swiftjax
from swiftjax import SwiftjaxError, parse, scheduler
from swiftjax.engine import dispatch
from swiftjax.errors import InputError
from swiftjax.formats.treebank import read_trees
from swiftjax.support.routines import Workers, can_start_workers
from tests.helpers import DATA, SAMPLE, refusal
from tests.support import routines

pytestmark = pytest.mark.skipif(not can_start_workers(), reason="workers need Linux")
TEXT = "\n\n".join(" ".join(tree.forms) for tree in read_trees(SAMPLE))


def children():
    return [
        child for child in psutil.Process().children() if "routines" in " ".join(child.cmdline())
    ]


@pytest.fixture(autouse=True)
def _none_left(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    gc.collect()


@pytest.fixture
def use_workers(monkeypatch):
    """Make even a short input several pieces. Return a function that hands those to workers."""
    real = dispatch.tuning_for
    monkeypatch.setattr(
        dispatch, "tuning_for", lambda *given: replace(real(*given), piece_words=500)
    )
    monkeypatch.setattr(scheduler, "core_count", lambda: 2)
    return lambda: monkeypatch.setattr(scheduler, "WORDS_FOR_WORKERS", 1)


def test_routines_take_turns_in_other_processes_with_messages_of_any_size():
    workers = Workers(2, 10)
    started = [workers.start(routines.summing, number) for number in range(3)]
    assert len({routine.receive() for routine in started} - {os.getpid()}) == 2
    for size in (3, 10**6, 0):
        for routine in started:
            routine.send(np.ones((size, 2))[:, 0] if size == 3 else np.ones(size))
        assert [routine.receive().sum() for routine in started] == [n * size for n in (11, 12, 13)]


def test_errors_and_notices_come_back_and_the_worker_lives_on(caplog):
    workers = Workers(1, None)
    with pytest.raises(InputError, match="a:3: bad"):
        workers.start(routines.failing).receive()
    assert caplog.record_tuples == [("swiftjax.test", logging.WARNING, "Look out")]
    assert workers.start(routines.summing, 0).receive()


def test_a_worker_that_cannot_start_says_why():
    with pytest.raises(SwiftjaxError, match=r"failed: ValueError: invalid literal"):
        Workers(1, routines.Unreadable()).start(routines.counting).receive()


def test_an_abandoned_routine_is_let_go_and_workers_end_with_their_owner():
    workers = Workers(1, [])
    assert [workers.start(routines.counting).receive() for _ in range(3)] == [1, 1, 1]
    (worker,) = children()
    del workers
    assert not psutil.wait_procs([worker], timeout=10)[1]


def test_workers_give_the_output_and_the_notices_of_one_process(parsed, use_workers):
    bad = (DATA / "spaces-for-tabs.conllu").read_text()
    records = [json.dumps({"text": text}) for text in TEXT.split("\n\n")] * 3
    Path("a.conllu").write_text((SAMPLE.read_text() * 2 + bad) * 2)
    Path("b.txt").write_text(TEXT * 6)
    Path("c.jsonl").write_text("\n".join([*records, "{", *records]))

    def outputs():
        flags = "a.conllu", "b.txt", "c.jsonl", "--on-error", "skip"
        parsed(*flags, "-o", "out.parquet")
        return (
            parsed(*flags, "--offsets"),
            parquet.read_table("out.parquet"),
            refusal(parse, "c.jsonl"),
        )

    expected = outputs()
    assert (f"c.jsonl:{len(records) + 1}:" in expected[2], children()) == (True, [])
    use_workers()
    assert outputs() == expected


def test_a_worker_that_dies_gives_one_line_and_the_next_call_starts_anew(use_workers):
    def texts():
        for number in range(60):
            if number == 30:
                for child in children():
                    child.kill()
            yield TEXT

    parser = swiftjax.load()
    expected = parser.parse_text(TEXT)
    use_workers()
    with pytest.raises(SwiftjaxError, match=r"^the worker process \d+ was killed by SIGKILL, perh"):
        list(parser.pipe_text(texts()))
    assert list(parser.pipe_text(iter([TEXT] * 3))) == [expected] * 3


@pytest.mark.slow
def test_a_script_needs_no_guard_and_its_workers_neither_import_jax_nor_outlive_it():
    Path("script.py").write_text("""
import os, psutil, swiftjax, swiftjax.scheduler
print("started")
swiftjax.scheduler.WORDS_FOR_WORKERS, swiftjax.scheduler.core_count = 1000, lambda: 2
parser = swiftjax.load()
parser.parse_text("Gulls cry.")
assert not psutil.Process().children()
assert len(parser.table(iter(["Gulls cry."] * 400), confidence=True)) == 1200
for child in psutil.Process().children():
    print(child.pid, any("jaxlib" in one.path for one in child.memory_maps()), flush=True)
os._exit(0)
""")
    started, *lines = subprocess.check_output([sys.executable, "script.py"], text=True).splitlines()
    pids, have_jax = zip(*map(str.split, lines), strict=True)
    assert (started, have_jax) == ("started", ("False", "False"))
    left = [one for one in psutil.process_iter() if str(one.pid) in pids]
    assert all(one.status() == "zombie" for one in psutil.wait_procs(left, timeout=3)[1])
