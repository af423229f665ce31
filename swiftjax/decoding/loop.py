"""What both decoders share: the outer loop, and scoring a state's moves a chunk at a time."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Int

from swiftjax.systems.base import Move, MoveScores, State, System

# Both are finite, since argmax and softmax misbehave on infinities. A legal move's score is
# held within ±WORST, whatever the scorer says, so it always beats an ILLEGAL one.
WORST = -1e20
ILLEGAL = -1e30

_STATES_PER_DEEP_STATE = 4

Pytree = TypeVar("Pytree")


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Choices:
    """What a scorer is asked about: some moves of some states. Both numbers vary between calls."""

    sentence: Int[Array, " states"]
    """The sentence that each state belongs to, as an index into `lengths`."""
    state: State
    context: Int[Array, "states context"]
    moves: Move
    """Arrays of shape [states, moves]."""


Scorer = Callable[[Choices], MoveScores]


@dataclass(frozen=True)
class Scoring:
    """A system with its scorer, for a batch of states that holds `width` of each sentence."""

    system: System[Any]
    scorer: Scorer
    width: int

    def start(self, lengths: Int[ArrayLike, " sentences"], capacity: int) -> State:
        lengths = jnp.repeat(jnp.asarray(lengths), self.width)
        return jax.vmap(lambda length: self.system.init(length, capacity))(lengths)

    def score(
        self, states: State, rows: Int[Array, " states"], indices: Int[Array, "states moves"]
    ) -> MoveScores:
        """Score moves of the states from these rows. A move that builds no arc has only label 0."""
        moves, context = (
            jax.vmap(self.system.moves)(states, indices),
            jax.vmap(self.system.context)(states),
        )
        scores = self.scorer(Choices(rows // self.width, states, context, moves))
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

    def fold(
        self,
        states: State,
        summarize: Callable[[MoveScores, Int[Array, " states"]], Pytree],
        merge: Callable[[Pytree, Pytree], Pytree],
    ) -> Pytree:
        """Summarize the scores of each chunk of moves, given its first index, and merge in order.

        Arc-swift has a move for every word, but about three legal ones. So every state gets one
        chunk, and an inner loop gives more to the few that need them, the deepest first.
        """
        count, every_row = self.system.move_count(states.capacity), jnp.arange(len(states.length))
        size = self.system.moves_at_once(states.capacity)

        def chunk(some: State, rows: Array, first: Array) -> Pytree:
            return summarize(self.score(some, rows, first[:, None] + jnp.arange(size)), first)

        summary = chunk(states, every_row, jnp.zeros_like(every_row))
        if count == size:
            return summary
        bounds = jnp.where(
            jax.vmap(self.system.is_final)(states), 0, jax.vmap(self.system.move_bound)(states)
        )

        def deepen(loop: tuple[Array, Pytree]) -> tuple[Array, Pytree]:
            scored, summary = loop
            _, rows = lax.top_k(
                (bounds - scored).astype(jnp.float32), -(-len(scored) // _STATES_PER_DEEP_STATE)
            )
            merged = merge(take(summary, rows), chunk(take(states, rows), rows, scored[rows]))
            return jax.tree.map(
                lambda old, new: old.at[rows].set(new, unique_indices=True),
                loop,
                (scored[rows] + size, merged),
            )

        return lax.while_loop(
            lambda loop: (loop[0] < bounds).any(), deepen, (jnp.full_like(every_row, size), summary)
        )[1]


def take(tree: Pytree, rows: Int[Array, " rows"]) -> Pytree:
    return jax.tree.map(
        lambda array: array.at[rows].get(mode="promise_in_bounds", wrap_negative_indices=False),
        tree,
    )


def repeat(
    step: Callable[[Pytree], Pytree],
    is_done: Callable[[Pytree], Array],
    carry: Pytree,
    limit: int,
    unroll: int,
) -> Pytree:
    """Step until done, `unroll` steps to an iteration. A step must leave a finished search alone."""
    if unroll < 1:
        raise ValueError(f"unroll must be at least 1, not {unroll}")

    def iterate(loop: tuple[Array, Pytree]) -> tuple[Array, Pytree]:
        steps, carry = loop
        for _ in range(unroll):
            carry = step(carry)
        return steps + unroll, carry

    return lax.while_loop(
        lambda loop: (loop[0] < limit) & ~is_done(loop[1]), iterate, (jnp.asarray(0), carry)
    )[1]
