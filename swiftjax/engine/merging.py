"""Merge the requests of several threads, so that together they fill an accelerator's batches."""

import threading
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import Future
from itertools import islice
from typing import NamedTuple

from swiftjax.engine.device import Arrays, RunBatches
from swiftjax.engine.device_batch import DeviceBatch
from swiftjax.engine.search import Work


class _Request(NamedTuple):
    works: tuple[Work, ...]
    batches: Sequence[DeviceBatch]
    language: str | None
    answer: Future[list[list[Arrays]]]


class RequestGroup:
    """A fixed number of members, each in a thread of its own, that share the engine's batches.

    A request waits until every member has made one or has left. So what shares a batch depends only on
    the input, and never on timing, which would change the rounding from run to run.
    """

    def __init__(self, run_batches: RunBatches, members: int) -> None:
        self._run_batches = run_batches
        self._members = set(range(members))
        self._waiting: dict[int, _Request] = {}
        self._lock = threading.Lock()

    def run_batches(
        self,
        member: int,
        works: tuple[Work, ...],
        batches: Sequence[DeviceBatch],
        language: str | None = None,
    ) -> list[list[Arrays]]:
        """Run a member's batches together with the others', and return its own outputs."""
        request = _Request(works, batches, language, Future())
        with self._lock:
            self._waiting[member] = request
        self._run_if_complete()
        return request.answer.result()

    def leave(self, member: int) -> None:
        """Say that a member will ask for nothing more. Every member must, and may do so twice."""
        with self._lock:
            self._members.discard(member)
        self._run_if_complete()

    def _run_if_complete(self) -> None:
        """Answer all the waiting requests, if no member is still on its way to making one."""
        with self._lock:
            if len(self._waiting) < len(self._members):
                return
            waiting, self._waiting = self._waiting, {}
        by_works = defaultdict(list)
        for member in sorted(waiting):
            by_works[waiting[member].works, waiting[member].language].append(waiting[member])
        for (works, language), requests in by_works.items():
            batches = [batch for request in requests for batch in request.batches]
            try:
                answers = iter(self._run_batches(works, batches, language))
            except Exception as error:
                for request in requests:
                    request.answer.set_exception(error)
            else:
                for request in requests:
                    request.answer.set_result(list(islice(answers, len(request.batches))))
