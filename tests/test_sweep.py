import csv
import json
import re
import shutil
import subprocess
import tarfile
from dataclasses import replace
from itertools import islice
from pathlib import Path

import filelock
import numpy as np
import pytest

from swiftjax import cli, report, sweep, systems
from swiftjax.formats.treebank import as_conllu, read_trees
from swiftjax.metrics.attachment import aligned, score
from swiftjax.storage.models import load_model
from swiftjax.storage.settings import presets_of_release
from swiftjax.sweeps.grid import DecodingOptions, plan
from swiftjax.sweeps.measures import Split
from swiftjax.sweeps.settings import SETTINGS, overridden, read_settings
from swiftjax.systems.derivation import derive
from swiftjax.training.data.splits import read_splits
from swiftjax.training.losses.likelihood import gold_scores
from tests.helpers import DATA, SAMPLE, SIZES, kill_when, refusal, run, tool
from tests.test_release import SWEEP

pytestmark = pytest.mark.usefixtures("quick_compiles")


def settings_of(*flags):
    """Return the settings that the command would plan its jobs from."""
    found = []

    def note(arguments):
        own = sweep._own_settings(arguments)
        saved = read_settings(arguments.config, own) if arguments.config else {}
        found.append(overridden(saved, cli.given(arguments, SETTINGS) | arguments.own_settings))

    sweep.main.func(note, flags)
    return found[0]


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
    # The sample has no multiword tokens, so each sentence is given one.
    token = "1-2\tToken" + "\t_" * 8
    trees = folder / SAMPLE.name
    trees.write_text(re.sub(r"(?m)^1\t.*\n2\t", rf"{token}\n\g<0>", SAMPLE.read_text()))
    flags = [
        folder / "grid.toml",
        "--out",
        folder / "out",
        "--train",
        trees,
        *SIZES,
        "--beam",
        1,
        2,
    ]
    kill_when(lambda: any(folder.glob("out/work/*/seed0/checkpoints/epoch-*")), "sweep", *flags)
    assert not any(folder.glob("out/results/*"))
    for lock in folder.glob("out/work/*/seed0.lock"):
        with filelock.FileLock(lock, timeout=10):  # The job has ended with its launcher.
            assert not any(folder.glob("out/results/*"))
    begun = len({path.parent for path in folder.glob("out/work/*/seed0/checkpoints/epoch-*")})
    finished = run("sweep", *flags, check=False)
    assert (
        sum("Resuming" in path.read_text() for path in folder.glob("out/work/*/seed0.log")) == begun
    )
    return folder / "out", flags, finished


def score_files(gold, predicted, punctuation=True):
    return score(aligned(read_trees(gold), gold, predicted), punctuation)


def results(out):
    records = [json.loads(path.read_bytes()) for path in out.glob("results/*.json")]
    return {record["config"]["system"]: record for record in records}


@pytest.mark.slow
def test_a_killed_sweep_resumes_and_failures_stop_nothing(swept):
    out, _, finished = swept
    notices = finished.stderr.decode()
    assert notices.count("vectors=none, seed 0: done") == 2
    assert notices.count("bad.txt:1: expected a word and 16 numbers") == 2
    assert notices.endswith("2 of the 4 models failed; the same command tries them again\n")
    assert finished.stdout.decode().strip() == str(out / "report/README.md")


@pytest.mark.slow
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


@pytest.mark.slow
def test_the_report_is_whole(swept):
    folder = swept[0] / "report"
    page = (folder / "README.md").read_text()
    assert "Unfinished models: 2" in page
    assert "test these models, and not the systems" in page
    files = {path.name for path in folder.iterdir()} - {"README.md"}
    assert all(f"]({name})" in page for name in files)
    assert len(files) == page.count("](") == 4 + 2 * 16
    rows = list(csv.DictReader((folder / "dev-sequences.csv").open()))
    assert [row["variant"] for row in rows] == ["asw vectors=none", "aeS vectors=none"]
    assert float(rows[0]["moves a sentence"]) < float(rows[1]["moves a sentence"])


