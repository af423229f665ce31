import csv
import json
import os
import shutil
import sys
from dataclasses import replace
from itertools import islice
from pathlib import Path

import filelock
import numpy as np
import pytest

from swiftjax import report, sweep, systems
from swiftjax.corpus.treebank import read_trees
from swiftjax.metrics.attachment import aligned, score
from swiftjax.model.storage import BUNDLED, load_model
from swiftjax.sweeps import launchers
from swiftjax.sweeps.grid import DecodingOptions, plan
from swiftjax.sweeps.measures import Split
from swiftjax.sweeps.settings import read_settings
from swiftjax.systems.derivation import derive
from swiftjax.training.losses.likelihood import gold_scores
from tests.helpers import DATA, ROOT, SAMPLE, TINY, kill_when, refusal, run

STUDIES = ROOT / "experiments" / "studies"
pytestmark = pytest.mark.usefixtures("quick_compiles")


@pytest.fixture(scope="module")
def swept(tmp_path_factory, quick_compiles):
    """A sweep that was killed during its first model's training, then run to its end.

    Its grid has two systems. It also has a faulty vectors file, so half of its models fail.
    """
    folder = tmp_path_factory.mktemp("sweep")
    (folder / "bad.txt").write_text("word 1 2 3\n")
    (folder / "grid.toml").write_bytes(
        b'\xef\xbb\xbfsystem = ["arc-swift", "aeS"]\r\nvectors = ["none", "bad.txt"]\r\nbeam = 7\r\n'
    )
    flags = [folder / "grid.toml", "--out", folder / "out", *TINY, "--beam", 1, 2]
    kill_when(lambda: any(folder.glob("out/work/*/seed0/checkpoints/epoch-*")), "sweep", *flags)
    assert not any(folder.glob("out/results/*"))
    (lock,) = folder.glob("out/work/*/seed0.lock")
    with filelock.FileLock(lock, timeout=10):  # The job has ended with its launcher.
        assert not any(folder.glob("out/results/*"))
    return folder / "out", flags, run("sweep", *flags, check=False)


def score_files(gold, predicted, punctuation=True):
    return score(aligned(read_trees(gold), gold, predicted), punctuation)


def results(out):
    records = [json.loads(path.read_bytes()) for path in out.glob("results/*.json")]
    return {record["config"]["system"]: record for record in records}


def test_a_killed_sweep_resumes_and_failures_stop_nothing(swept):
    out, _, finished = swept
    notices = finished.stderr.decode()
    assert notices.count("vectors=none, seed 0: done") == 2
    assert notices.count("bad.txt:1: expected a word and 16 numbers") == 2
    assert notices.endswith("2 of the 4 models failed; the same command tries them again\n")
    assert sum("Resuming" in path.read_text() for path in out.glob("work/*/seed0.log")) == 1
    assert finished.stdout.decode().strip() == str(out / "report/README.md")


def test_a_result_matches_its_parses_and_its_training(swept):
    out = swept[0]
    for system, record in results(out).items():
        (group,) = (path.parent for path in out.glob(f"work/{system}-*/held-out.conllu"))
        for name, found in record["decodings"].items():
            for key, punctuation in (("with_punctuation", True), ("without_punctuation", False)):
                scores = score_files(
                    group / "held-out.conllu", group / name / "seed0.conllu", punctuation
                )
                assert vars(scores).items() <= found[key].items()
        greedy, beam = record["decodings"].values()
        las = greedy["with_punctuation"]["las"]
        assert las == load_model(group / "seed0").measures["dev"]["las"]
        assert las == greedy["with_punctuation"]["best_las_in_beam"]
        assert beam["with_punctuation"]["best_las_in_beam"] > beam["with_punctuation"]["las"]
        assert greedy["mean_model_score"] < beam["mean_model_score"] < 0
        assert record["data"]["train"][0]["name"] == SAMPLE.name


def test_the_report_is_whole(swept):
    folder = swept[0] / "report"
    page = (folder / "README.md").read_text()
    assert "Unfinished models: 2" in page
    files = {path.name for path in folder.iterdir()} - {"README.md"}
    assert all(f"]({name})" in page for name in files)
    assert len(files) == page.count("](") == 2 + 2 * 11
    rows = list(csv.DictReader((folder / "dev-sequences.csv").open()))
    assert [row["variant"] for row in rows] == ["asw vectors=none", "aeS vectors=none"]
    assert float(rows[0]["moves a sentence"]) < float(rows[1]["moves a sentence"])


def test_a_smaller_grid_reuses_results_and_drops_old_tables(swept, tmp_path):
    out = shutil.copytree(swept[0], tmp_path / "out", ignore=shutil.ignore_patterns("work"))
    (out / "report/dev-notes.csv").write_text("mine")
    sweep.main([*map(str, swept[1]), "--out", str(out), "--vectors", "none", "--beam", "2"])
    assert not (out / "work").exists()
    assert not (out / "report/dev-beams.png").exists()
    assert (out / "report/dev-notes.csv").exists()
    assert "## The dev set, beam 2" in (out / "report/README.md").read_text()


