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


def is_bfloat16() -> bool:
    return bool(jax.config.values["jax_default_matmul_precision"] == "bfloat16")


def dot_general(a: Array, b: Array, dimensions: Any, *more: Any, **options: Any) -> Array:
    """`lax.dot_general` in the precision that is set, and so are its gradients."""
    if is_bfloat16():
        return _bfloat16_product(a, b, dimensions)
    options["preferred_element_type"] = jnp.float32
    return lax.dot_general(a, b, dimensions, *more, **options)


def _rounded(x: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    # XLA takes a precision as a hint, and a CPU ignores it. Rounding by hand does the same on every
    # device, so the cost that is measured on a CPU holds for an accelerator.
    return x if x.dtype == jnp.bfloat16 else lax.reduce_precision(x, 8, 7).astype(jnp.bfloat16)


@partial(jax.custom_vjp, nondiff_argnums=(2,))
def _bfloat16_product(a: Array, b: Array, dimensions: Any) -> Array:
    return _bfloat16_forward(a, b, dimensions)[0]


def _bfloat16_forward(a: Array, b: Array, dimensions: Any) -> tuple[Array, tuple[Array, Array]]:
    a, b = _rounded(a), _rounded(b)
    return lax.dot_general(a, b, dimensions, preferred_element_type=jnp.float32), (a, b)


def _bfloat16_backward(
    dimensions: Any, inputs: tuple[Array, Array], gradient: Array
) -> tuple[Array, Array]:
    """Autodiff would leave the gradient in float32, and a GPU would then multiply in TF32."""
    _, backward = jax.vjp(partial(lax.dot_general, dimension_numbers=dimensions), *inputs)
    of_a, of_b = backward(_rounded(gradient))
    return of_a.astype(jnp.float32), of_b.astype(jnp.float32)


_bfloat16_product.defvjp(_bfloat16_forward, _bfloat16_backward)


def matmul(a: Float[Array, "*rows inner"], b: Float[Array, "inner ..."]) -> Array:
    return dot_general(a, b, (((a.ndim - 1,), (0,)), ((), ())))


def einsum(subscripts: str, a: Array, b: Array) -> Array:
    """`jnp.einsum` through our `dot_general`. Each letter is in two or three of the terms, once."""
    of_a, of_b, wanted = subscripts.replace("->", ",").split(",")
    shared = set(of_a) & set(of_b)
    summed, batch = sorted(shared - set(wanted)), [name for name in wanted if name in shared]
    names = batch + [name for name in of_a + of_b if name not in shared]
    if names != list(wanted):  # As `jnp.einsum` does, since the other order may need no transpose.
        a, b, of_a, of_b = b, a, of_b, of_a
        names = batch + [name for name in of_a + of_b if name not in shared]
    dimensions = tuple(
        (tuple(map(of_a.index, group)), tuple(map(of_b.index, group))) for group in (summed, batch)
    )
    product = dot_general(a, b, dimensions).transpose([*map(names.index, wanted)])
    return product.astype(jnp.result_type(a, b))


linear = partial(nnx.Linear, dot_general=dot_general)


@jax.custom_vjp
def large_matmul(
    x: Float[Array, "rows inner"], weights: Float[Array, "inner outer"]
) -> Float[Array, "rows outer"]:
    """`matmul` with its gradients laid out as a CPU multiplies them fastest."""
    return matmul(x, weights)


def _gradients(inputs: tuple[Array, Array], gradient: Array) -> tuple[Array, Array]:
    x, weights = inputs
    # Folded into the product, a transpose would halve its speed. So the narrower side has one first.
    if x.shape[1] <= gradient.shape[1]:
        of_weights = matmul(lax.optimization_barrier(x.T), gradient)
    else:
        of_weights = matmul(lax.optimization_barrier(gradient.T), x).T
    of_x = dot_general(gradient, weights, (((1,), (1,)), ((), ())))
    return of_x, of_weights.astype(weights.dtype)


large_matmul.defvjp(lambda x, weights: (matmul(x, weights), (x, weights)), _gradients)
