"""Train only the embedding rows that a batch uses, so that a step's cost does not grow with the table.

A row catches up on the decays that it missed when it is next used. It has no momentum, but takes at
once the step that Adam would have spread over the next few batches.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int

from swiftjax.features.lookup import UNKNOWN
from swiftjax.model.embedding import Embedding
from swiftjax.model.matmul import unfused_on_cpu
from swiftjax.training.numbers import Numbers

_EPSILON = 1e-8
_ROWS_PER_SLOT = 3
"""The room for embedding rows, which suits nearly any batch. Other sizes cost a compile each."""


class RowState(NamedTuple):
    """The optimizer's state for each row of the embedding table."""

    squares: Float[Array, "rows size"]
    """Adam's second moment."""
    steps: Int[Array, " rows"]
    """How many steps each row is up to date with."""


@dataclass(frozen=True)
class RowUpdates:
    """Sparse updates of an embedding table: Adam without momentum, on only the rows in use."""

    first_rows: tuple[int, ...]
    trained_words: int
    shape: tuple[int, ...]

    @classmethod
    def of(cls, embedding: Embedding) -> Self:
        return cls(embedding.first_rows, embedding.trained_words, embedding.table.shape)

    def start(self) -> RowState:
        """Return the state before the first step."""
        return RowState(jnp.zeros(self.shape), jnp.zeros(self.shape[0], jnp.int32))

    def used(
        self, features: Int[np.ndarray, "slots features"], slots: int
    ) -> Int[np.ndarray, " room"]:
        """Return the table's rows that a batch uses, in order.

        They are padded with rows past the end of the table, to a size that rarely changes.
        """
        rows = features + self.first_rows
        rows[features[:, 0] >= self.trained_words, 0] = UNKNOWN  # Its vector is frozen.
        rows = np.union1d(rows, [UNKNOWN])  # For the words that are dropped.
        room = _ROWS_PER_SLOT * slots
        while room < len(rows):
            room *= 2
        padding = np.arange(min(room, self.shape[0]) - len(rows)) + self.shape[0]
        return np.append(rows, padding).astype(np.int32)

    def renumbered(
        self, features: Int[np.ndarray, "*slots features"], rows: Int[np.ndarray, " room"]
    ) -> Int[np.ndarray, "*slots features"]:
        """Return the features with which `Embedding` finds the same vectors in a table of `rows`."""
        places = np.searchsorted(rows, features + self.first_rows).clip(max=len(rows) - 1)
        found = (places - self.first_rows).astype(np.int32)
        words = features[..., 0]
        found[..., 0] = np.where(words >= self.trained_words, words, found[..., 0])
        return found

    def current(
        self,
        table: Float[ArrayLike, "rows size"],
        state: RowState,
        rows: Int[ArrayLike, " room"],
        step: Int[Array, ""],
        numbers: Numbers,
    ) -> Float[Array, "room size"]:
        """Return some rows as they stand before a step."""
        left = jnp.asarray(numbers.decayed)
        share_left = jnp.exp(left[step] - left[state.steps[rows]])
        values, share_left = unfused_on_cpu(jnp.asarray(table)[rows], share_left)
        return values * share_left[:, None]

    def updated(
        self,
        table: Float[Array, "rows size"],
        state: RowState,
        rows: Int[Array, " room"],
        step: Int[Array, ""],
        numbers: Numbers,
        values: Float[Array, "room size"],
        gradient: Float[Array, "room size"],
    ) -> tuple[Float[Array, "rows size"], RowState]:
        """Return the table and the state after a step. `values` are the `current` rows."""
        beta2 = numbers.beta2
        left = jnp.asarray(numbers.decayed)
        decay = beta2 ** (step + 1 - state.steps[rows]).astype(jnp.float32)
        squares, decay, correction, share_left, rate = unfused_on_cpu(
            state.squares[rows],
            decay,
            1 / (1 - beta2 ** (step + 1.0)),
            jnp.exp(left[step + 1] - left[step]),
            jnp.asarray(numbers.learning_rates)[step],
        )
        squares = decay[:, None] * squares + (1 - beta2) * gradient**2
        values = values * share_left - rate * gradient / (jnp.sqrt(squares * correction) + _EPSILON)

        def put(array: Array, new: Array) -> Array:
            return array.at[rows].set(
                new, mode="drop", unique_indices=True, indices_are_sorted=True
            )

        return put(table, values), RowState(put(state.squares, squares), put(state.steps, step + 1))
