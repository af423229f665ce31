"""Time warm jobs and whole commands, in processes that are pinned to cores. This needs Linux.

A worker imports this file before it chooses its swiftjax, so the file must not import the package.
"""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from importlib import import_module
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar
from unittest.mock import patch

from experiments.bench.texts import Document, Supply, Workload, first_words, word_count

T = TypeVar("T")
Call = Callable[[list[Document]], object]
"""One use of an interface, on some documents."""
Timings = dict[str, list[dict[str, float]]]
"""Each job's measurements, one for each round. All have `seconds`, and most have `words`."""


class Worker(ProcessPoolExecutor):
    """A new process on the first `cores` cores. With `package`, it takes swiftjax from that folder."""

    def __init__(self, cores: int, package: Path | None = None) -> None:
        super().__init__(1, get_context("spawn"), _start, (cores, package))

    def call(self, function: Callable[..., T], *arguments: Any) -> T:
        """Return the result of a function, run in the process."""
        return self.submit(function, *arguments).result()


def _start(cores: int, package: Path | None) -> None:
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])
    if package:
        sys.path.insert(0, str(package))
        assert Path(str(import_module("swiftjax").__file__)).is_relative_to(package)


@dataclass(frozen=True)
class Job:
    """An interface to time, in a process of its own."""

    load: Callable[[], Call]
    """Loads a model and returns the call. It runs in the process, and is not timed."""
    package: Path | None = None
    """The folder of another swiftjax to use."""
    share: float = 1
    """The share of each round's text that it gets, which is less for a slow job."""
    threads: int = 1
    """How many threads send the sentences or documents."""


_call: Call
"""In a job's process, what `Job.load` returned."""


def load_job(job: Job) -> None:
    """Load a job's model in this process."""
    global _call
    _call = job.load()


def time_job(job: Job, unit: str, documents: list[Document]) -> dict[str, float]:
    """Return the seconds, words and calls of the loaded job on some documents."""
    if job.share < 1:
        documents = first_words(iter(documents), int(job.share * word_count(documents)))
    calls = [documents] if unit == "corpus" else [[document] for document in documents]

    def send(thread: int) -> None:
        for given in calls[thread :: job.threads]:
            _call(given)

    started = time.perf_counter()
    if job.threads == 1:
        send(0)
    else:
        with ThreadPoolExecutor(job.threads) as threads:
            list(threads.map(send, range(job.threads)))
    seconds = time.perf_counter() - started
    return {"seconds": round(seconds, 6), "words": word_count(documents), "calls": len(calls)}


def in_turns(names: Sequence[T], rounds: int) -> Iterator[tuple[int, T]]:
    """Yield each round's number with each name. Alternate rounds go backwards, to cancel drift."""
    for number in range(rounds):
        for name in reversed(names) if number % 2 else names:
            yield number, name


def paired_rounds(
    jobs: dict[str, Job], workloads: Sequence[Workload], documents: Sequence[Document], rounds: int
) -> dict[str, Timings]:
    """Return the timings for each workload's unit, from rounds in which the jobs take turns on a core.

    All jobs get the same text in a round. Each has its own process, so that text is new to it.
    """
    supply = Supply(documents)
    warm_up = {workload.unit: supply.warm_up_text(workload) for workload in workloads}
    texts = {
        workload.unit: [supply.take(workload) for _ in range(rounds)] for workload in workloads
    }
    timings: dict[str, Timings] = {unit: {name: [] for name in jobs} for unit in texts}
    with ExitStack() as stack:
        workers = {name: stack.enter_context(Worker(1, job.package)) for name, job in jobs.items()}
        for name, job in jobs.items():
            workers[name].call(load_job, job)
            for unit, text in warm_up.items():
                workers[name].call(time_job, job, unit, text)
        for unit in texts:
            for number, name in in_turns(list(jobs), rounds):
                timing = workers[name].call(time_job, jobs[name], unit, texts[unit][number])
                timings[unit][name].append(timing)
    return timings


def time_command(arguments: Sequence[object], package: Path, cores: int) -> dict[str, float]:
    """Return the seconds and peak memory of `python -m`, run in the folder of a package."""
    # A process's peak memory starts from its parent's, so a small worker starts the command.
    with Worker(cores) as worker:
        return worker.call(_run, [sys.executable, "-m", *map(str, arguments)], package)


def _run(command: list[str], folder: Path) -> dict[str, float]:
    started = time.perf_counter()
    with subprocess.Popen(
        command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    ) as process:
        assert process.stderr
        messages = process.stderr.read()
        _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - started
    if status:
        raise SystemExit(f"{' '.join(command)} failed:\n{messages[-2000:]}")
    return {"seconds": round(seconds, 3), "megabytes": round(usage.ru_maxrss * 1024 / 1e6)}


@contextmanager
def empty_compile_cache() -> Iterator[None]:
    """Give an empty compile cache to the processes that start meanwhile."""
    with TemporaryDirectory() as folder, patch.dict(os.environ, XDG_CACHE_HOME=folder):
        os.environ.pop("JAX_COMPILATION_CACHE_DIR", None)
        yield
