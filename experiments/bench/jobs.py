"""Timed work that reaches inside the parser, and facts about a model."""

import os
from pathlib import Path
from typing import Any

import jax

import swiftjax
from experiments.bench.public_jobs import Rounds
from experiments.stages import HostOnly, file_to_file, stages
from swiftjax.engine.dispatch import Engine
from swiftjax.formats.treebank import read_trees
from swiftjax.metrics.attachment import score
from swiftjax.storage.models import load_model


def host_only(model: Path, source: Path) -> Rounds:
    """From file to file, with the device step left out. It keeps nothing from pass to pass."""
    job = file_to_file(HostOnly(load_model(model)), source, Path(os.devnull))
    return lambda _: job


def stage(model: Path, name: str) -> Rounds:
    engine = Engine(load_model(model))
    return lambda path: stages(engine, path.read_bytes())[0][name]


def matrix_products(count: int, rows: int, inner: int, columns: int) -> Rounds:
    a, b = jax.numpy.ones((rows, inner)), jax.numpy.ones((inner, columns))
    product = jax.jit(jax.numpy.matmul)
    return lambda _: lambda: [product(a, b).block_until_ready().shape for _ in range(count)]


def las(path: Path, model: str | Path, beam: int) -> float:
    trees = list(read_trees(path))
    parses = swiftjax.load(model, precision="float32").parse([tree.forms for tree in trees], beam)
    return round(score(zip(trees, parses, strict=True)).las, 2)


def facts(model: Path) -> dict[str, Any]:
    """Return a model's precision, and its multiply-adds per word outside the decode loop."""
    matrices = [
        array.size
        for name, array in load_model(model).weights.items()
        if name.endswith((".kernel", ".recurrent")) and not {"xpos", "feats"} & {*name.split(".")}
    ]
    return {"bfloat16": Engine(load_model(model)).bfloat16, "multiply_adds": sum(matrices)}
