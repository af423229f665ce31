"""The stages of a parse, each as a job that can be timed alone."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from swiftjax.batch import Chunk
from swiftjax.engine.device import Arrays
from swiftjax.engine.device_batch import DeviceBatch, fitted_batches, make_batches
from swiftjax.engine.dispatch import Engine
from swiftjax.engine.predictor import ModelInput, Parses, Predictor
from swiftjax.engine.search import Search, Stage, Work
from swiftjax.formats.conllu_reader import read_conllu
from swiftjax.formats.conllu_writer import write_conllu
from swiftjax.formats.sources import Source
from swiftjax.jobs.job import ParseJob
from swiftjax.jobs.outputs import Output
from swiftjax.parser import Parser
from swiftjax.pipeline.analysis import model_input
from swiftjax.storage.models import Model

Job = Callable[[], object]


def read(conllu: bytes, model: Model) -> ModelInput:
    """Return the words of some CoNLL-U as a model reads them."""
    return model_input(read_conllu([Chunk("conllu", conllu)]), model)


def parser_on(engine: Engine) -> Parser:
    """Return a parser that uses an engine which was made, and perhaps altered, beforehand."""
    parser = Parser(engine.model)
    parser.engine = engine
    return parser


def predicted(engine: Engine, sentences: ModelInput, search: Search) -> Parses:
    """Return the parses that one search gives on an engine."""
    return Predictor(engine.model).predict(sentences, engine.device, search)[0]


@dataclass(frozen=True)
class EncoderAlone:
    """The work of running only the encoder. It is also its own last stage, which picks one number.

    Dispatch is asynchronous, so a timing must wait for a result. Fetching all the vectors would time
    the copy to the host instead.
    """

    encoding: Stage
    name = "the wait for the encoder"
    bfloat16 = False
    beam = 1
    inputs = ("words", "grid")
    outputs = ("first_number",)

    @property
    def stages(self) -> tuple[Stage, ...]:
        return self.encoding, self

    def weights(self, model: Model) -> dict[str, np.ndarray]:
        return {"zero": np.zeros((), np.float32)}

    def structure(self, model: Model) -> str:
        return model.structure

    def function(self, model: Model) -> Callable[..., list[Any]]:
        return lambda weights, words, _: [weights["zero"] + words[:1, :1, 0]]


def stages(engine: Engine, conllu: bytes, beam: int = 1) -> tuple[dict[str, Job], int]:
    """Return a job for each stage of parsing some CoNLL-U, and the number of its words.

    The stage `device` includes `encoder`.
    """
    parser = parser_on(engine)
    task = parser.task(beam, tags="upos")
    sentences = read(conllu, engine.model)
    (parsed,) = parser.stream([Chunk("conllu", conllu)], task)

    def lay_out() -> list[DeviceBatch]:
        featurizer = parser.pool.components.predictor.featurizer
        slots = featurizer.slots(sentences.forms, sentences.lengths)
        placed = make_batches(slots, sentences.lengths, None, engine.tuning, beam)
        unfitted = [one.batch for one in placed]
        return [batch for batch, _ in fitted_batches(unfitted, engine.tuning, beam)]

    batches = lay_out()

    def on_device(work: Work) -> Job:
        return lambda: [engine.launch(batch, [work]) for batch in batches]

    jobs = {
        "reading": lambda: read(conllu, engine.model),
        "features": lay_out,
        "encoder": on_device(EncoderAlone(task.search.stages[0])),
        "device": on_device(task.search),
        "writing": lambda: write_conllu(parsed),
    }
    return jobs, int(sentences.lengths.sum())


def file_to_file(
    engine: Engine,
    sources: Sequence[Path],
    output: Path,
    words_per_file: int | None = None,
    **options: Any,
) -> Job:
    """Return the job that the `parse` command would run on an engine."""
    outputs = [Output(output, [*map(Source.of, sources)], words_per_file)]
    return ParseJob(parser_on(engine), options, outputs).run


class HostOnly(Engine):
    """An engine that runs each batch once, and from then on replays its results at no cost."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.seen: dict[object, list[Arrays]] = {}

    def launch(self, batch: DeviceBatch, works: Sequence[Work], device: int = 0) -> list[Arrays]:
        key = tuple(works), batch.grid[:2, :, 0].tobytes(), batch.features[:64].tobytes()
        if key not in self.seen:
            self.seen[key] = super().launch(batch, works, device)
        return self.seen[key]