@pytest.mark.slow
def test_udeval_scores_the_saved_parses_against_the_treebank(swept, tmp_path):
    (group,) = (path.parent for path in swept[0].glob("work/asw-*/held-out.conllu"))
    treebank = swept[0].with_name(SAMPLE.name)
    held_out = {tree.lines[0] for tree in read_splits([treebank], None)[1]}
    blocks = zip(read_trees(treebank), treebank.read_text().split("\n\n"), strict=False)
    gold = tmp_path / "gold.conllu"
    gold.write_text("".join(f"{text}\n\n" for tree, text in blocks if tree.lines[0] in held_out))
    assert re.search(r"(?m)^\d+-\d+\t", gold.read_text())

    def scores(path):
        table = subprocess.check_output([tool("udeval"), "-v", gold, path], text=True)
        return [
            float(re.search(rf"(?m)^{row} *\| *([\d.]+)", table)[1]) for row in ("Tokens", "LAS")
        ]

    assert scores(group / "held-out.conllu") == [100, 100]
    for name, found in results(swept[0])["asw"]["decodings"].items():
        expected = [100, found["with_punctuation"]["las"]]
        assert scores(group / name / "seed0.conllu") == pytest.approx(expected, abs=0.006)


def test_written_trees_keep_their_multiword_tokens(tmp_path):
    def line(number, form, head="_", label="_"):
        return f"{number}\t{form}\t_\t_\t_\t_\t{head}\t{label}\t_\t_\n"

    def sentence(*tokens):
        words = [line(n, "w", n - 1, "dep") for n in range(1, 6)]
        for first, last, form in tokens:
            words[first - 1] = line(f"{first}-{last}", form) + words[first - 1]
        return "".join(words) + "\n"

    text = sentence((1, 2, "dámelo"), (3, 5, "a b")) + sentence() + sentence((4, 5, "1-2"))
    with_extras = "# 1-2\tx\n" + line("0.1", "gone") + text.replace("\n\n", "\n\n\n")
    (tmp_path / "gold").write_text(with_extras, encoding="utf-8-sig", newline="\r\n")
    trees = list(read_trees(tmp_path / "gold"))
    assert as_conllu(trees, trees).decode() == text


@pytest.fixture
def saved(tmp_path, monkeypatch):
    """The flags of a finished sweep at beams 1 and 2, whose results are in `sweep`."""
    with tarfile.open(DATA / "release-5d3d84f.tar.xz") as archive:
        wanted = ("trees.conllu", "sweep/sweep.json", "sweep/results", "sweep/report")
        members = [member for member in archive if member.name.startswith(wanted)]
        archive.extractall(tmp_path, members, filter="data")
    monkeypatch.chdir(tmp_path)
    return SWEEP.split()


def test_a_smaller_grid_reuses_results_and_drops_old_tables(saved):
    Path("sweep/report/dev-notes.csv").write_text("mine")
    assert Path("sweep/report/dev-beams.csv").exists()
    sweep.main([*saved, "--beam", "2"])
    assert not Path("sweep/work").exists()
    assert not Path("sweep/report/dev-beams.csv").exists()
    assert Path("sweep/report/dev-notes.csv").exists()
    assert "## The dev set, beam 2" in Path("sweep/report/README.md").read_text()


@pytest.mark.slow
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
        return settings_of(tmp_path / "grid.toml", *flags)

    assert settings("--train", "x", "--seed", "3") == {
        "train": [Path("x")],
        "dev": tmp_path / "b",
        "test": tmp_path / "c",
        "seed": [3],
    }
    assert settings("--treebank", "x") == {"treebank": [Path("x")], "seed": [1, 2]}


def test_a_training_file_is_never_taken_for_the_test_set(tmp_path):
    shutil.copy(SAMPLE, tmp_path / "latest-train.conllu")
    assert "which is the test file" in refusal(sweep, "--treebank", tmp_path, "--splits", "test")


def presets_in(version):
    return presets_of_release({"format_version": version})


def names(presets=None, **settings):
    jobs = plan(settings, presets)
    return [(job.name, *(way.name for way in job.decodings)) for job in jobs]


