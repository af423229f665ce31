"""The stages of a parse, each as a job that can be timed alone."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np

from swiftjax.engine.device_batch import DeviceBatch
from swiftjax.engine.dispatch import Engine
from swiftjax.engine.search import Work
from swiftjax.engine.task import Task
from swiftjax.formats.chunks import Chunk
from swiftjax.formats.writer import BlockWriter
from swiftjax.jobs.outputs import Output, parse_straight
from swiftjax.jobs.pipeline import Pipeline, read_chunk
from swiftjax.jobs.sources import Source

Job = Callable[[], object]


def stages(engine: Engine, conllu: bytes, beam: int = 1) -> tuple[dict[str, Job], int]:
    """Return the jobs, and how many words each takes. `device` includes `encoder`."""
    chunk, search = Chunk(conllu, ""), engine.search(beam)
    (block, words), vocabulary = read_chunk(chunk), engine.model.vocabulary
    writer, found = BlockWriter(vocabulary.tags, vocabulary.labels), engine.predict(words, search)

    def features() -> list[DeviceBatch]:
        return [placed.batch for placed in engine.lay_out(words, beam)]

    def on_device(batches: list[DeviceBatch]) -> Job:
        return lambda: jax.device_get([engine.launch(batch, search) for batch in batches])

    return {
        "reading": lambda: read_chunk(chunk),
        "features": features,
        # With no sentences to decode, the same compiled program does all but its loop.
        "encoder": on_device(
            [one._replace(lengths=np.zeros_like(one.lengths)) for one in features()]
        ),
        "device": on_device(features()),
        "writing": lambda: writer.write(block, found),
    }, len(words.forms)


def file_to_file(engine: Engine, source: Path, output: Path) -> Job:
    pipeline = Pipeline(engine, Task(engine.search()))
    return lambda: parse_straight(pipeline, [Output(output, [Source.of(source, None)])])


class HostOnly(Engine):
    """Leaves out the device's work."""

    def launch(self, batch: DeviceBatch, search: Work, device: int = 0) -> dict[str, Any]:
        return dict.fromkeys(search.outputs, np.ones(np.shape(batch.places), np.int32))
