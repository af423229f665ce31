"""Spread the pieces of a stream over threads and worker processes, and keep their order.

The host works on small pieces, which fit a core's cache. An accelerator's batch is far larger, so
there a window of several pieces shares each batch. On a CPU, a window is one piece.
"""

import contextvars
import logging
import threading
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import closing
from functools import partial
from typing import Any, NamedTuple

from swiftjax.batch import Batch, Chunk
from swiftjax.engine.device import Device
from swiftjax.engine.dispatch import Engine
from swiftjax.engine.merging import RequestGroup
from swiftjax.formats.readers import estimated_words, is_cheap_to_send, reader_of
from swiftjax.model.registry import has_own_features
from swiftjax.pipeline.analysis import Components
from swiftjax.pipeline.merged_calls import MergedCalls
from swiftjax.pipeline.numbering import ChunkStarts, SentenceCounter, Tally
from swiftjax.pipeline.piece import Piece, Plan, Processed, process, read_and_analyse
from swiftjax.pipeline.task import Task
from swiftjax.pipeline.workers import ParseWorkers
from swiftjax.support.machine import core_count
from swiftjax.support.ordered_map import gathered, ordered_map
from swiftjax.support.workers import can_start_workers

WORDS_FOR_WORKERS = 2**19
"""The fewest words in a stream that repay the start of worker processes."""
_MOST_WORKERS = 32
"""The process that feeds them could not keep more busy."""

log = logging.getLogger(__name__)


class _Turn:
    """A piece's place in the line for its stream's `SentenceCounter`."""

    def __init__(self, counter: Future[SentenceCounter]) -> None:
        self._before = counter
        self.after: Future[SentenceCounter] = Future()

    def advance(self, tally: Tally) -> ChunkStarts:
        """Wait until the pieces before this one are counted, and then count it."""
        counter = self._before.result()
        starts = counter.advance(tally)
        self.after.set_result(counter)
        return starts

    def end(self) -> None:
        """Release the pieces that wait behind this one, if it failed before it was counted."""
        if not self.after.done():
            self.after.set_exception(CancelledError())


class _Ticket(NamedTuple):
    """A piece, with the function that will process it here or in a worker, and its turn."""

    piece: Piece
    process: Callable[..., Processed]
    turn: _Turn


def _analyse_on(
    engine: Engine, components: Components, chunks: Sequence[Chunk], task: Task | None
) -> Batch:
    return read_and_analyse(components, engine.device, chunks, task)


