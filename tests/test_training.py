import json
import logging
import shutil
from dataclasses import replace
from itertools import islice

import jax
import numpy as np
import pytest
import safetensors.numpy
from scipy.special import log_softmax

import swiftjax
from swiftjax import systems, train
from swiftjax.config import PRESETS, Config
from swiftjax.corpus.treebank import read_trees
from swiftjax.model.scorers import locator
from swiftjax.training.batches import PADDING, Batches
from swiftjax.training.data import make_examples, usable_trees
from swiftjax.training.learner import Learner
from swiftjax.training.objective import local_loss
from swiftjax.training.optimizer import make_schedule
from swiftjax.training.request import Request
from swiftjax.training.run import Run
from swiftjax.training.trainer import dev_scores, new_model
from tests.helpers import (
    DATA,
    SAMPLE,
    TINY,
    kill_when,
    network_of,
    refusal,
    run,
    run_two_processes,
    words_of,
)

TREES = list(islice(read_trees(SAMPLE), 6))
SMALL = {"hidden_size": 24, "embedding_size": 24, "dense_size": 24, "pair_size": 12, "min_count": 1}
SMALL |= {
    "dropout": 0.0,
    "word_dropout": 0.0,
    "epochs": 150,
    "learning_rate": 0.01,
    "schedule": "linear",
}


def prepare(config, trees=TREES, shards=1):
    trees, derivations = usable_trees(systems.get(config.system), trees)
    model = new_model(config, trees)
    return model, Batches(make_examples(trees, derivations, model.vocabulary), config, shards)


def weights(folder):
    return safetensors.numpy.load_file(folder / "weights.safetensors")


@pytest.mark.parametrize(
    ("system", "preset", "architecture"),
    [
        ("asw", "paper", "paper"),
        ("asd", "paper", "paper"),
        ("aeS", "fast", "lstm"),
        ("aeR", "fast", "cnn"),
        ("ah", "fast", "sru"),
    ],
)
def test_each_system_and_architecture_learns_a_few_trees_by_heart(system, preset, architecture):
    config = Config(**PRESETS[preset] | SMALL | {"system": system, "architecture": architecture})
    model, batches = prepare(config)
    learner = Learner(model, batches, jax.devices()[:1])
    for epoch in range(config.epochs):
        for layout in batches.plan(epoch):
            learner.learn(layout).block_until_ready()
    scores = dev_scores(replace(model, weights=learner.weights()), TREES)
    assert (scores.las, scores.upos) == (100, 100)


def test_the_loss_is_the_likelihood_of_a_step_by_step_parse():
    config = Config(**SMALL | {"epochs": 1})
    model, batches = prepare(config)
    (layout,) = batches.plan(0)
    shard = jax.tree.map(lambda array: array[0], batches.build(layout, range(1)))
    network, system, labels = network_of(model), systems.get("asw"), model.vocabulary.labels
    tables, tags = jax.jit(network.encode.__func__)(network, shard.words.features, shard.begins)

    @jax.jit
    def look(state, gold, first_slot):
        moves = system.moves(state)
        scores = network.score(
            tables, locator(first_slot, *shard.begins.shape), moves, system.context(state)
        )
        index = system.oracle(state, gold).argmax()
        return scores, moves.legal, index, moves.dependent[index], system.step(state, index)

    expected = 0
    for column, scores in tags.items():
        gold = np.take_along_axis(
            log_softmax(scores, axis=-1), shard.words.tags[column][..., None], -1
        )
        expected -= gold[shard.word_ids != PADDING].sum()
    for number, row, column in zip(layout.sentences, layout.row, layout.column, strict=True):
        tree = TREES[number]
        state, gold = system.init(len(tree), 40), np.resize(tree.heads, 40)
        while not system.is_final(state):
            scores, legal, index, word, state = look(state, gold, row * layout.shape[0] + column)
            label = labels.index(tree.deprels[word - 1]) if word > 0 else 0
            expected -= log_softmax(np.where(legal[:, None], scores, -np.inf))[index, label]
    assert jax.jit(local_loss)(network, shard, None) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(("unit", "size"), [("words", 200), ("sentences", 32)])
def test_an_epoch_holds_every_word_and_option_once(unit, size):
    chain = replace(
        TREES[0],
        forms=["a"] * 70,
        upos=["X"] * 70,
        xpos=["_"] * 70,
        heads=range(70),
        deprels=["dep"] * 70,
    )
    trees = [*islice(read_trees(SAMPLE), 100), chain]
    _, batches = prepare(
        Config(**SMALL | {"epochs": 2, "batch_unit": unit, "batch_size": size}), trees, shards=2
    )
    built = [batches.build(layout, range(2)) for layout in batches.plan(1)]
    words, options = (
        np.concatenate([ids[ids != PADDING] for ids in kind])
        for kind in zip(*((b.word_ids, b.option_ids) for b in built), strict=True)
    )
    assert sorted(words) == list(range(sum(map(len, trees))))
    assert sorted(options) == list(range(len(batches._examples.options.label)))


