"""The `train` command: run folders, resuming and several devices."""

import gzip
import json
import shutil
from dataclasses import replace
from itertools import count
from unicodedata import normalize

import jax
import numpy as np
import pytest
import safetensors.numpy

import swiftjax
from swiftjax import train
from swiftjax.config import PRESETS, Config
from swiftjax.features.vectors import Vectors
from swiftjax.storage.models import save_model
from swiftjax.storage.runs import Data, Run
from swiftjax.training.data.examples import make_examples
from swiftjax.training.data.splits import after_training, read_splits, seen_by_init
from swiftjax.training.initial_model import new_model
from swiftjax.training.runs.idle_settings import check_all_take_effect
from swiftjax.training.runs.request import Request
from swiftjax.training.trainer import _is_done
from swiftjax.trees.sentence import Sentence
from tests.helpers import (
    DATA,
    SAMPLE,
    TINY,
    as_conllu,
    command,
    has_loopback_name,
    kill_when,
    plain_config,
    random_model,
    refusal,
    run,
    run_two_processes,
    words_of,
)


def weights(folder):
    return safetensors.numpy.load_file(folder / "weights.safetensors")


@pytest.mark.slow
def test_a_run_logs_its_epochs_and_keeps_the_best(tiny_run):
    folder, result = tiny_run
    history = [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]
    assert [epoch["epoch"] for epoch in history] == [1, 2, 3, 4]
    # The tests of resuming compare the best weights, which say little if they are early ones.
    assert history[-1]["las"] > max(epoch["las"] for epoch in history[:-1])
    assert history[-1]["loss"] < history[0]["loss"]
    assert swiftjax.load(folder).engine.model.measures["dev"]["las"] == max(
        epoch["las"] for epoch in history
    )
    assert result.stdout.decode().strip() == str(folder)
    assert b"Dev accuracy: UPOS " in result.stderr
    assert b"No dev set: holding out" in result.stderr
    assert b"--treebank DIR" in result.stderr


@pytest.mark.slow
def test_kills_at_awkward_moments_change_nothing(tiny_run, tmp_path):
    tmp_path /= "run [é]"
    flags = ["--train", SAMPLE, "--out", tmp_path, *TINY, "--devices", 2]
    kill_when((tmp_path / "weights.safetensors").exists, "train", *flags)  # No checkpoint yet.
    kill_when(
        lambda: (
            len(list(tmp_path.glob("checkpoints/*"))) > 1 and (tmp_path / "metrics.jsonl").exists()
        ),
        "train",
        *flags,
        "--resume",
    )
    assert b"after epoch" in run("train", "--out", tmp_path, "--resume").stderr
    assert (tmp_path / "weights.safetensors").read_bytes() == (
        tiny_run[0] / "weights.safetensors"
    ).read_bytes()
    assert len((tmp_path / "metrics.jsonl").read_text().splitlines()) == 4


NEVER_BETTER = """
from swiftjax import train
from swiftjax.training import trainer
trainer.dev_scores = lambda *_: trainer.Scores(1, 0.0, 0.0, 0.0)
train.run_as_program(train.main)
"""


@pytest.mark.slow
@pytest.mark.skipif(not has_loopback_name(), reason="this host's name is not on loopback")
def test_one_device_and_two_processes_match_two_devices(tiny_run, tmp_path, monkeypatch):
    flags = ["--train", SAMPLE, *TINY, "--patience", 2, "--devices", 1, "--out"]
    run("train", *flags, tmp_path / "one")

    def with_clocks_and_scores_that_disagree(name, *arguments):
        words = command(name, *arguments, "--checkpoint-seconds", 1000 * arguments[-1])
        # By its own scores, the second process would stop after epoch 3.
        return [words[0], "-c", NEVER_BETTER, *words[3:]] if arguments[-1] else words

    with monkeypatch.context() as patch:
        patch.setattr("tests.helpers.command", with_clocks_and_scores_that_disagree)
        run_two_processes("train", *flags, tmp_path / "two")
    assert "after epoch 4" in run_two_processes("train", *flags, tmp_path / "two", "--resume")[1]
    for other in ("one", "two"):
        jax.tree.map(
            lambda a, b: np.testing.assert_allclose(a, b, atol=2e-4),
            weights(tmp_path / other),
            weights(tiny_run[0]),
        )


