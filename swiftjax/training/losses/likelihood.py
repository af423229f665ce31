"""A model's score for gold trees: the total that its beam would give the oracle's moves."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float

from swiftjax.model.adapters import merged
from swiftjax.model.matmul import precision
from swiftjax.model.network import Graph, build_network
from swiftjax.storage.models import Model
from swiftjax.support.compile_cache import cached_jit
from swiftjax.support.spans import offsets
from swiftjax.systems.derivation import Derivation
from swiftjax.training.data.batches import Batches, Shard
from swiftjax.training.data.examples import Candidates, add_paths, make_examples
from swiftjax.training.data.spools import PADDING, RowSpool
from swiftjax.training.losses.static_loss import static_losses, without_labels
from swiftjax.trees.sentence import Sentence


def gold_scores(
    model: Model,
    trees: Sequence[Sentence],
    derivations: Sequence[Derivation | None],
    bfloat16: bool = False,
) -> Float[np.ndarray, " sentences"]:
    """Return the model's score for each tree's derivation.

    A tree that the model cannot build, for its shape or an unknown label, scores -inf.
    """
    labels = set(model.vocabulary.labels)
    scores = np.full(len(trees), -np.inf)
    known = {
        number: derivation
        for number, derivation in enumerate(derivations)
        if derivation and set(trees[number].deprels) <= labels
    }
    if not known:
        return scores
    model = merged(model)
    vocabulary = model.vocabulary
    paths = RowSpool[Candidates]()
    add_paths(paths, list(known.values()))
    # Tags do not enter the score, and the model may not know them all.
    examples = make_examples(
        [trees[number] for number in known], paths, replace(vocabulary, tags={})
    )
    batches = Batches(
        examples,
        replace(
            model.config, epochs=1, epoch_updates=0, seed=0, batch_unit="words", batch_size=2048
        ),
        shards=1,
    )
    definition, state = nnx.split(build_network(model.config, vocabulary, model.weights))
    graph = Graph(definition)
    state = jax.device_put(state)
    losses = np.zeros(paths.counts.sum())
    for layout in batches.plan(0):
        shard = batches.shard(layout, 0)
        is_real = shard.candidate_ids != PADDING
        found = np.asarray(_losses(graph, bfloat16, state, shard))
        losses[shard.candidate_ids[is_real]] = found[is_real]
    scores[list(known)] = -np.add.reduceat(losses, offsets(paths.counts))
    return scores


@partial(cached_jit, static_argnums=(0, 1))
def _losses(graph: Graph, bfloat16: bool, state: Any, shard: Shard) -> Float[Array, " candidates"]:
    network = graph.with_state(state)
    shard = without_labels(shard) if network.labels_last else shard
    with precision(bfloat16):
        score, _ = network.encode(jnp.asarray(shard.features), jnp.asarray(shard.begins))
        return static_losses(score, shard, None, log_softmax=network.is_local)
