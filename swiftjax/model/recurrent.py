"""Recurrent layers over packed rows. The two directions of a layer share one scan."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax import lax
from jaxtyping import Array, Bool, Float

from swiftjax.model.columns import WHOLE, Filled
from swiftjax.model.layers import Boundaries, Distinct, WordVectors, by_slot, rows_at, sentence_ends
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


class LSTM(nnx.Module):
    """The weights of one direction of an LSTM layer."""

    def __init__(self, inputs: int, size: int, rngs: nnx.Rngs) -> None:
        self.project = linear(inputs, 4 * size, rngs=rngs)
        self.recurrent = nnx.Param(nnx.initializers.lecun_normal()(rngs.params(), (size, 4 * size)))

    @staticmethod
    def run(pair: tuple[Any, Any], x: Both | Distinct, resets: Resets, filled: Filled) -> Both:
        arrays = ((cell.project.kernel, cell.project.bias, cell.recurrent) for cell in pair)
        weights = _Weights(*(jnp.stack([a[...], b[...]]) for a, b in zip(*arrays, strict=True)))
        if not isinstance(x, Distinct):
            # A custom gradient cannot take a length that is traced.
            return (_lstm if filled is WHOLE else _hidden)(x, weights, resets, filled)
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
        return _steps(lambda *now: products(*now) + bias, places, resets, weights, filled)[0]


def _gate_scale(size: int) -> Float[np.ndarray, " gates"]:
    """sigmoid(x) is (1 + tanh(x / 2)) / 2. XLA vectorises one tanh over all gates, but not four."""
    return np.repeat(np.array([0.5, 0.5, 0.5, 1], np.float32), size)


def _update(gates: Now, cell: Now) -> tuple[Now, Now]:
    write, forget, show, value = jnp.split(gates, 4, axis=-1)
    cell = (0.5 * forget + 0.5) * cell + (0.5 * write + 0.5) * value
    return (0.5 * show + 0.5) * jnp.tanh(cell), cell


def _each_way(x: Now, weights: Float[Array, "2 inputs outputs"]) -> Now:
    return einsum("dri,dio->dro", x, weights)


def _steps(
    gate_inputs: Callable[[Array, Now], Now],
    inputs: Array,
    resets: Resets,
    weights: _Weights,
    filled: Filled,
) -> tuple[Both, Both, Both]:
    """Return the hidden states, the gates, and the cells that each step began with."""
    size = weights.recurrent.shape[1]
    forget_bias = np.repeat(np.array([0, 1, 0, 0], np.float32), size)

    def step(carry: tuple[Now, Now], now: tuple[Array, Array]) -> tuple[tuple[Now, Now], Any]:
        hidden, old_cell = (jnp.where(now[1], 0, part) for part in carry)
        gates = jnp.tanh((gate_inputs(now[0], hidden) + forget_bias) * _gate_scale(size))
        hidden, cell = _update(gates, old_cell)
        return (hidden, cell), (hidden, gates, old_cell)

    zeros = jnp.zeros((*resets.shape[1:3], size), jnp.float32)
    outputs: tuple[Both, Both, Both] = filled.scan(step, (zeros, zeros), (inputs, resets))
    return outputs


def _hidden(x: Both, weights: _Weights, resets: Resets, filled: Filled) -> Both:
    return _lstm_forward(x, weights, resets, filled)[0]


def _lstm_forward(x: Both, weights: _Weights, resets: Resets, filled: Filled) -> tuple[Both, Any]:
    inputs, of_projection = jax.vjp(_projected, x, weights.kernel, weights.bias)
    hidden, gates, old_cells = _steps(
        lambda now, hidden: now + _each_way(hidden, weights.recurrent),
        inputs,
        resets,
        weights,
        filled,
    )
    return hidden, (hidden, gates, old_cells, weights.recurrent, resets, of_projection)


def _lstm_backward(_: Filled, saved: Any, gradient: Both) -> tuple[Both, _Weights, None]:
    """Unlike autodiff, keep only three arrays, and get the weights' gradient in one large product."""
    hidden, gates, old_cells, recurrent, resets, of_projection = saved
    transposed = recurrent.swapaxes(1, 2)

    def step(carry: tuple[Now, Now], now: tuple[Array, ...]) -> tuple[Any, Array]:
        of_output, gates, old_cell, reset = now
        of_gates, of_cell = jax.vjp(_update, gates, old_cell)[1]((carry[0] + of_output, carry[1]))
        of_input = of_gates * (1 - gates**2) * _gate_scale(recurrent.shape[1])
        of_hidden = _each_way(of_input, transposed)
        return (jnp.where(reset, 0, of_hidden), jnp.where(reset, 0, of_cell)), of_input

    zeros, steps = jnp.zeros_like(hidden[0]), (gradient, gates, old_cells, resets)
    of_inputs = lax.scan(step, (zeros, zeros), steps, reverse=True)[1]
    previous = jnp.where(resets, 0, jnp.roll(hidden, 1, axis=0))
    of_recurrent = [einsum("trh,trg->hg", previous[:, way], of_inputs[:, way]) for way in range(2)]
    of_x, of_kernel, of_bias = of_projection(of_inputs)
    return of_x, _Weights(of_kernel, of_bias, jnp.stack(of_recurrent)), None


_lstm = jax.custom_vjp(_hidden, nondiff_argnums=(3,))
_lstm.defvjp(_lstm_forward, _lstm_backward)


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
        self, cell: type[LSTM | SRU], inputs: int, size: int, depth: int, rngs: nnx.Rngs
    ) -> None:
        widths = [inputs] + [size] * (depth - 1)
        self.forward = nnx.List([cell(width, size, rngs) for width in widths])
        self.backward = nnx.List([cell(width, size, rngs) for width in widths])

    def __call__(
        self, x: WordVectors | Distinct, begins: Boundaries, filled: Filled = WHOLE
    ) -> WordVectors:
        resets = _both(begins, sentence_ends(begins), filled)[..., None]
        if filled is not WHOLE and not isinstance(x, Distinct):  # A lookup spares a reversed copy.
            x = Distinct(x.reshape(begins.size, -1), jnp.arange(begins.size).reshape(begins.shape))
        both: Any = x if isinstance(x, Distinct) else _both(x, x, filled)
        for pair in zip(self.forward, self.backward, strict=True):
            both = pair[0].run(pair, both, resets, filled)
        return jnp.concatenate([both[:, 0], filled.reversed(both[:, 1])], axis=-1)
