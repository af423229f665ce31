"""What both decoders share: the outer loop, and scoring a state's moves a chunk at a time."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Float, Int

from swiftjax.systems.base import Move, State, System

# Both are finite, since argmax and softmax misbehave on infinities. A legal move never scores
# below WORST, whatever the scorer says, so it always beats an ILLEGAL one.
WORST = -1e20
ILLEGAL = -1e30

MOVES_PER_CHUNK = 4

Carry = TypeVar("Carry")


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Choices:
    """What a scorer is asked about. Every array starts with the axes [sentences, hypotheses]."""

    state: State
    context: Int[Array, "sentences hypotheses context"]
    moves: Move
    """Some of each state's moves, along a third axis."""


Scores = Float[Array, "sentences hypotheses moves labels"]
Scorer = Callable[[Choices], Scores]


def each_state(function: Callable[..., Any]) -> Callable[..., Any]:
    """Map a function of one state over sentences and hypotheses."""
    return jax.vmap(jax.vmap(function))


def start(
    system: System[Any], lengths: Int[ArrayLike, " sentences"], capacity: int, width: int
) -> State:
    lengths = jnp.repeat(jnp.asarray(lengths)[:, None], width, axis=1)
    return each_state(lambda length: system.init(length, capacity))(lengths)


def score(
    system: System[Any],
    scorer: Scorer,
    states: State,
    indices: Int[Array, "sentences hypotheses moves"],
) -> Scores:
    """Score the given moves. One that builds no arc has only label 0."""
    moves = each_state(system.moves)(states, indices)
    scores = scorer(Choices(states, each_state(system.context)(states), moves))
    if scores.shape[:-1] != indices.shape:
        raise ValueError(
            f"the scorer gave the shape {scores.shape}, not {indices.shape} + (labels,)"
        )
    scores = scores.astype(jnp.float32)
    labels_allowed = jnp.where(moves.is_arc, scores.shape[-1], moves.legal)
    allowed = jnp.arange(scores.shape[-1]) < labels_allowed[..., None]
    return jnp.where(allowed, jnp.where(scores > WORST, scores, WORST), ILLEGAL)


def fold_chunks(
    system: System[Any],
    scorer: Scorer,
    states: State,
    summarize: Callable[[Scores, Int[Array, ""]], Carry],
    merge: Callable[[Carry, Carry], Carry],
) -> Carry:
    """Summarize the scores of each chunk of moves, given its first index, and merge in order.

    Arc-swift has a move for every word but about three legal ones. So the inner loop stops at the
    last legal move in the batch, which keeps decoding linear in practice.
    """
    count = system.move_count(states.capacity)
    size = min(count, MOVES_PER_CHUNK)

    def chunk(first: Int[Array, ""]) -> Carry:
        indices = jnp.broadcast_to(first + jnp.arange(size), (*states.length.shape, size))
        return summarize(score(system, scorer, states, indices), first)

    summary = chunk(jnp.asarray(0))
    if count == size:
        return summary
    bounds = jnp.where(
        each_state(system.is_final)(states), 0, each_state(system.move_bound)(states)
    )
    chunks = (bounds.max(initial=0) + size - 1) // size
    return lax.fori_loop(1, chunks, lambda n, so_far: merge(so_far, chunk(n * size)), summary)


def repeat(
    step: Callable[[Carry], Carry],
    is_done: Callable[[Carry], Array],
    carry: Carry,
    limit: int,
    unroll: int,
) -> Carry:
    """Step until done, `unroll` steps to an iteration. A step must leave a finished search alone."""
    if unroll < 1:
        raise ValueError(f"unroll must be at least 1, not {unroll}")

    def iterate(loop: tuple[Array, Carry]) -> tuple[Array, Carry]:
        steps, carry = loop
        for _ in range(unroll):
            carry = step(carry)
        return steps + unroll, carry

    return lax.while_loop(
        lambda loop: (loop[0] < limit) & ~is_done(loop[1]), iterate, (jnp.asarray(0), carry)
    )[1]