@pytest.mark.parametrize(
    ("preset", "halvings"),
    [
        ("paper", [0] * 15 + [1, 1, 1, 2, 2, 2, 3, 3, 3, 4, 4, 4, 5, 5, 5]),
        ("paper-ptb", [0] * 5 + [1, 2, 3, 4, 5]),
    ],
)
def test_the_papers_two_schedules(preset, halvings):
    config = Config(**PRESETS[preset])
    schedule = make_schedule(config, [2] * config.epochs)
    assert [schedule(step) for step in range(2 * config.epochs)] == pytest.approx(
        1e-3 / 2 ** np.repeat(halvings, 2)
    )


def test_unusable_trees_are_counted_with_their_reasons(caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("swiftjax"), "propagate", True)
    caplog.set_level(logging.INFO, "swiftjax")
    two_roots = replace(TREES[0], heads=[0] * len(TREES[0]))
    usable, _ = usable_trees(
        systems.get("asw"), [*TREES, *read_trees(DATA / "gold-crossing.conllu"), two_roots]
    )
    assert usable == TREES
    assert (
        "6 of 8 trees; left out 1 with several roots; left out 1 with crossing arcs" in caplog.text
    )


def test_a_run_logs_its_epochs_and_keeps_the_best(tiny_run):
    folder, result = tiny_run
    history = [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]
    assert [epoch["epoch"] for epoch in history] == [1, 2, 3, 4]
    # The tests of resuming compare the best weights, which say little if they are early ones.
    assert history[-1]["las"] > max(epoch["las"] for epoch in history[:-1])
    assert history[-1]["loss"] < history[0]["loss"]
    assert swiftjax.load(folder)._engine.model.measures["dev"]["las"] == max(
        epoch["las"] for epoch in history
    )
    assert result.stdout.decode().strip() == str(folder)
    assert b"No dev set: holding out" in result.stderr
    assert b"--treebank DIR" in result.stderr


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


def test_one_device_and_two_processes_match_two_devices(tiny_run, tmp_path):
    flags = ["--train", SAMPLE, *TINY, "--devices", 1, "--out"]
    run("train", *flags, tmp_path / "one")
    run_two_processes("train", *flags, tmp_path / "two")
    assert "after epoch 4" in run_two_processes("train", *flags, tmp_path / "two", "--resume")[1]
    for other in ("one", "two"):
        jax.tree.map(
            lambda a, b: np.testing.assert_allclose(a, b, atol=2e-4),
            weights(tmp_path / other),
            weights(tiny_run[0]),
        )


def test_conllx_trains_into_a_fresh_folder_and_parses(tmp_path):
    path = DATA / "penn-style.conllx"
    (tmp_path / "runs/ah-3").mkdir(parents=True)
    result = run(
        "train",
        "--train",
        path,
        "--system",
        "Arc-Hybrid",
        *TINY,
        "--epochs",
        1,
        "--devices",
        1,
        cwd=tmp_path,
    )
    assert result.stdout.strip() == b"runs/ah-4"
    (words,) = words_of(run("parse", path, "--model", tmp_path / "runs/ah-4").stdout.decode())
    assert {word["upos"] for word in words} <= {"NNS", "VBD", "IN", "NNP", "."}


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
    result = run(
        "train", "--train", DATA / "gold-cycle.conllu", "--out", tmp_path / "run", check=False
    )
    assert result.stderr.decode().endswith(
        "gold-cycle.conllu:6: the heads form a cycle: 1 -> 2 -> 1\n"
    )
    assert not (tmp_path / "run").exists()


def test_resume_without_the_checkpoint_spares_the_model(tiny_run, tmp_path):
    folder = shutil.copytree(
        tiny_run[0], tmp_path / "run", ignore=shutil.ignore_patterns("checkpoints")
    )
    assert b"checkpoint is gone" in run("train", "--out", folder, "--resume", check=False).stderr


def test_resume_without_a_folder_finds_the_run_that_fits(tiny_run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    settings = vars(Run.open(shutil.copytree(tiny_run[0], tmp_path / "runs/asw-1")).config)

    def found(settings, train=None, preset=None):
        return (
            Request(preset, settings, train, None, None, None)
            .find_run(None, resume=True)
            .folder.name
        )

    assert found({}) == found({"system": "arc-swift"}) == found(settings, [SAMPLE]) == "asw-1"
    assert found({}, [SAMPLE]) == found({}, preset="fast") == "asw-2"
