"""Loops over the columns of a batch that stop after the last column with a word in it.

The number of iterations is a traced value, so one compiled shape serves batches of many sizes.
`layers.py` defines rows and columns.
"""

import math
from collections.abc import Callable
from operator import itemgetter
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Int, Shaped

from swiftjax.model.layers import rows_at
from swiftjax.model.varying import as_carry, varying_like

_MOST_ROWS_TO_STOP_EARLY = 1024
"""A batch with more rows is full, so its loops run over every column.

A GPU runs such a loop of known length without waiting for the host.
"""
BLOCK = 8
"""The most columns that `Filled.in_blocks` takes at a time."""


class Filled(NamedTuple):
    """How many columns of a batch hold words, with the loops that run over just those."""

    columns: Int[Array, ""] | None = None
    """The number of filled columns, or None to run over all of them."""
    unroll: int = 1
    """The number of columns in each iteration of a loop."""
    has_gradient: bool = False
    """Whether gradients may be taken. That needs `columns` to be None."""

    @classmethod
    def of(cls, lengths: Int[Array, "rows time"], unroll: int) -> "Filled":
        """Measure a batch whose `lengths` has each sentence's length at its first column."""
        rows, time = lengths.shape
        # A number of rows that `jax.export` leaves open is not an int.
        if not isinstance(rows, int) or rows > _MOST_ROWS_TO_STOP_EARLY:
            return cls(None, unroll)
        return cls(jnp.where(lengths > 0, lengths + jnp.arange(time), 0).max(), unroll)

    def reversed(self, x: Shaped[Array, "time ..."]) -> Shaped[Array, "time ..."]:
        """Reverse the order of the filled columns, and leave the others where they are."""
        if self.columns is None:
            return x[::-1]
        columns = jnp.arange(len(x))
        return rows_at(x, jnp.where(columns < self.columns, self.columns - 1 - columns, columns))

    def scan(self, step: Callable[[Any, Any], tuple[Any, Any]], carry: Any, inputs: Any) -> Any:
        """Run `step` over the filled columns as `lax.scan` does, and return its stacked outputs.

        The outputs past the filled columns mean nothing.
        """
        carry = as_carry(carry, lambda now: step(now, jax.tree.map(itemgetter(0), inputs))[0])
        if self.columns is None:
            return lax.scan(step, carry, inputs, unroll=self.unroll)[1]
        time = len(jax.tree.leaves(inputs)[0])
        size = math.gcd(time, self.unroll)

        def iteration(number: Array, loop: tuple[Any, Any]) -> tuple[Any, Any]:
            def read(x: Array) -> Array:
                return lax.dynamic_slice_in_dim(x, start, size, allow_negative_indices=False)

            def write(x: Array, *new: Array) -> Array:
                return lax.dynamic_update_slice_in_dim(
                    x, jnp.stack(new), start, 0, allow_negative_indices=False
                )

            carry, outputs = loop
            start = number * size
            new_outputs = []
            block = jax.tree.map(read, inputs)
            for column in range(size):
                carry, output = step(carry, jax.tree.map(itemgetter(column), block))
                new_outputs.append(output)
            return carry, jax.tree.map(write, outputs, *new_outputs)

        step = jax.jit(step)  # Traced only once.
        _, one_output = jax.eval_shape(step, carry, jax.tree.map(itemgetter(0), inputs))
        blank = jax.tree.map(lambda x: jnp.zeros((time, *x.shape), x.dtype), one_output)
        first = varying_like((carry, blank), (carry, one_output, self.columns))
        return lax.fori_loop(0, -(-self.columns // size), iteration, first)[1]

    def in_blocks(self, function: Callable[..., Any], *arrays: Shaped[Array, "time ..."]) -> Any:
        """Apply a function to a few columns at a time, and join its results along `time`.

        That keeps the function's intermediate arrays small.
        """
        time = len(arrays[0])
        size = math.gcd(time, BLOCK)
        blocks = Filled(None if self.columns is None else -(-self.columns // size))
        cut = [array.reshape(-1, size, *array.shape[1:]) for array in arrays]
        found = blocks.scan(lambda _, some: (_, function(*some)), (), cut)
        return jax.tree.map(lambda array: array.reshape(time, *array.shape[2:]), found)


WHOLE = Filled(has_gradient=True)
"""Every column, with gradients, as in training."""
