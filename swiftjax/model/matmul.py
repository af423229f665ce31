"""Matrix products that can run in bfloat16, with float32 sums."""

from contextlib import AbstractContextManager
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx
from jax import lax
from jaxtyping import Array, Float


def precision(bfloat16: bool) -> AbstractContextManager[Any]:
    """Set the precision while tracing. On recent GPUs the default, TF32, would be neither."""
    return jax.default_matmul_precision("bfloat16" if bfloat16 else "highest")


def dot_general(a: Array, b: Array, *dimensions: Any, **options: Any) -> Array:
    # XLA takes a precision as a hint, and a CPU ignores it. Rounding by hand does the same on every
    # device, so the cost that is measured on a CPU holds for an accelerator.
    if jax.config.values["jax_default_matmul_precision"] == "bfloat16":
        a, b = (lax.reduce_precision(x, 8, 7).astype(jnp.bfloat16) for x in (a, b))
    return lax.dot_general(a, b, *dimensions, **options | {"preferred_element_type": jnp.float32})


def matmul(a: Float[Array, "*rows inner"], b: Float[Array, "inner ..."]) -> Array:
    return dot_general(a, b, (((a.ndim - 1,), (0,)), ((), ())))


linear = partial(nnx.Linear, dot_general=dot_general)


@jax.custom_vjp
def large_matmul(
    x: Float[Array, "rows inner"], weights: Float[Array, "inner outer"]
) -> Float[Array, "rows outer"]:
    """`matmul` with gradients in the same precision, laid out as a CPU multiplies them fastest."""
    return matmul(x, weights)


def _gradients(inputs: tuple[Array, Array], gradient: Array) -> tuple[Array, Array]:
    x, weights = inputs
    # Folded into the product, the transpose would halve its speed.
    flipped = lax.optimization_barrier(x.T)
    return dot_general(gradient, weights, (((1,), (1,)), ((), ()))), matmul(flipped, gradient)


large_matmul.defvjp(lambda x, weights: (matmul(x, weights), (x, weights)), _gradients)
