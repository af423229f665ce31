"""A restartable parse, whose parts outlive a kill and can be shared out between processes."""

import hashlib
import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from itertools import chain, groupby
from operator import itemgetter
from pathlib import Path

import jax
from tqdm import tqdm

from swiftjax.batch import Batch
from swiftjax.engine.confidence import CALIBRATION
from swiftjax.errors import InputError, SwiftjaxError
from swiftjax.formats.conllu_writer import Extras
from swiftjax.formats.parts import Part, parts_of
from swiftjax.formats.sources import Source
from swiftjax.jobs.job import ParseJob
from swiftjax.jobs.writing import BatchEncoder, packed_by_output, write_outputs
from swiftjax.model.registry import code_checksums
from swiftjax.pipeline.piece import Plan
from swiftjax.pipeline.task import Task
from swiftjax.storage.hub import local_model
from swiftjax.storage.jobs import NO_LEXICON, JobRecord, claimed, read_job, write_job
from swiftjax.storage.models import LANGUAGES, NAMED, WEIGHTS, fingerprint
from swiftjax.storage.parts import SavedPart, saved_parts
from swiftjax.support.cluster import together
from swiftjax.support.files import sha256

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class JobInParts:
    """A parse that keeps each finished part of its inputs in a folder, and joins them at the end."""

    job: ParseJob
    folder: Path
    part_bytes: int
    model_name: str
    lexicon: Path | None = None
    special_cases: Path | None = None

    def run(self) -> None:
        """Parse this process's share of the unfinished parts. Process 0 then joins all the parts."""
        job, is_first = self.job, jax.process_index() == 0
        if pipes := [source.path for source in job.sources if not source.path.is_file()]:
            raise SwiftjaxError(
                f"{pipes[0]}: not a file; --work-dir needs inputs that can be read again"
            )
        with ExitStack() as claim, together("joining"):
            with together("parsing"):
                with together("claiming"):
                    if is_first:
                        claim.enter_context(claimed(self.folder))
                        self._begin()
                task, extras, record = self._resume()
                parts = {
                    source: saved_parts(
                        parts_of(source, self.part_bytes), self.folder, record.settings
                    )
                    for source in job.sources
                }
                # An input that is named twice is parsed once.
                distinct = [*{saved.path: saved for saved in chain(*parts.values())}.values()]
                self._parse(task, distinct[jax.process_index() :: jax.process_count()])
            if missing := sum(not saved.path.exists() for saved in distinct):
                raise SwiftjaxError(
                    f"another process failed, and left {missing:,} of the parts undone"
                )
            if is_first:
                self._join(parts, task, extras)

    def _record(self, task: Task, extras: Extras) -> JobRecord:
        """Return all that decides this job's output, apart from the inputs."""
        search, model = task.search, self.job.parser.model
        settings = {
            "model": fingerprint(model),
            "part size": self.part_bytes,
            "output format": "parquet" if self.job.outputs[0].is_table else "conllu",
            "fields": [*self.job.sources[0].fields],
            "search": [search.beam, search.length_normalize, search.bfloat16],
            "tags": list(task.tags),
            "k-best": task.k_best,
            "confidence": task.confidence and model.measures.get(CALIBRATION, True),
            "keep-heads": search.keeps_arcs,
            **extras._asdict(),
            # These are absent unless they are used, since the names of the parts hash the keys.
            **code_checksums(model.config),
        }
        if search.keeps_tags:
            settings["keep-tags"] = True
        if self.job.parser.routes:
            settings["choice of models"] = "by language"
            settings["other models"] = [sha256(NAMED[code] / WEIGHTS) for code in LANGUAGES[1:]]
        if task.enhanced:
            settings["enhanced"] = True
        if markup := self.job.sources[0].markup:
            settings[markup] = True
        if encoding := self.job.sources[0].encoding:
            settings["encoding"] = encoding
        if self.special_cases:
            settings["special cases"] = hashlib.sha256(self.special_cases.read_bytes()).hexdigest()
        is_bundled = local_model(self.model_name) in NAMED.values()
        lexicon = NO_LEXICON
        if self.lexicon:
            lexicon = hashlib.sha256(self.lexicon.read_bytes()).hexdigest()
        return JobRecord(settings, self.model_name if is_bundled else None, lexicon=lexicon)

    def _begin(self) -> None:
        """Record a new job, or begin again if an upgrade has replaced the package's models."""
        record = self._record(*self.job.task_and_extras())
        if saved := read_job(self.folder):
            is_same_name = record.model_name and saved.model_name == record.model_name
            first_difference = next(iter(saved.differences(record)), None)
            if not is_same_name or first_difference not in ("model", "other models"):
                return
            log.warning(f"{self.folder}: its parts are from older models, so all are parsed again.")
        write_job(self.folder, record)

    def _resume(self) -> tuple[Task, Extras, JobRecord]:
        """Return the job's options and its saved record, or refuse a folder that holds another job.

        The job keeps the precision that `auto` chose when it began.
        """
        if (saved := read_job(self.folder)) is None:
            raise SwiftjaxError(f"{self.folder}: process 0 has recorded no job there")
        task, extras = self.job.task_and_extras(**saved.defaults)
        if self.job.parser.engine.precision == "auto":
            bfloat16 = bool(saved.settings["search"][2])
            task = replace(task, search=replace(task.search, bfloat16=bfloat16))
        if differences := saved.differences(self._record(task, extras)):
            raise SwiftjaxError(
                f"{self.folder}: its job differs in its {differences[0]}; choose another --work-dir"
            )
        return task, extras, saved

    def _parse(self, task: Task, share: Sequence[SavedPart]) -> None:
        """Parse and save those of some parts that are not finished."""
        waiting = [saved for saved in share if not saved.is_finished()]
        if len(waiting) < len(share):
            log.info(f"Parts already finished: {len(share) - len(waiting):,} of {len(share):,}")
        chunks = self.job.chunks(enumerate(saved.part for saved in waiting))
        words = self.job.estimated_words * len(waiting) // max(1, len(share) * jax.process_count())
        results = self.job.parser.stream(chunks, task, packed_by_output, is_part=True, words=words)
        with closing(results):
            by_part = groupby(chain.from_iterable(results), itemgetter(0))
            for saved in tqdm(waiting, unit="part", disable=None, leave=False):
                try:
                    _, batches = next(by_part)
                    saved.save(data for _, data in batches)
                except InputError as error:  # Its line was counted from the start of the part.
                    before = Part(saved.part.source, 0, saved.part.start).extent()
                    raise InputError(error.source, before.lines + error.line, error.cause) from None

    def _join(
        self, parts: Mapping[Source, Sequence[SavedPart]], task: Task, extras: Extras
    ) -> None:
        """Write the outputs from the saved parts of every input."""
        outputs = self.job.outputs
        batches = (
            batch
            for index, output in enumerate(outputs)
            for source in output.sources
            for batch in _saved_batches(parts[source], index)
        )
        encoder = BatchEncoder(task, extras, outputs[0].is_table, self.job.parser.model.language)
        with closing(self.job.parser.pool.join(batches, Plan(task, encoder))) as results:
            write_outputs(results, outputs, encoder.schema)


def _saved_batches(parts: Sequence[SavedPart], output: int) -> Iterator[Batch]:
    """Yield the batches of an input's parts, with lines and characters counted from its start."""
    lines = characters = 0
    for saved in parts:
        source = saved.part.source.empty_chunk.source
        extent, batches = saved.read()
        for batch in batches:
            chunks = [
                chunk._replace(
                    # A chunk with no line stands for a file's error, whose cause names the file.
                    source=source if chunk.first_line else "",
                    first_line=lines + chunk.first_line if chunk.first_line else 0,
                    offset=characters + chunk.offset,
                    output=output,
                )
                for chunk in batch.chunks
            ]
            yield replace(batch, chunks=chunks)
        lines += extent.lines
        characters += extent.characters
