"""The file with the parse of one part of a restartable job: its batches, column by column."""

import gzip
import hashlib
import json
import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from swiftjax.batch import (
    Arcs,
    Batch,
    Chunk,
    Column,
    ConlluCells,
    KeptArcs,
    Labels,
    Offsets,
    Problem,
    Ranking,
    Sentences,
    SentenceText,
    Tokens,
    Words,
    as_utf8,
)
from swiftjax.errors import SwiftjaxError
from swiftjax.formats.parts import Extent, Part
from swiftjax.formats.streams import read_blocks
from swiftjax.support.files import atomic_write
from swiftjax.support.utf8 import Utf8

_SIZE_BYTES = 8

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class SavedPart:
    """A part of an input, and the file that holds its parse once that is finished.

    The file is a series of gzipped MessagePack messages. The first has the part's `Extent` and the
    checksum of its input, and each of the others is a batch.
    """

    part: Part
    path: Path

    def save(self, batches: Iterable[bytes]) -> None:
        """Write the file, from batches that `packed` gave."""
        header = [*self.part.extent(), self._input_checksum()]
        with atomic_write(self.path) as stream:
            stream.writelines(chain([_gzip_member(header)], batches))

    def read(self) -> tuple[Extent, Iterator[Batch]]:
        """Return the part's extent and its batches. Damage may show only after the last."""
        messages = self._messages()
        return Extent(*next(messages)[:2]), map(_as_batch, messages)

    def is_finished(self) -> bool:
        """Tell whether the file holds a whole parse of the input as it is now. If not, it is removed.

        An input that could not be read to its end is tried again, since the cause may have passed.
        """
        if not self.path.exists():
            return False
        try:
            messages = self._messages()
            _, _, *checksum = next(messages)  # A part of job format 4 has none.
            problems = [
                one for batch in map(_as_batch, messages) for one in batch.placed_problems()
            ]
        except (SwiftjaxError, msgspec.DecodeError):
            log.warning(f"{self.path}: it is damaged, and will be parsed again")
            self.path.unlink()
            return False
        if checksum and checksum != [self._input_checksum()]:
            self.path.unlink()
            return False
        return not any(found.problem.is_of_file for found in problems)

    def _input_checksum(self) -> str | None:
        with suppress(OSError, SwiftjaxError):  # That is reported when the input is parsed.
            return self.part.checksum()
        return None

    def _messages(self) -> Iterator[Any]:
        pending, count = bytearray(), 0
        for block in read_blocks(self.path):
            pending += block
            while len(pending) >= (end := _SIZE_BYTES + int.from_bytes(pending[:_SIZE_BYTES])):
                yield msgspec.msgpack.decode(pending[_SIZE_BYTES:end])
                del pending[:end]
                count += 1
        if pending or count < 2:
            raise SwiftjaxError(f"{self.path}: it is damaged; the same command parses it again")


def saved_parts(parts: Sequence[Part], folder: Path, settings: dict[str, Any]) -> list[SavedPart]:
    """Give each part of an input its file, named by the job and by the input's path, size and time."""
    source = parts[0].source
    status = source.path.stat()
    facts = settings, str(source.path.resolve()), status.st_size, status.st_mtime_ns, source.format
    digest = hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()[:16]
    return [SavedPart(part, folder / f"part-{digest}-{n:06}.gz") for n, part in enumerate(parts)]


def _gzip_member(message: Any) -> bytes:
    """Return a message as a member of a gzip file, so that each can be compressed on its own core."""
    data = msgspec.msgpack.encode(message)
    return gzip.compress(len(data).to_bytes(_SIZE_BYTES) + data, 1, mtime=0)


_WORD_GROUPS: dict[str, tuple[Any, tuple[str, ...]]] = {
    "offsets": (Offsets, ("start", "end")),
    "tokens": (Tokens, ("space_after", "token", "token_size")),
    "conllu": (ConlluCells, ("id", "", "", "misc", "above", "line")),
    "kept": (KeptArcs, ("kept_head", "kept_label")),
}
_SENTENCE_GROUPS: dict[str, tuple[Any, tuple[str, ...]]] = {
    "ranking": (Ranking, ("rank", "score")),
    "written": (SentenceText, ("text", "opens_paragraph")),
}
"""The saved name of each column in a group. The input's old tree has none, and is not saved."""
_SAVED_NAMES = {"trailing_lines": "below"}


def packed(batch: Batch) -> bytes:
    """Return a batch as a part's file has it. The chunks lose their content and sample."""
    chunks = [chunk._replace(content=None)[:-1] for chunk in batch.chunks]
    words = _saved_columns(batch.words, _WORD_GROUPS)
    sentences = _saved_columns(batch.sentences, _SENTENCE_GROUPS)
    problems = list(batch.problems.items())
    return _gzip_member([chunks, _saved_column(batch.lengths), words, sentences, problems])


def _as_batch(saved: list[Any]) -> Batch:
    chunks, saved_lengths, words, sentences, problems = saved
    lengths = _column(*saved_lengths)
    blank = as_utf8(Labels.blank(lengths.sum()))
    word_fields = _fields(words, Words._fields, _WORD_GROUPS, blank)
    word_fields.setdefault("form", blank)  # A part converted from finished CoNLL-U has no words.
    return Batch(
        [
            Chunk._make([*fields, problem and Problem(*problem), None])
            for *fields, problem in chunks
        ],
        lengths,
        Words(**word_fields),
        Sentences(**_fields(sentences, Sentences._fields, _SENTENCE_GROUPS, blank)),
        {sentence: Problem(*problem) for sentence, problem in problems},
    )


def _saved_columns(columns: Words | Sentences, groups: dict[str, Any]) -> dict[str, Any]:
    """Return the columns that a batch has, by their saved names."""
    saved: dict[str, Column] = {}
    for field, value in columns._asdict().items():
        if value is not None and field in groups:
            saved.update(zip(groups[field][1], value, strict=True))
        elif value is not None:
            saved[_SAVED_NAMES.get(field, field)] = value
    return {name: _saved_column(column) for name, column in saved.items() if name}


def _fields(
    saved: dict[str, Any], fields: Sequence[str], groups: dict[str, Any], blank: Utf8
) -> dict[str, Any]:
    """Return saved columns by their fields in a batch, with `blank` for those that are not saved."""
    found = {}
    for field in fields:
        if field in groups:
            kind, names = groups[field]
            if names[0] in saved:
                found[field] = kind(*(_column(*saved[name]) if name else blank for name in names))
        elif (name := _SAVED_NAMES.get(field, field)) in saved:
            found[field] = _column(*saved[name])
    return found


def _saved_column(column: Column) -> list[Any]:
    """Return a column as lists, strings and bytes. `_column` takes the items of the result."""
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