def test_gold_scores_are_the_decoders_scores_and_count_search_errors(swept):
    (weights,) = swept[0].glob("work/asw-*/seed0/weights.safetensors")
    model, trees = load_model(weights.parent), list(islice(read_trees(SAMPLE), 60))

    def found_as_gold(beam):
        parsed, measured = Split(model, trees).decode(DecodingOptions(beam))
        pairs = zip(trees, parsed, strict=True)
        return [replace(a, heads=b.heads, deprels=b.deprels) for a, b in pairs], measured

    # Arc-swift has one derivation for each tree, so forcing its own parses must give its own scores.
    (greedy, _), (wider, measured) = found_as_gold(1), found_as_gold(2)
    narrow, wide = (
        gold_scores(model, some, derive(systems.get("asw"), [tree.heads for tree in some]))
        for some in (greedy, wider)
    )
    assert wide.mean() == pytest.approx(measured["mean_model_score"], abs=1e-4)
    _, against_wider = Split(model, wider).decode(DecodingOptions(1))
    assert against_wider["search_errors"] == np.sum(wide > narrow + 1e-3) > 0
    assert against_wider["with_punctuation"]["las"] == score(zip(wider, greedy, strict=True)).las


def test_flags_replace_only_the_data_that_they_clash_with(tmp_path):
    (tmp_path / "grid.toml").write_text('train = "a"\ndev = "b"\ntest = "c"\nseed = [1, 2]')

    def settings(*flags):
        return sweep._settings(sweep._flags().parse_args([str(tmp_path / "grid.toml"), *flags]))

    assert settings("--train", "x", "--seed", "3") == {
        "train": [Path("x")],
        "dev": tmp_path / "b",
        "test": tmp_path / "c",
        "seed": [3],
    }
    assert settings("--treebank", "x") == {"treebank": Path("x"), "seed": [1, 2]}


def test_a_training_file_is_never_taken_for_the_test_set(tmp_path):
    shutil.copy(SAMPLE, tmp_path / "latest-train.conllu")
    assert "which is the test file" in refusal(sweep, "--treebank", tmp_path, "--splits", "test")


def names(**settings):
    return [(job.name, *(one.name for one in job.decodings)) for job in plan(settings)]


