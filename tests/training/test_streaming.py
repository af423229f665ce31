"""Training data on disk, and updates to only the embeddings that a batch uses."""

import errno
import io
import tempfile
from itertools import islice

import jax
import numpy as np
import pytest

from swiftjax import SwiftjaxError
from swiftjax.features.vectors import Vectors
from swiftjax.features.vocabulary import featurizer
from swiftjax.formats.treebank import read_trees
from swiftjax.support.spans import Spans
from swiftjax.training.data import examples
from swiftjax.training.data.batches import Batches
from swiftjax.training.data.selection import usable_trees
from swiftjax.training.data.spools import RowSpool
from swiftjax.training.initial_model import new_model
from swiftjax.training.learner import Learner
from swiftjax.training.numbers import Numbers
from swiftjax.training.row_updates import RowUpdates
from tests.helpers import SAMPLE, network_of, plain_config

pytestmark = pytest.mark.usefixtures("quick_compiles")
TREES = list(islice(read_trees(SAMPLE), 30))
SIZES = {"embedding_size": 4, "hidden_size": 4, "dense_size": 4, "parser_layers": 1, "epochs": 1}
CONFIG = plain_config(architecture="cnn", batch_size=64, sparse_updates=True, **SIZES)


def prepared(config=CONFIG, shards=1):
    trees, paths = usable_trees(config, iter(TREES))
    model = new_model(config, trees)
    return model, Batches(examples.make_examples(trees, paths, model.vocabulary), config, shards)


@pytest.fixture(scope="module")
def whole():
    return prepared()


def test_batches_do_not_depend_on_where_chunks_end(whole, monkeypatch):
    monkeypatch.setattr(examples, "_CHUNK_WORDS", 20)
    found, expected = (
        [jax.tree.leaves(batches.shard(layout, 0)) for layout in batches.plan(0)]
        for _, batches in (prepared(), whole)
    )
    np.testing.assert_equal(found, expected)


def test_a_full_disk_is_named(monkeypatch):
    class Full(io.BytesIO):
        def close(self): ...
        def write(self, _):
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(tempfile, "TemporaryFile", lambda **_: Full())
    with pytest.raises(SwiftjaxError, match=r"No space left .* TMPDIR"):
        RowSpool().extend(np.zeros(3), np.array([3]))


def test_rows_follow_a_dense_update_with_no_momentum(whole):
    embedding, random, steps = network_of(whole[0]).embedding, np.random.default_rng(0), 30
    updates, numbers = RowUpdates.of(embedding), Numbers.of(CONFIG, [steps])
    table, state = embedding.table[...], updates.start()
    expected, squares = np.array(table, float), np.zeros(table.shape)
    current, updated = jax.jit(updates.current), jax.jit(updates.updated)
    for step in range(steps):
        rows = np.append(np.sort(random.permutation(9)[:3]), len(table))
        gradient = np.zeros((len(table) + 1, 4))
        gradient[rows] = random.normal(size=(4, 4))
        values = current(table, state, rows, step, numbers)
        table, state = updated(table, state, rows, step, numbers, values, gradient[rows])
        squares = 0.98 * squares + 0.02 * gradient[:-1] ** 2
        change = gradient[:-1] / (np.sqrt(squares / (1 - 0.98 ** (step + 1))) + 1e-8)
        expected -= numbers.learning_rates[step] * (change + CONFIG.weight_decay * expected)
    found = current(table, state, np.arange(len(table)), steps, numbers)
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_a_batchs_own_table_gives_the_same_embeddings():
    words = ["unseen", TREES[0].forms[0].lower()]
    vectors = Vectors({word: row for row, word in enumerate(words)}, np.eye(2, 4, dtype="f"))
    model = new_model(CONFIG, TREES, vectors)
    embedding = network_of(model).embedding
    features = featurizer(model.vocabulary)(Spans.of([*TREES[3].forms, "unseen", "§"]))
    expected, updates = embedding(features, None), RowUpdates.of(embedding)
    rows = updates.used(features, slots=1)
    embedding.table.set_value(embedding.table[...][rows])
    assert len(rows) < len(model.weights["embedding.table"])
    np.testing.assert_array_equal(embedding(updates.renumbered(features, rows), None), expected)


@pytest.mark.slow
def test_a_step_moves_the_rows_of_its_batch_and_only_decays_the_others(whole):
    model, batches = whole
    learner, layout = Learner(model, batches, jax.devices()[:1]), batches.plan(0)[0]
    learner.learn(layout)
    old, new = model.weights["embedding.table"], learner.weights()["embedding.table"]
    decay = 1 - CONFIG.weight_decay * Numbers.of(CONFIG, batches.steps).learning_rates[0]
    moved = {*np.flatnonzero(~np.isclose(new, old * decay, atol=1e-6).all(1))}
    features = batches.examples.features.read(layout.sentences)
    used = features + network_of(model).embedding.first_rows
    assert {*used[:, 1:].ravel()} <= moved <= {*used.ravel(), 0}
