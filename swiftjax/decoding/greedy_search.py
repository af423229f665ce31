"""Greedy decoding: take the best labelled move in each state."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int

from swiftjax.decoding.exporting import exportable
from swiftjax.decoding.loop import Turn, decode_sentences
from swiftjax.decoding.scoring import Scorer, score_moves, where
from swiftjax.systems.base import State, System


@exportable
@dataclass(frozen=True)
class Trees:
    """The head and the label number of each word of each sentence.

    Heads count from 1 and 0 is ROOT. Past a sentence's end the heads are -1.
    """

    heads: Int[Array, "sentences capacity"]
    labels: Int[Array, "sentences capacity"]


def greedy(
    system: System[Any],
    scorer: Scorer,
    lengths: Int[ArrayLike, " sentences"],
    capacity: int,
    *,
    unroll: int = 1,
) -> Trees:
    """Parse sentences of up to `capacity` words, taking the best labelled move in each state.

    Ties go to the lower move, then the lower label.

    `unroll` is the number of moves in each iteration of the loop. It changes only the speed.
    """
    found = decode_sentences(GreedySearch(system), scorer, lengths, capacity, unroll)
    return Trees(found.heads[:, 0], found.labels[:, 0])


class _Best(NamedTuple):
    """The best labelled move so far in each lane's current state."""

    score: Float[Array, " lanes"]
    move: Int[Array, " lanes"]
    label: Int[Array, " lanes"]
    scored: Int[Array, " lanes"]
    """How many of the state's moves have been scored."""


@dataclass(frozen=True)
class GreedySearch:
    """Greedy search as a `Searcher` for the decode loop."""

    system: System[Any]
    width = 1

    def chunk(self, capacity: int) -> int:
        return self.system.moves_at_once(capacity)

    def start(self, lengths: Int[Array, " lanes"], capacity: int) -> tuple[State, _Best]:
        states = jax.vmap(lambda length: self.system.init(length, capacity))(lengths)
        return states, _unscored(lengths.shape[0])

    def turn(self, scorer: Scorer, carry: tuple[State, _Best]) -> tuple[tuple[State, _Best], Turn]:
        """Score one more chunk of moves, and move in the lanes that have then scored them all."""
        system = self.system
        states, best = carry
        size = self.chunk(states.capacity)
        first = best.scored
        scores = score_moves(system, scorer, states, first[:, None] + jnp.arange(size), width=1)
        # A plain maximum vectorises and argmax does not, so only the winner's labels get an argmax.
        by_move = scores.max(-1)
        winner = by_move.argmax(-1).astype(jnp.int32)
        labels = jnp.take_along_axis(scores, winner[:, None, None], 1, mode="promise_in_bounds")
        new = _Best(
            by_move.max(-1), first + winner, labels[:, 0].argmax(-1).astype(jnp.int32), first
        )
        best = where(new.score > best.score, new, best)._replace(scored=first + size)

        is_settled = best.scored >= jax.vmap(system.move_bound)(states)
        index = jnp.where(is_settled, best.move, -1)
        move = jax.vmap(system.checked_move)(states, index)
        states = jax.vmap(system.step)(states, index, best.label)
        ends = jax.vmap(system.is_final)(states) | (is_settled & ~move.legal)
        carry = states, where(is_settled, _unscored(index.shape[0]), best)
        return carry, Turn(None, move, best.label, ends, best.score)


def _unscored(lanes: int) -> _Best:
    """Return the `_Best` of states in which no move has been scored yet."""
    zeros = jnp.zeros(lanes, jnp.int32)
    return _Best(jnp.full(lanes, -jnp.inf, jnp.float32), zeros, zeros, zeros)
