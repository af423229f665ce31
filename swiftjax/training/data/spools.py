"""Keep the training set in temporary files, so that memory need not grow with it.

They are read and not mapped, since mapped pages count as the process's own memory.
"""

import json
import os
import tempfile
import weakref
from collections.abc import Iterator, Sequence
from typing import Any, Generic, TypeVar

import jax
import numpy as np
from jaxtyping import Int

from swiftjax.errors import SwiftjaxError
from swiftjax.trees.sentence import Sentence

Arrays = TypeVar("Arrays")


class _File:
    """It has no name, so even a kill leaves nothing behind."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self.size = 0

    def append(self, data: bytes) -> None:
        rest = memoryview(data)
        try:
            while rest:
                rest = rest[self._file.write(rest) :]
        except OSError as error:
            raise SwiftjaxError(
                f"{tempfile.gettempdir()}: {error.strerror}; training keeps its examples there, "
                "or where TMPDIR says"
            ) from None
        self.size += len(data)

    def read(self, start: int, size: int) -> bytes:
        return os.pread(self._file.fileno(), size, start)


class TreeSpool:
    """Trees to go through again, with only the columns that a parser learns from."""

    def __init__(self) -> None:
        self._file, self._count = _File(), 0
        self._chunks: list[tuple[int, int]] = []
        self.renamed_labels: dict[str, str] = {}

    def extend(self, trees: Sequence[Sentence]) -> None:
        columns = [(t.forms, t.upos, t.xpos, t.feats, t.heads, t.deprels) for t in trees]
        data = json.dumps(columns, default=list).encode()
        self._chunks.append((self._file.size, len(data)))
        self._file.append(data)
        self._count += len(trees)

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Sentence]:
        for chunk in self._chunks:
            for forms, upos, xpos, feats, heads, labels in json.loads(self._file.read(*chunk)):
                labels = [self.renamed_labels.get(label, label) for label in labels]
                yield Sentence("", (), forms, upos, xpos, heads, labels, feats)


class RowSpool(Generic[Arrays]):
    """A pytree of arrays that share their first axis. A row of each lies side by side."""

    def __init__(self) -> None:
        self._file = _File()
        self._structure: Any = None
        self._row: np.dtype[Any] = np.dtype(np.void)

    def extend(self, arrays: Arrays) -> None:
        leaves, self._structure = jax.tree.flatten(arrays)
        if not self._file.size:
            self._row = np.dtype([("", leaf.dtype, leaf.shape[1:]) for leaf in leaves])
        self._file.append(np.rec.fromarrays(leaves, self._row).tobytes())

    def read(self, starts: Int[np.ndarray, " runs"], counts: Int[np.ndarray, " runs"]) -> Arrays:
        """Return the rows of some runs, end to end."""
        size = self._row.itemsize
        runs = map(self._file.read, (starts * size).tolist(), (counts * size).tolist())
        rows = np.frombuffer(b"".join(runs), self._row)
        arrays: Arrays = self._structure.unflatten([rows[name] for name in self._row.names or ()])
        return arrays
