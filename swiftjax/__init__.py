"""A fast transition-based dependency parser in JAX."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from swiftjax.errors import SwiftjaxError

if TYPE_CHECKING:
    from swiftjax import decoding, systems
    from swiftjax.inference.tree import Tree
    from swiftjax.parser import Parser, load

__version__ = "0.1.0"
__all__ = ["Parser", "SwiftjaxError", "Tree", "decoding", "load", "systems"]


def __getattr__(name: str) -> Any:
    """Import JAX only on first use, so that `--help` and `evaluate` start at once."""
    if name in ("decoding", "systems"):
        return import_module(f"swiftjax.{name}")
    if name in __all__:
        return getattr(import_module("swiftjax.parser"), name)
    raise AttributeError(f"module 'swiftjax' has no attribute {name!r}")
