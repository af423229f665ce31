"""Keep the training set in temporary files, so that memory need not grow with it.

The files are read and not mapped, since mapped pages count as the process's own memory.
"""

import json
import tempfile
import weakref
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, Generic, TypeVar

import jax
import numpy as np
from jaxtyping import Int

from swiftjax.errors import SwiftjaxError
from swiftjax.support.spans import offsets, ranges
from swiftjax.trees.partial import Coverage
from swiftjax.trees.sentence import Sentence

Arrays = TypeVar("Arrays")
PADDING = -1
"""The number of a place in a batch that holds nothing."""


class _File:
    """A temporary file to append to and read from. Even a kill leaves nothing of it behind."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self.size = 0

    def append(self, data: bytes) -> None:
        rest = memoryview(data)
        try:
            self._file.seek(self.size)
            while rest:
                rest = rest[self._file.write(rest) :]
        except OSError as error:
            raise SwiftjaxError(
                f"{tempfile.gettempdir()}: {error.strerror}; training keeps its examples there, "
                "or where TMPDIR says"
            ) from None
        self.size += len(data)

    def read(self, start: int, size: int) -> bytes:
        self._file.seek(start)
        return self._file.read(size)


class TreeSpool:
    """Trees on disk, to go through many times, with only the columns that a parser learns from.

    They come back with their missing annotation marked as unknown, and their labels renamed.
    """

    def __init__(self, keeps_lemmas: bool = False) -> None:
        self._file = _File()
        self._count = 0
        self._chunks: list[tuple[int, int]] = []
        self.coverage = Coverage()
        self._fields = ["source", "forms", "upos", "xpos", "heads", "deprels", "feats"]
        if keeps_lemmas:
            self._fields.append("lemmas")
        self.renamed_labels: dict[str, str] = {}

    def extend(self, trees: Sequence[Sentence]) -> None:
        for tree in trees:
            self.coverage.add(tree)
        rows = [[getattr(tree, name) for name in self._fields] for tree in trees]
        data = json.dumps(rows, default=list).encode()
        self._chunks.append((self._file.size, len(data)))
        self._file.append(data)
        self._count += len(trees)

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Sentence]:
        renamed = self.renamed_labels
        for start, size in self._chunks:
            for row in json.loads(self._file.read(start, size)):
                fields = dict(zip(self._fields, row, strict=True))
                fields["deprels"] = [renamed.get(label, label) for label in fields["deprels"]]
                yield self.coverage.with_unknowns(Sentence(lines=(), **fields))


class RowSpool(Generic[Arrays]):
    """A pytree of arrays on disk, with some rows for each sentence. It is read once it is all
    written.
    """

    def __init__(self) -> None:
        self._file = _File()
        self._counts: list[Int[np.ndarray, " sentences"]] = []
        self._structure: Any = None
        self._row: np.dtype[Any] = np.dtype(np.void)

    def extend(self, arrays: Arrays | None, counts: Int[np.ndarray, " sentences"]) -> None:
        """Append some sentences, which have `counts` rows each. With no rows, `arrays` may be None."""
        self._counts.append(counts)
        if arrays is None:
            return
        leaves, self._structure = jax.tree.flatten(arrays)
        if not self._file.size:
            self._row = np.dtype([("", leaf.dtype, leaf.shape[1:]) for leaf in leaves])
        self._file.append(np.rec.fromarrays(leaves, self._row).tobytes())

    @cached_property
    def counts(self) -> Int[np.ndarray, " sentences"]:
        """The number of rows of each sentence."""
        return np.concatenate(self._counts)

    @cached_property
    def _firsts(self) -> Int[np.ndarray, " sentences"]:
        return offsets(self.counts)

    def read(self, sentences: Int[np.ndarray, " n"]) -> Arrays:
        """Return the rows of some sentences, end to end."""
        return self._runs(self._firsts[sentences], self.counts[sentences])

    def spread(
        self, sentences: Int[np.ndarray, " n"], starts: Int[np.ndarray, " n"], *shape: int
    ) -> tuple[Arrays, Int[np.ndarray, "*shape"]]:
        """Put each sentence's rows at its start in a grid, where places count down the columns.

        Also return the rows' numbers. The other places have PADDING, and a copy of the first row,
        which is valid anywhere.
        """
        counts, places = self.counts[sentences], np.zeros(shape, np.int32)
        places.T.flat[ranges(starts, counts)] = np.arange(counts.sum()) + 1
        firsts, counts = np.append(0, self._firsts[sentences]), np.append(1, counts)
        numbers = ranges(firsts, counts).astype(np.int32)
        numbers[0] = PADDING
        return jax.tree.map(lambda array: array[places], (self._runs(firsts, counts), numbers))

    def _runs(self, firsts: Int[np.ndarray, " n"], counts: Int[np.ndarray, " n"]) -> Arrays:
        """Read runs of consecutive rows, and return them end to end."""
        size = self._row.itemsize
        runs = map(self._file.read, (firsts * size).tolist(), (counts * size).tolist())
        rows = np.frombuffer(b"".join(runs), self._row)
        arrays: Arrays = self._structure.unflatten([rows[name] for name in self._row.names or ()])
        return arrays