def test_any_change_gets_a_new_name_and_nothing_else_does(tmp_path):
    copy = shutil.copy(SAMPLE, tmp_path / "copy.conllu")
    base = {"train": [SAMPLE], "test": SAMPLE, "splits": ["test"]}
    assert names(**base) == names(
        train=[copy], test=copy, splits=["test"], system=["ASW", "arc-swift"], epochs=[20], beam=[1]
    )
    copy.write_text(copy.read_text().replace("NOUN", "X", 1))
    changes = [{}, {"train": [copy]}, {"dev": copy}, {"test": copy}, {"vectors": [copy]}]
    changes += [{"seed": [1]}, {"dropout": [0.1]}, {"preset": ["paper"]}, {"features": [("form",)]}]
    changes += [{"beam": [2]}, {"length_normalize": [True]}, {"precision": ["bfloat16"]}]
    assert len({names(**base | change)[0] for change in changes}) == len(changes)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seeds = [1]", "grid.toml: 'seeds' is not a setting; did you mean seed?"),
        ("\nseed = 1 2", "line 2"),
        ("seed = [1, true]", "seed must be a whole number, not True"),
        ("[slurm]\ntime = 5\nseed = 1", "seed belongs above [slurm]"),
        ("[[grid]]\nbeam = 2", "beam belongs above [[grid]]"),
        ("seed = []", "seed has no values"),
        ("dropout = [0.5, 1]", "--dropout must be at least 0 and below 1"),
        ('features = [["lower"], ["colour"]]', "--features takes"),
        ('system = ["asw", "arc-slow"]', "unknown system"),
        ('preset = "slow"', "unknown preset"),
        ("beam = [1, 999]", "beam width"),
        ('splits = "test"', "needs --test"),
        ('vectors = "lost.txt"', "lost.txt: No such file"),
        (f"seed = {[*range(40)]}\nepochs = {[*range(1, 41)]}", "1,600 models"),
        ("[published.test]\nasw = 86", "expected lines like"),
        ("\n# café", "grid.toml:2: it is not UTF-8"),
    ],
)
def test_a_bad_grid_is_refused_before_anything_is_written(tmp_path, text, message):
    (tmp_path / "grid.toml").write_text(text, encoding="latin-1")
    assert message in refusal(sweep, tmp_path / "grid.toml", "--out", tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_other_folders_and_damaged_results_get_one_line(swept, tmp_path):
    (tmp_path / "thesis.tex").write_text("precious")
    assert "holds no sweep" in refusal(sweep, "--out", tmp_path)
    assert "sweep.json is missing" in refusal(report, tmp_path)
    out = shutil.copytree(swept[0], tmp_path / "out", ignore=shutil.ignore_patterns("work"))
    path = next(out.glob("results/*"))
    path.write_text('{"format_version": 99}')
    assert "format 99 is newer" in refusal(report, out)
    path.write_text('{"format_ver')
    assert f"{path}: it is damaged" in refusal(report, out)


@pytest.mark.parametrize("study", sorted(STUDIES.glob("*.toml")), ids=lambda path: path.stem)
def test_the_studies_are_valid_grids(study):
    fixture = DATA / "penn-style.conllx"
    stand_ins = {
        "treebank": None,
        "train": [fixture],
        "dev": fixture,
        "test": fixture,
        "vectors": [fixture],
    }
    settings = read_settings(study) | stand_ins
    for grid in settings.get("grid", []):
        grid |= {"init": [BUNDLED], "vectors": [Path("none")]} if "init" in grid else {}
    jobs = plan(settings)
    expected = "lstm" if "preset" not in settings else "paper"
    assert {job.config.architecture for job in jobs} == {expected}


def test_grids_add_up_and_a_flag_overrides_them_all(tmp_path):
    path = tmp_path / "grid.toml"
    path.write_text(
        'system = "ah"\n[[grid]]\n[[grid]]\nsystem = "attardi"\ndistance = [2, 3]\nseed = 1'
    )
    jobs = plan(sweep._settings(sweep._flags().parse_args([str(path), "--seed", "7"])))
    assert [job.variant for job in jobs] == ["ah", "attardi distance=2", "attardi distance=3"]
    assert {job.config.seed for job in jobs} == {7}


def test_a_sweep_from_before_lifting_finds_its_results(swept, tmp_path, capsys):
    out = shutil.copytree(swept[0], tmp_path / "out", ignore=shutil.ignore_patterns("work"))
    flags = [*map(str, ["--system", "asw", "--out", out, *TINY])]
    arguments = sweep._settings(sweep._flags().parse_args(flags))
    (new,), (old,) = (plan(arguments | {"pseudo_projective": [lifts]}) for lifts in (True, False))
    (out / f"results/{new.name}.json").rename(out / f"results/{old.name}.json")
    (out / "sweep.json").write_text('{"format_version": 1}')
    for _ in range(2):
        sweep.main(flags)
        assert "1, of which 1 are done" in capsys.readouterr().err


def test_results_that_an_earlier_release_saved_keep_their_names(shared):
    treebank = shared / "treebanks" / "en_ewt"
    assert names(treebank=treebank, pseudo_projective=[False]) == [
        ("asw-f666c924fd8b-seed0", "dev-beam1-6230060e3bce")
    ]


@pytest.mark.parametrize(
    "manifest",
    sorted(ROOT.glob("experiments/results/*/sweep.json")),
    ids=lambda path: path.parent.name,
)
def test_the_saved_studies_give_their_saved_tables(manifest, tmp_path):
    out = shutil.copytree(
        manifest.parent, tmp_path / "out", ignore=shutil.ignore_patterns("report")
    )
    report.main([str(out)])
    # Another NumPy may draw other bootstrap samples, so the tables of p-values are left out.
    for kind in ("scores", "lengths", "constructions", "sequences"):
        saved = sorted(manifest.parent.glob(f"report/*-{kind}.csv"))
        assert saved
        for path in saved:
            assert (out / "report" / path.name).read_text() == path.read_text()


FAKE_SLURM = {
    # Runs each task of the array in turn, as its node would, once the submission has returned.
    "sbatch": """
        last=$(sed -n 's/^#SBATCH --array=0-\\([0-9]*\\).*/\\1/p' "$1")
        (for task in $(seq 0 "$last"); do
          SLURM_JOB_ID=$((8 + task)) SLURM_ARRAY_JOB_ID=7 SLURM_ARRAY_TASK_ID=$task bash "$1" || true
        done; touch "$0.ended") >/dev/null 2>&1 &
        echo Submitted batch job 7""",
    "srun": 'while [ "$1" != "$PYTHON" ]; do shift; done; exec "$@"',
    "sacct": """
        echo 'JobID|State|NodeList'
        [ ! -e "$(dirname "$0")/sbatch.ended" ] || echo '7_[0-1]|COMPLETED|node'""",
}


def test_slurm_gets_one_array_with_the_users_options(tmp_path, monkeypatch):
    for name, script in FAKE_SLURM.items():
        (tmp_path / name).write_text(f"#!/bin/bash\n{script}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("PYTHON", sys.executable)
    tasks = [
        launchers.Command([sys.executable, "-c", code], tmp_path / f"{number}.log")
        for number, code in enumerate(["exit('no luck')", "print('fine')"])
    ]
    ended = dict(launchers.run_on_slurm(tasks, tmp_path / "slurm", {"partition": "short"}))
    assert ended == {0: f"no luck (see {tasks[0].log})", 1: None}
    assert tasks[1].log.read_text() == "fine\n"
    (script,) = tmp_path.glob("slurm/7_submission.sh")
    assert "#SBATCH --partition=short" in script.read_text()
