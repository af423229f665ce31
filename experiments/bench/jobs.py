"""Timed work that reaches inside the parser, and facts about a model."""

import io
import os
import pickle
import subprocess
import time
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any, ClassVar
from unittest.mock import patch

import jax
import numpy as np
import psutil

import swiftjax
from experiments.bench.public_jobs import Rounds
from experiments.gpu_program import H100_BYTES
from experiments.stages import HostOnly, Job, file_to_file, stages
from swiftjax.engine.dispatch import Engine
from swiftjax.engine.tuning import for_accelerator
from swiftjax.formats.treebank import read_trees
from swiftjax.metrics.attachment import score
from swiftjax.storage.models import BUNDLED, load_model


@lru_cache(1)
def _host_job(source: Path, copies: int, output: Path) -> Job:
    """Return a warm job with the device replayed. The first process to ask saves the device's results."""
    engine, saved = HostOnly(load_model(BUNDLED)), source.with_name(f"{source.name}.results")
    engine.tuning = replace(for_accelerator(engine.model, H100_BYTES), unroll=1)
    job = file_to_file(engine, [source] * copies, output)
    if saved.exists():
        engine.seen = pickle.loads(saved.read_bytes())
    with patch.object(subprocess, "Popen", _TimedProcess):  # The first run starts the workers.
        job()
    saved.write_bytes(pickle.dumps(engine.seen))
    return job


def host_only(source: Path, copies: int, output: Path) -> dict[str, float]:
    """Time a parse from file to file, with all tags, and with the device's results replayed.

    All that the parsing process does counts as serial, but for copying to and from the workers' pipes,
    which its threads do side by side and without the interpreter's lock.
    """
    job = _host_job(source, copies, output)

    def clocks() -> np.ndarray:
        own = time.process_time()
        serial = own - sum(_TimedPipe.seconds)
        return np.array([time.perf_counter(), own + _seconds_of_children(), serial])

    before, _, after = clocks(), job(), clocks()
    return dict(
        zip(("seconds", "cpu_seconds", "serial_seconds"), (after - before).tolist(), strict=True)
    )


class _TimedPipe(io.FileIO):
    """An end of a pipe that records the processor time of each read and write."""

    seconds: ClassVar[list[float]] = []

    def _timed(self, method: Callable[[Any], Any], data: Any) -> Any:
        started = time.thread_time()
        size = method(data)
        self.seconds.append(time.thread_time() - started)
        return size

    def readinto(self, buffer: Any) -> Any:
        return self._timed(super().readinto, buffer)

    def write(self, data: Any) -> Any:
        return self._timed(super().write, data)


class _TimedProcess(subprocess.Popen[bytes]):
    """A child process whose standard input and output are `_TimedPipe`s."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        assert self.stdin
        assert self.stdout
        with self.stdin as old_input, self.stdout as old_output:
            self.stdin = io.BufferedWriter(_TimedPipe(os.dup(old_input.fileno()), "w"))
            self.stdout = io.BufferedReader(_TimedPipe(os.dup(old_output.fileno()), "r"))


def _seconds_of_children() -> float:
    return sum(sum(child.cpu_times()[:2]) for child in psutil.Process().children())


def stage(model: Path, name: str) -> Rounds:
    engine = Engine(load_model(model))
    return lambda path: stages(engine, path.read_bytes())[0][name]


def matrix_products(count: int, rows: int, inner: int, columns: int) -> Rounds:
    a, b = jax.numpy.ones((rows, inner)), jax.numpy.ones((inner, columns))
    product = jax.jit(jax.numpy.matmul)
    return lambda _: lambda: [product(a, b).block_until_ready().shape for _ in range(count)]


def las(path: Path, model: str, precision: str) -> float:
    trees = list(read_trees(path))
    parses = swiftjax.load(model, precision=precision).parse([tree.forms for tree in trees])
    return round(score(zip(trees, parses, strict=True)).las, 2)


def facts(model: Path) -> dict[str, Any]:
    """Return a model's precision, and its multiply-adds per word outside the decode loop."""
    matrices = [
        array.size
        for name, array in load_model(model).weights.items()
        if name.endswith((".kernel", ".recurrent")) and not {"xpos", "feats"} & {*name.split(".")}
    ]
    return {"bfloat16": Engine(load_model(model)).bfloat16, "multiply_adds": sum(matrices)}
