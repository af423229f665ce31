"""The losses that search on the device, and their gradients, against plain Python."""

import random
from functools import partial
from operator import itemgetter

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.tree_util import Partial
from scipy.special import logsumexp

from swiftjax import systems
from swiftjax.features.vocabulary import build_vocabulary
from swiftjax.model.dropout import Dice, Rates
from swiftjax.model.network import BatchScorer
from swiftjax.training.data.batches import Batches
from swiftjax.training.data.examples import make_examples
from swiftjax.training.losses.beam_loss import beam_loss
from swiftjax.training.losses.following_loss import following_loss
from swiftjax.training.losses.lanes import Lanes
from swiftjax.trees.sentence import Sentence
from tests import reference
from tests.helpers import plain_config, random_projective_tree

pytestmark = pytest.mark.usefixtures("quick_compiles")
LABELS, TIME, ROWS, WIDTH = ["", "a", "b"], 64, 2, 3


@pytest.fixture(scope="module")
def batch():
    """Return a shard of two rows, and each of its trees with its words' places in the tables."""
    rng, trees = random.Random(0), []
    for length in [1, 2, 3, 4, *[5] * 22]:
        blank, heads = ["x"] * length, random_projective_tree(rng, length)
        trees.append(Sentence("", blank, blank, blank, blank, heads, rng.choices("ab", k=length)))
    config = plain_config(epochs=1)
    vocabulary = build_vocabulary(config, trees)
    batches = Batches(make_examples(trees, None, vocabulary), config, shards=1)
    (layout,) = batches.plan(0)
    assert layout.shape == (TIME, ROWS)
    placed = [
        (trees[number], [TIME * ROWS, *((column + np.arange(len(trees[number]))) * ROWS + row), -1])
        for number, row, column in zip(layout.sentences, layout.row, layout.column, strict=True)
    ]
    return jax.tree.map(jnp.asarray, batches.shard(layout, 0)), placed


def table_score(table, locate, moves, context, noise):
    """Score an arc by its two words, and Shift by the front of the buffer and with one label."""
    words = jnp.where(moves.is_arc, moves.dependent, context[..., -1:])
    scores = table[locate(moves.head), locate(words)]
    return jnp.where(moves.is_arc[..., None] | (jnp.arange(3) == 0), scores, -1e9)


def candidates(name, table, places, state):
    """List (score, next state, arc, label) for each labelled move."""
    found = []
    for after, arc in reference.successors(name, state).values():
        head, word = arc or (-1, state.buffer[0])
        scores = table[places[head], places[word]]
        found += [(scores[label], after, arc, label) for label in range(3 if arc else 1)]
    return found


def correct_among(name, tree, state, found):
    def is_correct(_, after, arc, label):
        is_gold = arc and tree.heads[arc[1] - 1] == arc[0]
        return reference.most_gold_arcs(name, after, tree.heads) == most and (
            not is_gold or LABELS[label] == tree.deprels[arc[1] - 1]
        )

    most = reference.most_gold_arcs(name, state, tree.heads)
    return [candidate for candidate in found if is_correct(*candidate)]


def plain_following(name, table, tree, places, explores):
    state, loss = reference.start(len(tree), name), 0
    while found := candidates(name, table, places, state):
        correct = correct_among(name, tree, state, found)
        favourite = max(correct, key=itemgetter(0))
        targets = [favourite] if explores else correct
        loss += logsumexp([entry[0] for entry in found]) - logsumexp(
            [entry[0] for entry in targets]
        )
        state = (max(found, key=itemgetter(0)) if explores else favourite)[1]
    return loss


def plain_early_update(name, table, tree, places, pool):
    beam = [(0, reference.start(len(tree), name), True)]
    while any(reference.successors(name, state) for _, state, _ in beam):
        extended = []
        for total, state, is_gold in beam:
            found = candidates(name, table, places, state)
            correct = correct_among(name, tree, state, found) if is_gold else []
            extended += [(total + entry[0], entry[1], entry in correct) for entry in found]
            extended += [] if found else [(total, state, is_gold)]
        beam = sorted(extended, key=lambda entry: -entry[0])[:WIDTH]
        if not any(is_gold for *_, is_gold in beam):
            beam.append(next(entry for entry in extended if entry[2]))
            break
    return pool([entry[0] for entry in beam]) - pool([entry[0] for entry in beam if entry[2]])


@pytest.mark.parametrize(
    ("name", "ours", "plain"),
    [
        pytest.param(
            "easy-first",
            partial(following_loss, explore_rate=None),
            partial(plain_following, explores=False),
            marks=pytest.mark.slow,
        ),
        ("asw", partial(following_loss, explore_rate=1.0), partial(plain_following, explores=True)),
        (
            "asw",
            partial(beam_loss, width=WIDTH, objective="perceptron"),
            partial(plain_early_update, pool=max),
        ),
        pytest.param(
            "easy-first",
            partial(beam_loss, width=WIDTH, objective="global"),
            partial(plain_early_update, pool=logsumexp),
            marks=pytest.mark.slow,
        ),
    ],
    ids=["set oracle", "explore", "perceptron", "global"],
)
def test_a_loss_and_its_gradient_match_a_plain_one(name, ours, plain, batch):
    shard, placed = batch
    table, direction = np.random.default_rng(0).normal(size=(2, *[TIME * ROWS + 2] * 2, 3))
    for tree, places in placed[::2]:  # So that some searches keep the gold tree to the end.
        for word, (head, label) in enumerate(zip(tree.heads, tree.deprels, strict=True), 1):
            table[places[head], places[word], LABELS.index(label)] += 4

    def on_device(table):
        score = BatchScorer(Partial(table_score), table, False, ((0, 0, 0),) * 3)
        return ours(Lanes(systems.get(name), score, shard, Dice(jax.random.key(0), Rates())))

    def expected(table):
        return sum(plain(name, table, tree, places) for tree, places in placed)

    loss, gradient = jax.jit(jax.value_and_grad(on_device))(table.astype("f"))
    low, high = (expected(table + step * direction) for step in (-1e-6, 1e-6))
    assert loss == pytest.approx(low, rel=1e-4)
    assert np.vdot(gradient, direction) == pytest.approx((high - low) / 2e-6, rel=1e-3)
