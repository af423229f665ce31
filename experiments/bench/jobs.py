"""Timed work that reaches inside the parser, and facts about a model."""

import os
import time
from pathlib import Path
from typing import Any

import jax

import swiftjax
from experiments.bench.public_jobs import Rounds
from experiments.stages import HostOnly, file_to_file, stages
from swiftjax.corpus.treebank import read_trees
from swiftjax.inference.engine.dispatch import Engine
from swiftjax.metrics.attachment import score
from swiftjax.model.storage import load_model


def slow_parse(model: Path, path: Path, precision: str) -> float:
    """Return the words a second in one pass over every fourth sentence."""
    parser = swiftjax.load(model, precision=precision)
    sentences = [tree.forms for tree in read_trees(path)][::4]
    parser.parse(sentences)
    started = time.perf_counter()
    parser.parse(sentences)
    return sum(map(len, sentences)) / (time.perf_counter() - started)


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


def facts(model: Path, path: Path) -> dict[str, Any]:
    """Return a model's LAS by beam width, and its multiply-adds per word outside the decode loop."""
    parser, trees = swiftjax.load(model), list(read_trees(path))
    las = {
        beam: score(zip(trees, parser.parse([tree.forms for tree in trees], beam), strict=True)).las
        for beam in (1, 8)
    }
    matrices = [
        array.size
        for name, array in load_model(model).weights.items()
        if name.endswith((".kernel", ".recurrent")) and not {"xpos", "feats"} & {*name.split(".")}
    ]
    is_bfloat16 = Engine(load_model(model)).bfloat16
    return {
        "bfloat16": is_bfloat16,
        "las": las[1],
        "las_beam_8": las[8],
        "multiply_adds": sum(matrices),
    }
