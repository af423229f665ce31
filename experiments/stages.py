"""The stages of a parse, each as a job that can be timed alone."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from swiftjax.batch import Batch, Chunk
from swiftjax.engine.client import Arrays, Client, Parses
from swiftjax.engine.device_batch import DeviceBatch, gathered_batches, make_batches
from swiftjax.engine.dispatch import Engine
from swiftjax.engine.search import Search, Stage, Work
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


def predicted(engine: Engine, words: Batch, search: Search) -> Parses:
    return engine.complete(Client.of(engine.model, engine.tuning).predict(words, search))[0]


def laid_out(client: Client, words: Batch, beam: int = 1) -> list[DeviceBatch]:
    slots = client.featurize.slots(words.words["lookup"], words.lengths)
    parts = [one.batch for one in make_batches(slots, words.lengths, None, client.tuning, beam)]
    return [batch for batch, _ in gathered_batches(parts, client.tuning, beam)]


class _WithoutTrees(Search):
    outputs: Any = ()

    @property
    def stages(self) -> tuple[Stage, ...]:
        return super().stages[:1]


def stages(engine: Engine, conllu: bytes, beam: int = 1) -> tuple[dict[str, Job], int]:
    """Return the jobs, and how many words each takes. `device` includes `encoder`."""
    parser, words = parser_on(engine), read(conllu)
    task, client = parser.task(beam, tags="upos"), parser.scheduler.steps.client
    (parsed,) = parser.stream([Chunk("conllu", conllu)], task)
    batches = laid_out(client, words, beam)

    def on_device(work: Work) -> Job:
        return lambda: [engine.launch(batch, [work]) for batch in batches]

    return {
        "reading": lambda: read(conllu),
        "features": lambda: laid_out(client, words, beam),
        "encoder": on_device(
            _WithoutTrees(unroll=task.search.unroll, bfloat16=task.search.bfloat16)
        ),
        "device": on_device(task.search),
        "writing": lambda: write_conllu(parsed),
    }, int(words.lengths.sum())


def file_to_file(engine: Engine, sources: Sequence[Path], output: Path, **options: Any) -> Job:
    return ParseJob(parser_on(engine), options, [Output(output, [*map(Source.of, sources)])]).run


class HostOnly(Engine):
    """Runs each batch once, and from then on gives its results again at no cost."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.seen: dict[object, list[Arrays]] = {}

    def launch(self, batch: DeviceBatch, works: Sequence[Work], device: int = 0) -> list[Arrays]:
        key = tuple(works), batch.grid[:2, :, 0].tobytes(), batch.features[:64].tobytes()
        if key not in self.seen:
            self.seen[key] = super().launch(batch, works, device)
        return self.seen[key]
