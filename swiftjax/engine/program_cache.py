"""The compiled program of each stage and shape. Devices of one kind share it, in memory and on disk.

It is found by what it is made from, and not by its trace. Tracing, with importing Flax, takes longer
than all the rest of a start.
"""

import hashlib
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from functools import cache, lru_cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jax
import jax.extend.backend
import numpy as np
from jaxtyping import Array

from swiftjax.engine.search import Stage, Work
from swiftjax.engine.tuning import cpu_options, is_large
from swiftjax.model.registry import own_parts
from swiftjax.storage.models import Model
from swiftjax.support.compile_cache import MOST_PROGRAMS, CacheEntry, cached_jit, renamed
from swiftjax.support.machine import core_count
from swiftjax.support.waiting import waiting

_finding = threading.Lock()


def run_stages(
    model: Model,
    works: Sequence[Work],
    weights_of: Callable[[Stage], dict[str, Array]],
    inputs: Mapping[str, Array],
    device: Any,
) -> list[dict[str, np.ndarray]]:
    """Run the stages of each work on one batch, and return each work's outputs by name.

    The `inputs` are the batch's arrays by name. They and the weights must already be on the device.
    A stage that two works share runs once. Programs are loaded or compiled as they are needed.
    """
    done: dict[Stage, Sequence[Any]] = {}

    def run(work: Work, waits: bool) -> dict[str, Any]:
        arrays: dict[str, Any] = dict(inputs)
        for stage in work.stages:
            if stage not in done or (waits and not isinstance(done[stage][0], jax.Array)):
                own = [arrays[name] for name in stage.inputs]
                done[stage] = _run_stage(model, stage, weights_of(stage), own, device, waits)
            arrays.update(zip(stage.outputs, done[stage], strict=True))
        return arrays

    for work in works:  # Start every compile before waiting for any.
        run(work, waits=False)
    results = [(work.outputs, run(work, waits=True)) for work in works]
    return [{name: np.asarray(arrays[name]) for name in names} for names, arrays in results]


def _run_stage(
    model: Model,
    stage: Stage,
    weights: dict[str, Array],
    inputs: Sequence[Any],
    device: Any,
    waits: bool,
) -> Sequence[Any]:
    """Start a stage on a device.

    Unless it `waits`, a stage that has to compile does so in the background, and gives only the shapes
    of its outputs. With those as inputs, the next stage can be traced meanwhile.
    """
    if any(one is None for one in inputs):  # The stage before was compiled, but could not yet run.
        return [None] * len(stage.outputs)
    key: Any = stage.structure(model), stage, *(one.shape for one in inputs), device.device_kind
    with _finding:
        program = _program(key, own_parts(model.config))
    if device not in program.loaded:
        with waiting(f"Compiling {stage.name}"), program.lock:
            if device not in program.loaded:
                program.load(model, stage, weights, inputs, device)
            if waits:
                program.finish()
        if device not in program.loaded:
            return program.shapes
    if any(isinstance(one, jax.ShapeDtypeStruct) for one in inputs):
        return [None] * len(stage.outputs)
    return program.loaded[device]([*weights.values(), *inputs])


class _Program:
    def __init__(self, key: tuple[Any, ...], users_parts: tuple[Any, ...]) -> None:
        self._is_users = bool(users_parts)
        self.lock = threading.Lock()
        self.loaded: dict[Any, Callable[[list[Array]], list[Array]]] = {}
        self.shapes: list[jax.ShapeDtypeStruct] = []
        self._key, self._code = key, b""
        self._compiling: dict[Any, Future[None]] = {}

    def load(
        self,
        model: Model,
        stage: Stage,
        weights: dict[str, Array],
        inputs: Sequence[Any],
        device: Any,
    ) -> None:
        """Find the program, or else start to compile it."""
        if device in self._compiling:
            return
        self.finish()
        names, rows = list(weights), inputs[stage.inputs.index("grid")].shape[1]
        options = cpu_options(model, rows) if device.platform == "cpu" else {}

        def function(*arrays: Array) -> list[Array]:
            by_name = dict(zip(names, arrays, strict=False))
            return stage.function(model)(by_name, *arrays[len(names) :])

        if self._is_users:  # Only its trace shows all that it depends on.
            jitted = cached_jit(function, [device], compiler_options=options)
            self.loaded[device] = lambda arguments: jitted(*arguments)
            return
        with suppress(jax.errors.JaxRuntimeError):  # A back end that cannot share costs only time.
            if self._code and self._load_code(self._code, device):
                return
        cores = is_large(model) and core_count()  # Only such a model's operations are shared out.
        entry = CacheEntry.of((self._key, _source(), cores), device)
        if entry.read(lambda code: self._load_code(code, device)):
            return
        # The weights name the device.
        arguments = [*weights.values(), *(jax.ShapeDtypeStruct(x.shape, x.dtype) for x in inputs)]
        # Exporting keeps large constants inside the program, where JAX would make them arguments.
        platforms = ["cpu"] if device.platform == "cpu" else None
        exported = jax.export.export(jax.jit(function), platforms=platforms)(*arguments)
        lowered = jax.jit(renamed(exported.call), keep_unused=True).lower(*arguments)
        self.shapes = [jax.ShapeDtypeStruct(one.shape, one.dtype) for one in exported.out_avals]
        pool = ThreadPoolExecutor(1, "swiftjax-compiler")
        self._compiling[device] = pool.submit(self._compile, lowered, options, entry, device)
        pool.shutdown(wait=False)

    def finish(self) -> None:
        """Wait for a compile that is under way. One that failed can then be tried again."""
        for device, compiling in list(self._compiling.items()):
            wait([compiling])
            self._compiling.pop(device).result()

    def _compile(self, lowered: Any, options: Any, entry: CacheEntry, device: Any) -> None:
        executable = lowered.compile(options).runtime_executable()
        with suppress(jax.errors.JaxRuntimeError):
            self._code = device.client.serialize_executable(executable)
            entry.write(self._code)
        self.loaded[device] = executable.execute

    def _load_code(self, code: bytes, device: Any) -> bool:
        options = jax.extend.backend.get_compile_options(1, 1, np.array([[device.id]]))
        self.loaded[device] = device.client.deserialize_executable(code, [device], options).execute
        self._code = code
        return True


_program = lru_cache(MOST_PROGRAMS)(_Program)


@cache
def _source() -> tuple[str, ...]:
    """All the code that a program depends on. Our version would miss an edit to a checkout."""
    source = hashlib.sha256()
    for path in sorted(Path(__file__).parents[1].rglob("*.py")):
        source.update(path.read_bytes())
    return source.hexdigest(), version("flax")
