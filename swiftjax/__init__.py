"""A fast transition-based dependency parser in JAX."""

import _signal  # type: ignore[import-not-found]  # Unlike `signal`, it is loaded already.
import os
import sys

# A command imports for a while before it handles signals. Until then, Ctrl-C simply ends it.
if _signal.getsignal(_signal.SIGINT) is _signal.default_int_handler and sys.argv:
    # While `python -m NAME` looks for its module, only the original arguments hold the name.
    _program = sys.orig_argv[-len(sys.argv)] if sys.argv[0] == "-m" else sys.argv[0]
    if os.path.basename(_program) == "swiftjax" or _program.startswith("swiftjax."):
        _signal.signal(_signal.SIGINT, _signal.SIG_DFL)

from importlib import import_module
from typing import TYPE_CHECKING, Any

from swiftjax.errors import SwiftjaxError

if TYPE_CHECKING:
    from swiftjax import decoding, features, functional, systems
    from swiftjax.model import encoders, scorers
    from swiftjax.parser import Parser, load
    from swiftjax.trees.tree import Tree

__version__ = "0.2.0"
__all__ = [
    "Parser",
    "SwiftjaxError",
    "Tree",
    "decoding",
    "encoders",
    "features",
    "functional",
    "load",
    "scorers",
    "systems",
]


def __getattr__(name: str) -> Any:
    """Import JAX only on first use, so that `--help` and `evaluate` start at once."""
    if name in ("decoding", "features", "functional", "systems"):
        return import_module(f"swiftjax.{name}")
    if name in ("encoders", "scorers"):
        return import_module(f"swiftjax.model.{name}")
    if name in __all__:
        return getattr(import_module("swiftjax.parser"), name)
    raise AttributeError(f"module 'swiftjax' has no attribute {name!r}")
