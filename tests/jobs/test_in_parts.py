"""Parsing in parts, with `--work-dir`."""

import gzip
import os
from pathlib import Path

import filelock
import pyarrow as pa
import pytest
from pyarrow import parquet

from swiftjax import parse
from swiftjax.engine import tuning
from swiftjax.formats import parts
from tests.helpers import DATA, SAMPLE, kill_when, refusal, run_two_processes

BAD = (DATA / "spaces-for-tabs.conllu").read_text()


@pytest.fixture
def job(tmp_path):
    """A corpus with one bad sentence deep in it, and the flags that parse it in parts."""
    (tmp_path / "in").write_text(SAMPLE.read_text() * 3 + BAD + SAMPLE.read_text())
    inputs = [tmp_path / "in", SAMPLE, "--on-error", "skip"]
    return inputs, ["-o", tmp_path / "out", "--work-dir", tmp_path / "work", "--part-bytes", 20_000]


@pytest.mark.slow
def test_a_killed_job_restarts_from_its_finished_parts(parsed, job, tmp_path):
    inputs, in_parts = job
    expected, notices = parsed(*inputs)
    kill_when(lambda: any(tmp_path.glob("work/part-*2.gz")), "parse", *inputs, *in_parts)
    assert not (tmp_path / "out").exists()
    finished = {path: path.stat().st_ino for path in tmp_path.glob("work/part-*")}
    assert parsed(*inputs, *in_parts)[1].endswith(notices)
    assert (tmp_path / "out").read_text() == expected
    assert finished == {path: path.stat().st_ino for path in finished}
    assert "differs in its search" in refusal(parse, *inputs, *in_parts, "--beam", 2)
    assert "differs in its tags" in refusal(parse, *inputs, *in_parts, "--tags", "none")
    assert "differs in its model" in refusal(
        parse, *inputs, *in_parts, "--model", DATA / "format-1"
    )


def test_a_job_in_parts_stops_at_the_right_line(job):
    inputs, in_parts = job
    assert refusal(parse, inputs[0], *in_parts) == refusal(parse, inputs[0], *in_parts[:2])


@pytest.mark.slow
def test_two_processes_write_the_same_file(parsed, job, tmp_path):
    inputs, in_parts = job
    expected, notices = parsed(*inputs)
    assert notices in run_two_processes("parse", *inputs, *in_parts)[0]
    assert (tmp_path / "out").read_text() == expected


@pytest.mark.slow
def test_a_fault_in_one_process_stops_both(job):
    inputs, in_parts = job
    errors = "".join(run_two_processes("parse", inputs[0], *in_parts, status=1))
    assert errors.count("need single tabs") == errors.count("another process failed") == 1


@pytest.mark.parametrize(
    "damage",
    [lambda data: data[:-9], lambda _: b"", lambda data: data[:999] + b"??" + data[1001:]],
    ids=["cut short", "empty", "changed"],
)
def test_a_damaged_part_is_parsed_again(parsed, job, tmp_path, damage):
    inputs, in_parts = job
    parsed(*inputs, *in_parts)
    expected, part = (tmp_path / "out").read_bytes(), min(tmp_path.glob("work/part-*"))
    part.write_bytes(damage(part.read_bytes()))
    assert parsed(*inputs, *in_parts)[1].count("is damaged, and will be parsed again") == 1
    assert (tmp_path / "out").read_bytes() == expected


