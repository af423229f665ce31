"""Keep traced programs, in memory and beside JAX's compile cache.

JAX finds a compiled program only after tracing it again, which with importing Flax takes longer
than all the rest of a start. So the trace is kept too, as StableHLO.
"""

import hashlib
import threading
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Int

from swiftjax.errors import SwiftjaxError
from swiftjax.inference.engine.device_batch import DeviceBatch
from swiftjax.inference.engine.search import Search
from swiftjax.model.storage import Model
from swiftjax.support.files import write_bytes
from swiftjax.systems.registry import is_our_code

Program = Callable[..., Int[Array, "planes rows time"]]
"""Takes the weights, then the arrays of a `DeviceBatch`."""

_programs: dict[tuple[Any, ...], Program] = {}
_lock = threading.Lock()


def get_program(model: Model, search: Search, batch: DeviceBatch, platform: str) -> Program:
    key = (model.structure, search, *map(np.shape, batch), platform)
    with _lock:
        if key not in _programs:
            trace = partial(export, model, search, batch, platform)
            # An edit to a user's own system would leave a stale trace on disk.
            exported = _stored(key, trace) if is_our_code(model.config) else trace()
            _programs[key] = jax.jit(exported.call)
        return _programs[key]


def export(model: Model, search: Search, batch: DeviceBatch, platform: str) -> jax.export.Exported:
    from swiftjax.inference.engine.program import parse_batch
    from swiftjax.model.network import build_network

    def program(weights: dict[str, Array], *arrays: Array) -> Array:
        network = build_network(model.config, model.vocabulary, weights)
        return parse_batch(network, search, DeviceBatch(*arrays))

    return jax.export.export(jax.jit(program), platforms=[platform])(model.weights, *batch)


def _stored(key: tuple[Any, ...], trace: Callable[[], jax.export.Exported]) -> jax.export.Exported:
    settings = jax.config.values
    folder = settings["jax_enable_compilation_cache"] and settings["jax_compilation_cache_dir"]
    if not folder or "://" in folder:  # JAX's cache may be in a cloud bucket.
        return trace()
    digest = hashlib.sha256(repr((key, _code(), settings["jax_enable_x64"])).encode()).hexdigest()
    path = Path(folder, f"trace-{digest}")
    # A cache that is damaged or read-only costs only time. zlib's checksum finds the damage.
    with suppress(OSError, zlib.error):
        return jax.export.deserialize(bytearray(zlib.decompress(path.read_bytes())))
    exported = trace()
    with suppress(OSError, SwiftjaxError):
        path.parent.mkdir(parents=True, exist_ok=True)
        write_bytes(path, zlib.compress(exported.serialize()))
    return exported


@cache
def _code() -> tuple[str, ...]:
    """All the code that a trace depends on. Our version would miss an edit to a checkout."""
    source = hashlib.sha256()
    for path in sorted(Path(__file__).parents[2].rglob("*.py")):
        source.update(path.read_bytes())
    return source.hexdigest(), *map(version, ("jax", "jaxlib", "flax"))
