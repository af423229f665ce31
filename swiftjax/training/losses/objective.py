"""The loss of a batch: the likelihood of the gold tags and labels, and the losses over moves."""

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from swiftjax.config import Config
from swiftjax.model.dropout import Noise
from swiftjax.model.network import Network
from swiftjax.training.data.batches import Shard
from swiftjax.training.data.spools import PADDING
from swiftjax.training.losses.beam_loss import beam_loss
from swiftjax.training.losses.following_loss import following_loss
from swiftjax.training.losses.lanes import Lanes
from swiftjax.training.losses.static_loss import static_losses, without_labels


def batch_loss(
    config: Config, network: Network, shard: Shard, key: PRNGKeyArray, explore_rate: ArrayLike
) -> Float[Array, ""]:
    """Return the loss summed over the shard's sentences."""
    shard = jax.tree.map(jnp.asarray, shard)
    word_key, move_key = jax.random.split(key)
    score, tag_scores = network.encode(
        shard.features, shard.begins, Noise(word_key, shard.slot_ids)
    )
    word_losses = sum(
        optax.softmax_cross_entropy_with_integer_labels(scores, shard.words.tags[column])
        for column, scores in tag_scores.items()
    )
    is_word = shard.word_ids != PADDING
    if network.labels_last:
        heads = jnp.where(is_word, shard.words.heads, 0)[..., None]
        scores = score.label_words(heads, jnp.asarray(shard.begins))[:, :, 0]
        word_losses += optax.softmax_cross_entropy_with_integer_labels(scores, shard.words.labels)
        shard = without_labels(shard)
    loss = jnp.where(is_word, word_losses, 0).sum()

    lanes = Lanes(network.system, score, shard, move_key)
    if config.objective != "local":
        loss += beam_loss(lanes, config.train_beam, config.objective)
    if shard.candidates is not None:
        loss += config.share_of_local_loss * static_losses(score, shard, move_key).sum()
    elif config.share_of_local_loss:
        rate = explore_rate if config.explore else None
        loss += config.share_of_local_loss * following_loss(lanes, rate)
    return loss
