"""What the benchmark's sections share: the text, the last release, spaCy and the machine."""

import platform
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal

from experiments.bench import interfaces
from experiments.bench.texts import Document, Supply, Workload, read_documents, word_count
from experiments.bench.timing import Job, Timings, Worker, paired_rounds
from swiftjax.support.machine import core_count, has_bfloat16, processor_name

ROOT = Path(__file__).parents[2]
RELEASE = "1f4819a"
_SPACY_BATCH_SIZES = (4, 8, 16, 32, 64)
_SPACY_WORDS = 12_000
"""About a second of spaCy's time, and about as many documents as the largest batch."""


def unpack_release(work: Path) -> Path:
    """Unpack the last release from git into a folder under `work`, and return that folder."""
    folder = work / RELEASE
    folder.mkdir(exist_ok=True)
    command = ["git", "archive", RELEASE, "swiftjax", "experiments"]
    archive = subprocess.check_output(command, cwd=ROOT)
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    return folder


@dataclass
class Setting:
    """The command line's choices, and what is prepared from them on first use."""

    treebank: Path
    text: Sequence[Path]
    spacy_model: str
    models: Sequence[str]
    sweep_treebank: Path | None
    scale: float
    work: Path
    """A temporary folder."""

    def workload(self, unit: Literal["sentence", "document", "corpus"], words: int) -> Workload:
        """Return a workload of so many words, times `--scale`."""
        return Workload(unit, max(1, round(words * self.scale)))

    @cached_property
    def documents_by_file(self) -> dict[Path, list[Document]]:
        return {path: read_documents(path) for path in self.text}

    @property
    def documents(self) -> list[Document]:
        return [document for some in self.documents_by_file.values() for document in some]

    @cached_property
    def release(self) -> Path:
        return unpack_release(self.work)

    @property
    def packages(self) -> dict[str, Path]:
        """The folders of this checkout and of the release, by their names in the results."""
        return {"swiftjax": ROOT, "release": self.release}

    @cached_property
    def spacy_batch_size(self) -> int:
        """The number of documents in a batch that makes spaCy fastest here."""
        text = Supply(self.documents).take(self.workload("corpus", _SPACY_WORDS))
        with Worker(1) as worker:
            choose = interfaces.best_spacy_batch_size
            return worker.call(choose, self.spacy_model, _SPACY_BATCH_SIZES, text)

    def spacy_on_corpus(self, words: int) -> Job:
        """Return spaCy's job at its best batch size, on its share of a corpus of so many words."""
        load = partial(interfaces.spacy_pipeline, self.spacy_model, self.spacy_batch_size)
        return Job(load, share=_SPACY_WORDS / words)

    def paired(
        self, jobs: dict[str, Job], workloads: Sequence[Workload], rounds: int
    ) -> dict[str, Timings]:
        """Run `paired_rounds` on the benchmark's text."""
        return paired_rounds(jobs, workloads, self.documents, rounds)

    def description(self) -> dict[str, Any]:
        """Return what a reader needs to know about where figures came from."""
        commit = subprocess.check_output(["git", "describe", "--always", "--dirty"], cwd=ROOT)
        return {
            "cpu": processor_name(),
            "cores": core_count(),
            "bfloat16": has_bfloat16(),
            "python": platform.python_version(),
            "jax": version("jax"),
            "spacy": version("spacy"),
            "commit": commit.decode().strip(),
            "release": RELEASE,
            "scale": self.scale,
            "text": {path.name: word_count(some) for path, some in self.documents_by_file.items()},
        }
