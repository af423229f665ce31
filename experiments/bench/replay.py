"""Time the host's share of a parse, by replaying the device's results."""

import io
import os
import pickle
import shutil
import subprocess
import time
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import psutil

from experiments.gpu_program import H100_BYTES
from experiments.stages import HostOnly, Job, file_to_file
from swiftjax.engine.tuning import for_accelerator
from swiftjax.formats import parquet_folder
from swiftjax.storage.models import BUNDLED, load_model

_parallel_seconds: list[float] = []


def _in_parallel(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a function, and record its processor time as work that is not serial."""
    started = time.thread_time()
    result = function(*arguments)
    _parallel_seconds.append(time.thread_time() - started)
    return result


@lru_cache(1)
def _host_job(source: Path, copies: int, output: Path, words_per_file: int | None) -> Job:
    """Return a warm job with the device replayed. The first process to ask saves the device's results."""
    engine, saved = HostOnly(load_model(BUNDLED)), source.with_name(f"{source.name}.results")
    engine.tuning = replace(for_accelerator(engine.model, H100_BYTES), unroll=1)
    job = file_to_file(engine, [source] * copies, output, words_per_file)
    if saved.exists():
        engine.seen = pickle.loads(saved.read_bytes())
    with patch.object(subprocess, "Popen", _TimedProcess):  # The first run starts the workers.
        job()
    saved.write_bytes(pickle.dumps(engine.seen))
    return job


def host_only(
    source: Path, copies: int, output: Path, words_per_file: int | None
) -> dict[str, float]:
    """Time a parse from file to file, with all tags, and with the device's results replayed.

    All that the parsing process does counts as serial, but for copying to and from the workers' pipes
    and writing a folder's files, which its threads do side by side and without the interpreter's lock.
    """
    shutil.rmtree(output, ignore_errors=True)  # A folder is never replaced.
    job = _host_job(source, copies, output, words_per_file)
    shutil.rmtree(output, ignore_errors=True)

    def clocks() -> np.ndarray:
        own = time.process_time()
        serial = own - sum(_parallel_seconds)
        return np.array([time.perf_counter(), own + _seconds_of_children(), serial])

    write_file = partial(_in_parallel, parquet_folder._write_file)
    with patch.object(parquet_folder, "_write_file", write_file):
        before, _, after = clocks(), job(), clocks()
    return dict(
        zip(("seconds", "cpu_seconds", "serial_seconds"), (after - before).tolist(), strict=True)
    )


class _TimedPipe(io.FileIO):
    """An end of a pipe that records the processor time of each read and write."""

    def readinto(self, buffer: Any) -> Any:
        return _in_parallel(super().readinto, buffer)

    def write(self, data: Any) -> Any:
        return _in_parallel(super().write, data)


class _TimedProcess(subprocess.Popen[bytes]):
    """A child process whose standard input and output are `_TimedPipe`s."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        assert self.stdin
        assert self.stdout
        with self.stdin as old_input, self.stdout as old_output:
            self.stdin = io.BufferedWriter(_TimedPipe(os.dup(old_input.fileno()), "w"))
            self.stdout = io.BufferedReader(_TimedPipe(os.dup(old_output.fileno()), "r"))


def _seconds_of_children() -> float:
    return sum(sum(child.cpu_times()[:2]) for child in psutil.Process().children())
