"""Cut a stream of bytes into pieces that end between lines, or between sentences."""

import re
from collections.abc import Iterable, Iterator

import numpy as np

from swiftjax.errors import InputError

MAX_LINE_BYTES = 100_000
MAX_ITEM_BYTES = 16 * 2**20
"""Of a sentence of CoNLL-U, a line of text, or a record."""
LIMIT = f"the limit of {MAX_ITEM_BYTES // 2**20} MiB"
LONG_LINE = f"the line is longer than the limit of {MAX_LINE_BYTES:,} bytes"
NOT_UTF8 = "the text is not UTF-8; save the file as UTF-8"
MAY_BE_TEXT = "for raw text, add --input-format text"

# The greedy start makes the search run backwards, to the last blank line.
_UP_TO_LAST_BLANK_LINE = re.compile(rb".*\n[ \t\r]*\n", re.DOTALL)
_UP_TO_LAST_LINE_END = re.compile(rb".*\n", re.DOTALL)


def check_start(data: bytes, source: str) -> None:
    """Refuse UTF-16 with no BOM, which is often valid UTF-8 that is full of NULs."""
    start = data[:4096]
    if start.count(0) > max(1, len(start) // 32):
        raise InputError(source, 1, f"{NOT_UTF8} (its NUL bytes suggest UTF-16)")


def count_lines(data: bytes) -> int:
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))


def whole_lines(
    pieces: Iterable[bytes], source: str, at_any_line: bool
) -> Iterator[tuple[bytes, int]]:
    """Move the cuts between pieces back to blank lines, or line ends. Yield each's first line too."""
    up_to_cut = _UP_TO_LAST_LINE_END if at_any_line else _UP_TO_LAST_BLANK_LINE
    pending, line = b"", 1
    for more in pieces:
        if not (whole := up_to_cut.match(more)):  # A blank line may lie across the two.
            pending, more = b"", pending + more
        if whole := whole or up_to_cut.match(more):
            data, pending = pending + memoryview(more)[: whole.end()], more[whole.end() :]
            yield data, line
            line += count_lines(data)
        elif len(pending := more) > MAX_ITEM_BYTES:
            if at_any_line:
                raise InputError(source, line, f"the line is longer than {LIMIT}")
            raise _endless_sentence(pending, source, line).hinting(MAY_BE_TEXT)
    if pending:
        yield pending, line


def _endless_sentence(data: bytes, source: str, first_line: int) -> InputError:
    for line, text in enumerate(data.split(b"\n"), first_line):
        if len(text) > MAX_LINE_BYTES:
            return InputError(source, line, LONG_LINE)
    return InputError(source, first_line, f"no blank line ends this sentence within {LIMIT}")
