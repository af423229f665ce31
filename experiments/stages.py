"""The stages of a parse, each as a job that can be timed alone."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np

from swiftjax.batch import Batch, Chunk
from swiftjax.engine.device_batch import DeviceBatch
from swiftjax.engine.dispatch import Engine
from swiftjax.engine.search import Work
from swiftjax.formats.cleaning import clean_words
from swiftjax.formats.conllu_reader import read_conllu
from swiftjax.formats.conllu_writer import write_conllu
from swiftjax.formats.sources import Source
from swiftjax.jobs.job import ParseJob
from swiftjax.jobs.outputs import Output
from swiftjax.parser import Parser

Job = Callable[[], object]


def read(conllu: bytes) -> Batch:
    batch = read_conllu(Batch([Chunk("conllu", conllu)]))
    return batch.adding(lookup=clean_words(batch.words["form"].spans()))


def parser_on(engine: Engine) -> Parser:
    parser = Parser(engine.model)
    parser.engine = engine
    return parser


def stages(engine: Engine, conllu: bytes, beam: int = 1) -> tuple[dict[str, Job], int]:
    """Return the jobs, and how many words each takes. `device` includes `encoder`."""
    parser, words = parser_on(engine), read(conllu)
    task = parser.task(beam, tags="upos")
    (parsed,) = parser.stream([Chunk("conllu", conllu)], task)

    def features() -> list[DeviceBatch]:
        return [placed.batch for placed in engine.lay_out(words, beam)]

    def on_device(batches: list[DeviceBatch]) -> Job:
        return lambda: jax.device_get([engine.launch(batch, task.search) for batch in batches])

    return {
        "reading": lambda: read(conllu),
        "features": features,
        # With no sentences to decode, the same compiled program does all but its loop.
        "encoder": on_device(
            [batch._replace(lengths=np.zeros_like(batch.lengths)) for batch in features()]
        ),
        "device": on_device(features()),
        "writing": lambda: write_conllu(parsed),
    }, int(words.lengths.sum())


def file_to_file(engine: Engine, source: Path, output: Path) -> Job:
    return ParseJob(parser_on(engine), {"tags": "upos"}, [Output(output, [Source.of(source)])]).run


class HostOnly(Engine):
    """Leaves out the device's work."""

    def launch(self, batch: DeviceBatch, search: Work, device: int = 0) -> dict[str, Any]:
        return dict.fromkeys(search.outputs, np.ones(np.shape(batch.places), np.int32))
