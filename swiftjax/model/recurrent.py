"""Recurrent layers over packed rows. The two directions of a layer share one scan."""

from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax import lax
from jaxtyping import Array, Bool, Float

from swiftjax.model.columns import WHOLE, Filled
from swiftjax.model.layers import (
    Boundaries,
    Distinct,
    WordVectors,
    as_distinct,
    by_slot,
    rows_at,
    sentence_ends,
)
from swiftjax.model.matmul import einsum, large_matmul, linear, matmul

Both = Float[Array, "time 2 rows width"]
"""Each direction in the order in which it reads, so the second is reversed in time."""
Resets = Bool[Array, "time 2 rows 1"]
Now = Float[Array, "2 rows width"]

_NARROW = 64
"""Up to this many units, all the weights of a layer stay in a core's cache."""


def _both(forward: Array, backward: Array, filled: Filled) -> Array:
    return jnp.stack([forward, filled.reversed(backward)], axis=1)


class _Weights(NamedTuple):
    kernel: Float[Array, "2 inputs gates"]
    bias: Float[Array, "2 gates"]
    recurrent: Float[Array, "2 size gates"]


def _projected(x: Both, kernel: Array, bias: Array) -> Both:
    time, _, rows, _ = x.shape
    flat = (large_matmul(x[:, way].reshape(time * rows, -1), kernel[way]) for way in range(2))
    return jnp.stack([way.reshape(time, rows, -1) for way in flat], axis=1) + bias[:, None]


