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
    """Return a context in which the products that are traced use bfloat16 or full float32.

    JAX's default on recent GPUs, TF32, would be neither.
    """
    return jax.default_matmul_precision("bfloat16" if bfloat16 else "highest")


def is_bfloat16() -> bool:
    """Tell whether `precision` has selected bfloat16."""
    return bool(jax.config.values["jax_default_matmul_precision"] == "bfloat16")


def unfused_on_cpu(*arrays: Array) -> tuple[Array, ...]:
    """Return arrays that a CPU must compute before it uses them. An accelerator gains by fusing."""
    unfused: tuple[Array, ...] = lax.platform_dependent(
        arrays, cpu=lax.optimization_barrier, default=lambda same: same
    )
    return unfused


def dot_general(a: Array, b: Array, dimensions: Any, *more: Any, **options: Any) -> Array:
    """Compute `lax.dot_general`, and its gradients, in the precision that is selected."""
    is_layer = b.ndim == 2 and dimensions == _last_with_first(a)
    if is_layer and a.dtype == b.dtype == jnp.float32:
        return large_matmul(a, b)
    return _product(a, b, dimensions, *more, **options)


def _last_with_first(a: Array) -> Any:
    """Return the dimensions that contract the last axis of `a` with the first of another array."""
    return ((a.ndim - 1,), (0,)), ((), ())


def _product(a: Array, b: Array, dimensions: Any, *more: Any, **options: Any) -> Array:
    if is_bfloat16():
        return _bfloat16_product(a, b, dimensions)
    options["preferred_element_type"] = jnp.float32
    return lax.dot_general(a, b, dimensions, *more, **options)


def _rounded(x: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """Round to bfloat16."""
    # XLA takes a precision as a hint, and a CPU ignores it. Rounding by hand does the same on every
    # device, so the cost that is measured on a CPU holds for an accelerator.
    return x if x.dtype == jnp.bfloat16 else lax.reduce_precision(x, 8, 7).astype(jnp.bfloat16)


@partial(jax.custom_vjp, nondiff_argnums=(2,))
def _bfloat16_product(a: Array, b: Array, dimensions: Any) -> Array:
    """Compute `lax.dot_general` of inputs rounded to bfloat16, with float32 sums."""
    return _bfloat16_forward(a, b, dimensions)[0]


def _bfloat16_forward(a: Array, b: Array, dimensions: Any) -> tuple[Array, tuple[Array, Array]]:
    a, b = _rounded(a), _rounded(b)
    return lax.dot_general(a, b, dimensions, preferred_element_type=jnp.float32), (a, b)


def _bfloat16_backward(
    dimensions: Any, inputs: tuple[Array, Array], gradient: Array
) -> tuple[Array, Array]:
    """Compute a product's gradients in bfloat16 too.

    Autodiff would leave the incoming gradient in float32, and a GPU would then multiply in TF32.
    """
    _, backward = jax.vjp(partial(lax.dot_general, dimension_numbers=dimensions), *inputs)
    of_a, of_b = backward(_rounded(gradient))
    return of_a.astype(jnp.float32), of_b.astype(jnp.float32)


_bfloat16_product.defvjp(_bfloat16_forward, _bfloat16_backward)


def matmul(a: Float[Array, "*rows inner"], b: Float[Array, "inner ..."]) -> Array:
    """Contract the last axis of `a` with the first of `b`, in the precision that is selected."""
    return dot_general(a, b, _last_with_first(a))


def einsum(subscripts: str, a: Array, b: Array) -> Array:
    """Compute `jnp.einsum` of two arrays in the precision that is selected.

    Each letter must be in at least two of the three terms, and at most once in each.
    """
    of_a, of_b, wanted = subscripts.replace("->", ",").split(",")
    shared = set(of_a) & set(of_b)
    summed = sorted(shared - set(wanted))
    batch = [name for name in wanted if name in shared]
    names = batch + [name for name in of_a + of_b if name not in shared]
    if names != list(wanted):
        # Swap the operands, as `jnp.einsum` does, since that order may need no transpose.
        a, b, of_a, of_b = b, a, of_b, of_a
        names = batch + [name for name in of_a + of_b if name not in shared]

    def axes(letters: list[str]) -> tuple[tuple[int, ...], tuple[int, ...]]:
        return tuple(map(of_a.index, letters)), tuple(map(of_b.index, letters))

    product = dot_general(a, b, (axes(summed), axes(batch))).transpose([*map(names.index, wanted)])
    return product.astype(jnp.result_type(a, b))


linear = partial(nnx.Linear, dot_general=dot_general)
"""`nnx.Linear` in the precision that is selected."""


@jax.custom_vjp
def large_matmul(
    x: Float[Array, "*rows inner"], weights: Float[Array, "inner outer"]
) -> Float[Array, "*rows outer"]:
    """Compute `matmul`, with a custom gradient in the layout that a CPU multiplies fastest."""
    return _product(x, weights, _last_with_first(x))


def _gradients(inputs: tuple[Array, Array], gradient: Array) -> tuple[Array, Array]:
    """Return the gradients of `large_matmul` for its input and its weights."""
    x, weights = inputs
    flat_x, flat_gradient = (array.reshape(-1, array.shape[-1]) for array in (x, gradient))
    # A transpose that XLA folds into the product halves its speed. So the narrower operand is
    # transposed first.
    if x.shape[-1] <= gradient.shape[-1]:
        of_weights = matmul(unfused_on_cpu(flat_x.T)[0], flat_gradient)
    else:
        of_weights = matmul(unfused_on_cpu(flat_gradient.T)[0], flat_x).T
    of_x = _product(gradient, weights, (((gradient.ndim - 1,), (1,)), ((), ())))
    return of_x, of_weights.astype(weights.dtype)


large_matmul.defvjp(lambda x, weights: (large_matmul(x, weights), (x, weights)), _gradients)
