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
from swiftjax.training.batches import PADDING, Shard
from swiftjax.training.data import Options

ANY_LABEL = -1
"""For a word whose gold head is already lost."""


def static_losses(
    score: Partial, shard: Shard, key: PRNGKeyArray | None
) -> Float[Array, " options"]:
    shard = jax.tree.map(jnp.asarray, shard)
    assert shard.options is not None
    noise = None if key is None else Noise(key, shard.option_ids[:, None])
    locate = locator(shard.first_slots, *shard.begins.shape)
    return option_losses(score, locate, shard.options, shard.option_ids != PADDING, noise)


def taken_scores(score: Partial, shard: Shard) -> Float[Array, " options"]:
    """Return the raw score of each of the oracle's moves, and 0 for the other options."""
    options = jax.tree.map(jnp.asarray, shard.options)
    locate = locator(jnp.asarray(shard.first_slots), *shard.begins.shape)
    scores = score(
        locate, jax.tree.map(lambda array: array[:, None], options.moves), options.context
    )
    return jnp.where(options.is_correct, scores[jnp.arange(len(scores)), 0, options.label], 0)


def option_losses(
    score: Partial,
    locate: Locate,
    options: Options,
    is_real: Bool[Array, " options"],
    noise: Noise | None,
    oracle: Literal["static", "set", "dynamic"] = "static",
) -> Float[Array, " options"]:
    """Return each state's loss at the place of its first option, and 0 elsewhere."""
    moves = jax.tree.map(lambda array: array[:, None], options.moves)
    scores = score(locate, moves, options.context, noise)[:, 0]

    opens_state = options.opens_state | ~is_real
    state, count = jnp.cumsum(opens_state) - 1, len(scores)
    peak = jax.ops.segment_max(lax.stop_gradient(scores).max(-1), state, count)
    scores -= peak[state, None]
    total = jax.ops.segment_sum(jnp.exp(scores).sum(-1), state, count)
    labels = jnp.asarray(options.label)
    if oracle == "dynamic":
        labels = jnp.where(labels == ANY_LABEL, scores.argmax(-1), labels)
    # The target is the model's own favourite among the correct moves.
    gold = jnp.take_along_axis(scores, labels[:, None], axis=1)[:, 0]
    target = jax.ops.segment_max(jnp.where(options.is_correct, gold, FORBIDDEN), state, count)
    if oracle == "set":
        # Here many moves are correct at once, and setting them against each other costs accuracy.
        target = lax.stop_gradient(target)
        shares = jnp.exp(jnp.where(options.is_correct & is_real, gold - target[state], FORBIDDEN))
        target += jnp.log(jnp.maximum(jax.ops.segment_sum(shares, state, count), 1e-9))
    return jnp.where(opens_state & is_real, jnp.log(total[state]) - target[state], 0)
