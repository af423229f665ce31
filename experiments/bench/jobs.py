"""Timed work that reaches inside the parser, and facts about a model."""

import pickle
import time
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any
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
from swiftjax.support import shared_memory


@lru_cache(1)
def _host_job(source: Path, copies: int, output: Path) -> Job:
    """The first process to ask runs the device, and leaves its results for the next."""
    engine, saved = HostOnly(load_model(BUNDLED)), source.with_name(f"{source.name}.results")
    engine.tuning = replace(for_accelerator(engine.model, H100_BYTES), unroll=1)
    job = file_to_file(engine, [source] * copies, output)
    if saved.exists():
        engine.seen = pickle.loads(saved.read_bytes())
    job()
    saved.write_bytes(pickle.dumps(engine.seen))
    return job


def host_only(source: Path, copies: int, output: Path) -> dict[str, float]:
    """Time a parse from file to file, with all tags, and with the device's results replayed.

    All that the parsing process does counts as serial, but for copying to and from shared memory, which
    its threads do side by side and without the interpreter's lock.
    """
    job, copy, copying = _host_job(source, copies, output), shared_memory.copy, list[float]()

    def timed(*views: memoryview) -> None:
        started = time.thread_time()
        copy(*views)
        copying.append(time.thread_time() - started)

    def clocks() -> np.ndarray:
        own = time.process_time()
        return np.array([time.perf_counter(), own + _seconds_of_children(), own - sum(copying)])

    with patch.object(shared_memory, "copy", timed):
        before, _, after = clocks(), job(), clocks()
    return dict(
        zip(("seconds", "cpu_seconds", "serial_seconds"), (after - before).tolist(), strict=True)
    )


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
