"""Show how far a sweep's jobs have come, from the files that they write."""

import logging
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from tqdm import tqdm

from swiftjax.errors import SwiftjaxError
from swiftjax.storage.runs import METRICS
from swiftjax.storage.sweeps import read_record, result_path
from swiftjax.sweeps.grid import Job

_SECONDS_BETWEEN_REDRAWS = 2
_SECONDS_BETWEEN_LINES = 30

log = logging.getLogger(__name__)


class SweepProgress:
    """A bar on a terminal, and elsewhere a line now and then. A step is an epoch or a decoding."""

    def __init__(self, jobs: Sequence[Job], out: Path, work: Path) -> None:
        self._jobs = jobs
        self._has_many_treebanks = len({job.treebank for job in jobs}) > 1
        self._out = out
        self._work = work
        self._ended: set[int] = set()
        # A row for each job, of epochs and decodings.
        self._planned = np.array([(job.config.epochs, len(job.decodings)) for job in jobs])
        self._done = np.zeros_like(self._planned)
        self._read_progress()
        self._shown = self._summary()
        self._bar = tqdm(
            desc=self._shown,
            initial=self._done.sum(),
            total=self._planned.sum(),
            bar_format="{l_bar}{bar}| {elapsed}<{remaining}",
            smoothing=0,
            disable=None,
            leave=False,
        )

    def close(self) -> None:
        self._bar.close()

    def end(self, number: int, fault: str | None) -> None:
        """Report that a job has ended, with the reason if it failed."""
        job = self._jobs[number]
        state = f"failed: {fault}" if fault else "done"
        self._ended.add(number)
        self._read_progress_of(number)
        # What a failed job left undone is no longer to come.
        self._planned[number] = self._done[number]
        count = f"{len(self._ended)}/{len(self._jobs)}"
        place = f"{job.treebank}: " if self._has_many_treebanks else ""
        with tqdm.external_write_mode(sys.stderr):
            log.info(f"[{count}] {place}{job.variant}, seed {job.config.seed}: {state}")

    def refresh(self) -> None:
        """Read the jobs' files and show their progress, unless that was done very recently."""
        pause = _SECONDS_BETWEEN_LINES if self._bar.disable else _SECONDS_BETWEEN_REDRAWS
        if time.monotonic() - self._last_read < pause or len(self._ended) == len(self._jobs):
            return
        self._read_progress()
        summary = self._summary()
        if not self._bar.disable:
            self._bar.n, self._bar.total = self._done.sum(), self._planned.sum()
            self._bar.set_description_str(summary)
        elif summary != self._shown:
            log.info(f"{summary}.")
        self._shown = summary

    def _summary(self) -> str:
        done, planned = self._done.sum(0), self._planned.sum(0)
        return f"Epochs {done[0]:,}/{planned[0]:,}, decodings {done[1]:,}/{planned[1]:,}"

    def _read_progress(self) -> None:
        for number in set(range(len(self._jobs))) - self._ended:
            self._read_progress_of(number)
        self._last_read = time.monotonic()

    def _read_progress_of(self, number: int) -> None:
        job = self._jobs[number]
        # A file may not be there yet, and a damaged one is for its job to report.
        with suppress(OSError):
            self._done[number, 0] = (job.path(self._work) / METRICS).read_bytes().count(b"\n")
        with suppress(OSError, SwiftjaxError):
            saved = (read_record(result_path(self._out, job.name)) or {}).get("decodings", {})
            self._done[number, 1] = sum(decoding.name in saved for decoding in job.decodings)
