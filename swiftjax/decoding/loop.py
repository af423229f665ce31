"""The one flat loop of a decode, in which each lane runs through a row of sentences.

A lane starts its next sentence as soon as one ends, so it never waits for the longest. A state with
more moves than one chunk takes several turns, so nothing in the loop depends on how many there are.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from swiftjax.decoding.scoring import Choices, Scorer, take, where
from swiftjax.errors import SwiftjaxError
from swiftjax.systems.base import NO_WORD, Move, MoveScores, System

RowScorer = Callable[[Choices, Int[Array, " states"]], MoveScores]
"""`Choices.sentence` is each state's row. The array is the column where its sentence starts."""


class Turn(NamedTuple):
    """What a turn did to each state. One that is still being scored makes an illegal move."""

    parent: Int[Array, " states"] | None
    move: Move
    label: Int[Array, " states"]
    ends: Bool[Array, " lanes"]
    score: Float[Array, " states"]


class Searcher(Protocol):
    @property
    def system(self) -> System[Any]: ...
    @property
    def width(self) -> int: ...
    def chunk(self, capacity: int) -> int: ...
    def start(self, lengths: Int[Array, " lanes"], capacity: int) -> Any: ...
    def turn(self, scorer: Scorer, carry: Any) -> tuple[Any, Turn]: ...


class Decoded(NamedTuple):
    """Arcs lie in their dependents' columns, and a tree's score in its sentence's first."""

    heads: Int[Array, "rows width columns"]
    labels: Int[Array, "rows width columns"]
    scores: Float[Array, "rows width time"]


def row_step_limit(system: System[Any], time: int, capacity: int) -> int:
    """Return the most moves in a row, whether it holds many sentences of one word or one long one."""
    return max(time * system.step_limit(1), system.step_limit(capacity))


def decode_rows(
    searcher: Searcher,
    scorer: RowScorer,
    lengths: Int[Array, "rows time"],
    capacity: int,
    unroll: int,
) -> Decoded:
    """`lengths` has each sentence's length at its first column, and 0 elsewhere."""
    if unroll < 1:
        raise ValueError(f"unroll must be at least 1, not {unroll}")
    (rows, time), width, system = lengths.shape, searcher.width, searcher.system
    lanes, places = jnp.arange(rows), jnp.arange(max(time, capacity), dtype=jnp.int32)
    later_starts = jnp.where(lengths > 0, places[:time], time)[:, 1:]
    # A lane that has run out stays in one more column, where it has a sentence of no words.
    following = lax.cummin(jnp.pad(later_starts, ((0, 0), (0, 2)), constant_values=time), 1, True)
    upcoming = jnp.stack(
        [following, jnp.take_along_axis(jnp.pad(lengths, ((0, 0), (0, 1))), following, 1)], axis=-1
    )

    def turn(columns: Array, carry: Any, found: Decoded) -> tuple[Array, Any, Decoded]:
        at = jnp.repeat(columns, width)
        carry, made = searcher.turn(lambda choices: scorer(choices, at.clip(max=time - 1)), carry)
        arcs = found.heads, found.labels
        if made.parent is not None:  # The row's earlier sentences keep their order.
            arcs = jax.tree.map(
                lambda new, old: jnp.where(places >= at[:, None], new, old),
                take(arcs, made.parent),
                arcs,
            )
        is_dependent = (
            places == jnp.where(made.move.is_arc, at + made.move.dependent - 1, -1)[:, None]
        )
        is_scored = places[:time] == jnp.where(jnp.repeat(made.ends, width), at, -1)[:, None]
        found = Decoded(
            jnp.where(is_dependent, made.move.head[:, None], arcs[0]),
            jnp.where(is_dependent, made.label[:, None].astype(jnp.int32), arcs[1]),
            jnp.where(is_scored, made.score[:, None], found.scores),
        )
        column, length = upcoming.at[lanes, columns].get(mode="promise_in_bounds").T
        restarted = column, searcher.start(length, capacity)
        return *where(made.ends, restarted, (columns, carry)), found

    def iterate(loop: tuple[Array, Any]) -> tuple[Array, Any]:
        turns, now = loop
        for _ in range(unroll):
            now = turn(*now)
        return turns + unroll, now

    # Only a faulty system gets this far.
    steps = row_step_limit(system, time, capacity) + 1
    limit = min(steps * -(-system.move_count(capacity) // searcher.chunk(capacity)), 2**30)
    blank = jnp.zeros((rows * width, len(places)), jnp.int32)
    found = Decoded(blank + NO_WORD, blank, jnp.zeros((rows * width, time), jnp.float32))
    first = jnp.zeros(rows, jnp.int32), searcher.start(lengths[:, 0], capacity), found
    _, (_, _, found) = lax.while_loop(
        lambda loop: (loop[0] < limit) & (loop[1][0].min(initial=time) < time),
        iterate,
        (jnp.asarray(0), first),
    )
    return Decoded(*(array.reshape(rows, width, array.shape[-1]) for array in found))


def decode_sentences(
    searcher: Searcher,
    scorer: Scorer,
    lengths: Int[ArrayLike, " sentences"],
    capacity: int,
    unroll: int,
) -> Decoded:
    """Give each sentence a lane of its own.

    Under `jit` nothing can be raised, so there a sentence that is too long gets no arcs and -inf.
    """
    if not any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(lengths)):
        for length in np.asarray(lengths).tolist():
            if not 0 <= length <= capacity:
                raise SwiftjaxError(
                    f"a length of {length} is not from 0 to the capacity, {capacity}"
                )
    given = jnp.asarray(lengths, jnp.int32)[:, None]
    fits = (given >= 0) & (given <= capacity)
    heads, labels, scores = decode_rows(
        searcher, lambda choices, _: scorer(choices), jnp.where(fits, given, 0), capacity, unroll
    )
    scores = jnp.where(fits[:, None], scores, -jnp.inf)
    return Decoded(heads[..., :capacity], labels[..., :capacity], scores)
