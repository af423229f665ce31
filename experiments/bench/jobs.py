"""The pieces of work that are timed inside a warm process. Each function prepares one."""

import time
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import jax
import numpy as np

import swiftjax
from experiments.raw_text import paragraphs
from swiftjax.corpus.block import FORM
from swiftjax.corpus.chunks import Chunk
from swiftjax.corpus.reader import read_block
from swiftjax.corpus.treebank import read_trees
from swiftjax.corpus.writer import BlockWriter
from swiftjax.inference.bulk.pipeline import Pipeline
from swiftjax.inference.bulk.sources import Source
from swiftjax.inference.engine.device_batch import DeviceBatch
from swiftjax.inference.engine.dispatch import Engine
from swiftjax.inference.engine.search import Search
from swiftjax.inference.task import Task
from swiftjax.metrics.attachment import score
from swiftjax.model.storage import load_model
from swiftjax.text import tokenizer

Job = Callable[[], object]


def parse(model: Path, path: Path, beam: int = 1) -> Job:
    parser, sentences = swiftjax.load(model), [tree.forms for tree in read_trees(path)]
    return lambda: parser.parse(sentences, beam)


def raw_text(model: Path, path: Path) -> Job:
    parser, text = swiftjax.load(model), "\n\n".join(paragraphs(path))

    def job() -> object:
        tokenizer.cut_piece.cache_clear()  # New text would not find all its words there.
        return parser.parse_text(text)

    return job


def slow_parse(model: Path, path: Path, precision: str) -> float:
    """Return the seconds of one pass. Its shortest and longest sentences compile every shape."""
    parser = swiftjax.load(model, precision=precision)
    sentences = [tree.forms for tree in read_trees(path)]
    by_size = sorted(sentences, key=lambda words: len(" ".join(words)))
    parser.parse(by_size[:1] + by_size[-5:])
    started = time.perf_counter()
    parser.parse(sentences)
    return time.perf_counter() - started


def long_sentences(model: Path, path: Path, length: int, count: int, ordinary: bool = False) -> Job:
    """The file's words cut into `count` long sentences, perhaps followed by its own sentences."""
    parser, sentences = swiftjax.load(model), [tree.forms for tree in read_trees(path)]
    words = [word for sentence in sentences for word in sentence]
    long = [words[n * length : (n + 1) * length] for n in range(count)]
    return lambda: parser.parse(long + sentences * ordinary)


class _HostOnly(Engine):
    def launch(self, batch: DeviceBatch, search: Search, device: int = 0) -> Any:
        return np.zeros((2, *np.shape(batch.begins)), np.int32)


def host_only(model: Path, path: Path, output: Path) -> Job:
    """From file to file, with the device step left out."""
    engine = _HostOnly(load_model(model))
    pipeline = Pipeline(engine, Task(engine.search()))

    def job() -> None:
        with output.open("wb") as stream:
            list(pipeline.run(pipeline.read([Source(path)]), stream))

    return job


def stage(model: Path, path: Path, name: str) -> Job:
    return _stages(model, path)[name]


@cache
def _stages(model: Path, path: Path) -> dict[str, Job]:
    engine, chunk = Engine(load_model(model)), Chunk(path.read_bytes(), "")
    block, vocabulary = read_block(chunk), engine.model.vocabulary
    words, writer = block.column(FORM), BlockWriter(vocabulary.tags, vocabulary.labels)
    predictions = engine.predict(words, block.lengths, engine.search())

    def features() -> list[DeviceBatch]:
        return [
            batch for placed in engine.lay_out(words, block.lengths, 1) for batch in placed.batches
        ]

    def on_device(batches: list[DeviceBatch]) -> Job:
        return lambda: jax.block_until_ready(
            [engine.launch(batch, engine.search()) for batch in batches]
        )

    return {
        "reading": lambda: read_block(chunk).column(FORM),
        "features": features,
        # With no sentences to decode, the same compiled program runs only its encoder.
        "encoder": on_device(
            [batch._replace(lengths=np.zeros_like(batch.lengths)) for batch in features()]
        ),
        "device": on_device(features()),
        "writing": lambda: writer.write(block, predictions),
    }


def matrix_products(count: int, rows: int, inner: int, columns: int) -> Job:
    a, b = jax.numpy.ones((rows, inner)), jax.numpy.ones((inner, columns))
    product = jax.jit(jax.numpy.matmul)
    return lambda: [product(a, b).block_until_ready().shape for _ in range(count)]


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
    return {"las": las[1], "las_beam_8": las[8], "multiply_adds": sum(matrices)}
