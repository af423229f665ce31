"""The paper's objective: the log-likelihood of the oracle's moves and of the gold tags.

A static oracle's states are known beforehand, so all are scored at once, with no loop.
"""

import jax
import jax.numpy as jnp
import optax
from jax import lax
from jaxtyping import Array, Float, PRNGKeyArray

from swiftjax.model.dropout import Noise
from swiftjax.model.network import FORBIDDEN, Network
from swiftjax.model.scorers import Tables, locator
from swiftjax.training.batches import PADDING, Shard


def local_loss(network: Network, shard: Shard, key: PRNGKeyArray | None) -> Float[Array, ""]:
    """Return the loss summed over the shard's sentences. Without a key there is no dropout."""
    word_noise = option_noise = None
    shard = jax.tree.map(jnp.asarray, shard)
    if key is not None:
        word_key, option_key = jax.random.split(key)
        word_noise, option_noise = (
            Noise(word_key, shard.word_ids),
            Noise(option_key, shard.option_ids[:, None]),
        )

    tables, tag_scores = network.encode(shard.words.features, shard.begins, word_noise)
    tag_losses = sum(
        optax.softmax_cross_entropy_with_integer_labels(scores, shard.words.tags[column])
        for column, scores in tag_scores.items()
    )

    tag_loss = jnp.where(shard.word_ids != PADDING, tag_losses, 0).sum()
    return tag_loss + move_losses(network, tables, shard, option_noise).sum()


def move_losses(
    network: Network, tables: Tables, shard: Shard, noise: Noise | None
) -> Float[Array, " options"]:
    """Return each state's loss at the place of its first option, and 0 elsewhere."""
    shard = jax.tree.map(jnp.asarray, shard)
    options, is_real = shard.options, shard.option_ids != PADDING
    moves = jax.tree.map(lambda array: array[:, None], options.moves)
    locate = locator(shard.first_slots, *shard.begins.shape)
    scores = network.score(tables, locate, moves, options.context, noise)[:, 0]

    opens_state = options.opens_state | ~is_real
    state, count = jnp.cumsum(opens_state) - 1, len(scores)
    peak = jax.ops.segment_max(lax.stop_gradient(scores).max(-1), state, count)
    scores -= peak[state, None]
    total = jax.ops.segment_sum(jnp.exp(scores).sum(-1), state, count)
    # Where several moves are correct, the model's own favourite among them is the target.
    gold = jnp.take_along_axis(scores, options.label[:, None], axis=1)[:, 0]
    target = jax.ops.segment_max(jnp.where(options.is_correct, gold, FORBIDDEN), state, count)
    return jnp.where(opens_state & is_real, jnp.log(total[state]) - target[state], 0)
