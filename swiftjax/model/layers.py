"""Sequence layers over packed rows, laid out time first. No layer sees across a sentence boundary."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx
from jax import lax
from jaxtyping import Array, Bool, Float

Words = Float[Array, "time rows width"]
Boundaries = Bool[Array, "time rows"]


def sentence_ends(begins: Boundaries) -> Boundaries:
    """Mark the slots after which a new sentence, padding or the end of the row comes."""
    return jnp.roll(begins, -1, axis=0)


class LSTM(nnx.Module):
    """One direction of an LSTM layer. Its inputs are projected outside the scan, in one product."""

    def __init__(self, inputs: int, size: int, reverse: bool, rngs: nnx.Rngs) -> None:
        self.reverse = reverse
        self.project = nnx.Linear(inputs, 4 * size, rngs=rngs)
        self.recurrent = nnx.Param(nnx.initializers.lecun_normal()(rngs.params(), (size, 4 * size)))

    def __call__(self, x: Words, begins: Boundaries) -> Words:
        resets = sentence_ends(begins) if self.reverse else begins
        return _lstm(self.project(x), self.recurrent[...], resets[..., None], self.reverse)


def _lstm_scan(
    inputs: Words, recurrent: Float[Array, "size gates"], resets: Array, reverse: bool
) -> Words:
    def step(
        carry: tuple[Array, Array], now: tuple[Array, Array]
    ) -> tuple[tuple[Array, Array], Array]:
        projected, reset = now
        hidden, cell = (jnp.where(reset, 0, part) for part in carry)
        write, forget, show, value = jnp.split(projected + hidden @ recurrent, 4, axis=-1)
        cell = _sigmoid(forget + 1) * cell + _sigmoid(write) * jnp.tanh(value)
        hidden = _sigmoid(show) * jnp.tanh(cell)
        return (hidden, cell), hidden

    zeros = jnp.zeros_like(inputs[0, :, : len(recurrent)])
    return lax.scan(step, (zeros, zeros), (inputs, resets), reverse=reverse)[1]


def _sigmoid(x: Array) -> Array:
    return 0.5 * jnp.tanh(0.5 * x) + 0.5


# Autodiff would add to the recurrent weights' gradient at every time step. The gates are a sum, so
# that gradient is also one large product of the hidden states and the inputs' gradient.
_lstm = jax.custom_vjp(_lstm_scan, nondiff_argnums=(3,))


def _lstm_forward(
    inputs: Words, recurrent: Array, resets: Array, reverse: bool
) -> tuple[Words, Any]:
    hidden, pull_back = jax.vjp(
        partial(_lstm_scan, recurrent=recurrent, resets=resets, reverse=reverse), inputs
    )
    return hidden, (pull_back, hidden, resets)


def _lstm_backward(reverse: bool, saved: Any, gradient: Words) -> tuple[Words, Array, None]:
    pull_back, hidden, resets = saved
    (of_inputs,) = pull_back(gradient)
    previous = jnp.where(resets, 0, jnp.roll(hidden, -1 if reverse else 1, axis=0))
    return of_inputs, jnp.einsum("trh,trg->hg", previous, of_inputs), None


_lstm.defvjp(_lstm_forward, _lstm_backward)


class SRU(nnx.Module):
    """One direction of a simple recurrent unit (Lei et al. 2018), which has no recurrent product."""

    def __init__(self, inputs: int, size: int, reverse: bool, rngs: nnx.Rngs) -> None:
        self.reverse = reverse
        self.project = nnx.Linear(inputs, 4 * size, rngs=rngs)
        self.peephole = nnx.Param(jnp.zeros(size))

    def __call__(self, x: Words, begins: Boundaries) -> Words:
        forget, value, show, skip = jnp.split(self.project(x), 4, axis=-1)
        resets, peephole = sentence_ends(begins) if self.reverse else begins, self.peephole[...]

        def step(cell: Array, now: tuple[Array, Array, Array]) -> tuple[Array, Array]:
            forget, value, reset = now
            cell = jnp.where(reset, 0, cell)
            cell = value + _sigmoid(forget + peephole * cell) * (cell - value)
            return cell, cell

        steps = (forget, value, resets[..., None])
        cells = lax.scan(step, jnp.zeros_like(value[0]), steps, reverse=self.reverse)[1]
        return skip + _sigmoid(show) * (cells - skip)


class Bidirectional(nnx.Module):
    """A stack of recurrent layers for each direction. The two meet only at the top."""

    def __init__(
        self, cell: type[LSTM | SRU], inputs: int, size: int, depth: int, rngs: nnx.Rngs
    ) -> None:
        widths = [inputs] + [size] * (depth - 1)
        self.forward = nnx.List([cell(width, size, False, rngs) for width in widths])
        self.backward = nnx.List([cell(width, size, True, rngs) for width in widths])

    def __call__(self, x: Words, begins: Boundaries) -> Words:
        forward = backward = x
        for left_to_right, right_to_left in zip(self.forward, self.backward, strict=True):
            forward, backward = left_to_right(forward, begins), right_to_left(backward, begins)
        return jnp.concatenate([forward, backward], axis=-1)


class Convolution(nnx.Module):
    """A window of three words, with a residual connection where the widths agree."""

    def __init__(self, inputs: int, size: int, rngs: nnx.Rngs) -> None:
        self.mix = nnx.Linear(3 * inputs, size, rngs=rngs)
        self.norm = nnx.LayerNorm(size, rngs=rngs)

    def __call__(self, x: Words, begins: Boundaries) -> Words:
        before = jnp.where(begins[..., None], 0, jnp.roll(x, 1, axis=0))
        after = jnp.where(sentence_ends(begins)[..., None], 0, jnp.roll(x, -1, axis=0))
        y = jax.nn.relu(self.mix(jnp.concatenate([before, x, after], axis=-1)))
        return self.norm(x + y if x.shape == y.shape else y)
