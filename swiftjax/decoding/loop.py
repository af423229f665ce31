"""The single `lax.while_loop` in which greedy and beam search decode a batch.

- A row is one line of a batch. It holds one or more sentences end to end, one word per column. The
  axis `time` runs over its columns.
- A lane is the search that works through one row. It has `width` parser states: one for greedy
  search, and one per hypothesis for a beam. The axis `states` runs over those of all lanes.
- A chunk is the fixed number of a state's moves that are scored in one call.
- A turn scores one chunk for every state, and makes a move in the lanes that have then scored all
  their legal moves.

A lane starts its next sentence as soon as one ends, so it never waits for the batch's longest. A
state with more moves than one chunk takes several turns, so there is no inner loop, and no shape
depends on how many moves are legal.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from swiftjax.decoding.scoring import Choices, Scorer, take, where
from swiftjax.errors import SwiftjaxError
from swiftjax.model.varying import as_carry
from swiftjax.systems.base import NO_WORD, Move, MoveScores, System

RowScorer = Callable[[Choices, Int[Array, " states"]], MoveScores]
"""A scorer for rows of several sentences.

`Choices.sentence` is each state's row. The second argument is the column where its sentence starts.
"""


class Turn(NamedTuple):
    """What one turn did to each state. A state that is still being scored has an illegal move."""

    parent: Int[Array, " states"] | None
    """The index of the state that this one extends, or None if each extends itself."""
    move: Move
    label: Int[Array, " states"]
    ends: Bool[Array, " lanes"]
    """Whether the lane has finished its sentence."""
    score: Float[Array, " states"]
    """The score to record if the sentence ends here."""


class Searcher(Protocol):
    """A search strategy that the loop can run: `GreedySearch` or `BeamSearch`."""

    @property
    def system(self) -> System[Any]: ...
    @property
    def width(self) -> int:
        """The number of parser states in each lane."""

    def chunk(self, capacity: int) -> int:
        """Return how many of a state's moves one turn scores."""

    def start(self, lengths: Int[Array, " lanes"], capacity: int) -> Any:
        """Return the loop's carry for lanes that begin sentences of these lengths."""

    def turn(self, scorer: Scorer, carry: Any) -> tuple[Any, Turn]:
        """Score one chunk, move where that is possible, and return the new carry and the moves."""


class Decoded(NamedTuple):
    """The `width` trees found for every sentence, laid out in the sentences' rows.

    A word's head and label are in its own column, and heads count from 1 within the sentence. A
    tree's score is in its sentence's first column.
    """

    heads: Int[Array, "rows width columns"]
    labels: Int[Array, "rows width columns"]
    scores: Float[Array, "rows width time"]


def row_step_limit(system: System[Any], time: int, capacity: int) -> int:
    """Return the most moves that a row of `time` columns can take.

    The worst row holds either one-word sentences only, or one sentence of `capacity` words.
    """
    return max(time * system.step_limit(1), system.step_limit(capacity))


def decode_rows(
    searcher: Searcher,
    scorer: RowScorer,
    lengths: Int[Array, "rows time"],
    capacity: int,
    unroll: int,
) -> Decoded:
    """Decode every sentence of every row, with `unroll` turns in each iteration of the loop.

    `lengths` has each sentence's length at its first column, and 0 elsewhere.
    """
    if unroll < 1:
        raise ValueError(f"unroll must be at least 1, not {unroll}")
    rows, time = lengths.shape
    width, system = searcher.width, searcher.system
    lanes = jnp.arange(rows)
    places = jnp.arange(max(time, capacity), dtype=jnp.int32)
    # `upcoming` has, for each column, the first column and the length of the row's next sentence.
    later_starts = jnp.where(lengths > 0, places[:time], time)[:, 1:]
    # A lane that has run out stays in one more column, where it has a sentence of no words.
    following = lax.cummin(jnp.pad(later_starts, ((0, 0), (0, 2)), constant_values=time), 1, True)
    upcoming = jnp.stack(
        [following, jnp.take_along_axis(jnp.pad(lengths, ((0, 0), (0, 1))), following, 1)], axis=-1
    )

    def turn(columns: Array, carry: Any, found: Decoded) -> tuple[Array, Any, Decoded]:
        """Take a turn, record its arcs, and start the next sentence in the lanes that ended one.

        `columns` has the first column of each lane's current sentence.
        """
        starts = jnp.repeat(columns, width)
        carry, made = searcher.turn(
            lambda choices: scorer(choices, starts.clip(max=time - 1)), carry
        )
        arcs = found.heads, found.labels
        if made.parent is not None:  # The row's earlier sentences keep their order.
            arcs = jax.tree.map(
                lambda new, old: jnp.where(places >= starts[:, None], new, old),
                take(arcs, made.parent),
                arcs,
            )
        is_dependent = (
            places == jnp.where(made.move.is_arc, starts + made.move.dependent - 1, -1)[:, None]
        )
        is_scored = places[:time] == jnp.where(jnp.repeat(made.ends, width), starts, -1)[:, None]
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

    def is_unfinished(loop: tuple[Array, Any]) -> Bool[Array, ""]:
        turns, (columns, _, _) = loop
        return (turns < limit) & (columns.min(initial=time) < time)

    # Only a faulty system reaches this limit on turns, which keeps it from looping for ever.
    steps = row_step_limit(system, time, capacity) + 1
    turns_per_step = math.ceil(system.move_count(capacity) / searcher.chunk(capacity))
    limit = min(steps * turns_per_step, 2**30)
    blank = jnp.zeros((rows * width, len(places)), jnp.int32)
    found = Decoded(blank + NO_WORD, blank, jnp.zeros((rows * width, time), jnp.float32))
    first = jnp.zeros(rows, jnp.int32), searcher.start(lengths[:, 0], capacity), found
    loop = as_carry((jnp.asarray(0), first), iterate)
    _, (_, _, found) = lax.while_loop(is_unfinished, iterate, loop)
    return Decoded(*(array.reshape(rows, width, array.shape[-1]) for array in found))


def decode_sentences(
    searcher: Searcher,
    scorer: Scorer,
    lengths: Int[ArrayLike, " sentences"],
    capacity: int,
    unroll: int,
) -> Decoded:
    """Decode a batch that has one sentence in each row.

    A length outside 0 to `capacity` raises SwiftjaxError. Under `jit` nothing can be raised, so
    such a sentence gets no arcs and the score -inf.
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
