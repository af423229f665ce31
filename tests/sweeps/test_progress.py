import io
import logging
import sys

import pytest

from swiftjax.storage.sweeps import result_path, write_record
from swiftjax.sweeps import progress
from swiftjax.sweeps.grid import plan
from swiftjax.sweeps.runner import run_sweep


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture
def shown(tmp_path, monkeypatch):
    """Return what a sweep of two pretended jobs shows on a stream."""
    jobs, out, work = plan({"seed": [0, 1], "epochs": [3]}), tmp_path / "out", tmp_path / "work"

    def launch(tasks):
        jobs[0].path(work).mkdir()
        for epochs in (1, 1, 3):
            (jobs[0].path(work) / "metrics.jsonl").write_text("{}\n" * epochs)
            yield []
        write_record(result_path(out, jobs[0].name), {"decodings": {jobs[0].decodings[0].name: {}}})
        result_path(out, jobs[1].name).write_text("{damaged")
        yield [(0, None)]
        yield [(1, "no luck")]

    def call(stream, pause):
        monkeypatch.setattr(progress, "_SECONDS_BETWEEN_LINES", pause)
        monkeypatch.setattr(progress, "_SECONDS_BETWEEN_REDRAWS", pause)
        monkeypatch.setattr(sys, "stderr", stream)
        log = logging.Logger("progress")
        log.addHandler(logging.StreamHandler(stream))
        monkeypatch.setattr(progress, "log", log)
        assert run_sweep(jobs, {}, out, work, launch) == 1
        return stream.getvalue()

    return call


def test_a_log_gets_a_line_when_something_has_changed(shown):
    assert shown(io.StringIO(), pause=0).splitlines()[-5:] == [
        "Epochs 1/6, decodings 0/2.",
        "Epochs 3/6, decodings 0/2.",
        "[1/2] asw, seed 0: done",
        "Epochs 3/6, decodings 1/2.",
        "[2/2] asw, seed 1: failed: no luck",
    ]


def test_a_log_is_not_flooded(shown):
    assert "Epochs" not in shown(io.StringIO(), pause=30)


def test_a_terminal_gets_a_bar(shown):
    text = shown(Terminal(), pause=0)
    assert "\rEpochs 3/6, decodings 1/2:  50%|" in text
    assert "\r[1/2] asw, seed 0: done\n" in text
