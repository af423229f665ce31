"""The parse of one part of a job: its batches, column by column, in a file with a checksum."""

import gzip
import hashlib
import json
import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from swiftjax.batch import Arcs, Batch, Chunk, Column, Labels, Problem, as_utf8
from swiftjax.errors import SwiftjaxError
from swiftjax.formats.parts import Part
from swiftjax.formats.streams import read_pieces
from swiftjax.support.files import atomic_write
from swiftjax.support.utf8 import Utf8

_SIZE_BYTES = 8

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class SavedPart:
    part: Part
    path: Path

    def save(self, batches: Iterable[bytes]) -> None:
        """Each batch is `packed`."""
        with atomic_write(self.path) as stream:
            stream.writelines(chain([_member(self.part.extent())], batches))

    def read(self) -> tuple[Sequence[int], Iterator[Batch]]:
        """Return the part's extent and its batches. Damage may show only after the last."""
        messages = self._messages()
        return next(messages), map(_as_batch, messages)

    def is_finished(self) -> bool:
        """A file that could not be read is tried again, since the cause may have been its mode."""
        if not self.path.exists():
            return False
        try:
            batches = self.read()[1]
            lost = sum(
                found.problem.is_of_file for batch in batches for found in batch.placed_problems()
            )
        except SwiftjaxError:
            log.warning(f"{self.path}: it is damaged, and will be parsed again")
            self.path.unlink()
            return False
        return not lost

    def _messages(self) -> Iterator[Any]:
        pending, count = bytearray(), 0
        for piece in read_pieces(self.path):
            pending += piece
            while len(pending) >= (end := _SIZE_BYTES + int.from_bytes(pending[:_SIZE_BYTES])):
                yield msgspec.msgpack.decode(pending[_SIZE_BYTES:end])
                del pending[:end]
                count += 1
        if pending or count < 2:
            raise SwiftjaxError(f"{self.path}: it is damaged; the same command parses it again")


def saved_parts(parts: Sequence[Part], folder: Path, settings: dict[str, Any]) -> list[SavedPart]:
    """Name parts by their job and by their input as it now is, so that no stale one is found."""
    source = parts[0].source
    status = source.path.stat()
    facts = settings, str(source.path.resolve()), status.st_size, status.st_mtime_ns, source.format
    digest = hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()[:16]
    return [SavedPart(part, folder / f"part-{digest}-{n:06}.gz") for n, part in enumerate(parts)]


def _member(message: Any) -> bytes:
    """A gzip file may have many members, so each can be compressed on a core of its own."""
    data = msgspec.msgpack.encode(message)
    return gzip.compress(len(data).to_bytes(_SIZE_BYTES) + data, 1, mtime=0)


def packed(batch: Batch) -> bytes:
    columns = [
        {name: _saved_column(column) for name, column in some.items()}
        for some in (batch.words, batch.sentences)
    ]
    chunks = [chunk._replace(content=None) for chunk in batch.chunks]
    return _member([chunks, _saved_column(batch.lengths), *columns, list(batch.problems.items())])


def _as_batch(saved: list[Any]) -> Batch:
    chunks, lengths, *columns, problems = saved
    words, sentences = (
        {name: _column(*values) for name, values in some.items()} for some in columns
    )
    return Batch(
        [Chunk._make([*fields, problem and Problem(*problem)]) for *fields, problem in chunks],
        _column(*lengths),
        words,
        sentences,
        {sentence: Problem(*problem) for sentence, problem in problems},
    )


def _saved_column(column: Column) -> list[Any]:
    if isinstance(column, np.ndarray):
        if column.dtype.kind == "i" and column.min(initial=0) >= 0:
            column = column.astype(np.min_scalar_type(column.max(initial=0)))
        return [column.dtype.str, column.tobytes()]
    if isinstance(column, Labels):
        return [*_saved_column(column.numbers), list(column.names)]
    if isinstance(column, Arcs):
        return [_saved_column(part) for part in (column.counts, column.heads, column.labels)]
    strings = as_utf8(column).packed()
    return [*_saved_column(strings.sizes), strings.data.data]


def _column(kind: Any, data: Any, strings: Any = None) -> Any:
    if isinstance(kind, list):
        return Arcs(_column(*kind), _column(*data), _column(*strings))
    numbers = np.frombuffer(data, kind)
    numbers = numbers.astype(np.intp) if numbers.dtype.kind == "u" else numbers
    if strings is None:
        return numbers
    return (
        Labels(strings, numbers) if isinstance(strings, list) else Utf8.end_to_end(strings, numbers)
    )
