"""Run the stages of a parse, each as a compiled program for the shapes of its inputs.

A program is found by what it is made from, and not by its trace. Tracing, with importing Flax, takes
longer than all the rest of a start.
"""

import hashlib
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import cache, lru_cache, partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.stages import Compiled
from jaxtyping import Array

from swiftjax.engine.search import Stage, Work
from swiftjax.engine.tuning import cpu_options, is_large
from swiftjax.model.registry import own_classes
from swiftjax.storage.models import Model
from swiftjax.support.compile_cache import MOST_PROGRAMS, Program, renamed, trace_key
from swiftjax.support.machine import core_count
from swiftjax.support.waiting import waiting

_Shaped = Array | jax.ShapeDtypeStruct

_finding = threading.Lock()


class Launcher:
    """The programs of some works, for one shape of batch on one device, ready to be called.

    Making one loads or compiles them. `inputs` has the shapes of a batch's arrays,
    by name. The weights must already be on the device. A stage that two works share runs once.
    """

    def __init__(
        self,
        model: Model,
        works: Sequence[Work],
        weights_of: Callable[[Stage], dict[str, Array]],
        inputs: Mapping[str, Array],
        device: Any,
    ) -> None:
        programs = _start_compiling(model, works, weights_of, inputs, device)
        ready = {
            stage: partial(_when_ready(program, stage), *weights_of(stage).values())
            for stage, program in programs.items()
        }
        self._steps = [
            ([(ready[stage], stage.inputs, stage.outputs) for stage in work.stages], work.outputs)
            for work in works
        ]

    def __call__(self, inputs: Mapping[str, Array]) -> list[dict[str, np.ndarray]]:
        """Run the works on a batch that is on the device, and return each one's outputs by name."""
        outputs: dict[object, list[Array]] = {}
        results = []
        for stages, wanted in self._steps:
            arrays = dict(inputs)
            for program, input_names, output_names in stages:
                if program not in outputs:
                    outputs[program] = program(*[arrays[name] for name in input_names])
                arrays.update(zip(output_names, outputs[program], strict=True))
            results.append({name: arrays[name] for name in wanted})
        # Copying to the host waits for the device, so it comes after every stage has been started.
        return [{name: np.asarray(array) for name, array in result.items()} for result in results]


def _start_compiling(
    model: Model,
    works: Sequence[Work],
    weights_of: Callable[[Stage], dict[str, Array]],
    inputs: Mapping[str, Array],
    device: Any,
) -> dict[Stage, Future[Compiled]]:
    """Return the program of each stage. Those that are not cached compile side by side.

    A stage needs only the shapes of its inputs to be traced, and those are known before the stage
    that gives them has compiled.
    """
    programs = {}
    users_classes = own_classes(model.config)
    for work in works:
        shaped: dict[str, _Shaped] = dict(inputs)
        for stage in work.stages:
            own_inputs = [shaped[name] for name in stage.inputs]
            shapes = [one.shape for one in own_inputs]
            key: Any = (stage.structure(model), stage, *shapes, device.device_kind)
            with _finding:
                found = _stage_program(key, users_classes)
            programs[stage] = found.on(device) or found.start(
                model, stage, weights_of(stage), own_inputs, device
            )
            shaped.update(zip(stage.outputs, found.output_shapes, strict=True))
    return programs


def _when_ready(program: Future[Compiled], stage: Stage) -> Compiled:
    if not program.done():
        with waiting(f"Compiling {stage.name}"):
            wait([program])
    return program.result()


