"""Give a network its random initial weights."""

from collections.abc import Callable
from typing import TypeVar

import jax
from flax import nnx

from swiftjax.engine.tuning import training_options
from swiftjax.support.compile_cache import cached_jit

Module = TypeVar("Module", bound=nnx.Module)


def initialized(build: Callable[[nnx.Rngs], Module], seed: int) -> Module:
    """Return the module that `build` makes from a seed's random numbers."""
    # One compile is quicker than one for each initializer, and code that runs once needs no tuning.
    options = training_options(jax.default_backend(), is_quick=True)
    options["xla_backend_optimization_level"] = 0
    initialize = cached_jit(lambda key: build(nnx.Rngs(key)), compiler_options=options)
    module: Module = initialize(jax.random.key(seed))
    return module
