"""Parse a training batch on the device, with one lane to a row.

A lane takes its row's sentences one after another, so every lane has about the same work. The search
has no gradient. It records what it met, and a loss then scores that again, outside the loop.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Int

from swiftjax.decoding.loop import row_step_limit
from swiftjax.decoding.scoring import Choices, Scorer, where
from swiftjax.model.dropout import Dice, Noise
from swiftjax.model.network import BatchScorer
from swiftjax.model.scorers import Locate, locator
from swiftjax.systems.base import Move, MoveScores, System
from swiftjax.training.data.batches import Shard
from swiftjax.training.data.spools import PADDING
from swiftjax.training.losses.static_loss import ANY_LABEL

_MOST_STEPS = 8
"""The most steps for each slot. All are recorded, so a quadratic limit would fill the memory."""

Carry = TypeVar("Carry")
Recorded = TypeVar("Recorded")
Columns = Int[Array, " rows"]
"""Where each lane's present sentence starts."""


class Gold(NamedTuple):
    """The gold heads and labels of each lane's present sentence."""

    heads: Int[Array, "lanes time"]
    labels: Int[Array, "lanes time"]

    def labels_of(self, moves: Move) -> Int[Array, "lanes moves"]:
        """Return the right label for each move: 0 if it is no arc, and ANY_LABEL if no gold one."""
        words = jnp.maximum(moves.dependent - 1, 0)
        heads, labels = (jnp.take_along_axis(array, words, axis=1) for array in self)
        is_known = (heads == moves.head) & (labels > 0)
        return jnp.where(moves.is_arc, jnp.where(is_known, labels, ANY_LABEL), 0)


@dataclass(frozen=True)
class Lanes:
    """A shard's rows, each of which parses its sentences one after another."""

    system: System[Any]
    score: BatchScorer
    shard: Shard
    dice: Dice

    @property
    def time(self) -> int:
        return self.shard.begins.shape[0]

    @property
    def rows(self) -> Int[Array, " rows"]:
        return jnp.arange(self.shard.begins.shape[1])

    def lengths(self, columns: Columns) -> Int[Array, " rows"]:
        """Return the length of each lane's present sentence, or 0 if it has run out of sentences."""
        is_word = (columns < self.time) & (self.shard.word_ids[columns, self.rows] != PADDING)
        return jnp.where(is_word, self.shard.words.sentence_lengths[columns, self.rows], 0)

    def gold(self, columns: Columns) -> Gold:
        places = columns[:, None] + jnp.arange(self.time), self.rows[:, None]
        return Gold(
            *(jnp.asarray(a)[places] for a in (self.shard.words.heads, self.shard.words.labels))
        )

    def locate(self, rows: Int[Array, "*states"], columns: Int[Array, "*states"]) -> Locate:
        """Return what finds a word's slot, for the sentences that start at these places."""
        first_slots = rows * self.time + jnp.minimum(columns, self.time - 1)
        return locator(first_slots, *self.shard.begins.shape)

    def scorer(self, columns: Columns) -> Scorer:
        """Return a scorer of moves in the lanes' present sentences, with no gradient."""
        score = lax.stop_gradient(self.score)

        def scorer(choices: Choices) -> MoveScores:
            locate = self.locate(choices.sentence, columns[choices.sentence])
            return score(locate, choices.moves, choices.context)

        return scorer

    def identities(self, rows: Int[Array, "*items"], numbers: Int[Array, "*items"]) -> Array:
        """Return keys for numbered things in rows, which are the same on any number of devices."""
        return jnp.asarray(self.shard.word_ids)[0, rows] * 1_000_003 + numbers

    def noise(self, rows: Int[Array, " n"], numbers: Int[Array, " n"]) -> Noise:
        """Return the source of dropout masks for numbered things in rows."""
        return self.dice.noise(self.identities(rows, numbers)[:, None])

    def run(
        self,
        start: Callable[[Int[Array, " rows"]], Carry],
        step: Callable[[Carry, Columns, Array], tuple[Carry, Bool[Array, " rows"], Recorded]],
    ) -> tuple[Int[Array, "steps rows"], Bool[Array, "steps rows"], Recorded]:
        """Step until the sentences run out. Return each step's columns, its ends and its record.

        `start` takes lengths. `step` also takes its own number, and says which sentences it ends.
        """
        limit = min(row_step_limit(self.system, self.time, self.time), _MOST_STEPS * self.time)

        def advance(number: Array, columns: Columns, carry: Carry) -> tuple[Any, ...]:
            carry, ends, record = step(carry, columns, number)
            ends &= self.lengths(columns) > 0
            after = columns + ends * self.shard.words.sentence_widths[columns, self.rows]
            carry = where(ends, start(self.lengths(after)), carry)
            return (number + 1, after, carry), (columns, ends, record)

        def iterate(loop: tuple[Any, Any]) -> tuple[Any, Any]:
            (number, columns, carry), records = loop
            after, record = advance(number, columns, carry)
            records = jax.tree.map(lambda kept, entry: kept.at[number].set(entry), records, record)
            return after, records

        def has_work(loop: tuple[Any, Any]) -> Array:
            number, columns, _ = loop[0]
            return (number < limit) & self.lengths(columns).any()

        columns = jnp.zeros_like(self.rows)
        first = (jnp.asarray(0), columns, start(self.lengths(columns)))
        blank = jax.tree.map(
            lambda entry: jnp.zeros((limit, *entry.shape), entry.dtype),
            jax.eval_shape(advance, *first)[1],
        )
        return lax.while_loop(has_work, iterate, (first, blank))[1]