class _StageProgram:
    """One stage for one shape of batch, on each device that has run it."""

    def __init__(self, key: tuple[Any, ...], users_classes: tuple[Any, ...]) -> None:
        self.output_shapes: list[jax.ShapeDtypeStruct] = []
        """Known once it has been started on any device."""
        self._key = key
        self._has_users_code = bool(users_classes)
        self._lock = threading.Lock()
        self._program: Program | None = None
        self._by_device: dict[Any, Future[Compiled]] = {}

    def on(self, device: Any) -> Future[Compiled] | None:
        """Return it if it is ready or compiling. A compile that failed may be started again."""
        program = self._by_device.get(device)
        has_failed = program and program.done() and program.exception()
        return None if has_failed else program

    def start(
        self,
        model: Model,
        stage: Stage,
        weights: dict[str, Array],
        inputs: Sequence[_Shaped],
        device: Any,
    ) -> Future[Compiled]:
        """Load it on a device from the cache, or else trace it and compile it in the background."""
        with waiting(f"Compiling {stage.name}"), self._lock:
            program = self.on(device)
            if program is None:
                wait(self._by_device.values())  # Another device's compile will serve this one too.
                program = self._load_or_compile(model, stage, weights, inputs, device)
                self._by_device[device] = program
        return program

    def _load_or_compile(
        self,
        model: Model,
        stage: Stage,
        weights: dict[str, Array],
        inputs: Sequence[_Shaped],
        device: Any,
    ) -> Future[Compiled]:
        function = _flat_function(model, stage, list(weights))
        # The weights name the device.
        arguments: list[_Shaped] = [*weights.values(), *map(_shape_of, inputs)]
        rows = inputs[stage.inputs.index("grid")].shape[1]
        options = cpu_options(model, rows) if device.platform == "cpu" else {}
        lowered = None
        if self._program is None:
            if self._has_users_code:  # Only its trace shows all that it depends on.
                traced = _jit(function).trace(*arguments)
                lowered = traced.lower()
                key: object = trace_key(traced, lowered), options
            else:
                key = self._key, _source_digest()
            # Only a large model's operations are shared out among the cores.
            self._program = Program((key, core_count() if is_large(model) else 1), device)

        in_tree = jax.tree.structure((tuple(arguments), {}))
        out_tree = jax.tree.structure(list(stage.outputs))
        if compiled := self._program.load([device], in_tree, out_tree):
            self.output_shapes = [_shape_of(one) for one in compiled.out_info]
            loaded: Future[Compiled] = Future()
            loaded.set_result(compiled)
            return loaded

        if not self._has_users_code:  # A user's may call back to Python, which cannot be exported.
            function = _with_constants_inside(function, arguments, device)
        lowered = lowered or _jit(function).lower(*arguments)
        self.output_shapes = [_shape_of(one) for one in lowered.out_info]
        compiler = ThreadPoolExecutor(1, "swiftjax-compiler")
        compiling = compiler.submit(self._program.compile, lowered, [device], options)
        compiler.shutdown(wait=False)
        return compiling


_stage_program = lru_cache(MOST_PROGRAMS)(_StageProgram)


def _flat_function(model: Model, stage: Stage, names: list[str]) -> Callable[..., list[Array]]:
    """Return a stage as a function of its weights, in the order of `names`, and then its inputs."""

    def function(*arrays: Array) -> list[Array]:
        weights = dict(zip(names, arrays, strict=False))
        return list(stage.function(model)(weights, *arrays[len(names) :]))

    return function


def _with_constants_inside(
    function: Callable[..., list[Array]], arguments: Sequence[_Shaped], device: Any
) -> Callable[..., list[Array]]:
    """Export a function, which keeps in it the large constants that JAX would make arguments."""
    platforms = ["cpu"] if device.platform == "cpu" else None
    return jax.export.export(jax.jit(function), platforms=platforms)(*arguments).call


def _jit(function: Callable[..., list[Array]]) -> Any:
    return jax.jit(renamed(function), keep_unused=True)


def _shape_of(array: Any) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(array.shape, array.dtype)


@cache
def _source_digest() -> tuple[str, ...]:
    """Identify all the code that a program depends on. Our version would miss an edit to a checkout."""
    source = hashlib.sha256()
    for path in sorted(Path(__file__).parents[1].rglob("*.py")):
        source.update(path.read_bytes())
    return source.hexdigest(), version("flax")
