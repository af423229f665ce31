"""Write files so that a failure leaves the old contents in place, and check them when read."""

import hashlib
import io
import json
import os
import shutil
import tomllib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from swiftjax.errors import SwiftjaxError
from swiftjax.support.machine import is_out_of_memory
from swiftjax.support.temporaries import draft_in


class OutputFile(io.FileIO):
    """An unbuffered file that writes every byte, or else fails under the name that the user knows.

    A plain one may take only some bytes of a write, and its errors name no file.
    """

    def __init__(self, file: Path | int, name: Path | str) -> None:
        super().__init__(file, "w", closefd=isinstance(file, Path))
        self.name = str(name)

    def write(self, data: Any) -> int:
        rest = whole = memoryview(data).cast("B")
        with _errors_naming(self.name):
            while rest:
                rest = rest[os.write(self.fileno(), rest) :]
        return len(whole)


@contextmanager
def _errors_naming(name: Path | str) -> Iterator[None]:
    """Make any `OSError` name this file, and not a temporary one or none."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(name)) from None


def check_writable(path: Path) -> None:
    """Refuse a path at which no file can be written."""
    if path.is_dir():
        raise SwiftjaxError(f"{path}: it is a folder, not a file")
    folder = path.resolve().parent
    is_device = path.exists() and not path.is_file()
    if not (is_device or (folder.is_dir() and os.access(folder, os.W_OK))):
        raise SwiftjaxError(f"{path}: its folder is missing or read-only")


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """Open a temporary file that replaces `path` once the block ends without an error."""
    check_writable(path)
    if path.exists() and not path.is_file():  # Such as /dev/null, which must stay.
        with io.BufferedWriter(OutputFile(path, path)) as stream:
            yield stream
        return
    target = path.resolve()
    with ExitStack() as held:
        with _errors_naming(path):
            draft = held.enter_context(draft_in(target.parent))
            stream = held.enter_context(io.BufferedWriter(OutputFile(draft, path)))
        yield stream
        with _errors_naming(path):
            stream.flush()
            os.fsync(stream.fileno())
            stream.close()
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)


def write_bytes(path: Path, data: bytes) -> None:
    """Write a whole file atomically."""
    with atomic_write(path) as stream:
        stream.write(data)


def write_json(path: Path, value: Any) -> None:
    """Write a value atomically, as indented JSON."""
    write_bytes(path, (json.dumps(value, indent=2) + "\n").encode())


def read_toml(path: Path) -> dict[str, Any]:
    """Read a TOML file, which may start with a byte order mark."""
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise SwiftjaxError(f"{path}:{line}: it is not UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise SwiftjaxError(f"{path}: {error}") from None


def sha256(path: Path) -> str:
    """Return the SHA-256 of a regular file, in hexadecimal."""
    if path.exists() and not path.is_file():
        raise SwiftjaxError(f"{path}: not a regular file; for a treebank's folder, use --treebank")
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def check_format(record: Any, path: Path, known_version: int) -> None:
    """Refuse a saved record that this version cannot understand."""
    version = record["format_version"]
    if version > known_version:
        raise SwiftjaxError(
            f"{path}: format {version} is newer than this swiftjax reads; upgrade swiftjax"
        )


@contextmanager
def reading(path: Path, *more_errors: type[Exception]) -> Iterator[None]:
    """Turn an error in interpreting a saved file into one line that says the file is damaged."""
    errors: tuple[type[Exception], ...] = (ValueError, LookupError, TypeError, *more_errors)
    try:
        yield
    except SwiftjaxError:
        raise
    except errors as error:
        if is_out_of_memory(error):
            raise
        cause = f"{type(error).__name__}: {error}".splitlines()[0]
        raise SwiftjaxError(f"{path}: it is damaged ({cause})") from None
