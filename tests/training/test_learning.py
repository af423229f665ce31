"""The parts of training, called in this process."""

import logging
from dataclasses import replace
from itertools import islice

import jax
import numpy as np
import pytest
from scipy.special import log_softmax

from swiftjax import systems
from swiftjax.config import PRESETS, Config
from swiftjax.formats.treebank import read_trees
from swiftjax.model.scorers import locator
from swiftjax.training.data.batches import Batches
from swiftjax.training.data.examples import make_examples
from swiftjax.training.data.selection import usable_trees
from swiftjax.training.data.spools import PADDING
from swiftjax.training.initial_model import new_model
from swiftjax.training.learner import Learner
from swiftjax.training.losses.objective import Objective, batch_loss
from swiftjax.training.numbers import Numbers
from swiftjax.training.trainer import dev_scores
from tests.helpers import (
    DATA,
    SAMPLE,
    network_of,
    plain_config,
)

pytestmark = pytest.mark.usefixtures("quick_compiles")
TREES = list(islice(read_trees(SAMPLE), 6))
SMALL = {"hidden_size": 24, "embedding_size": 24, "dense_size": 24, "pair_size": 12, "min_count": 1}
SMALL |= {
    "dropout": 0.0,
    "word_dropout": 0.0,
    "epochs": 150,
    "epoch_updates": 0,
    "learning_rate": 0.01,
    "schedule": "linear",
}


def prepare(config, trees=TREES, shards=1):
    trees, derivations = usable_trees(config, trees)
    model = new_model(config, trees)
    return model, Batches(make_examples(trees, derivations, model.vocabulary), config, shards)


@pytest.mark.parametrize(
    ("system", "preset", "architecture"),
    [
        pytest.param("asw", "paper", "paper", marks=pytest.mark.slow),
        pytest.param("asd", "paper", "paper", marks=pytest.mark.slow),
        ("aeS", "fast", "lstm"),
        pytest.param("aeR", "fast", "cnn", marks=pytest.mark.slow),
        pytest.param("ah", "fast", "sru", marks=pytest.mark.slow),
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


@pytest.mark.parametrize("scorer", ["factored", pytest.param("additive", marks=pytest.mark.slow)])
def test_the_loss_is_the_likelihood_of_a_step_by_step_parse(scorer):
    config = plain_config(**SMALL | {"epochs": 1, "scorer": scorer})
    model, batches = prepare(config)
    (layout,) = batches.plan(0)
    shard = jax.tree.map(lambda array: array[0], batches.build(layout, range(1)))
    network, system, labels = network_of(model), systems.get("asw"), model.vocabulary.labels
    score, tags = jax.jit(network.encode.__func__)(network, shard.features, shard.begins)

    @jax.jit
    def look(state, gold, first_slot):
        moves = system.moves(state)
        scores = score.with_labels(
            locator(first_slot, *shard.begins.shape), moves, system.context(state)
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
    loss = jax.jit(batch_loss, static_argnums=0)(
        Objective(), network, shard, Numbers.of(config, [1]), 0
    )
    assert loss == pytest.approx(expected, rel=1e-5)


@pytest.mark.slow
def test_an_accelerators_unrolled_step_has_the_same_gradient():
    config = plain_config(**SMALL | {"epochs": 1, "architecture": "clipped", "parser_layers": 1})
    model, batches = prepare(config)
    shard, numbers = batches.shard(batches.plan(0)[0], 0), Numbers.of(config, [1])
    gradient = jax.jit(jax.grad(batch_loss, 1), static_argnums=0)
    plain, unrolled = (
        gradient(Objective(unroll=n), network_of(model), shard, numbers, 0) for n in (1, 4)
    )
    for a, b in zip(*map(jax.tree.leaves, (plain, unrolled)), strict=True):
        np.testing.assert_allclose(a, b, atol=1e-4)


@pytest.mark.parametrize(("unit", "size"), [("words", 200), ("sentences", 32)])
def test_an_epoch_holds_every_word_and_candidate_once(unit, size):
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
        plain_config(**SMALL | {"epochs": 2, "batch_unit": unit, "batch_size": size}),
        trees,
        shards=2,
    )
    built = [batches.build(layout, range(2)) for layout in batches.plan(1)]
    words, candidates = (
        np.concatenate([ids[ids != PADDING] for ids in kind])
        for kind in zip(*((b.word_ids, b.candidate_ids) for b in built), strict=True)
    )
    assert sorted(words) == list(range(sum(map(len, trees))))
    assert sorted(candidates) == list(range(batches.examples.candidates.counts.sum()))


@pytest.mark.parametrize(
    ("preset", "halvings"),
    [
        ("paper", [0] * 15 + [1, 1, 1, 2, 2, 2, 3, 3, 3, 4, 4, 4, 5, 5, 5]),
        ("paper-ptb", [0] * 5 + [1, 2, 3, 4, 5]),
    ],
)
def test_the_papers_two_schedules(preset, halvings):
    config = Config(**PRESETS[preset])
    rates = Numbers.of(config, [2] * config.epochs).learning_rates
    assert rates[: 2 * config.epochs] == pytest.approx(1e-3 / 2 ** np.repeat(halvings, 2))


def test_unusable_trees_are_counted_with_their_reasons(caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("swiftjax"), "propagate", True)
    caplog.set_level(logging.INFO, "swiftjax")
    two_roots = replace(TREES[0], heads=[0] * len(TREES[0]))
    usable, _ = usable_trees(
        plain_config(), [*TREES, *read_trees(DATA / "gold-crossing.conllu"), two_roots]
    )
    assert [tree.forms for tree in usable] == [tree.forms for tree in TREES]
    assert (
        "6 of 8 trees; left out 1 with several roots; left out 1 with crossing arcs" in caplog.text
    )
