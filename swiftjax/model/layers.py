"""Sequence layers over packed rows, laid out time first. No layer sees across a sentence boundary."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax import lax
from jaxtyping import Array, Bool, Float

from swiftjax.model.matmul import einsum, linear, matmul

WordVectors = Float[Array, "time rows width"]
Rows = Float[Array, "rows size"]
Boundaries = Bool[Array, "time rows"]


def sentence_ends(begins: Boundaries) -> Boundaries:
    """Mark the slots after which a new sentence, padding or the end of the row comes."""
    return jnp.roll(begins, -1, axis=0)


class LSTM(nnx.Module):
    """One direction of an LSTM layer. Its inputs are projected outside the scan, in one product."""

    def __init__(self, inputs: int, size: int, reverse: bool, rngs: nnx.Rngs) -> None:
        self.reverse = reverse
        self.project = linear(inputs, 4 * size, rngs=rngs)
        self.recurrent = nnx.Param(nnx.initializers.lecun_normal()(rngs.params(), (size, 4 * size)))

    def __call__(self, x: WordVectors, begins: Boundaries) -> WordVectors:
        resets = sentence_ends(begins) if self.reverse else begins
        return _lstm(self.project(x), self.recurrent[...], resets[..., None], self.reverse)


def _gate_scale(size: int) -> Float[np.ndarray, " gates"]:
    """sigmoid(x) is (1 + tanh(x / 2)) / 2. XLA vectorises one tanh over all gates, but not four."""
    return np.repeat(np.array([0.5, 0.5, 0.5, 1], np.float32), size)


def _update(gates: Float[Array, "rows gates"], cell: Rows) -> tuple[Rows, Rows]:
    write, forget, show, value = jnp.split(gates, 4, axis=-1)
    cell = (0.5 * forget + 0.5) * cell + (0.5 * write + 0.5) * value
    return (0.5 * show + 0.5) * jnp.tanh(cell), cell


def _lstm_forward(
    inputs: WordVectors, recurrent: Array, resets: Array, reverse: bool
) -> tuple[WordVectors, Any]:
    size = len(recurrent)
    forget_bias = np.repeat(np.array([0, 1, 0, 0], np.float32), size)

    def step(carry: tuple[Rows, Rows], now: tuple[Array, Array]) -> tuple[tuple[Rows, Rows], Any]:
        projected, reset = now
        hidden, old_cell = (jnp.where(reset, 0, part) for part in carry)
        gates = jnp.tanh((projected + matmul(hidden, recurrent) + forget_bias) * _gate_scale(size))
        hidden, cell = _update(gates, old_cell)
        return (hidden, cell), (hidden, gates, old_cell)

    zeros = jnp.zeros_like(inputs[0, :, :size])
    hidden, gates, old_cells = lax.scan(step, (zeros, zeros), (inputs, resets), reverse=reverse)[1]
    return hidden, (hidden, gates, old_cells, recurrent, resets)


def _lstm_backward(
    reverse: bool, saved: Any, gradient: WordVectors
) -> tuple[WordVectors, Array, None]:
    """Unlike autodiff, keep only three arrays, and get the weights' gradient in one large product."""
    hidden, gates, old_cells, recurrent, resets = saved
    transposed = recurrent.T

    def step(carry: tuple[Rows, Rows], now: tuple[Array, ...]) -> tuple[Any, Array]:
        of_output, gates, old_cell, reset = now
        of_gates, of_cell = jax.vjp(_update, gates, old_cell)[1]((carry[0] + of_output, carry[1]))
        of_input = of_gates * (1 - gates**2) * _gate_scale(len(recurrent))
        of_hidden = matmul(of_input, transposed)
        return (jnp.where(reset, 0, of_hidden), jnp.where(reset, 0, of_cell)), of_input

    zeros, steps = jnp.zeros_like(hidden[0]), (gradient, gates, old_cells, resets)
    of_inputs = lax.scan(step, (zeros, zeros), steps, reverse=not reverse)[1]
    previous = jnp.where(resets, 0, jnp.roll(hidden, -1 if reverse else 1, axis=0))
    return of_inputs, einsum("trh,trg->hg", previous, of_inputs), None


@partial(jax.custom_vjp, nondiff_argnums=(3,))
def _lstm(inputs: WordVectors, recurrent: Array, resets: Array, reverse: bool) -> WordVectors:
    return _lstm_forward(inputs, recurrent, resets, reverse)[0]


_lstm.defvjp(_lstm_forward, _lstm_backward)


class SRU(nnx.Module):
    """One direction of a simple recurrent unit (Lei et al. 2018), which has no recurrent product."""

    def __init__(self, inputs: int, size: int, reverse: bool, rngs: nnx.Rngs) -> None:
        self.reverse = reverse
        self.project = linear(inputs, 4 * size, rngs=rngs)
        self.peephole = nnx.Param(jnp.zeros(size))

    def __call__(self, x: WordVectors, begins: Boundaries) -> WordVectors:
        forget, value, show, skip = jnp.split(self.project(x), 4, axis=-1)
        resets, peephole = sentence_ends(begins) if self.reverse else begins, self.peephole[...]

        def step(cell: Array, now: tuple[Array, Array, Array]) -> tuple[Array, Array]:
            forget, value, reset = now
            cell = jnp.where(reset, 0, cell)
            cell = value + jax.nn.sigmoid(forget + peephole * cell) * (cell - value)
            return cell, cell

        steps = (forget, value, resets[..., None])
        cells = lax.scan(step, jnp.zeros_like(value[0]), steps, reverse=self.reverse)[1]
        return skip + jax.nn.sigmoid(show) * (cells - skip)


class Bidirectional(nnx.Module):
    """A stack of recurrent layers for each direction. The two meet only at the top."""

    def __init__(
        self, cell: type[LSTM | SRU], inputs: int, size: int, depth: int, rngs: nnx.Rngs
    ) -> None:
        widths = [inputs] + [size] * (depth - 1)
        self.forward = nnx.List([cell(width, size, False, rngs) for width in widths])
        self.backward = nnx.List([cell(width, size, True, rngs) for width in widths])

    def __call__(self, x: WordVectors, begins: Boundaries) -> WordVectors:
        forward = backward = x
        for left_to_right, right_to_left in zip(self.forward, self.backward, strict=True):
            forward, backward = left_to_right(forward, begins), right_to_left(backward, begins)
        return jnp.concatenate([forward, backward], axis=-1)


class Convolution(nnx.Module):
    """A window of three words, with a residual connection where the widths agree."""

    def __init__(self, inputs: int, size: int, rngs: nnx.Rngs) -> None:
        self.mix = linear(3 * inputs, size, rngs=rngs)
        self.norm = nnx.LayerNorm(size, rngs=rngs)

    def __call__(self, x: WordVectors, begins: Boundaries) -> WordVectors:
        before = jnp.where(begins[..., None], 0, jnp.roll(x, 1, axis=0))
        after = jnp.where(sentence_ends(begins)[..., None], 0, jnp.roll(x, -1, axis=0))
        y = jax.nn.relu(self.mix(jnp.concatenate([before, x, after], axis=-1)))
        return self.norm(x + y if x.shape == y.shape else y)
