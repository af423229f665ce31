"""Read and write bytes: a plain file, a compressed one, or a standard stream."""

import bz2
import lzma
import os
import sys
from collections.abc import Callable, Iterator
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
_DECOMPRESSORS: dict[str, Callable[[], Any]] = {
    ".xz": lzma.LZMADecompressor,
    ".bz2": bz2.BZ2Decompressor,
}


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


def _through_xopen(file: BinaryIO, path: Path, mode: str) -> AbstractContextManager[Any]:
    if not is_compressed(path):
        return nullcontext(file)
    from xopen import xopen

    suffix = path.suffix.lower()
    return xopen(file, mode, _LEVELS[suffix], threads=0, format=suffix[1:])  # type: ignore[call-overload]


def read_pieces(path: Path) -> Iterator[bytes]:
    with nullcontext(sys.stdin.buffer) if path == STANDARD_STREAM else path.open("rb") as file:
        try:
            if decompressor := _DECOMPRESSORS.get(path.suffix.lower()):
                yield from filter(None, _every_stream(file, decompressor))
                return
            with _through_xopen(file, path, "rb") as stream:
                yield from iter(partial(stream.read, PIECE_BYTES), b"")
        except Exception as error:  # Each kind of compression has errors of its own.
            cause = f"not a whole {path.suffix} file" if is_compressed(path) else "unreadable"
            raise SwiftjaxError(f"{name_of(path)}: it is {cause} ({error})") from None


def _every_stream(file: BinaryIO, new_decompressor: Callable[[], Any]) -> Iterator[bytes]:
    """The readers of `lzma` and `bz2`, and so xopen, take padding or damage after a stream for the end."""
    stream = new_decompressor()
    for data in iter(partial(file.read, PIECE_BYTES), b""):
        while data := data.lstrip(b"\0") if stream.eof else data:
            stream = new_decompressor() if stream.eof else stream
            yield stream.decompress(data, PIECE_BYTES)
            while not (stream.eof or stream.needs_input):
                yield stream.decompress(b"", PIECE_BYTES)
            data = stream.unused_data
    if not stream.eof:
        raise EOFError("it ends early")


@contextmanager
def open_output(path: Path | None) -> Iterator[BinaryIO]:
    """Open standard output, or a file that is replaced only if the block ends well."""
    # Replacing /dev/stdout would lose what a file that it appends to already holds.
    if path in (None, STANDARD_STREAM) or (
        path.exists() and os.path.samestat(path.stat(), os.fstat(1))
    ):
        yield sys.stdout.buffer
        return
    with atomic_write(path) as file, _through_xopen(file, path, "wb") as stream:
        yield stream
