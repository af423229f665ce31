"""The parse jobs of each release go on, with the parts that they had finished."""

import hashlib
import json
import os
import re
import tarfile
from pathlib import Path

import pytest
from pyarrow import parquet

from swiftjax import parse
from swiftjax.storage.models import NAMED
from tests.helpers import DATA, refusal

pytestmark = pytest.mark.usefixtures("quick_compiles")


def released_columns(path):
    table = parquet.read_table(path)
    return table.drop_columns([*{"paragraph", "language"} & {*table.column_names}])


@pytest.fixture
def unpacked(tmp_path, monkeypatch):
    def unpack(release, folder, **changes):
        """Return the job's flags, once its record points to where its input now is."""
        with tarfile.open(DATA / f"release-{release}.tar.xz") as archive:
            archive.extractall(tmp_path, filter="data")
        record = json.loads((path := Path(folder, "job.json")).read_bytes())
        ((name, size, time),) = record["inputs"]
        os.utime(name, ns=(time, time))
        record["inputs"] = [[str(Path(name).resolve()), size, time]]
        path.write_text(json.dumps(record | changes))
        return [name, "--work-dir", folder, "--part-bytes", record["part size"]]

    monkeypatch.chdir(tmp_path)
    return unpack


@pytest.mark.parametrize("lost", [0, 1])
@pytest.mark.parametrize("job", ["conllu-conllu", "txt-conllu", "txt-parquet", "jsonl-parquet"])
def test_a_job_of_format_3_goes_on(parsed, unpacked, job, lost):
    flags, kind = unpacked("b79d93e", f"jobs/{job}"), job.partition("-")[2]
    flags += ["--model", "models/full", "--precision", "float32", "-o", f"out.{kind}"]
    Path(f"jobs/{job}/part-00000{lost}.{kind}").unlink()
    assert "already finished: 1 of 2" in parsed(*flags)[1]
    assert "already finished: 2 of 2" in parsed(*flags)[1]
    paths = Path(f"out.{kind}"), Path("jobs", job.replace("-", "."))
    if kind == "parquet":
        found, expected = (released_columns(path).to_pylist() for path in paths)
    else:
        found, expected = (re.sub("# sent_id = .*", "", path.read_text()) for path in paths)
        ids = re.findall("# sent_id = .*", paths[0].read_text())
        assert len(set(ids)) == len(ids)
    assert found == expected
    assert "differs in its tags" in refusal(parse, *flags, "--tags", "xpos")


@pytest.mark.parametrize("version", [1, 2])
def test_an_earlier_job_goes_on_but_trusts_no_part_that_is_cut_short(parsed, unpacked, version):
    flags = unpacked("5d3d84f", "job", format_version=version)
    data = (part := Path("job/part-000001.conllu")).read_bytes()
    part.write_bytes(data[: data.index(b"\n\n") + 2])
    output, notices = parsed(*flags, "--model", "models/feats", "--precision", "float32")
    assert "already finished: 1 of 2" in notices
    assert output == Path("job-output.conllu").read_text()


def test_the_parts_of_a_bundled_model_that_has_been_replaced_are_never_joined(parsed, unpacked):
    flags = unpacked("5d3d84f", "job", model=693087951)
    assert "differs in its model" in refusal(parse, *flags, "--model", "models/feats")
    output, notices = parsed(*flags)
    assert "from older models" in notices
    assert output == parsed(flags[0])[0]
    assert "already finished: 2 of 2" in parsed(*flags)[1]


def test_a_job_with_no_model_named_notices_a_new_model_of_any_language(
    parsed, tmp_path, monkeypatch
):
    (text := tmp_path / "in.txt").write_text("The gulls stole our chips.")
    flags = [text, "--work-dir", tmp_path / "job"]
    parsed(*flags)
    assert "already finished: 1 of 1" in parsed(*flags)[1]
    assert "differs in its choice of models" in refusal(parse, *flags, "--model", "en-fast")
    monkeypatch.setitem(NAMED, "de", NAMED["nl"])
    notices = parsed(*flags)[1]
    assert "all are parsed again" in notices
    assert "already finished" not in notices


FORMAT_4_JOBS = {
    "conllu-conllu": "input.conllu",
    "kept-conllu": "input.conllu --keep-heads",
    "txt-conllu": "input.txt",
    "txt-parquet": "input.txt",
    "jsonl-parquet": "input.jsonl",
    "lines-conllu": "input.txt --input-format lines",
    "options-conllu": "input.txt --enhanced --confidence --offsets --k-best 2",
}


@pytest.mark.parametrize("job", FORMAT_4_JOBS)
def test_a_job_of_format_4_gives_its_output_from_its_parts(parsed, tmp_path, monkeypatch, job):
    with tarfile.open(DATA / "release-1f4819a.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    folder, flags = Path("jobs", job), FORMAT_4_JOBS[job].split()
    settings = json.loads((folder / "job.json").read_bytes())["settings"]
    path = Path(flags[0]).resolve()
    format = "lines" if "lines" in flags else {".txt": "text"}.get(path.suffix, path.suffix[1:])
    facts = settings, str(path), path.stat().st_size, path.stat().st_mtime_ns, format
    digest = hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()[:16]
    for part in list(folder.glob("part-*")):
        part.rename(folder / f"part-{digest}-{part.name.rpartition('-')[2]}")

    expected = Path("jobs", job.replace("-", "."))
    output = Path("out").with_suffix(expected.suffix)
    flags += ["--model", "models/full", "--precision", "float32", "-o", output]
    flags += ["--work-dir", folder, "--part-bytes", settings["part size"]]
    assert "already finished: 2 of 2" in parsed(*flags)[1]
    read = released_columns if output.suffix == ".parquet" else Path.read_text
    assert read(output) == read(expected)
