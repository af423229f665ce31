"""The loss of a batch: the likelihood of the gold tags and labels, and the losses over moves."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int

from swiftjax.model.dropout import Dice
from swiftjax.model.network import Network
from swiftjax.training.data.batches import Shard
from swiftjax.training.data.spools import PADDING
from swiftjax.training.losses.beam_loss import beam_loss
from swiftjax.training.losses.following_loss import following_loss
from swiftjax.training.losses.lanes import Lanes
from swiftjax.training.losses.static_loss import static_losses, without_labels
from swiftjax.training.numbers import Numbers


class Objective(NamedTuple):
    """The settings of the loss that are compiled into a step."""

    name: str = "local"
    beam: int = 1
    has_free_words: bool = False
    """Whether some words of the training trees have no gold head."""
    unroll: int = 1
    """Steps in a turn of the encoder's loops. An accelerator fuses them, and so launches less."""


def batch_loss(
    objective: Objective, network: Network, shard: Shard, numbers: Numbers, step: ArrayLike
) -> Float[Array, ""]:
    """Return the loss summed over the shard's sentences."""
    shard = jax.tree.map(jnp.asarray, shard)
    keys = jax.random.split(jax.random.fold_in(jax.random.key(numbers.seed), step))
    word_dice, move_dice = (Dice(key, numbers.dropout) for key in keys)
    score, tag_scores = network.encode(
        shard.features, shard.begins, word_dice.noise(shard.slot_ids), objective.unroll
    )
    word_losses = sum(
        _losses(scores, shard.words.tags[column]) for column, scores in tag_scores.items()
    )
    is_word = shard.word_ids != PADDING
    if network.labels_last:
        heads = jnp.where(is_word, shard.words.heads, 0).clip(0)
        labels = shard.words.labels
        scores = score.label_words(heads[..., None], jnp.asarray(shard.begins))[:, :, 0]
        word_losses += jnp.where(labels > 0, _losses(scores, labels), 0)
        shard = without_labels(shard)
    loss = jnp.where(is_word, word_losses, 0).sum()
    lanes = Lanes(network.system, score, shard, move_dice)
    if objective.name != "local":
        loss += beam_loss(lanes, objective.beam, objective.name)
    if numbers.local_weight is None:
        return loss
    if shard.candidates is not None:
        loss += numbers.local_weight * static_losses(score, shard, move_dice).sum()
    if shard.candidates is None or objective.has_free_words:
        rate = numbers.explore_rate
        if rate is not None:  # In the first epoch the model's mistakes are too wild to learn from.
            rate = jnp.where(step >= numbers.first_epoch_steps, rate, 0)
        loss += numbers.local_weight * following_loss(lanes, rate, objective.has_free_words)
    return loss


def _losses(
    scores: Float[Array, "*words choices"], gold: Int[ArrayLike, "*words"]
) -> Float[Array, "*words"]:
    """Return each word's cross-entropy, or 0 where its gold value is unknown."""
    is_known = jnp.asarray(gold) < scores.shape[-1]
    # A mask picks the gold score, since the gradient of a lookup would be a scatter.
    is_gold = jnp.asarray(gold)[..., None] == jnp.arange(scores.shape[-1])
    losses = jax.nn.logsumexp(scores, axis=-1) - jnp.where(is_gold, scores, 0).sum(axis=-1)
    return jnp.where(is_known, losses, 0)
