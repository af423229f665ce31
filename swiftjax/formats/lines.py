"""Cut a stream of bytes between lines or between sentences, within the limits on their size."""

import re
from collections.abc import Iterable, Iterator

import numpy as np

from swiftjax.errors import InputError
from swiftjax.formats.streams import compression_of

MAX_LINE_BYTES = 100_000
"""The limit for a line of CoNLL-U."""
MAX_ITEM_BYTES = 16 * 2**20
"""The limit for a sentence of CoNLL-U, a line of text, or a record."""
LIMIT = f"the limit of {MAX_ITEM_BYTES // 2**20} MiB"
LONG_LINE = f"the line is longer than the limit of {MAX_LINE_BYTES:,} bytes"
NOT_UTF8 = "the text is not UTF-8; save the file as UTF-8, or parse it with --encoding"
MAY_BE_TEXT = "for raw text, add --input-format text"

# The greedy start makes the search run backwards, to the last blank line.
_UP_TO_LAST_BLANK_LINE = re.compile(rb".*\n[ \t\r]*\n", re.DOTALL)
_UP_TO_LAST_LINE_END = re.compile(rb".*\n", re.DOTALL)
_NOT_TEXT = {
    b"PAR1\x15": "it is Parquet, which must be a file with a name that ends in .parquet",
    b"%PDF-": "it is a PDF file; extract its text first",
    b"PK\x03\x04": "it is a zip archive or an office document; extract its text first",
}


def check_start(data: bytes, source: str) -> None:
    """Refuse a file whose first bytes show that it is not UTF-8 text, and say what it is."""
    if suffix := compression_of(data):
        raise InputError(source, 1, f"it is compressed, so its name must end in {suffix}")
    for signature, cause in _NOT_TEXT.items():
        if data.startswith(signature):
            raise InputError(source, 1, cause)
    start = data[:4096]
    # UTF-16 with no byte-order mark is often valid UTF-8 that is full of NULs.
    if start.count(0) > max(1, len(start) // 32):
        raise InputError(source, 1, f"{NOT_UTF8} (its NUL bytes suggest UTF-16)")


def count_lines(data: bytes) -> int:
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))


def whole_lines(
    blocks: Iterable[bytes], source: str, at_any_line: bool
) -> Iterator[tuple[bytes, int]]:
    """Yield runs of whole lines, each with the number of its first line.

    A run ends at a blank line or, with `at_any_line`, at the end of any line.
    """
    up_to_cut = _UP_TO_LAST_LINE_END if at_any_line else _UP_TO_LAST_BLANK_LINE
    pending, line = b"", 1
    for block in blocks:
        whole = up_to_cut.match(block)
        if not whole:  # A blank line may lie across the end of the block before.
            pending, block = b"", pending + block
            whole = up_to_cut.match(block)
        if whole:
            data = pending + memoryview(block)[: whole.end()]
            pending = block[whole.end() :]
            yield data, line
            line += count_lines(data)
            continue
        pending = block
        if len(pending) > MAX_ITEM_BYTES:
            if at_any_line:
                raise InputError(source, line, f"the line is longer than {LIMIT}")
            raise _endless_sentence(pending, source, line).hinting(MAY_BE_TEXT)
    if pending:
        yield pending, line


def _endless_sentence(data: bytes, source: str, first_line: int) -> InputError:
    """Return the error for CoNLL-U that has no blank line within the limit."""
    for line, text in enumerate(data.split(b"\n"), first_line):
        if len(text) > MAX_LINE_BYTES:
            return InputError(source, line, LONG_LINE)
    return InputError(source, first_line, f"no blank line ends this sentence within {LIMIT}")