class Gated(nnx.Module):
    """The weights of one direction of a layer whose gates read its last output.

    A kind of cell says how to squash all its gates at once, which XLA vectorises, and how to use them.
    """

    SCALES: ClassVar[tuple[float, ...]]
    """For each gate, before it is squashed into [-1, 1]."""
    BIASES: ClassVar[tuple[float, ...]]
    squash: Callable[[Now], Now]
    slope: Callable[[Now], Now]
    """That of `squash`, from its result."""
    update: Callable[[Now, Now], tuple[Now, Now]]
    """From the gates and the old cell to the output and the new cell."""

    def __init__(self, inputs: int, size: int, rngs: nnx.Rngs) -> None:
        gates = len(self.SCALES) * size
        self.project = linear(inputs, gates, rngs=rngs)
        self.recurrent = nnx.Param(nnx.initializers.lecun_normal()(rngs.params(), (size, gates)))

    @classmethod
    def run(cls, pair: tuple[Any, Any], x: Both | Distinct, resets: Resets, filled: Filled) -> Both:
        arrays = ((cell.project.kernel, cell.project.bias, cell.recurrent) for cell in pair)
        weights = _Weights(*(jnp.stack([a[...], b[...]]) for a, b in zip(*arrays, strict=True)))
        if not isinstance(x, Distinct):
            # A custom gradient cannot take a length that is traced.
            return (_trainable if filled.has_gradient else _hidden)(cls, filled, x, weights, resets)
        (count, width), size = x.vectors.shape, weights.recurrent.shape[1]
        if count >= x.places.size and max(width // 2, size) <= _NARROW:
            # One product over the input and the state spares writing all the projections to memory.
            parts = [part[...] for cell in pair for part in (cell.project.kernel, cell.recurrent)]
            joined = jnp.concatenate(parts).reshape(2, width + size, -1)
            places = _both(x.places, x.places, filled)

            def products(places: Array, hidden: Now) -> Now:
                return _each_way(jnp.concatenate([rows_at(x.vectors, places), hidden], -1), joined)

        else:  # The projection is a lookup, in a table with a row for each word and direction.
            table = matmul(x.vectors, jnp.hstack([*weights.kernel])).reshape(2 * count, -1)
            places = _both(2 * x.places, 2 * x.places + 1, filled)

            def products(places: Array, hidden: Now) -> Now:
                return rows_at(table, places) + _each_way(hidden, weights.recurrent)

        bias = weights.bias[:, None]
        return _steps(cls, filled, lambda *now: products(*now) + bias, places, weights, resets)[0]


def _share(gate: Now) -> Now:
    return 0.5 * gate + 0.5


class LSTM(Gated):
    """sigmoid(x) is (1 + tanh(x / 2)) / 2, so one tanh serves all four gates."""

    SCALES, BIASES = (0.5, 0.5, 0.5, 1), (0, 1, 0, 0)
    squash = staticmethod(jnp.tanh)
    slope = staticmethod(lambda gates: 1 - gates**2)

    @staticmethod
    def update(gates: Now, cell: Now) -> tuple[Now, Now]:
        write, forget, show, value = jnp.split(gates, 4, axis=-1)
        cell = _share(forget) * cell + _share(write) * value
        return _share(show) * jnp.tanh(cell), cell


class Clipped(Gated):
    """An LSTM that writes what it forgets, so its cell stays in [-1, 1], and clips in place of tanh."""

    SCALES, BIASES = (1 / 3, 1 / 3, 2 / 3), (0, 0, 0)
    squash = staticmethod(lambda inputs: lax.clamp(-1.0, inputs, 1.0))
    slope = staticmethod(lambda gates: jnp.abs(gates) < 1)

    @staticmethod
    def update(gates: Now, cell: Now) -> tuple[Now, Now]:
        keep, show, value = jnp.split(gates, 3, axis=-1)
        cell = value + _share(keep) * (cell - value)
        return _share(show) * cell, cell


def _each_way(x: Now, weights: Float[Array, "2 inputs outputs"]) -> Now:
    return einsum("dri,dio->dro", x, weights)


def _by_unit(of_gates: tuple[float, ...], size: int) -> Float[np.ndarray, " gates"]:
    return np.repeat(np.array(of_gates, np.float32), size)


def _steps(
    kind: type[Gated],
    filled: Filled,
    gate_inputs: Callable[[Array, Now], Now],
    inputs: Array,
    weights: _Weights,
    resets: Resets,
) -> tuple[Both, Both, Both]:
    """Return the hidden states, the gates, and the cells that each step began with."""
    size = weights.recurrent.shape[1]
    biases, scales = _by_unit(kind.BIASES, size), _by_unit(kind.SCALES, size)

    def step(carry: tuple[Now, Now], now: tuple[Array, Array]) -> tuple[tuple[Now, Now], Any]:
        hidden, old_cell = (jnp.where(now[1], 0, part) for part in carry)
        gates = kind.squash((gate_inputs(now[0], hidden) + biases) * scales)
        hidden, cell = kind.update(gates, old_cell)
        return (hidden, cell), (hidden, gates, old_cell)

    zeros = jnp.zeros((*resets.shape[1:3], size), jnp.float32)
    outputs: tuple[Both, Both, Both] = filled.scan(step, (zeros, zeros), (inputs, resets))
    return outputs


def _hidden(kind: type[Gated], filled: Filled, x: Both, weights: _Weights, resets: Resets) -> Both:
    return _forward(kind, filled, x, weights, resets)[0]


def _forward(
    kind: type[Gated], filled: Filled, x: Both, weights: _Weights, resets: Resets
) -> tuple[Both, Any]:
    def gate_inputs(now: Now, hidden: Now) -> Now:
        return now + _each_way(hidden, weights.recurrent)

    inputs, of_projection = jax.vjp(_projected, x, weights.kernel, weights.bias)
    hidden, gates, old_cells = _steps(kind, filled, gate_inputs, inputs, weights, resets)
    return hidden, (hidden, gates, old_cells, weights.recurrent, resets, of_projection)


def _backward(
    kind: type[Gated], filled: Filled, saved: Any, gradient: Both
) -> tuple[Both, _Weights, None]:
    """Unlike autodiff, keep only three arrays, and get the weights' gradient in one large product."""
    hidden, gates, old_cells, recurrent, resets, of_projection = saved
    transposed, scales = recurrent.swapaxes(1, 2), _by_unit(kind.SCALES, recurrent.shape[1])

    def step(carry: tuple[Now, Now], now: tuple[Array, ...]) -> tuple[Any, Array]:
        of_output, gates, old_cell, reset = now
        _, backward = jax.vjp(kind.update, gates, old_cell)
        of_gates, of_cell = backward((carry[0] + of_output, carry[1]))
        of_input = of_gates * kind.slope(gates) * scales
        of_hidden = _each_way(of_input, transposed)
        return (jnp.where(reset, 0, of_hidden), jnp.where(reset, 0, of_cell)), of_input

    zeros, steps = jnp.zeros_like(hidden[0]), (gradient, gates, old_cells, resets)
    of_inputs = lax.scan(step, (zeros, zeros), steps, reverse=True, unroll=filled.unroll)[1]
    previous = jnp.where(resets, 0, jnp.roll(hidden, 1, axis=0))
    of_recurrent = [einsum("trh,trg->hg", previous[:, way], of_inputs[:, way]) for way in range(2)]
    of_x, of_kernel, of_bias = of_projection(of_inputs)
    return of_x, _Weights(of_kernel, of_bias, jnp.stack(of_recurrent)), None


_trainable = jax.custom_vjp(_hidden, nondiff_argnums=(0, 1))
_trainable.defvjp(_forward, _backward)


class SRU(nnx.Module):
    """One direction of a simple recurrent unit (Lei et al. 2018), which has no recurrent product."""

    def __init__(self, inputs: int, size: int, rngs: nnx.Rngs) -> None:
        self.project = linear(inputs, 4 * size, rngs=rngs)
        self.peephole = nnx.Param(jnp.zeros(size))

    @staticmethod
    def run(pair: tuple[Any, Any], x: Both | Distinct, resets: Resets, filled: Filled) -> Both:
        if isinstance(x, Distinct):
            forward, backward = (x._replace(vectors=cell.project(x.vectors)) for cell in pair)
            inputs = _both(by_slot(forward), by_slot(backward), filled)
        else:
            inputs = jnp.stack([cell.project(x[:, way]) for way, cell in enumerate(pair)], axis=1)
        forget, value, show, skip = jnp.split(inputs, 4, axis=-1)
        peephole = jnp.stack([cell.peephole[...] for cell in pair])[:, None]

        def step(cell: Now, now: tuple[Array, Array, Array]) -> tuple[Now, Now]:
            forget, value, reset = now
            cell = jnp.where(reset, 0, cell)
            cell = value + jax.nn.sigmoid(forget + peephole * cell) * (cell - value)
            return cell, cell

        cells = filled.scan(step, jnp.zeros_like(value[0]), (forget, value, resets))
        return skip + jax.nn.sigmoid(show) * (cells - skip)


class Bidirectional(nnx.Module):
    """A stack of recurrent layers for each direction. The two meet only at the top."""

    def __init__(
        self, cell: type[Gated | SRU], inputs: int, size: int, depth: int, rngs: nnx.Rngs
    ) -> None:
        widths = [inputs] + [size] * (depth - 1)
        self.forward = nnx.List([cell(width, size, rngs) for width in widths])
        self.backward = nnx.List([cell(width, size, rngs) for width in widths])

    def __call__(
        self, x: WordVectors | Distinct, begins: Boundaries, filled: Filled = WHOLE
    ) -> WordVectors:
        resets = _both(begins, sentence_ends(begins), filled)[..., None]
        if not filled.has_gradient:  # A lookup spares a reversed copy.
            x = as_distinct(x)
        both: Any = x if isinstance(x, Distinct) else _both(x, x, filled)
        for pair in zip(self.forward, self.backward, strict=True):
            both = pair[0].run(pair, both, resets, filled)
        return jnp.concatenate([both[:, 0], filled.reversed(both[:, 1])], axis=-1)
