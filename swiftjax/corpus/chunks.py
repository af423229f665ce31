"""Cut a stream of CoNLL-U into pieces that end between sentences."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import BinaryIO

from swiftjax.errors import InputError

CHUNK_BYTES = 2 * 2**20
MAX_LINE_BYTES = 100_000
MAX_SENTENCE_BYTES = 16 * 2**20
LONG_LINE = f"the line is longer than the limit of {MAX_LINE_BYTES:,} bytes"

# The greedy start makes the search run backwards, to the last blank line.
_UP_TO_LAST_BLANK_LINE = re.compile(rb".*\n[ \t\r]*\n", re.DOTALL)


@dataclass(frozen=True)
class Chunk:
    data: bytes
    source: str
    first_line: int = 1


def read_chunks(stream: BinaryIO, source: str, size: int = CHUNK_BYTES) -> Iterator[Chunk]:
    """Yield whole sentences, about `size` bytes at a time."""
    return cut_chunks(iter(lambda: stream.read(size), b""), source)


def cut_chunks(pieces: Iterable[bytes], source: str) -> Iterator[Chunk]:
    """Move the cuts between pieces of a file back to the nearest blank lines."""
    pending, line = b"", 1
    for more in pieces:
        pending += more
        if whole := _UP_TO_LAST_BLANK_LINE.match(pending):
            data, pending = pending[: whole.end()], pending[whole.end() :]
            yield Chunk(data, source, line)
            line += data.count(b"\n")
        elif len(pending) > MAX_SENTENCE_BYTES:
            raise _endless_sentence(pending, source, line)
    if pending:
        yield Chunk(pending, source, line)


def _endless_sentence(data: bytes, source: str, first_line: int) -> InputError:
    for line, text in enumerate(data.split(b"\n"), first_line):
        if len(text) > MAX_LINE_BYTES:
            return InputError(source, line, LONG_LINE)
    limit = MAX_SENTENCE_BYTES // 2**20
    return InputError(
        source, first_line, f"no blank line ends this sentence within the limit of {limit} MiB"
    )
