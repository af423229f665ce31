"""The one cache of compiled programs on disk.

JAX's own is a setting of the whole process, which is the user's to make. It also writes an entry in
place and never replaces one, so that a kill can spoil it for good.
"""

import hashlib
import os
import uuid
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from importlib.metadata import version
from itertools import chain
from pathlib import Path
from typing import Any, Self, TypeVar

import jax
import jax.extend.core
import numpy as np
import platformdirs
from jax.experimental.serialize_executable import deserialize_and_load, serialize

from swiftjax.errors import SwiftjaxError
from swiftjax.support.files import write_bytes
from swiftjax.support.machine import core_count, processor_features, processor_name

MOST_PROGRAMS = 128
"""Of one kind, in memory. A model needs a few dozen at most, even with every option."""
_JAX_SETTINGS = ("jax_enable_x64", "jax_disable_most_optimizations")

Loaded = TypeVar("Loaded")


@dataclass(frozen=True)
class CacheEntry:
    """A cache that is off, damaged or read-only costs only time."""

    path: Path | None

    @classmethod
    def of(cls, key: object, device: Any) -> Self:
        settings = jax.config.values
        folder = settings["jax_compilation_cache_dir"] or platformdirs.user_cache_dir("swiftjax")
        if not settings["jax_enable_compilation_cache"] or "://" in folder:  # As in a cloud bucket.
            return cls(None)
        # A home folder may be shared by machines of several kinds.
        machine = (processor_name(), processor_features()) if device.platform == "cpu" else ()
        compiler = jax.__version__, version("jaxlib"), device.client.platform_version
        flags = os.getenv("XLA_FLAGS"), *map(settings.get, _JAX_SETTINGS)
        facts = repr((key, device.device_kind, machine, compiler, flags))
        return cls(Path(folder, f"program-{hashlib.sha256(facts.encode()).hexdigest()}"))

    def read(self, load: Callable[[bytes], Loaded]) -> Loaded | None:
        with suppress(OSError, zlib.error, jax.errors.JaxRuntimeError):  # zlib has a checksum.
            if self.path:
                return load(zlib.decompress(self.path.read_bytes()))
        return None

    def write(self, code: bytes) -> None:
        with suppress(OSError, SwiftjaxError):
            if self.path:
                self.path.parent.mkdir(parents=True, exist_ok=True)
                write_bytes(self.path, zlib.compress(code, 1))


def renamed(function: Callable[..., Any]) -> Callable[..., Any]:
    """Hide a function from JAX's cache, if that is on. What it gives back is saved without its code."""

    def fresh(*arguments: Any) -> Any:
        return function(*arguments)

    fresh.__name__ = f"program_{uuid.uuid4().hex}"
    return fresh


def cached_jit(
    function: Callable[..., Any], devices: Sequence[Any] = (), **options: Any
) -> Callable[..., Any]:
    """`jax.jit`, for positional arguments. A program is traced, and then looked for by its text."""
    fresh, static = renamed(function), options.get("static_argnums", ())
    jitted, uncached = jax.jit(fresh, **options), jax.jit(function, **options)

    @lru_cache(MOST_PROGRAMS)
    def holder(_signature: object) -> list[Any]:
        return []

    def compiled(traced: Any) -> Any:
        lowered, places = traced.lower(), devices or jax.local_devices()[:1]
        text = lowered.as_text().replace(fresh.__name__, "")
        constants = [hashlib.sha256(one.tobytes()).digest() for one in _constants(traced.jaxpr)]
        key = text, constants, options, [place.id for place in places], core_count()
        entry = CacheEntry.of(key, places[0])
        where = jax.tree.structure(lowered.args_info), lowered.out_tree, places[0].client, places
        if not (program := entry.read(lambda code: deserialize_and_load(code, *where))):
            program = lowered.compile()
            with suppress(ValueError, NotImplementedError, jax.errors.JaxRuntimeError):
                if "_callback" not in text:  # A call back to Python cannot be saved.
                    entry.write(serialize(program)[0])
        return program

    def call(*arguments: Any) -> Any:
        arrays = [one for place, one in enumerate(arguments) if place not in static]
        leaves, tree = jax.tree.flatten(arrays)
        if jax.process_count() > 1 or any(isinstance(leaf, jax.core.Tracer) for leaf in leaves):
            return uncached(*arguments)  # Processes that sum together must agree on its name.
        shapes = ((np.shape(leaf), getattr(leaf, "dtype", type(leaf))) for leaf in leaves)
        if not (held := holder((tree, *shapes, *(arguments[place] for place in static)))):
            held.append(compiled(jitted.trace(*arguments)))
        return held[0](*arrays)

    return call


def _constants(jaxpr: Any) -> Iterator[np.ndarray]:
    """Newer JAX leaves large ones out of a program's text, and yet saves them with the program."""
    operands = chain(
        getattr(jaxpr, "jaxpr", jaxpr).outvars, *(equation.invars for equation in jaxpr.eqns)
    )
    literals = (one.val for one in operands if isinstance(one, jax.extend.core.Literal))
    for value in chain(getattr(jaxpr, "consts", ()), literals):
        if np.ndim(value):
            yield np.asarray(value)
    for equation in jaxpr.eqns:
        for inner in jax.extend.core.jaxprs_in_params(equation.params):
            yield from _constants(inner)