@pytest.mark.slow
@pytest.mark.usefixtures("quick_compiles")
def test_conllx_trains_into_a_fresh_folder_and_parses(tmp_path, monkeypatch, capsysbinary, parsed):
    path = DATA / "penn-style.conllx"
    (tmp_path / "runs/ah-3").mkdir(parents=True)
    monkeypatch.chdir(tmp_path)
    flags = ["--train", path, "--system", "Arc-Hybrid", *TINY, "--epochs", 1, "--devices", 1]
    train.main([*map(str, flags), "--architecture", "cnn", "--parser-layers", "1"])
    assert capsysbinary.readouterr().out.strip() == b"runs/ah-4"
    (words,) = words_of(parsed(path, "--model", "runs/ah-4")[0])
    assert {word["upos"] for word in words} <= {"NNS", "VBD", "IN", "NNP", "."}


@pytest.mark.slow
def test_a_run_is_never_overwritten_or_changed(tiny_run, tmp_path):
    folder = shutil.copytree(tiny_run[0], tmp_path / "run")
    assert "already holds a run" in refusal(train, "--out", folder)
    assert "is not empty" in refusal(train, "--out", tmp_path)
    assert "has --seed 0" in refusal(train, "--out", folder, "--resume", "--seed", 1)
    assert "other --train data" in refusal(
        train, "--out", folder, "--resume", "--train", DATA / "gold-crossing.conllu"
    )
    assert "no run to resume" in refusal(train, "--out", tmp_path / "typo", "--resume")
    assert "--dropout must be at least 0 and below 1" in refusal(train, "--dropout", 1)
    assert (folder / "weights.safetensors").read_bytes() == (
        tiny_run[0] / "weights.safetensors"
    ).read_bytes()


def test_a_cycle_in_the_training_data_leaves_no_folder(tmp_path):
    line = refusal(train, "--train", DATA / "gold-cycle.conllu", "--out", tmp_path / "run")
    assert line.endswith("gold-cycle.conllu:6: the heads form a cycle: 1 -> 2 -> 1")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("flags", [["--train"], ["--train", SAMPLE], ["--train", SAMPLE, "--dev"]])
