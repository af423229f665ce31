"""The compiled program of each stage and shape. Devices of one kind share it, in memory and on disk.

It is found by what it is made from, and not by its trace. Tracing, with importing Flax, takes longer
than all the rest of a start.
"""

import hashlib
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, lru_cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jax
import jax.extend.backend
import numpy as np
from jaxtyping import Array

from swiftjax.engine.search import Stage
from swiftjax.engine.tuning import cpu_options, is_large
from swiftjax.storage.models import Model
from swiftjax.support.compile_cache import MOST_PROGRAMS, CacheEntry, renamed
from swiftjax.support.machine import core_count
from swiftjax.support.waiting import waiting
from swiftjax.systems.registry import is_our_code

_finding = threading.Lock()


def run_stage(
    model: Model, stage: Stage, weights: dict[str, Array], inputs: Sequence[Array]
) -> list[Array]:
    """Start a stage on the device that holds its arrays."""
    device: Any = inputs[0].device
    key: Any = stage.structure(model), stage, *(one.shape for one in inputs), device.device_kind
    with _finding:
        program = _program(key)
    if device not in program.loaded:
        with program.lock, waiting(f"Compiling {stage.name}"):
            if device not in program.loaded:
                program.loaded[device] = program.load(model, stage, weights, inputs)
    return program.loaded[device]([*weights.values(), *inputs])


class _Program:
    def __init__(self, key: tuple[Any, ...]) -> None:
        self.lock = threading.Lock()
        self.loaded: dict[Any, Callable[[list[Array]], list[Array]]] = {}
        self._key, self._code = key, b""

    def load(
        self, model: Model, stage: Stage, weights: dict[str, Array], inputs: Sequence[Array]
    ) -> Callable[[list[Array]], list[Array]]:
        device: Any = inputs[0].device
        names = list(weights)
        options = cpu_options(model) if device.platform == "cpu" else {}

        def function(*arrays: Array) -> list[Array]:
            by_name = dict(zip(names, arrays, strict=False))
            return stage.function(model)(by_name, *arrays[len(names) :])

        if not is_our_code(model.config):  # It may be edited, or call back to the host.
            jitted = jax.jit(function, compiler_options=options)
            return lambda arguments: jitted(*arguments)

        with suppress(jax.errors.JaxRuntimeError):  # A back end that cannot share costs only time.
            if self._code:
                return self._loaded(self._code, device)
        cores = is_large(model) and core_count()  # Only such a model's operations are shared out.
        entry = CacheEntry.of((self._key, _source(), cores), device)
        if loaded := entry.read(lambda code: self._loaded(code, device)):
            return loaded
        arguments = [*weights.values(), *inputs]
        # Exporting keeps large constants inside the program, where JAX would make them arguments.
        platforms = ["cpu"] if device.platform == "cpu" else None
        exported = jax.export.export(jax.jit(function), platforms=platforms)(*arguments)
        lowered = jax.jit(renamed(exported.call), keep_unused=True).lower(*arguments)
        executable: Any = lowered.compile(options).runtime_executable()
        with suppress(jax.errors.JaxRuntimeError):
            self._code = device.client.serialize_executable(executable)
            entry.write(self._code)
        return executable.execute

    def _loaded(self, code: bytes, device: Any) -> Callable[[list[Array]], list[Array]]:
        options = jax.extend.backend.get_compile_options(1, 1, np.array([[device.id]]))
        executable, self._code = device.client.deserialize_executable(code, [device], options), code
        return executable.execute


_program = lru_cache(MOST_PROGRAMS)(_Program)


@cache
def _source() -> tuple[str, ...]:
    """All the code that a program depends on. Our version would miss an edit to a checkout."""
    source = hashlib.sha256()
    for path in sorted(Path(__file__).parents[1].rglob("*.py")):
        source.update(path.read_bytes())
    return source.hexdigest(), version("flax")
