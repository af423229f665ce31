"""A file that takes every byte that it is given, or else fails in the name that the user knows."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any


class OutputFile(io.FileIO):
    """A plain unbuffered file may take only part of a write, and its errors name no file."""

    def __init__(self, file: Path | int, name: Path | str) -> None:
        super().__init__(file, "w", closefd=isinstance(file, Path))
        self.name = str(name)

    def write(self, data: Any) -> int:
        rest = whole = memoryview(data).cast("B")
        with blaming(self.name):
            while rest:
                rest = rest[os.write(self.fileno(), rest) :]
        return len(whole)


@contextmanager
def blaming(name: Path | str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(name)) from None