def test_any_change_gets_a_new_name_and_nothing_else_does(tmp_path):
    copy = shutil.copy(SAMPLE, tmp_path / "copy.conllu")
    base = {"train": [SAMPLE], "test": SAMPLE, "splits": ["test"]}
    assert names(**base) == names(
        train=[copy], test=copy, splits=["test"], system=["ASW", "arc-swift"], seed=[0], beam=[1]
    )
    copy.write_text(copy.read_text().replace("NOUN", "X", 1))
    changes = [
        {},
        {"train": [copy]},
        {"train": [copy, copy]},
        {"dev": copy},
        {"test": copy},
        {"vectors": [copy]},
    ]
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
        ("dropout = nan", "--dropout must be at least 0 and below 1, not nan"),
        ("learning_rate = inf", "--learning-rate must be at least 0, not inf"),
        ('scorer = "mine"', "unknown scorer 'mine'; choose from factored, additive, biaffine, or"),
        ("features = [1]", "features must be a list of names, not [1]"),
        ("dev = 1", "dev must be a string, not 1"),
        ("grid = 1", "each grid must start with"),
        ("seed = []", "seed has no values"),
        ("dropout = [0.5, 1]", "--dropout must be at least 0 and below 1"),
        ('features = [["lower"], ["colour"]]', "unknown feature 'colour'"),
        ('features = ["shape"]', "--features takes form or lower"),
        ('code = "lost.py"', "lost.py: No such file"),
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


@pytest.mark.parametrize(
    "flags",
    [["--test", SAMPLE, "--splits", "dev"], ["--length-normalize", "true"], ["--code", "idle.py"]],
)
@pytest.mark.usefixtures("own_registries")
def test_a_flag_without_effect_is_refused(flags, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("swiftjax.sweeps.runner.run_sweep", None)
    Path("idle.py").touch()
    with pytest.raises(SystemExit, match="2"):
        sweep.main(flags)
    assert f"{flags[0]} has no effect" in capsys.readouterr().err


def test_other_folders_and_damaged_results_get_one_line(saved, tmp_path):
    (tmp_path / "thesis.tex").write_text("precious")
    assert "holds no sweep" in refusal(sweep, "--out", tmp_path)
    assert "sweep.json is missing" in refusal(report, tmp_path)
    out = Path("sweep")
    path = next(out.glob("results/*"))
    path.write_text('{"format_version": 99}')
    assert "format 99 is newer" in refusal(report, out)
    path.write_text('{"format_ver')
    assert f"{path}: it is damaged" in refusal(report, out)


def test_grids_add_up_and_a_flag_overrides_them_all(tmp_path):
    path = tmp_path / "grid.toml"
    path.write_text(
        'system = "ah"\n[[grid]]\n[[grid]]\nsystem = "attardi"\ndistance = [2, 3]\nseed = 1'
    )
    jobs = plan(settings_of(path, "--seed", 7))
    assert [job.variant for job in jobs] == ["ah", "attardi distance=2", "attardi distance=3"]
    assert {job.config.seed for job in jobs} == {7}


def test_a_sweep_from_before_lifting_finds_its_results(saved, capsys):
    out, flags = Path("sweep"), saved
    arguments = settings_of(*flags)
    (new,), (old,) = (plan(arguments, presets_in(version)) for version in (2, 1))
    assert (new.config.pseudo_projective, old.config.pseudo_projective) == (True, False)
    (out / f"results/{new.name}.json").rename(out / f"results/{old.name}.json")
    (out / "sweep.json").write_text('{"format_version": 1}')
    for _ in range(2):
        sweep.main(flags)
        assert "1, of which 1 are done" in capsys.readouterr().err


def test_results_that_an_earlier_release_saved_keep_their_names(shared):
    treebank = shared / "treebanks" / "en_ewt"
    assert names(presets_in(2), treebank=[treebank], pseudo_projective=[False]) == [
        ("asw-f666c924fd8b-seed0", "dev-beam1-6230060e3bce")
    ]
