"""The paper's loss: the log-likelihood of a static oracle's moves.

Its states are known beforehand, so all are scored at once, with no loop.
"""

from typing import Literal

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from swiftjax.model.dropout import Dice
from swiftjax.model.network import FORBIDDEN, BatchScorer
from swiftjax.model.scorers import locator
from swiftjax.training.data.batches import Shard
from swiftjax.training.data.examples import Candidates
from swiftjax.training.data.spools import PADDING

Oracle = Literal["static", "set", "dynamic"]
ANY_LABEL = -1
"""The target for an arc whose label is not given, or that is not known to be a gold arc."""


def without_labels(shard: Shard) -> Shard:
    """Give every move label 0, which is the only one that a factored scorer's moves have."""
    return shard._replace(words=shard.words._replace(labels=0 * shard.words.labels))


def static_losses(
    score: BatchScorer, shard: Shard, dice: Dice | None, log_softmax: bool = True
) -> Float[Array, " candidates"]:
    """Return the loss of each state on the oracle's paths, at the place of one of its candidates.

    Without `log_softmax`, that is the negated raw score of the oracle's move, as in a beam.
    """
    shard = jax.tree.map(jnp.asarray, shard)
    candidates = jax.tree.map(jnp.asarray, shard.candidates)
    noise = None if dice is None else dice.noise(shard.candidate_ids[:, None])
    locate = locator(shard.first_slots, *shard.begins.shape)
    scores = score.singly(locate, candidates.moves, candidates.context, noise)
    dependents = shard.first_slots + jnp.maximum(candidates.moves.dependent - 1, 0)
    labels = jnp.where(candidates.moves.is_arc, shard.words.labels.T.ravel()[dependents], 0)
    if not log_softmax:
        return -jnp.where(candidates.is_correct, scores[jnp.arange(len(scores)), labels], 0)
    labels = jnp.where(candidates.moves.is_arc & (labels == 0), ANY_LABEL, labels)
    return candidate_losses(scores, candidates, labels, shard.candidate_ids != PADDING)


def candidate_losses(
    scores: Float[Array, "candidates labels"],
    candidates: Candidates,
    labels: Int[Array, " candidates"],
    is_real: Bool[Array, " candidates"],
    oracle: Oracle = "static",
) -> Float[Array, " candidates"]:
    """Return each state's loss at the place of its first candidate, and 0 elsewhere."""
    opens_state = candidates.opens_state | ~is_real
    state = jnp.cumsum(opens_state) - 1
    count = len(scores)
    peak = jax.ops.segment_max(lax.stop_gradient(scores).max(-1), state, count)
    scores -= peak[state, None]
    by_move = jnp.exp(scores).sum(-1)
    total = jax.ops.segment_sum(by_move, state, count)
    gold = jnp.take_along_axis(scores, labels.clip(0)[:, None], axis=1)[:, 0]
    if scores.shape[-1] > 1:
        any_label = scores.max(-1) if oracle == "dynamic" else jnp.log(by_move + 1e-30)
        gold = jnp.where(labels == ANY_LABEL, any_label, gold)
    # The target is the model's own favourite among the correct moves.
    target = jax.ops.segment_max(jnp.where(candidates.is_correct, gold, FORBIDDEN), state, count)
    if oracle == "set":
        # Here many moves are correct at once, and setting them against each other costs accuracy.
        target = lax.stop_gradient(target)
        shares = jnp.exp(
            jnp.where(candidates.is_correct & is_real, gold - target[state], FORBIDDEN)
        )
        target += jnp.log(jnp.maximum(jax.ops.segment_sum(shares, state, count), 1e-9))
    return jnp.where(opens_state & is_real, jnp.log(total[state]) - target[state], 0)
