"""Exhaustive search for a model's best score on short sentences, to check beam search against.

It visits every state that the system can reach. It shares the network with beam search, but none of
the search code.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float
from scipy.special import logsumexp

from swiftjax.features.vocabulary import featurizer
from swiftjax.formats.cleaning import clean_words
from swiftjax.formats.objects import word_chunks
from swiftjax.model.network import build_network
from swiftjax.model.scorers import locator
from swiftjax.parser import Parser
from swiftjax.storage.models import Model
from swiftjax.support.spans import Spans
from swiftjax.systems.base import System
from swiftjax.systems.derivation import rows_of
from swiftjax.systems.soundness import in_batches
from swiftjax.trees.tree import Tree, ranked_trees_of

Sentences = Sequence[Sequence[str]]


def best_scores(model: Model, sentences: Sentences) -> Float[np.ndarray, " sentences"]:
    """Return the score of each sentence's best derivation. All must have the same length.

    No score depends on an earlier label, so each move takes its best label.
    """
    network = build_network(model.config, model.vocabulary, jax.device_put(model.weights))
    system = network.system
    count, length = len(sentences), len(sentences[0])
    words = clean_words(Spans.of([word for sentence in sentences for word in sentence]))
    slots = featurizer(model.vocabulary).slots(words, np.full(count, length))
    features = slots.features[slots.places].reshape(count, length, -1).swapaxes(0, 1)
    begins = np.broadcast_to(np.arange(length)[:, None] == 0, (length, count))
    score = jax.jit(lambda: network.encode(jnp.asarray(features), jnp.asarray(begins))[0])()

    @jax.jit
    def look(states: Any) -> Any:
        """Return each state's legal moves, and the scores of its moves in every sentence."""
        moves, context = jax.vmap(system.moves)(states), jax.vmap(system.context)(states)

        def of_sentence(row: Any) -> Any:
            firsts = jnp.full(len(context), row * length)
            return score(locator(firsts, length, count), moves, context)

        return moves.legal, jax.vmap(of_sentence, out_axes=1)(jnp.arange(count))

    states = jax.tree.map(lambda array: np.asarray(array)[None], system.init(length, length))
    totals = np.zeros((1, count))
    best = np.full(count, -np.inf)
    while True:
        legal, scores = in_batches(look, states)  # By state, sentence, move and label.
        best = np.maximum(best, totals[~legal.any(1)].max(0, initial=-np.inf))
        rows, moves = np.nonzero(legal)
        if not len(rows):
            return best
        scores = np.where(legal[:, None, :, None], scores, -np.inf)[rows]
        gains = scores[np.arange(len(rows)), :, moves].max(-1)
        gains -= logsumexp(scores, (2, 3)) if network.is_local else 0
        states, totals = _merged(system, rows_of(states, rows), moves, totals[rows] + gains)


def _merged(system: System[Any], before: Any, moves: np.ndarray, totals: np.ndarray) -> Any:
    """Make one move in each state. Return the distinct new states, each with its best totals."""
    states = in_batches(lambda *given: _step(system, *given), before, moves)
    flat = np.column_stack([leaf.reshape(len(moves), -1) for leaf in jax.tree.leaves(states)])
    _, firsts, numbers = np.unique(flat, axis=0, return_index=True, return_inverse=True)
    best = np.full((len(firsts), totals.shape[1]), -np.inf)
    np.maximum.at(best, numbers.ravel(), totals)
    return rows_of(states, firsts), best


_step = jax.jit(lambda system, *given: jax.vmap(system.step)(*given), static_argnums=0)


def beam_trees(model: Model, sentences: Sentences, width: int, **options: Any) -> list[Tree]:
    """Return each sentence's best tree as `parse --beam` finds it, with its score."""
    parser = Parser(model, precision="float32")
    task = parser.task(width, tags="upos", **options)
    task = replace(task, search=replace(task.search, keep_beam=True))
    batches = parser.stream(list(word_chunks(sentences)), task)
    return [trees[0] for batch in batches for trees in ranked_trees_of(batch)]
