"""Cut a stream into pieces that end between sentences, or between lines."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from swiftjax.errors import InputError

CHUNK_BYTES = 2 * 2**20
MAX_LINE_BYTES = 100_000
MAX_SENTENCE_BYTES = 16 * 2**20
LONG_LINE = f"the line is longer than the limit of {MAX_LINE_BYTES:,} bytes"
NOT_UTF8 = "the text is not UTF-8; save the file as UTF-8"
_LIMIT = f"the limit of {MAX_SENTENCE_BYTES // 2**20} MiB"

# The greedy start makes the search run backwards, to the last blank line.
_UP_TO_LAST_BLANK_LINE = re.compile(rb".*\n[ \t\r]*\n", re.DOTALL)
_UP_TO_LAST_LINE_END = re.compile(rb".*\n", re.DOTALL)


@dataclass(frozen=True)
class Chunk:
    data: bytes
    source: str
    first_line: int = 1

    def fault(self, line: int, cause: str) -> InputError:
        """Place a fault, given its line counted from 0 in this chunk."""
        return InputError(self.source, self.first_line + int(line), cause)


def check_start(data: bytes, source: str) -> None:
    """Refuse UTF-16 with no BOM, which is often valid UTF-8 that is full of NULs."""
    start = data[:4096]
    if start.count(0) > max(1, len(start) // 32):
        raise InputError(source, 1, f"{NOT_UTF8} (its NUL bytes suggest UTF-16)")


def cut_chunks(pieces: Iterable[bytes], source: str, at_any_line: bool = False) -> Iterator[Chunk]:
    """Move the cuts between pieces of a file back to the nearest blank lines, or line ends."""
    up_to_cut = _UP_TO_LAST_LINE_END if at_any_line else _UP_TO_LAST_BLANK_LINE
    pending, line = b"", 1
    for more in pieces:
        pending += more
        if line == 1:
            check_start(pending, source)
        if whole := up_to_cut.match(pending):
            data, pending = pending[: whole.end()], pending[whole.end() :]
            yield Chunk(data, source, line)
            line += int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))
        elif len(pending) > MAX_SENTENCE_BYTES:
            if at_any_line:
                raise InputError(source, line, f"the line is longer than {_LIMIT}")
            raise _endless_sentence(pending, source, line)
    if pending:
        yield Chunk(pending, source, line)


def _endless_sentence(data: bytes, source: str, first_line: int) -> InputError:
    for line, text in enumerate(data.split(b"\n"), first_line):
        if len(text) > MAX_LINE_BYTES:
            return InputError(source, line, LONG_LINE)
    return InputError(source, first_line, f"no blank line ends this sentence within {_LIMIT}")