def test_a_file_without_its_words_is_refused(flags, tmp_path):
    path = tmp_path / "blank.conllu"
    path.write_text(as_conllu(*[[("_", "NOUN", 2, "nsubj"), ("_", "VERB", 0, "root")]] * 3))
    assert f"{path}: every FORM is _" in refusal(train, *flags, path, "--out", tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_a_word_may_be_an_underscore(tmp_path):
    path = tmp_path / "trees.conllu"
    path.write_text(as_conllu([("_", "SYM", 0, "root")], [("Go", "VERB", 0, "root")]))
    given, dev = read_splits([path], path)
    assert len(list(given())) == len(dev) == 2


@pytest.mark.slow
def test_resume_without_a_folder_finds_the_run_that_fits(tiny_run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    settings = Run.open(shutil.copytree(tiny_run[0], tmp_path / "runs/asw-1")).config.by_name()

    def found(settings, train=(), preset=None):
        return Request(Data(train), settings, preset).find_run(None, resume=True).folder.name

    assert found({}) == found({"system": "arc-swift"}) == found(settings, [SAMPLE]) == "asw-1"
    assert found({}, [SAMPLE]) == found({}, preset="fast") == "asw-2"


def test_no_copy_of_a_held_out_tree_is_trained_on(tmp_path):
    def split(*paths):
        given, dev = read_splits(paths, None)
        return [[tree.forms[0] for tree in trees] for trees in (given(), dev)]

    a, b, link, packed = (tmp_path / name for name in ("a", "b", "link", "a.gz"))
    for path in (a, b):
        path.write_text(as_conllu(*([(f"{path.name}{n}", "X", 0, "root")] for n in range(20))))
    link.symlink_to(a)
    packed.write_bytes(gzip.compress(a.read_bytes()))
    trees, held = split(a, b)
    assert held == ["a4", "a11", "b4", "b7"]
    of_a = [word for word in trees if word[0] == "a"]
    assert split(a, a, b, link, packed) == [of_a + trees + of_a * 2, held]


@pytest.fixture(scope="module")
def untrained():
    return random_model("asw")


def test_init_never_holds_out_what_any_earlier_model_was_trained_on(tmp_path, untrained):
    def split(name, init, *files, has_dev=False):
        """Split some files of numbered sentences, and save a model as if trained on them."""
        paths = [tmp_path / f"{name}{place}.conllu" for place in range(len(files))]
        for path, numbers in zip(paths, files, strict=True):
            path.write_text(as_conllu(*([(str(n), "X", 0, "root")] for n in numbers)))
        earlier = seen_by_init(Data(paths, init=init and tmp_path / init))
        trees, dev = read_splits(paths, SAMPLE if has_dev else None, earlier)
        (tmp_path / name).mkdir()
        seen = after_training(earlier, trees(), [] if has_dev else dev)
        save_model(replace(untrained, seen=seen), tmp_path / name)
        return [{tree.forms[0] for tree in some} for some in (trees(), dev)]

    first, held = split("first", None, range(100), range(100, 200))
    assert split("reordered", "first", range(199, 49, -1), range(50)) == [first, held]
    second, more = split("appended", "first", range(230))
    assert (held <= more, len(more), first <= second) == (True, 23, True)
    other, _ = split("other", "appended", range(300, 400))
    _, last = split("chained", "other", range(500))
    assert len(last) == 50
    assert last.isdisjoint(second | other)
    split("all", "first", range(200), has_dev=True)
    assert {int(n) // 100 for n in split("after", "all", range(300))[1]} == {2}


@pytest.mark.parametrize("preset", PRESETS)
def test_a_run_stops_before_its_schedule_ends_only_if_patience_is_given(preset):
    def epochs_made(**settings):
        config = Request(Data([SAMPLE]), settings, preset).config()
        never_better = [{"las": 50.0}] * config.epochs
        return next(n for n in count() if _is_done(config, never_better[:n])), config.epochs

    made, scheduled = epochs_made()
    assert made == scheduled
    assert epochs_made(patience=2)[0] == 3


def test_init_makes_the_least_number_of_updates_unless_the_epochs_are_given(tmp_path, untrained):
    save_model(untrained, tmp_path)
    data = Data([SAMPLE], init=tmp_path)
    assert Request(data, {}).config().epoch_updates == 150
    assert Request(data, {"epochs": 2}).config().epoch_updates == 0


@pytest.mark.parametrize(
    ("idle", "others", "effective"),
    [
        ("--train-beam 4", "", {"objective": "global"}),
        ("--local-weight 0", "", {"objective": "perceptron"}),
        ("--explore-rate 0.5", "", {"explore": True}),
        ("--halve-every 2", "", {"schedule": "halving"}),
        ("--encoder-dropout 0.2", "", {"encoder": "name"}),
        ("--pair-size 8", "", {"scorer": "biaffine"}),
        ("--min-count 1", "--encoder name", {}),
        ("--parser-layers 3", "--encoder name", {}),
        ("--sparse-updates", "--average-decay 0.9", {}),
        ("--splitter", "--features lower upos", {}),
        ("--lemmas", "--features lower lemma", {}),
    ],
)
def test_a_flag_that_would_have_no_effect_is_refused(tmp_path, idle, others, effective):
    flag, empty = idle.split()[0], tmp_path / "empty.conllu"
    empty.touch()
    flags = ["--train", empty, "--out", tmp_path / "run", *f"{idle} {others}".split()]
    assert f"{flag} has no effect" in refusal(train, *flags)
    check_all_take_effect({flag[2:].replace("-", "_"): 1}, Config(**effective))


def test_decomposed_words_are_learnt_as_composed_ones():
    config = plain_config(
        features=("form", "suffix2"), embedding_size=2, hidden_size=2, dense_size=2
    )

    def learnt(form):
        words = [normalize(form, word) for word in ("Việt", "tiếng", "tiếng", "là\u200b", "là")]
        trees = [Sentence("", [], words, words[:1] * 5, "XXXXX", [0, 1, 1, 1, 1], "raaaa")]
        vectors = Vectors({words[0]: 0, normalize(form, "chữ"): 1}, np.ones((2, 2), "f"))
        vocabulary = new_model(config, trees, vectors).vocabulary
        rows = make_examples(trees, None, vocabulary).features.read(np.array([0]))
        return vocabulary.features["form"], vocabulary.pretrained, rows[:, 0].tolist()

    assert learnt("NFD") == (["Việt", "là", "tiếng"], ["chữ"], [1, 3, 3, 2, 2])
