"""Greedy decoding: take the best labelled move in each state."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int

from swiftjax.decoding.loop import Scorer, Scoring, repeat
from swiftjax.systems.base import MoveScores, State, System


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Trees:
    """One entry per word. Heads count from 1, 0 is ROOT, and places past the end hold -1."""

    heads: Int[Array, "sentences capacity"]
    labels: Int[Array, "sentences capacity"]


_Best = tuple[Float[Array, " states"], Int[Array, " states"], Float[Array, "states labels"]]
"""The best move so far: its score, its index, and the scores of its labels."""


def greedy(
    system: System[Any],
    scorer: Scorer,
    lengths: Int[ArrayLike, " sentences"],
    capacity: int,
    *,
    unroll: int = 1,
) -> Trees:
    """Parse sentences of up to `capacity` words. Ties go to the lower move, then the lower label.

    `unroll` is the number of moves in each iteration of the loop. It changes only the speed.
    """
    scoring = Scoring(system, scorer, width=1)

    def step(states: State) -> State:
        _, index, label_scores = scoring.fold(states, _best_move, _better)
        return jax.vmap(system.step)(states, index, label_scores.argmax(-1))

    def is_done(states: State) -> Array:
        return jax.vmap(system.is_final)(states).all()

    states = repeat(
        step, is_done, scoring.start(lengths, capacity), system.step_limit(capacity), unroll
    )
    return Trees(states.heads[:, 1:-1], states.labels[:, 1:-1])


def _best_move(scores: MoveScores, first: Int[Array, " states"]) -> _Best:
    # A plain maximum vectorises and argmax does not, so only the winner's labels get an argmax.
    by_move = scores.max(-1)
    winner = by_move.argmax(-1)
    labels = jnp.take_along_axis(scores, winner[..., None, None], axis=-2, mode="promise_in_bounds")
    return by_move.max(-1), first + winner, labels[..., 0, :]


def _better(old: _Best, new: _Best) -> _Best:
    wins = new[0] > old[0]
    return (
        jnp.where(wins, new[0], old[0]),
        jnp.where(wins, new[1], old[1]),
        jnp.where(wins[..., None], new[2], old[2]),
    )
