"""The paper's loss: the log-likelihood of a static oracle's moves.

Its states are known beforehand, so all are scored at once, with no loop.
"""

from typing import Literal

import jax
import jax.numpy as jnp
from jax import lax
from jax.tree_util import Partial
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from swiftjax.model.dropout import Noise
from swiftjax.model.network import FORBIDDEN
from swiftjax.model.scorers import Locate, locator
from swiftjax.training.data.batches import PADDING, Shard
from swiftjax.training.data.examples import Candidates

ANY_LABEL = -1
"""For a word whose gold head is already lost."""


def without_labels(shard: Shard) -> Shard:
    """Give every move label 0, which is the only one that a factored scorer's moves have."""
    words, candidates = shard.words, shard.candidates
    return shard._replace(
        words=words._replace(labels=0 * words.labels),
        candidates=candidates and candidates._replace(label=0 * candidates.label),
    )


def static_losses(
    score: Partial, shard: Shard, key: PRNGKeyArray | None
) -> Float[Array, " candidates"]:
    shard = jax.tree.map(jnp.asarray, shard)
    assert shard.candidates is not None
    noise = None if key is None else Noise(key, shard.candidate_ids[:, None])
    locate = locator(shard.first_slots, *shard.begins.shape)
    return candidate_losses(score, locate, shard.candidates, shard.candidate_ids != PADDING, noise)


def taken_scores(score: Partial, shard: Shard) -> Float[Array, " candidates"]:
    """Return the raw score of each of the oracle's moves, and 0 for the other candidates."""
    candidates = jax.tree.map(jnp.asarray, shard.candidates)
    locate = locator(jnp.asarray(shard.first_slots), *shard.begins.shape)
    scores = score(
        locate, jax.tree.map(lambda array: array[:, None], candidates.moves), candidates.context
    )
    return jnp.where(candidates.is_correct, scores[jnp.arange(len(scores)), 0, candidates.label], 0)


def candidate_losses(
    score: Partial,
    locate: Locate,
    candidates: Candidates,
    is_real: Bool[Array, " candidates"],
    noise: Noise | None,
    oracle: Literal["static", "set", "dynamic"] = "static",
) -> Float[Array, " candidates"]:
    """Return each state's loss at the place of its first candidate, and 0 elsewhere."""
    moves = jax.tree.map(lambda array: array[:, None], candidates.moves)
    scores = score(locate, moves, candidates.context, noise)[:, 0]

    opens_state = candidates.opens_state | ~is_real
    state, count = jnp.cumsum(opens_state) - 1, len(scores)
    peak = jax.ops.segment_max(lax.stop_gradient(scores).max(-1), state, count)
    scores -= peak[state, None]
    total = jax.ops.segment_sum(jnp.exp(scores).sum(-1), state, count)
    labels = jnp.asarray(candidates.label)
    if oracle == "dynamic":
        labels = jnp.where(labels == ANY_LABEL, scores.argmax(-1), labels)
    # The target is the model's own favourite among the correct moves.
    gold = jnp.take_along_axis(scores, labels[:, None], axis=1)[:, 0]
    target = jax.ops.segment_max(jnp.where(candidates.is_correct, gold, FORBIDDEN), state, count)
    if oracle == "set":
        # Here many moves are correct at once, and setting them against each other costs accuracy.
        target = lax.stop_gradient(target)
        shares = jnp.exp(
            jnp.where(candidates.is_correct & is_real, gold - target[state], FORBIDDEN)
        )
        target += jnp.log(jnp.maximum(jax.ops.segment_sum(shares, state, count), 1e-9))
    return jnp.where(opens_state & is_real, jnp.log(total[state]) - target[state], 0)