class Pool:
    """Runs streams for one engine. It starts worker processes once a stream is long enough."""

    def __init__(self, engine: Engine, routes: bool = False) -> None:
        self.engine = engine
        self.components = Components(engine.model, routes)
        # A bound method would make a cycle, which would keep the weights until a garbage collection.
        analyse = partial(_analyse_on, engine, self.components)
        self._small_calls = MergedCalls(analyse, len(engine.devices), engine.tuning.batch_words)
        self._workers: ParseWorkers | None = None
        self._starting = threading.Lock()
        self._earlier_words = 0
        self._has_warned_of_foreign_text = False
        self._unparsed_languages: set[str] = set()

    def parse(self, chunks: Iterable[Chunk], plan: Plan, words: int) -> Generator[Any, None, None]:
        """Yield the result for each piece of some chunks. `words` is about their size, or else 0."""
        tuning, streams = self.engine.tuning, self.engine.streams
        size = tuning.piece_words
        if isinstance(chunks, list):
            # The end is in sight, so every core can have an equal share.
            words = sum(map(estimated_words, chunks))
            rounds = max(1, round(words / streams / size))
            shares = min(rounds * streams, words // min(size, tuning.batch_words))
            if shares <= 1:
                pieces = gathered(chunks, words + 1, estimated_words, reader_of)
                return self._in_this_thread(pieces, plan)
            size = words // shares + 1
        pieces = gathered(chunks, size, estimated_words, reader_of)
        weighed = ((piece, sum(map(estimated_words, piece))) for piece in pieces)
        return self._side_by_side(weighed, plan, max(1, tuning.batch_words // size - 1), words)

    def join(self, batches: Iterable[Batch], plan: Plan) -> Generator[Any, None, None]:
        """Number and write batches that were parsed as the parts of a job, and yield the results."""
        weighed = ((batch, int(batch.lengths.sum())) for batch in batches)
        return self._side_by_side(weighed, plan, window_pieces=1, expected_words=0)

    def _in_this_thread(
        self, pieces: Iterable[list[Chunk]], plan: Plan
    ) -> Generator[Any, None, None]:
        """Process a small input, for which starting a thread would take too long."""
        counter = SentenceCounter()
        for piece in pieces:
            batch = self._small_calls.analyse(piece, plan.task)
            processed = process(self.components, batch, plan, self.engine.device, counter.advance)
            yield from self._reported(processed)

    def _side_by_side(
        self,
        pieces: Iterable[tuple[Piece, int]],
        plan: Plan,
        window_pieces: int,
        expected_words: int,
    ) -> Generator[Any, None, None]:
        """Process pieces, each with its estimated words, several windows at a time."""
        # While some wait for a device, for a worker or for their turn, the others keep the cores busy.
        threads = 2 * self.engine.streams - 1
        if not self.engine.tuning.merges_requests:
            window_pieces = 1
        elif window_pieces > 1:
            threads = 2 * len(self.engine.devices) + 1
        windows = gathered(self._tickets(pieces, expected_words), window_pieces, lambda _: 1)
        with closing(ordered_map(partial(self._run_window, plan), windows, threads)) as results:
            for window in results:
                for outcome in window:
                    yield from self._reported(outcome.result())

    def _tickets(
        self, pieces: Iterable[tuple[Piece, int]], expected_words: int
    ) -> Iterator[_Ticket]:
        """Give each piece its turn, and choose whether it goes to a worker process."""
        counter: Future[SentenceCounter] = Future()
        counter.set_result(SentenceCounter())
        words = self._earlier_words
        for piece, piece_words in pieces:
            words += piece_words
            if self.engine.tuning.merges_requests:
                # An accelerator waits for the host, so there many calls of middling size count too.
                self._earlier_words += piece_words
            workers = None
            if is_cheap_to_send(piece.chunks[0] if isinstance(piece, Batch) else piece[0]):
                workers = self._live_workers(max(words, expected_words) >= WORDS_FOR_WORKERS)
            turn = _Turn(counter)
            yield _Ticket(
                piece, workers.process if workers else partial(process, self.components), turn
            )
            counter = turn.after

    def _run_window(self, plan: Plan, tickets: list[_Ticket]) -> list[Future[Processed]]:
        """Process the pieces of a window, each in a thread of its own, and return their outcomes."""
        group = RequestGroup(self.engine.run_batches, len(tickets))

        def run(member: int, ticket: _Ticket) -> Processed:
            def advance(tally: Tally) -> ChunkStarts:
                group.leave(member)  # The pieces that it is about to wait for may need the device.
                return ticket.turn.advance(tally)

            device = Device(self.engine.tuning, partial(group.run_batches, member))
            try:
                return ticket.process(ticket.piece, plan, device, advance)
            finally:
                ticket.turn.end()
                group.leave(member)

        if len(tickets) == 1:
            outcome: Future[Processed] = Future()
            outcome.set_result(run(0, tickets[0]))
            return [outcome]
        outcomes: list[Future[Processed]] = []
        with ThreadPoolExecutor(len(tickets), "swiftjax") as threads:
            try:
                for member, ticket in enumerate(tickets):
                    context = contextvars.copy_context()
                    outcomes.append(threads.submit(context.run, run, member, ticket))
            finally:  # If a thread could not be started, no other may wait for it.
                for member in range(len(outcomes), len(tickets)):
                    tickets[member].turn.end()
                    group.leave(member)
        return outcomes

    def _reported(self, processed: Processed) -> Iterator[Any]:
        """Log a piece's notices, yield its result, and then raise its error if it has one."""
        if processed.foreign_source is not None and not self._has_warned_of_foreign_text:
            self._has_warned_of_foreign_text = True
            log.warning(
                f"{processed.foreign_source or 'The text'}: most of it is not in this model's script "
                "or vocabulary, so its parses may be nonsense. "
                "To choose one by the language, name no model."
            )
        for language in sorted(processed.unparsed_languages - self._unparsed_languages):
            self._unparsed_languages.add(language)
            log.warning(
                f"There is no model for the language {language!r}, so its documents get no tags or "
                "trees. If they are English, name the model en. To make a model, run swiftjax distill."
            )
        for message in processed.skipped:
            log.warning(f"Skipped {message}")
        yield processed.result
        if processed.error:
            raise processed.error

    def _live_workers(self, may_start: bool) -> ParseWorkers | None:
        """Return the worker processes, started now if they may be, or None."""
        with self._starting:
            if self._workers and not self._workers.are_alive:
                self._workers = None
            if not self._workers and may_start and self._can_use_workers():
                self._workers = ParseWorkers(min(core_count(), _MOST_WORKERS), self.components)
            return self._workers

    def _can_use_workers(self) -> bool:
        # A worker imports none of the user's code, so it could not compute the user's own features.
        has_users_code = has_own_features(self.engine.model.config)
        return core_count() > 1 and can_start_workers() and not has_users_code
