"""Analyse the small calls of several threads in one batch, as a web server's handlers make them.

Most of a small call's time is a fixed cost, which calls that share a batch pay only once.
"""

import threading
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field, replace

from swiftjax.batch import Batch, Chunk
from swiftjax.formats.readers import estimated_words, reader_of
from swiftjax.pipeline.task import Task

Analyse = Callable[[Sequence[Chunk], Task | None], Batch]


@dataclass(eq=False)
class _Call:
    chunks: Sequence[Chunk]
    kind: tuple[Task | None, str]
    """Its task and its reader. Only calls of one kind can share a batch."""
    is_taken: bool = False
    batch: Future[Batch | None] = field(default_factory=Future)
    """Its share of a merged batch, or None if it must be analysed alone after all."""


class MergedCalls:
    """Runs up to `at_once` calls of a kind side by side, and merges those that had to wait.

    There is no timer and no thread of its own. A call that finds room starts at once, and takes along
    the calls that are waiting, up to `most_words` in all.
    """

    def __init__(self, analyse: Analyse, at_once: int, most_words: int) -> None:
        self._analyse = analyse
        self._at_once = at_once
        self._most_words = most_words
        self._waiting: list[_Call] = []
        self._running: Counter[object] = Counter()
        self._changed = threading.Condition()

    def analyse(self, chunks: Sequence[Chunk], task: Task | None) -> Batch:
        """Return the analysis of some chunks, all for one reader and one output."""
        call = _Call(chunks, (task, reader_of(chunks[0])))
        others = self._wait_for_turn(call)
        batch = call.batch.result() if others is None else self._lead(call, others)
        return batch or self._analyse(chunks, task)

    def _wait_for_turn(self, call: _Call) -> list[_Call] | None:
        """Return the waiting calls that this one is to run too, or None if another call took it."""
        with self._changed:
            self._waiting.append(call)
            try:
                while not call.is_taken and self._running[call.kind] >= self._at_once:
                    self._changed.wait()
            finally:
                if not call.is_taken:
                    self._waiting.remove(call)
            if call.is_taken:
                return None
            self._running[call.kind] += 1
            return self._take_along(call) if self._waiting else []

    def _take_along(self, leader: _Call) -> list[_Call]:
        taken = []
        words = sum(map(estimated_words, leader.chunks))
        for call in self._waiting:
            if call.kind == leader.kind and words < self._most_words:
                call.is_taken = True
                taken.append(call)
                words += sum(map(estimated_words, call.chunks))
        self._waiting = [call for call in self._waiting if not call.is_taken]
        return taken

    def _lead(self, leader: _Call, others: list[_Call]) -> Batch | None:
        """Analyse the calls together, hand out their shares, and return the leader's own."""
        task, _ = leader.kind
        shares: Sequence[Batch | None] = [None] * (1 + len(others))
        try:
            if not others:
                return self._analyse(leader.chunks, task)
            # If this fails, each call is tried alone, and so fails only for its own fault.
            with suppress(Exception):
                shares = self._merged([leader, *others], task)
            return shares[0]
        finally:
            for call, share in zip(others, shares[1:], strict=True):
                call.batch.set_result(share)
            with self._changed:
                self._running[leader.kind] -= 1
                self._changed.notify_all()

    def _merged(self, calls: list[_Call], task: Task | None) -> list[Batch]:
        """Return each call's share of one batch. A problem stays in it, for its own call to report."""
        chunks = [
            chunk._replace(output=number)
            for number, call in enumerate(calls)
            for chunk in call.chunks
        ]
        return self._analyse(chunks, task and replace(task, skips=True)).by_output()
