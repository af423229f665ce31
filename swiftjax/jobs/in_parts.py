"""A parsing job in parts, which processes share and which outlive a kill."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from itertools import chain, groupby
from operator import itemgetter
from pathlib import Path
from typing import Any

import jax
from tqdm import tqdm

from swiftjax.batch import Batch
from swiftjax.engine.confidence import CALIBRATION
from swiftjax.engine.task import Task
from swiftjax.errors import InputError, SwiftjaxError
from swiftjax.formats.conllu_writer import Extras
from swiftjax.formats.parts import Part, parts_of
from swiftjax.jobs.job import ParseJob
from swiftjax.jobs.writing import Writing, packed_by_output, write_outputs
from swiftjax.model.registry import code_checksums
from swiftjax.steps import Plan
from swiftjax.storage.hub import local_model
from swiftjax.storage.jobs import JobRecord, claimed, read_job, write_job
from swiftjax.storage.models import NAMED, fingerprint
from swiftjax.storage.parts import SavedPart, saved_parts
from swiftjax.support.cluster import together

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class JobInParts:
    job: ParseJob
    folder: Path
    part_bytes: int
    model_name: str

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
                task, extras, settings = self._resume()
                parts = {
                    source: saved_parts(parts_of(source, self.part_bytes), self.folder, settings)
                    for source in job.sources
                }
                distinct = [*{saved.path: saved for saved in chain(*parts.values())}.values()]
                self._parse(task, distinct[jax.process_index() :: jax.process_count()])
            if missing := sum(not saved.path.exists() for saved in distinct):
                raise SwiftjaxError(
                    f"another process failed, and left {missing:,} of the parts undone"
                )
            if is_first:
                each = enumerate(output.sources for output in job.outputs)
                joined = (_joined(parts[source], n) for n, sources in each for source in sources)
                writing = Writing(task, extras, job.outputs[0].is_table)
                plan = Plan(task, job.parser.engine.tuning, writing, is_part=False)
                with closing(
                    job.parser.scheduler.join(chain.from_iterable(joined), plan)
                ) as results:
                    write_outputs(results, job.outputs, writing.schema)

    def _settings(self, task: Task, extras: Extras) -> dict[str, Any]:
        """All that decides the output, apart from the inputs."""
        search, model = task.search, self.job.parser.model
        return {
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
            # Absent unless used, since the names of the parts hash these keys.
            **code_checksums(model.config),
            **({"enhanced": True} if task.enhanced else {}),
            **({"markdown": True} if self.job.sources[0].has_markdown else {}),
        }

    def _begin(self) -> None:
        """Record a new job, or begin again if an upgrade has replaced the package's model."""
        name = self.model_name if local_model(self.model_name) in NAMED.values() else None
        if saved := read_job(self.folder):
            is_same = saved.settings["model"] == fingerprint(self.job.parser.model)
            if is_same or not name or saved.model_name != name:
                return
            log.warning(
                f"{self.folder}: its parts are from an older {name}, so all are parsed again."
            )
        write_job(self.folder, JobRecord(self._settings(*self.job.task_and_extras()), name))

    def _resume(self) -> tuple[Task, Extras, dict[str, Any]]:
        """Make sure that the folder holds this job. It keeps the precision that `auto` first chose."""
        if (saved := read_job(self.folder)) is None:
            raise SwiftjaxError(f"{self.folder}: process 0 has recorded no job there")
        task, extras = self.job.task_and_extras(**saved.defaults)
        if self.job.parser.engine.precision == "auto":
            bfloat16 = bool(saved.settings["search"][2])
            task = replace(task, search=replace(task.search, bfloat16=bfloat16))
        settings = self._settings(task, extras)
        keys = settings | saved.settings
        if key := next((key for key in keys if saved.settings.get(key) != settings.get(key)), None):
            raise SwiftjaxError(
                f"{self.folder}: its job differs in its {key}; choose another --work-dir"
            )
        return task, extras, settings

    def _parse(self, task: Task, share: Sequence[SavedPart]) -> None:
        waiting = [saved for saved in share if not saved.is_finished()]
        if len(waiting) < len(share):
            log.info(f"Parts already finished: {len(share) - len(waiting):,} of {len(share):,}")
        chunks = self.job.chunks(enumerate(saved.part for saved in waiting))
        words = self.job.words * len(waiting) // max(1, len(share) * jax.process_count())
        with closing(
            self.job.parser.stream(chunks, task, packed_by_output, True, words)
        ) as results:
            groups = groupby(chain.from_iterable(results), itemgetter(0))
            for saved in tqdm(waiting, unit="part", disable=None, leave=False):
                try:
                    saved.save(map(itemgetter(1), next(groups)[1]))
                except InputError as error:
                    before, _ = Part(saved.part.source, 0, saved.part.start).extent()
                    raise InputError(error.source, before + error.line, error.cause) from None


def _joined(parts: Sequence[SavedPart], output: int) -> Iterator[Batch]:
    """Yield the batches of an input's parts, with lines and characters counted from its start."""
    lines = characters = 0
    for saved in parts:
        source, extent, batches = saved.part.source.empty_chunk.source, *saved.read()
        for batch in batches:
            chunks = [
                chunk._replace(
                    source=source if chunk.first_line else "",
                    first_line=chunk.first_line and lines + chunk.first_line,
                    offset=characters + chunk.offset,
                    output=output,
                )
                for chunk in batch.chunks
            ]
            yield replace(batch, chunks=chunks)
        lines, characters = lines + extent[0], characters + extent[1]
