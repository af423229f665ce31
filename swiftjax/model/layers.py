"""The layout of a batch inside the network, and small layers and helpers that work on it.

Sentences are packed end to end into rows of equal length. Arrays are time-major, [time, rows, ...],
and a column is one index along `time`. A slot is one column of one row. It holds a word, padding
or, with a pretrained encoder, a subword. No layer sees across a sentence boundary.

In `systems/`, by contrast, a slot is a word's index within one sentence's parser state.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Bool, Float, Int

from swiftjax.model.matmul import linear

WordVectors = Float[Array, "time rows width"]
Boundaries = Bool[Array, "time rows"]
"""True in each slot where a sentence or padding starts. It is usually named `begins`."""


class Distinct(NamedTuple):
    """A batch's word vectors with each distinct word stored once, so work on it is done once."""

    vectors: Float[Array, "words width"]
    places: Int[Array, "time rows"]
    """Each slot's row of `vectors`."""


def by_slot(x: WordVectors | Distinct) -> WordVectors:
    """Return a vector for every slot, expanding a `Distinct`."""
    return rows_at(*x) if isinstance(x, Distinct) else x


def as_distinct(x: WordVectors | Distinct) -> Distinct:
    """Return `x` as a `Distinct`. A plain array gives every slot a row of its own."""
    if isinstance(x, Distinct):
        return x
    time, rows, _ = x.shape
    return Distinct(x.reshape(time * rows, -1), jnp.arange(time * rows).reshape(time, rows))


def rows_at(
    table: Float[Array, "entries width"], index: Int[Array, "*shape"]
) -> Float[Array, "*shape width"]:
    """Return `table[index]` without bounds checks. Indices must be in range and not negative."""
    return table.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


def _in_order(bits: Int[Array, "*shape"]) -> Int[Array, "*shape"]:
    """Turn floats' bits into integers that sort as the floats do. Doing it twice restores them."""
    return jnp.where(bits < 0, np.iinfo(np.int32).min - bits, bits)


def _as_ordered_integers(scores: Float[Array, "*shape"]) -> Int[Array, "*shape"]:
    """Return integers in the scores' order. A CPU vectorises their maximum, and not that of floats."""
    return _in_order(jax.lax.bitcast_convert_type(scores.astype(jnp.float32), jnp.int32))


def best_score(scores: Float[Array, "*others choices"]) -> Float[Array, "*others"]:
    """Return the maximum along the last axis. It is never -0.0, and has no gradient."""
    best = _in_order(_as_ordered_integers(scores).max(-1))
    return jax.lax.bitcast_convert_type(best, jnp.float32)


def first_best(scores: Float[Array, "*shape"], axis: int = -1) -> Int[Array, "*others"]:
    """Return the argmax along an axis. Its two reductions are quicker on a CPU than `jnp.argmax`."""
    ordered = _as_ordered_integers(scores)
    is_best = ordered == ordered.max(axis, keepdims=True)
    places = jax.lax.broadcasted_iota(jnp.int32, scores.shape, axis % scores.ndim)
    return jnp.where(is_best, places, scores.shape[axis] - 1).min(axis)


def sentence_ends(begins: Boundaries) -> Boundaries:
    """Mark the slots after which a new sentence, padding or the end of the row comes."""
    return jnp.roll(begins, -1, axis=0)


class Convolution(nnx.Module):
    """A convolution over three words, with ReLU and layer normalisation.

    It has a residual connection if its input and output are equally wide.
    """

    def __init__(self, inputs: int, size: int, rngs: nnx.Rngs) -> None:
        self.mix = linear(3 * inputs, size, rngs=rngs)
        self.norm = nnx.LayerNorm(size, rngs=rngs)

    def __call__(
        self, inputs: WordVectors | Distinct, begins: Boundaries, _: object = None
    ) -> WordVectors:
        x = by_slot(inputs)
        before = jnp.where(begins[..., None], 0, jnp.roll(x, 1, axis=0))
        after = jnp.where(sentence_ends(begins)[..., None], 0, jnp.roll(x, -1, axis=0))
        y = jax.nn.relu(self.mix(jnp.concatenate([before, x, after], axis=-1)))
        return self.norm(x + y if x.shape == y.shape else y)
