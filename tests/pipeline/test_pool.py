"""Parses that use threads and worker processes."""

import gc
import json
import subprocess
import sys
from dataclasses import replace
from itertools import repeat
from pathlib import Path

import psutil
import pytest
from pyarrow import parquet

import swiftjax
from swiftjax import SwiftjaxError, parse
from swiftjax.engine import dispatch
from swiftjax.formats.objects import text_chunks
from swiftjax.formats.treebank import read_trees
from swiftjax.pipeline import pool
from tests.helpers import DATA, SAMPLE, refusal

TEXT = "\n\n".join(" ".join(tree.forms) for tree in read_trees(SAMPLE))


def children():
    return [
        child for child in psutil.Process().children() if "workers" in " ".join(child.cmdline())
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
    monkeypatch.setattr(pool, "core_count", lambda: 2)
    return lambda: monkeypatch.setattr(pool, "WORDS_FOR_WORKERS", 1)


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
import os, psutil, swiftjax, swiftjax.pipeline.pool
print("started")
swiftjax.pipeline.pool.WORDS_FOR_WORKERS, swiftjax.pipeline.pool.core_count = 1000, lambda: 2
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


@pytest.mark.slow
def test_an_unfinished_generator_neither_hangs_a_fork_nor_fails_at_exit():
    Path("script.py").write_text("""
import itertools, os, signal, warnings, swiftjax, swiftjax.pipeline.pool as pool
warnings.simplefilter("ignore")
parser = swiftjax.load()
def endless():
    return parser.pipe_text(itertools.repeat("Gulls cry by the harbour. " * 100))
first = endless()
next(first)
pool.WORDS_FOR_WORKERS, pool.core_count = 1, lambda: 2
second = endless()
next(second)
if not os.fork():
    signal.alarm(30)
    second.close()
    try:
        list(first)
    except swiftjax.SwiftjaxError as error:
        print(error, flush=True)
    os._exit(0)
assert os.wait()[1] == 0
assert len(next(second)) == 100
""")
    result = subprocess.run([sys.executable, "script.py"], capture_output=True, timeout=120)
    assert (result.returncode, result.stderr) == (0, b"")
    assert b"forked in the middle of a parse" in result.stdout


@pytest.mark.slow
def test_workers_need_no_file_of_any_size():
    Path("script.py").write_text("""
import resource, swiftjax, swiftjax.pipeline.pool as pool
resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))
pool.WORDS_FOR_WORKERS, pool.core_count = 1, lambda: 2
print(len(swiftjax.load().table(iter(["Gulls cry."] * 400))))
""")
    assert subprocess.check_output([sys.executable, "script.py"], timeout=120) == b"1200\n"


def test_a_piece_that_fails_ends_the_stream_after_those_before_it(use_workers):
    def write(batch):
        if batch.chunks[0].id == 3:
            raise ZeroDivisionError
        return batch.chunks[0].id

    parser, seen = swiftjax.load(), []
    chunks = text_chunks(repeat(TEXT[:3000]), repeat(""))
    with pytest.raises(ZeroDivisionError):
        seen.extend(parser.stream(chunks, parser.task(), write))
    assert seen == [0, 1, 2]
