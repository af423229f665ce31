"""Let `jax.export` serialise a function that returns one of our dataclasses."""

from typing import TypeVar

import jax

Result = TypeVar("Result")


def exportable(cls: type[Result]) -> type[Result]:
    """Register a dataclass of arrays as a pytree that `jax.export` can save and load."""
    jax.tree_util.register_dataclass(cls)
    # Exported programs hold this name, so it must outlast a move of the class.
    jax.export.register_pytree_node_serialization(
        cls,
        serialized_name=f"swiftjax.{cls.__name__}",
        serialize_auxdata=lambda _: b"",
        deserialize_auxdata=lambda _: (),
        from_children=lambda _, children: cls(*children),
    )
    return cls
