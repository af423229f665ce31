"""Make loops and gradients pass the type checks of `jax.shard_map`.

There, an array's type says over which of the mesh's axes its value varies. A loop's carry must keep
its type, but ours start as constants and end up depending on the data. Outside `shard_map`, these
functions do nothing.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import jax

Values = TypeVar("Values")


def varying_like(values: Values, model: Any) -> Values:
    """Return a pytree whose arrays all vary over every axis that any array of `model` does."""
    if not _is_in_shard_map():
        return values
    axes = frozenset[Any]().union(*map(_varying_axes, jax.tree.leaves(model)))

    def cast(array: Any) -> Any:
        missing = tuple(axes - _varying_axes(array))
        return jax.lax.pcast(array, missing, to="varying") if missing else array

    return jax.tree.map(cast, values)


def as_carry(first: Values, step: Callable[[Values], Any]) -> Values:
    """Return the first carry of a loop, cast to vary over all the axes that its `step` brings in."""
    if not _is_in_shard_map():
        return first
    return varying_like(first, (first, jax.eval_shape(step, first)))


def _is_in_shard_map() -> bool:
    return bool(jax.sharding.get_abstract_mesh().manual_axes)


def _varying_axes(array: Any) -> frozenset[Any]:
    axes: frozenset[Any] = jax.typeof(array).manual_axis_type.varying
    return axes
