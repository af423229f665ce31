"""Train only the embedding rows that a batch uses, so that a step's cost does not grow with the table.

A row catches up on the decays that it missed when it is next used. It has no momentum, but takes at
once the step that Adam would have spread over the next few batches.
"""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int

from swiftjax.config import Config
from swiftjax.features.lookup import UNKNOWN
from swiftjax.model.embedding import Embedding
from swiftjax.training.optimizer import make_schedule

_EPSILON = 1e-8
_ROWS_PER_SLOT = 3
"""Enough for nearly any batch. Other sizes cost a compile each."""


class RowState(NamedTuple):
    squares: Float[Array, "rows size"]
    """Adam's second moment."""
    steps: Int[Array, " rows"]
    """How many steps each row is up to date with."""


class RowUpdates:
    def __init__(self, config: Config, embedding: Embedding, steps: Sequence[int]) -> None:
        self._first_rows = np.array(embedding.first_rows, np.int32)
        self._trained_words, self._shape = embedding.trained_words, embedding.table.shape
        self._beta2 = config.beta2
        schedule = make_schedule(config, steps)
        self._rates = np.asarray(jax.jit(jax.vmap(schedule))(np.arange(sum(steps))), np.float32)
        # By step: the logarithm of what weight decay has left of a weight.
        left = np.append(0, -config.weight_decay * self._rates.cumsum(dtype=float))
        self._left = left.astype(np.float32)

    def start(self) -> RowState:
        return RowState(jnp.zeros(self._shape), jnp.zeros(self._shape[0], jnp.int32))

    def used(
        self, features: Int[np.ndarray, "slots features"], slots: int
    ) -> Int[np.ndarray, " room"]:
        """List a batch's rows in order, and then rows past the end, for a size that rarely changes."""
        rows = features + self._first_rows
        rows[features[:, 0] >= self._trained_words, 0] = UNKNOWN  # Its vector is frozen.
        rows = np.union1d(rows, [UNKNOWN])  # For the words that are dropped.
        room = _ROWS_PER_SLOT * slots
        while room < len(rows):
            room *= 2
        padding = np.arange(min(room, self._shape[0]) - len(rows)) + self._shape[0]
        return np.append(rows, padding).astype(np.int32)

    def renumbered(
        self, features: Int[np.ndarray, "*slots features"], rows: Int[np.ndarray, " room"]
    ) -> Int[np.ndarray, "*slots features"]:
        """Return the features with which `Embedding` finds the same vectors in a table of `rows`."""
        places = np.searchsorted(rows, features + self._first_rows).clip(max=len(rows) - 1)
        found = (places - self._first_rows).astype(np.int32)
        words = features[..., 0]
        found[..., 0] = np.where(words >= self._trained_words, words, found[..., 0])
        return found

    def current(
        self,
        table: Float[ArrayLike, "rows size"],
        state: RowState,
        rows: Int[ArrayLike, " room"],
        step: Int[Array, ""],
    ) -> Float[Array, "room size"]:
        """Return some rows as they stand before a step."""
        left = jnp.asarray(self._left)
        return jnp.asarray(table)[rows] * jnp.exp(left[step] - left[state.steps[rows]])[:, None]

    def updated(
        self,
        table: Float[Array, "rows size"],
        state: RowState,
        rows: Int[Array, " room"],
        step: Int[Array, ""],
        values: Float[Array, "room size"],
        gradient: Float[Array, "room size"],
    ) -> tuple[Float[Array, "rows size"], RowState]:
        """`values` are the `current` rows."""
        beta2, left = self._beta2, jnp.asarray(self._left)
        decay = beta2 ** (step + 1 - state.steps[rows]).astype(jnp.float32)
        squares = decay[:, None] * state.squares[rows] + (1 - beta2) * gradient**2
        scale = jnp.sqrt(squares / (1 - beta2 ** (step + 1.0))) + _EPSILON
        values *= jnp.exp(left[step + 1] - left[step])
        values -= jnp.asarray(self._rates)[step] * gradient / scale

        def put(array: Array, new: Array) -> Array:
            return array.at[rows].set(
                new, mode="drop", unique_indices=True, indices_are_sorted=True
            )

        return put(table, values), RowState(put(state.squares, squares), put(state.steps, step + 1))
