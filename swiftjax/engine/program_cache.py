"""Keep compiled programs, in memory and on disk.

JAX's own cache finds a program only after tracing it again, which with importing Flax takes longer
than all the rest of a start. It is also a setting of the whole process, which is the user's to make.
"""

import hashlib
import os
import threading
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jax
import numpy as np
import platformdirs
from jax.experimental import serialize_executable
from jaxtyping import Array

from swiftjax.engine.device_batch import DeviceBatch
from swiftjax.engine.search import Work
from swiftjax.engine.tuning import cpu_options
from swiftjax.errors import SwiftjaxError
from swiftjax.storage.models import Model
from swiftjax.support.files import write_bytes
from swiftjax.support.machine import core_count, processor_features, processor_name
from swiftjax.systems.registry import is_our_code

Program = Callable[[dict[str, Array], DeviceBatch], dict[str, Array]]

_JAX_SETTINGS = ("jax_enable_x64", "jax_disable_most_optimizations")

_programs: dict[tuple[Any, ...], Program] = {}
_traceable: dict[tuple[str, Work], Any] = {}
_locks: dict[tuple[Any, ...], threading.Lock] = {}


def get_program(
    model: Model, search: Work, weights: dict[str, Array], batch: DeviceBatch, device: Any
) -> Program:
    shapes = np.shape(batch.features), np.shape(batch.places), batch.kept is None
    key = model.structure, search, shapes, device.platform, device.id
    if key not in _programs:
        with _locks.setdefault(key, threading.Lock()):
            if key not in _programs:
                # An edit to a user's own system would leave a stale program on disk.
                path = _path(key, device) if is_our_code(model.config) else None
                outputs = dict.fromkeys(search.outputs, 0)
                trees = jax.tree.structure(((weights, batch), {})), jax.tree.structure(outputs)
                if not (program := _read(path, trees, device)):
                    program = _compile(model, search, weights, batch, device)
                    _write(path, program, (weights, batch), device)
                _programs[key] = program
    return _programs[key]


def _compile(
    model: Model, search: Work, weights: dict[str, Array], batch: DeviceBatch, device: Any
) -> jax.stages.Compiled:
    # One function for all the devices, so that they share its traces.
    function = _traceable.setdefault((model.structure, search), jax.jit(search.function(model)))
    compiled: jax.stages.Compiled = function.lower(weights, batch).compile(
        cpu_options(model) if device.platform == "cpu" else None
    )
    return compiled


def _path(key: tuple[Any, ...], device: Any) -> Path | None:
    settings = jax.config.values
    folder = settings["jax_compilation_cache_dir"] or platformdirs.user_cache_dir("swiftjax")
    if not settings["jax_enable_compilation_cache"] or "://" in folder:  # As in a cloud bucket.
        return None
    # A home folder may be shared by machines of several kinds.
    machine = processor_name(), processor_features(), core_count(), device.device_kind
    compiler = (
        device.client.platform_version,
        os.getenv("XLA_FLAGS"),
        *map(settings.get, _JAX_SETTINGS),
    )
    digest = hashlib.sha256(repr((key, _code(), machine, compiler)).encode()).hexdigest()
    return Path(folder, f"program-{digest}")


def _read(path: Path | None, trees: tuple[Any, Any], device: Any) -> Program | None:
    # A cache that is damaged or read-only costs only time. zlib's checksum finds the damage.
    with suppress(OSError, zlib.error, jax.errors.JaxRuntimeError):
        if path:
            data = zlib.decompress(path.read_bytes())
            return serialize_executable.deserialize_and_load(data, *trees, device.client, [device])
    return None


def _write(path: Path | None, compiled: jax.stages.Compiled, inputs: Any, device: Any) -> None:
    with suppress(
        OSError, SwiftjaxError, ValueError, NotImplementedError, jax.errors.JaxRuntimeError
    ):
        if path:
            data, takes, gives = serialize_executable.serialize(compiled)
            if jax.config.values["jax_compilation_cache_dir"]:
                # What came from JAX's own cache is saved without its machine code, and fails only when run.
                copy = serialize_executable.deserialize_and_load(
                    data, takes, gives, device.client, [device]
                )
                jax.block_until_ready(copy(*inputs))
            path.parent.mkdir(parents=True, exist_ok=True)
            write_bytes(path, zlib.compress(data, 1))


@cache
def _code() -> tuple[str, ...]:
    """All the code that a program depends on. Our version would miss an edit to a checkout."""
    source = hashlib.sha256()
    for path in sorted(Path(__file__).parents[1].rglob("*.py")):
        source.update(path.read_bytes())
    return source.hexdigest(), *map(version, ("jax", "jaxlib", "flax"))
