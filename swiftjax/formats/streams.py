"""Read and write bytes: a plain file, a compressed one, or a standard stream."""

import os
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from stat import S_ISREG
from typing import Any, BinaryIO

from swiftjax.errors import SwiftjaxError
from swiftjax.support.files import atomic_write

STANDARD_STREAM = Path("-")
PIECE_BYTES = 2**18
_LEVELS = {".gz": 1, ".xz": 1, ".bz2": 9, ".zst": 3}
"""The kinds of compression, at levels that keep up with parsing where any does."""


def name_of(path: Path) -> str:
    """Bytes of a name that are not UTF-8 become U+FFFD, so that it can be written anywhere."""
    return "<stdin>" if path == STANDARD_STREAM else os.fsencode(path).decode(errors="replace")


def refuse_to_replace(source: Path, output: Path | None, remedy: str = "choose another -o") -> None:
    """Either may be a standard stream that the shell has joined to a file."""
    try:
        read = os.fstat(sys.stdin.fileno()) if source == STANDARD_STREAM else source.stat()
        is_standard = output is None or output == STANDARD_STREAM
        written = os.fstat(sys.stdout.fileno()) if is_standard else os.stat(str(output))
    except OSError:  # It is missing, or no real file.
        return
    if S_ISREG(written.st_mode) and os.path.samestat(read, written):
        raise SwiftjaxError(f"{output or name_of(source)}: it is an input; {remedy}")


def is_compressed(path: Path) -> bool:
    return path.suffix.lower() in _LEVELS


def uncompressed_name(path: Path) -> Path:
    return Path(path.stem if is_compressed(path) else path.name)


def _through_compression(file: BinaryIO, path: Path, mode: str) -> AbstractContextManager[Any]:
    if not is_compressed(path):
        return nullcontext(file)
    if (suffix := path.suffix.lower()) == ".xz" and mode == "rb":
        import xz

        # xopen reads with `lzma`, which takes the padding between two streams for the end.
        return xz.open(file)
    from xopen import xopen

    opened: Any = xopen(file, mode, _LEVELS[suffix], threads=0, format=suffix[1:])  # type: ignore[call-overload]
    return opened


def read_pieces(path: Path) -> Iterator[bytes]:
    with nullcontext(sys.stdin.buffer) if path == STANDARD_STREAM else path.open("rb") as file:
        try:
            with _through_compression(file, path, "rb") as stream:
                yield from iter(partial(stream.read, PIECE_BYTES), b"")
        except Exception as error:  # Each kind of compression has errors of its own.
            cause = f"not a whole {path.suffix} file" if is_compressed(path) else "unreadable"
            raise SwiftjaxError(f"{name_of(path)}: it is {cause} ({error})") from None


@contextmanager
def open_output(path: Path | None) -> Iterator[BinaryIO]:
    """Open standard output, or a file that is replaced only if the block ends well."""
    # Replacing /dev/stdout would lose what a file that it appends to already holds.
    if path in (None, STANDARD_STREAM) or (
        path.exists() and os.path.samestat(path.stat(), os.fstat(1))
    ):
        yield sys.stdout.buffer
        return
    with atomic_write(path) as file, _through_compression(file, path, "wb") as stream:
        yield stream
