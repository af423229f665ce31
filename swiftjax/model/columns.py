"""Loops over the columns of packed rows. Their length can be data, so that one shape serves many sizes."""

import math
from collections.abc import Callable
from operator import itemgetter
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Int, Shaped

from swiftjax.model.layers import rows_at

_MOST_OPEN_ROWS = 1024
"""Only a full batch has more rows. A GPU runs a loop of known length without waiting for the host."""
BLOCK = 8


class Filled(NamedTuple):
    """How far the words of a batch go. A loop that stops there has no gradient."""

    columns: Int[Array, ""] | None = None
    """None for all of them."""
    unroll: int = 1
    has_gradient: bool = False

    @classmethod
    def of(cls, lengths: Int[Array, "rows time"], unroll: int) -> "Filled":
        """`lengths` has each sentence's length at its first column."""
        rows, time = lengths.shape
        if rows > _MOST_OPEN_ROWS:
            return cls(None, unroll)
        return cls(jnp.where(lengths > 0, lengths + jnp.arange(time), 0).max(), unroll)

    def reversed(self, x: Shaped[Array, "time ..."]) -> Shaped[Array, "time ..."]:
        """Turn the filled columns round, and leave the others where they are."""
        if self.columns is None:
            return x[::-1]
        columns = jnp.arange(len(x))
        return rows_at(x, jnp.where(columns < self.columns, self.columns - 1 - columns, columns))

    def scan(self, step: Callable[[Any, Any], tuple[Any, Any]], carry: Any, inputs: Any) -> Any:
        """Return the outputs of a `lax.scan`. Those past the filled columns mean nothing."""
        if self.columns is None:
            return lax.scan(step, carry, inputs, unroll=self.unroll)[1]
        time = len(jax.tree.leaves(inputs)[0])
        size = math.gcd(time, self.unroll)

        def turn(number: Array, loop: tuple[Any, Any]) -> tuple[Any, Any]:
            def read(x: Array) -> Array:
                return lax.dynamic_slice_in_dim(x, start, size, allow_negative_indices=False)

            def write(x: Array, *new: Array) -> Array:
                return lax.dynamic_update_slice_in_dim(
                    x, jnp.stack(new), start, 0, allow_negative_indices=False
                )

            (carry, outputs), start, made = loop, number * size, []
            now = jax.tree.map(read, inputs)
            for column in range(size):
                carry, output = step(carry, jax.tree.map(itemgetter(column), now))
                made.append(output)
            return carry, jax.tree.map(write, outputs, *made)

        step = jax.jit(step)  # Traced only once.
        _, one = jax.eval_shape(step, carry, jax.tree.map(itemgetter(0), inputs))
        blank = jax.tree.map(lambda x: jnp.zeros((time, *x.shape), x.dtype), one)
        return lax.fori_loop(0, -(-self.columns // size), turn, (carry, blank))[1]

    def in_blocks(self, function: Callable[..., Any], *arrays: Shaped[Array, "time ..."]) -> Any:
        """Apply a function to a few columns at a time, so that what it makes stays small."""
        time, size = len(arrays[0]), math.gcd(len(arrays[0]), BLOCK)
        blocks = Filled(None if self.columns is None else -(-self.columns // size))
        cut = [array.reshape(-1, size, *array.shape[1:]) for array in arrays]
        found = blocks.scan(lambda _, some: (_, function(*some)), (), cut)
        return jax.tree.map(lambda array: array.reshape(time, *array.shape[2:]), found)


WHOLE = Filled(has_gradient=True)
