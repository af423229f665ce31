"""The scorer interface, the masking of illegal moves, and two pytree helpers for the searches."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Int

from swiftjax.systems.base import Move, MoveScores, State, System

# Both are finite, since argmax and softmax misbehave on infinities. A legal move's score is
# held within ±WORST, whatever the scorer says, so it always beats an ILLEGAL one.
WORST = -1e20
ILLEGAL = -1e30


Pytree = TypeVar("Pytree")


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Choices:
    """A scorer's input: a batch of parser states, and some moves of each to score.

    The numbers of states and of moves both vary between calls.
    """

    sentence: Int[Array, " states"]
    """The sentence that each state belongs to, as an index into `lengths`."""
    state: State
    context: Int[Array, "states context"]
    """The words that `System.context` gives for each state."""
    moves: Move
    """Arrays of shape [states, moves]."""


Scorer = Callable[[Choices], MoveScores]
"""A function that scores each move of each state with each label."""
Indices = Int[Array, "states moves"]


def score_moves(
    system: System[Any], scorer: Scorer, states: State, indices: Indices, width: int
) -> MoveScores:
    """Score the moves numbered `indices` in each state, giving ILLEGAL to the illegal ones.

    Each sentence has `width` consecutive states. A move that builds no arc is legal only with label
    0.
    """
    moves = jax.vmap(system.moves)(states, indices)
    context = jax.vmap(system.context)(states)
    scores = scorer(Choices(jnp.arange(indices.shape[0]) // width, states, context, moves))
    if scores.shape[:-1] != indices.shape:
        raise ValueError(
            f"the scorer gave the shape {scores.shape}, not {indices.shape} + (labels,)"
        )
    scores = scores.astype(jnp.float32)
    labels_allowed = jnp.where(moves.is_arc, scores.shape[-1], moves.legal)
    allowed = jnp.arange(scores.shape[-1]) < labels_allowed[..., None]
    return jnp.where(
        allowed, jnp.where(scores > WORST, jnp.minimum(scores, -WORST), WORST), ILLEGAL
    )


def take(tree: Pytree, rows: Int[Array, " rows"]) -> Pytree:
    """Gather these rows from every array of a pytree. They must be in bounds and not negative."""
    return jax.tree.map(
        lambda array: array.at[rows].get(mode="promise_in_bounds", wrap_negative_indices=False),
        tree,
    )


def where(condition: Bool[Array, " lanes"], if_true: Pytree, if_false: Pytree) -> Pytree:
    """Select between two pytrees, lane by lane.

    An array's first axis may have several consecutive entries for each lane, as a beam's does.
    """

    (lanes,) = condition.shape  # Not `len`, which fails on a size that `jax.export` leaves open.

    def choose(a: Array, b: Array) -> Array:
        rows = jnp.repeat(condition, b.shape[0] // lanes if lanes != 0 else 0)
        return jnp.where(jnp.expand_dims(rows, range(1, b.ndim)), a, b)

    return jax.tree.map(choose, if_true, if_false)