def test_mending_or_adding_an_input_keeps_the_other_inputs_parts(parsed, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in "abc":
        Path(f"{name}.txt").write_text(f"Gulls cry {name}.\n\n" * 3)
    flags = ["--work-dir", "work", "--part-bytes", 1, "--precision", "float32"]
    parsed("b.txt", "c.txt", *flags)
    Path("b.txt").write_text("Mended.")
    output, notices = parsed("a.txt", "b.txt", "c.txt", *flags)
    assert "already finished: 3 of 7" in notices
    assert output == parsed("a.txt", "b.txt", "c.txt", *flags[-2:])[0]


@pytest.mark.parametrize("output", ["out.conllu", "out.parquet"])
@pytest.mark.slow
def test_parts_change_nothing_in_wrapped_text_with_no_blank_line(
    parsed, tmp_path, monkeypatch, output
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(parts, "LONGEST_SEARCH", 100)
    text = "Thé gulls by the harbour\r\nare loud today.\r\n" * 2000 + "\r\nGo on."
    Path("a.txt").write_bytes(text.encode("utf-8-sig"))
    flags = ["a.txt", "--offsets", "--newdoc", "--precision", "float32", "-o"]
    parsed(*flags, output)
    parsed(*flags, f"parts-{output}", "--work-dir", "work", "--part-bytes", 20_000)
    assert len(list(Path("work").glob("part-*"))) > 2
    assert Path(f"parts-{output}").read_bytes() == Path(output).read_bytes()


@pytest.mark.slow
def test_the_best_trees_and_their_confidence_outlive_their_parts(parsed, tmp_path):
    flags = [
        DATA / "keep-every-line.conllu",
        SAMPLE.parents[2] / "docs/example.txt",
        "--k-best",
        2,
        "--confidence",
        "--precision",
        "float32",
    ]
    assert parsed(*flags, "--work-dir", tmp_path, "--part-bytes", 9) == parsed(*flags)


def test_a_job_keeps_its_precision_on_a_machine_that_prefers_another(parsed, job, monkeypatch):
    inputs, in_parts = job
    parsed(*inputs, *in_parts)
    monkeypatch.setattr(tuning, "has_bfloat16", lambda before=tuning.has_bfloat16: not before())
    assert "Parts already finished" in parsed(*inputs, *in_parts)[1]


def test_a_second_copy_of_a_job_is_refused_and_touches_nothing(job, tmp_path):
    (tmp_path / "work").mkdir()
    (half_written := tmp_path / "work/.swiftjax-1.partial").touch()
    with filelock.FileLock(tmp_path / "work/.lock"):
        assert "another process is running a job there" in refusal(parse, *job[0], *job[1])
    assert half_written.exists()


def test_a_restart_with_another_lexicon_or_none_is_refused(parsed, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("a.txt").write_text("Mice ran.")
    Path("lexicon").write_text("mice\tNOUN\trodent\n")
    flags = ["a.txt", "--work-dir", "work"]
    assert "rodent" in parsed(*flags, "--lexicon", "lexicon")[0]
    assert "already finished: 1 of 1" in parsed(*flags, "--lexicon", "lexicon")[1]
    assert "differs in its lexicon" in refusal(parse, *flags)
    Path("lexicon").write_text("mice\tNOUN\tvermin\n")
    assert "differs in its lexicon" in refusal(parse, *flags, "--lexicon", "lexicon")


@pytest.mark.parametrize("name", ["a.txt", "a.txt.gz", "a.parquet"])
def test_an_input_replaced_with_the_same_size_and_time_is_parsed_again(parsed, tmp_path, name):
    def write(bird):
        texts = ["We left.", f"{bird} cry."]
        if name.endswith(".parquet"):
            parquet.write_table(pa.table({"text": texts}), path, 1, compression="none")
        else:
            data = "\n\n".join(texts).encode()
            path.write_bytes(gzip.compress(data, 0, mtime=0) if name.endswith(".gz") else data)
        os.utime(path, ns=(0, 0))
        return path.stat().st_size

    path = tmp_path / name
    flags = [path, "--work-dir", tmp_path / "work", "--part-bytes", 1]
    size = write("Gulls")
    parsed(*flags)
    assert write("Terns") == size
    output, notices = parsed(*flags)
    assert ("Terns" in output, "Gulls" in output) == (True, False)
    assert ("already finished: 1 of 2" in notices) == (name != "a.txt.gz")


def test_one_unreadable_file_of_many_parts_does_not_cost_the_other_inputs(parsed, tmp_path):
    (tmp_path / "good.txt").write_text("Gulls cry.")
    parquet.write_table(pa.table({"body": ["a", "b", "c"]}), tmp_path / "bad.parquet", 1)
    inputs = tmp_path / "good.txt", tmp_path / "bad.parquet", "--on-error", "skip"
    output, notices = parsed(*inputs, "--work-dir", tmp_path / "work", "--part-bytes", 1)
    assert ("Gulls" in output, notices.endswith("to their end: 1\n")) == (True, True)
