"""The beam against exhaustive search, with the scores of trained models."""

from dataclasses import replace
from itertools import cycle, islice

import jax
import numpy as np
import pytest

from experiments.beam_check.exhaustive import beam_trees, best_scores
from swiftjax import systems
from swiftjax.config import SCORER_NAMES
from swiftjax.formats.treebank import read_trees
from swiftjax.training.data.batches import Batches
from swiftjax.training.data.examples import make_examples
from swiftjax.training.data.selection import usable_trees
from swiftjax.training.initial_model import new_model
from swiftjax.training.learner import Learner
from tests.helpers import SAMPLE, plain_config

pytestmark = [pytest.mark.usefixtures("quick_compiles"), pytest.mark.slow]
TREES = list(islice(read_trees(SAMPLE), 60))
SIZES = {
    "hidden_size": 8,
    "embedding_size": 8,
    "dense_size": 16,
    "pair_size": 4,
    "parser_layers": 1,
}
# `make beam-check` has every pair.
PAIRS = [*zip([name for name in systems.names() if "general" not in name], cycle(SCORER_NAMES))]


@pytest.mark.parametrize(("system", "scorer"), PAIRS)
def test_a_wide_beam_finds_the_best_score_where_greedy_search_does_not(system, scorer):
    config = plain_config(
        system=system, scorer=scorer, architecture="cnn", epochs=12, learning_rate=0.02, **SIZES
    )
    trees, paths = usable_trees(config, TREES)
    model = new_model(config, trees)
    batches = Batches(make_examples(trees, paths, model.vocabulary), config, 1)
    learner = Learner(model, batches, jax.devices()[:1])
    for epoch in range(config.epochs):
        for layout in batches.plan(epoch):
            learner.learn(layout)
    # Copies of one derivation under many labels could fill any beam.
    vocabulary = replace(model.vocabulary, word_labels=["obj", "nsubj"])
    model = replace(model, weights=learner.weights(), vocabulary=vocabulary)
    sentences = [tree.forms[:4] for tree in TREES if len(tree) >= 4]
    best = best_scores(model, sentences)
    wide, greedy = ([tree.score for tree in beam_trees(model, sentences, n)] for n in (256, 1))
    np.testing.assert_allclose(wide, best, atol=1e-3)
    assert (greedy < best - 1e-3).any()
