"""Read and write bytes: a plain file, a compressed one, or a standard stream."""

import bz2
import codecs
import lzma
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from stat import S_ISREG
from typing import Any, BinaryIO

from swiftjax.errors import InputError, SwiftjaxError
from swiftjax.support.files import atomic_write

STANDARD_STREAM = Path("-")
BLOCK_BYTES = 2**18
_LEVELS = {".gz": 1, ".xz": 1, ".bz2": 9, ".zst": 3}
"""The kinds of compression, at levels that keep up with parsing where any does."""
_SIGNATURES = {
    ".gz": rb"\x1f\x8b",
    ".xz": rb"\xfd7zXZ\x00",
    ".bz2": rb"BZh[1-9](1AY&SY|\x17rE8P)",
    ".zst": rb"\x28\xb5\x2f\xfd",
}
_DECOMPRESSORS: dict[str, Callable[[], Any]] = {
    ".xz": lzma.LZMADecompressor,
    ".bz2": bz2.BZ2Decompressor,
}


def name_of(path: Path) -> str:
    """Return an input's name for messages and ids, with U+FFFD for bytes that are not UTF-8."""
    return "<stdin>" if path == STANDARD_STREAM else os.fsencode(path).decode(errors="replace")


def refuse_to_replace(source: Path, output: Path | None, remedy: str = "choose another -o") -> None:
    """Refuse an output that is the input. Either may be a standard stream redirected to a file."""
    try:
        read = os.fstat(sys.stdin.fileno()) if source == STANDARD_STREAM else source.stat()
        is_standard = output is None or output == STANDARD_STREAM
        written = os.fstat(sys.stdout.fileno()) if is_standard else os.stat(str(output))
    except OSError:  # It is missing, or no real file.
        return
    if S_ISREG(written.st_mode) and os.path.samestat(read, written):
        raise SwiftjaxError(f"{output or name_of(source)}: it is an input; {remedy}")


def is_pipe(path: Path) -> bool:
    """Tell whether an input can be read only once."""
    return path == STANDARD_STREAM or not path.is_file()


def is_compressed(path: Path) -> bool:
    return path.suffix.lower() in _LEVELS


def compression_of(start: bytes) -> str | None:
    """Return the suffix for the compression that a stream's first bytes show, or None."""
    return next((suffix for suffix, magic in _SIGNATURES.items() if re.match(magic, start)), None)


def uncompressed_name(path: Path) -> Path:
    """Return a file's name without its folder, and without a suffix such as `.gz`."""
    return Path(path.stem if is_compressed(path) else path.name)


def _through_xopen(file: BinaryIO, suffix: str, mode: str) -> AbstractContextManager[Any]:
    """Wrap a file to compress or decompress it, if the suffix names a compression."""
    if suffix not in _LEVELS:
        return nullcontext(file)
    from xopen import xopen

    return xopen(file, mode, _LEVELS[suffix], threads=0, format=suffix[1:])  # type: ignore[call-overload]


def read_blocks(path: Path) -> Iterator[bytes]:
    """Yield an input's bytes, decompressed as its name says or, for a pipe, as its start shows."""
    file: Any
    with nullcontext(sys.stdin.buffer) if path == STANDARD_STREAM else path.open("rb") as file:
        suffix = path.suffix.lower()
        try:
            if is_pipe(path) and hasattr(file, "peek"):
                suffix = compression_of(file.peek()) or suffix
            if suffix in _DECOMPRESSORS:
                yield from filter(None, _every_stream(file, _DECOMPRESSORS[suffix]))
                return
            with _through_xopen(file, suffix, "rb") as stream:
                yield from iter(partial(stream.read, BLOCK_BYTES), b"")
        except Exception as error:  # Each kind of compression has errors of its own.
            cause = f"not a whole {suffix} file" if suffix in _LEVELS else "unreadable"
            raise SwiftjaxError(f"{name_of(path)}: it is {cause} ({error})") from None


def as_utf8_blocks(blocks: Iterable[bytes], encoding: str, source: str) -> Iterator[bytes]:
    """Yield the bytes of a text in another encoding as UTF-8."""
    line = 1
    try:
        for text in codecs.iterdecode(blocks, encoding):
            yield text.encode(errors="replace")
            line += text.count("\n")
    except UnicodeError as error:
        if isinstance(error, UnicodeDecodeError):
            line += error.object[: error.start].count(b"\n")
        raise InputError(
            source, line, f"the text is not {encoding}; give another --encoding"
        ) from None


def _every_stream(file: BinaryIO, new_decompressor: Callable[[], Any]) -> Iterator[bytes]:
    """Yield the contents of all the compressed streams that a file holds, one after another.

    The readers of `lzma` and `bz2`, and so xopen, take padding or damage after a stream for the end.
    """
    stream = new_decompressor()
    for data in iter(partial(file.read, BLOCK_BYTES), b""):
        while data := (data.lstrip(b"\0") if stream.eof else data):
            if stream.eof:
                stream = new_decompressor()
            yield stream.decompress(data, BLOCK_BYTES)
            while not (stream.eof or stream.needs_input):
                yield stream.decompress(b"", BLOCK_BYTES)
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
    with atomic_write(path) as file, _through_xopen(file, path.suffix.lower(), "wb") as stream:
        yield stream
