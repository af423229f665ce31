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
