"""Read and write a corpus: a plain file, a compressed one, or a standard stream."""

import gzip
import lzma
import os
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

from swiftjax.errors import SwiftjaxError
from swiftjax.support.files import atomic_write

STANDARD_STREAM = Path("-")

_READERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".xz": lzma.open}
# The usual levels would be slower than parsing. With no name or time, equal data gives equal files.
_WRITERS: dict[str, Callable[[BinaryIO], Any]] = {
    ".gz": partial(gzip.GzipFile, "", "wb", 3, mtime=0),
    ".xz": partial(lzma.open, mode="wb", preset=1),
}


def name_of(path: Path) -> str:
    return "<stdin>" if path == STANDARD_STREAM else str(path)


def is_same_file(source: Path, output: Path | None) -> bool:
    """Tell whether an output would replace an input, which may come through standard input."""
    if output is None or not output.is_file():
        return False
    try:
        status = os.fstat(sys.stdin.fileno()) if source == STANDARD_STREAM else source.stat()
    except OSError:  # It is missing, or no real file.
        return False
    return os.path.samestat(status, output.stat())


def is_compressed(path: Path) -> bool:
    return path.suffix.lower() in _READERS


def uncompressed_name(path: Path) -> Path:
    return Path(path.stem if is_compressed(path) else path.name)


def read_pieces(path: Path, size: int) -> Iterator[bytes]:
    """Yield a file's contents, `size` bytes at a time."""
    read = _READERS.get(path.suffix.lower(), open)
    try:
        with (
            nullcontext(sys.stdin.buffer) if path == STANDARD_STREAM else read(path, "rb") as stream
        ):
            yield from iter(partial(stream.read, size), b"")
    except (gzip.BadGzipFile, lzma.LZMAError, zlib.error, EOFError) as error:
        raise SwiftjaxError(f"{path}: it is not a whole {path.suffix} file ({error})") from None


@contextmanager
def open_output(path: Path | None) -> Iterator[BinaryIO]:
    """Open standard output, or a file that is replaced only if the block ends well."""
    # Replacing /dev/stdout would lose what a file that it appends to already holds.
    if path in (None, STANDARD_STREAM) or (
        path.exists() and os.path.samestat(path.stat(), os.fstat(1))
    ):
        yield sys.stdout.buffer
        return
    compress = _WRITERS.get(path.suffix.lower(), nullcontext)
    with atomic_write(path) as file, compress(file) as stream:
        yield stream
