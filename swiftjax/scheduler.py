"""Spread a stream's work over threads, worker processes and devices, and keep its order.

The host works on small pieces. A window is the pieces that share the device's batches, and a thread
takes one window at a time.
"""

import logging
import threading
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from operator import attrgetter, itemgetter
from typing import Any

from swiftjax.batch import Batch, Chunk
from swiftjax.engine.dispatch import Engine
from swiftjax.formats import order
from swiftjax.model.registry import has_own_features
from swiftjax.steps import Plan, Steps
from swiftjax.support.machine import core_count
from swiftjax.support.ordered_map import gathered, ordered_map
from swiftjax.support.routines import LocalRoutine, Routine, Workers, can_start_workers

WORDS_FOR_WORKERS = 2**19
"""A shorter stream would not repay their start."""
_MOST_WORKERS = 32
"""The process that feeds them could not keep more busy."""

_Piece = tuple[Batch, int]
"""With about how many words it has."""

log = logging.getLogger(__name__)


class Scheduler:
    def __init__(self, engine: Engine) -> None:
        self.engine, self.steps = engine, Steps(engine.model, engine.tuning)
        self._workers: Workers | None = None
        self._starting, self._earlier_words = threading.Lock(), 0
        self._has_warned = False
        # A worker imports none of the user's code.
        self._may_share = not has_own_features(engine.model.config)

    def parse(self, chunks: Iterable[Chunk], plan: Plan, words: int) -> Generator[Any, None, None]:
        """`words` is about how many there are, or 0 if that is not known."""
        size, streams = plan.tuning.piece_words, self.engine.streams
        if isinstance(chunks, list):
            # The end is in sight, so every core can have an equal share. One piece needs no thread.
            words = sum(chunk.weight for chunk in chunks)
            rounds = max(1, round(words / streams / size))
            shares = max(1, min(rounds * streams, words // min(size, plan.tuning.batch_words)))
            size, streams = words // shares + 1, streams * (shares > 1)
        pieces = gathered(chunks, size, attrgetter("weight"), attrgetter("format"))
        weighed = ((Batch(some), sum(chunk.weight for chunk in some)) for some in pieces)
        return self._results(weighed, plan, streams, size, words)

    def join(self, batches: Iterable[Batch], plan: Plan) -> Generator[Any, None, None]:
        """Settle and finish what was parsed as the parts of a job."""
        weighed = ((batch, len(batch.chunks) + int(batch.lengths.sum())) for batch in batches)
        return self._results(weighed, plan, self.engine.streams, plan.tuning.batch_words)

    def _results(
        self, pieces: Iterable[_Piece], plan: Plan, streams: int, size: int, expected: int = 0
    ) -> Generator[Any, None, None]:
        def started() -> Iterator[tuple[Routine, int]]:
            # An accelerator waits for the host, so there many calls of middling size count too.
            words = self._earlier_words
            for batch, weight in pieces:
                self._earlier_words += weight * (plan.tuning.gathers and streams > 0)
                is_long = max(words := words + weight, expected) >= WORDS_FOR_WORKERS
                yield self._routine(plan, batch, streams, is_long), weight

        def tallied(window: list[tuple[Routine, int]]) -> Iterable[tuple[Routine, order.Tally]]:
            routines = [routine for routine, _ in window]
            return zip(routines, self.engine.serve(routines), strict=True)

        def finished(turn: tuple[Routine, order.Bases]) -> Any:
            turn[0].send(turn[1])
            return turn[0].receive()

        # A window stops a piece short of a batch, since it may go over by that much.
        room = plan.tuning.gathers * (plan.tuning.batch_words - size)
        windows = gathered(started(), room, itemgetter(1))
        # While some wait for a device, for a worker or for their turn, the others keep the cores busy.
        threads = 2 * len(self.engine.devices) + 1 if plan.tuning.gathers else 2 * streams - 1
        with closing(ordered_map(tallied, windows, threads if streams else 0)) as parsed:
            turns = order.with_bases(self._noted(pair) for window in parsed for pair in window)
            yield from ordered_map(finished, turns, 2 * streams * bool(plan.finish and streams > 1))

    def _noted(self, pair: tuple[Routine, order.Tally]) -> tuple[Routine, order.Tally]:
        if (source := pair[1].foreign_source) is not None and not self._has_warned:
            self._has_warned = True
            log.warning(
                f"{source or 'The text'}: most of it is not in this model's script or vocabulary, so "
                "its parses may be nonsense. For another language, run: swiftjax train --treebank NAME"
            )
        return pair

    def _routine(self, plan: Plan, batch: Batch, streams: int, is_long: bool) -> Routine:
        # Python's own objects would cost more to send than to parse here.
        if streams and batch.format != "words" and (workers := self._ready_workers(is_long)):
            return workers.start(Steps.run, plan, batch)
        return LocalRoutine(self.steps.run(plan, batch))

    def _ready_workers(self, may_start: bool) -> Workers | None:
        with self._starting:
            if self._workers and not self._workers.are_alive:
                self._workers = None
            may_start = may_start and self._may_share
            if not self._workers and may_start and core_count() > 1 and can_start_workers():
                self._workers = Workers(min(core_count(), _MOST_WORKERS), self.steps)
            return self._workers
