"""Sequence layers over packed rows, laid out time first. No layer sees across a sentence boundary."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Bool, Float, Int

from swiftjax.model.matmul import linear

WordVectors = Float[Array, "time rows width"]
Boundaries = Bool[Array, "time rows"]


class Distinct(NamedTuple):
    """Word vectors in which each distinct word stands once, so that work on it is done once."""

    vectors: Float[Array, "words width"]
    places: Int[Array, "time rows"]


def by_slot(x: WordVectors | Distinct) -> WordVectors:
    return rows_at(*x) if isinstance(x, Distinct) else x


def as_distinct(x: WordVectors | Distinct) -> Distinct:
    """Take each slot for a word of its own, unless the distinct ones are known."""
    if isinstance(x, Distinct):
        return x
    time, rows, _ = x.shape
    return Distinct(x.reshape(time * rows, -1), jnp.arange(time * rows).reshape(time, rows))


def rows_at(
    table: Float[Array, "entries width"], index: Int[Array, "*shape"]
) -> Float[Array, "*shape width"]:
    return table.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


def first_best(scores: Float[Array, "*shape"], axis: int = -1) -> Int[Array, "*others"]:
    """An argmax from two plain reductions, which a CPU vectorises."""
    is_best = scores == scores.max(axis, keepdims=True)
    places = jax.lax.broadcasted_iota(jnp.int32, scores.shape, axis % scores.ndim)
    return jnp.where(is_best, places, scores.shape[axis] - 1).min(axis)


def sentence_ends(begins: Boundaries) -> Boundaries:
    """Mark the slots after which a new sentence, padding or the end of the row comes."""
    return jnp.roll(begins, -1, axis=0)


class Convolution(nnx.Module):
    """A window of three words, with a residual connection where the widths agree."""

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
