"""Parsing in parts, with `--work-dir`."""

import json

import filelock
import pytest

from swiftjax import parse
from swiftjax.engine import tuning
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
    kill_when((tmp_path / "work/part-000002.conllu").exists, "parse", *inputs, *in_parts)
    assert not (tmp_path / "out").exists()
    finished = {path: path.stat().st_ino for path in tmp_path.glob("work/*.conllu")}
    assert parsed(*inputs, *in_parts)[1].endswith(notices)
    assert (tmp_path / "out").read_text() == expected
    assert finished == {path: path.stat().st_ino for path in finished}
    assert "differs in its search" in refusal(parse, *inputs, *in_parts, "--beam", 2)
    assert "differs in its tags" in refusal(parse, *inputs, *in_parts, "--tags", "none")
    assert "differs in its inputs" in refusal(parse, *inputs[1:], *in_parts)


def test_a_job_of_format_1_goes_on(parsed, job, tmp_path):
    inputs, in_parts = job
    parsed(*inputs, *in_parts)
    manifest = tmp_path / "work/job.json"
    saved = json.loads(manifest.read_text())
    old = {key: saved[key] for key in ("inputs", "part size", "model", "search")}
    manifest.write_text(json.dumps(old | {"format_version": 1}))
    assert "Parts already finished" in parsed(*inputs, *in_parts)[1]
    assert "differs in its confidence" in refusal(parse, *inputs, *in_parts, "--confidence")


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


def cut_between_sentences(data):
    return data[: data.index(b"\n\n") + 2]


@pytest.mark.parametrize("has_checksums", [True, False])
@pytest.mark.parametrize("damage", [cut_between_sentences, lambda data: data[:-9], lambda _: b""])
def test_a_truncated_part_is_parsed_again(parsed, job, tmp_path, damage, has_checksums):
    inputs, in_parts = job
    parsed(*inputs, *in_parts)
    expected, part = (tmp_path / "out").read_bytes(), tmp_path / "work/part-000001.conllu"
    for path in [] if has_checksums else tmp_path.glob("work/part-*.json"):
        notes = json.loads(path.read_bytes())
        path.write_text(json.dumps({key: notes[key] for key in ("lines", "skipped")}))
    part.write_bytes(damage(part.read_bytes()))
    assert parsed(*inputs, *in_parts)[1].count("is damaged, and will be parsed again") == 1
    assert (tmp_path / "out").read_bytes() == expected


def test_a_changed_part_and_lost_notes_are_made_again(parsed, job, tmp_path):
    inputs, in_parts = job
    parsed(*inputs, *in_parts)
    expected, work = (tmp_path / "out").read_bytes(), tmp_path / "work"
    first = work / "part-000000.conllu"
    first.write_bytes(first.read_bytes().replace(b"nsubj", b"csubj", 1))
    (work / "part-000001.json").unlink()
    (work / "part-000002.json").write_text("{")
    assert parsed(*inputs, *in_parts)[1].count("is damaged") == 3
    assert (tmp_path / "out").read_bytes() == expected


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
