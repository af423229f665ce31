"""What the release 5d3d84f saved still opens, with the same results."""

import json
import os
import re
import shutil
import tarfile
from pathlib import Path

import pytest

from swiftjax import parse, sweep, train
from swiftjax.storage.models import BUNDLED, WEIGHTS
from swiftjax.training.runs.request import Request
from swiftjax.training.runs.run import Run
from tests.helpers import DATA, refusal

pytestmark = pytest.mark.usefixtures("quick_compiles")
SWEEP = "--train trees.conllu --hidden-size 4 --embedding-size 4 --dense-size 8 --batch-size 128"
SWEEP += " --learning-rate 0.03 --parser-layers 1 --features lower,suffix2 --epochs 2 --out sweep"


@pytest.fixture(autouse=True)
def released(tmp_path, monkeypatch):
    with tarfile.open(DATA / "release-5d3d84f.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)


def apart(text):
    """Return a parse without its confidence, which may round otherwise, and the confidence."""
    pattern = r"Confidence=([\d.]+)"
    return re.sub(pattern, "", text), [*map(float, re.findall(pattern, text))]


@pytest.mark.parametrize("name", ["feats", "easy-first", "paper", "encoded"])
def test_a_model_gives_the_same_parses(parsed, name):
    output = parsed("input.conllu", "--model", f"models/{name}", "--tags", "all")[0]
    assert output == Path(f"models/{name}/greedy.conllu").read_text()


@pytest.mark.parametrize(
    "name",
    [
        "feats",
        *(pytest.param(n, marks=pytest.mark.slow) for n in ("easy-first", "paper", "encoded")),
    ],
)
def test_a_model_gives_the_same_beam_parses_and_confidence(parsed, name):
    output = parsed("input.conllu", "--model", f"models/{name}", "--beam", 4, "--confidence")[0]
    (trees, confidence), expected = apart(output), Path(f"models/{name}/beam.conllu").read_text()
    assert (trees, confidence) == (apart(expected)[0], pytest.approx(apart(expected)[1], abs=2e-3))


@pytest.mark.slow
def test_a_killed_run_ends_as_the_unbroken_one_did(capsys):
    def losses(path):
        return [json.loads(line)["loss"] for line in Path(path).read_text().splitlines()]

    train.main(["--out", "run", "--resume"])
    assert "after epoch 2" in capsys.readouterr().err
    assert losses("run/metrics.jsonl") == pytest.approx(losses("unbroken-metrics.jsonl"), rel=1e-4)


def test_the_command_that_began_a_run_still_finds_it():
    shutil.copytree("run", "runs/asw-1")
    old = Run.open(Path("run")).config
    names = (
        "features",
        "embedding_size",
        "hidden_size",
        "parser_layers",
        "dense_size",
        "pair_size",
    )
    settings = {
        name: getattr(old, name) for name in (*names, "epochs", "batch_size", "learning_rate")
    }
    for preset in (None, "fast"):
        request = Request(preset, settings, [Path("trees.conllu")], None, None, None)
        assert request.find_run(None, resume=True).config == old
        assert request.find_run(None, resume=False).config.scorer == "factored"


@pytest.mark.slow
def test_a_run_from_the_bundled_model_outlives_an_upgrade_of_it(capsys):
    record = json.loads(Path("run/run.json").read_bytes())
    record["files"]["init"], record["sha256"]["init"] = [str(BUNDLED / WEIGHTS)], ["0" * 64]
    Path("run/run.json").write_text(json.dumps(record))
    train.main(["--out", "run", "--resume"])
    assert "epoch   4  loss  5.862" in capsys.readouterr().err


@pytest.fixture
def job():
    """The flags of the job, once its record points to where the input now is."""
    record = json.loads(Path("job/job.json").read_bytes())
    ((name, size, time),) = record["inputs"]
    os.utime(name, ns=(time, time))
    record["inputs"] = [[str(Path(name).resolve()), size, time]]
    Path("job/job.json").write_text(json.dumps(record))
    return [name, "--model", "models/feats", "--work-dir", "job", "--part-bytes", 600]


def test_a_job_goes_on(parsed, job):
    Path("job/part-000001.conllu").unlink()
    output, notices = parsed(*job)
    assert "already finished: 1 of 2" in notices
    assert output == Path("job-output.conllu").read_text()


def test_a_job_with_the_bundled_model_goes_on_with_the_new_one(parsed, job):
    record = json.loads(Path("job/job.json").read_bytes())
    Path("job/job.json").write_text(json.dumps(record | {"model": 693087951}))
    assert "differs in its model" in refusal(parse, *job)
    output, notices = parsed(job[0], *job[3:])
    assert "the bundled model of an older release" in notices
    assert output == Path("job-output.conllu").read_text()


def test_a_sweep_keeps_its_results_and_its_tables(capsys):
    tables = {path: path.read_text() for path in Path("sweep/report").glob("*.csv")}
    for path in tables:
        path.unlink()
    sweep.main([*SWEEP.split(), "--beam", "1", "2"])
    assert "1, of which 1 are done" in capsys.readouterr().err
    del tables[Path("sweep/report/dev-against-first.csv")]  # Another NumPy may draw other samples.
    assert {path: path.read_text() for path in tables} == tables


@pytest.mark.slow
def test_a_sweep_decodes_its_model_in_a_new_way():
    (result,) = Path("sweep/results").iterdir()
    before = json.loads(result.read_bytes())
    sweep.main([*SWEEP.split(), "--beam", "3"])
    after = json.loads(result.read_bytes())
    assert after["model"] == before["model"]
    assert len(after["decodings"].keys() - before["decodings"].keys()) == 1
