"""Keep the training set in temporary files, so that memory need not grow with it.

They are read and not mapped, since mapped pages count as the process's own memory.
"""

import json
import os
import tempfile
import weakref
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, Generic, TypeVar

import jax
import numpy as np
from jaxtyping import Int

from swiftjax.errors import SwiftjaxError
from swiftjax.support.spans import offsets, ranges
from swiftjax.trees.partial import filled_columns, with_unknowns
from swiftjax.trees.sentence import Sentence

Arrays = TypeVar("Arrays")
PADDING = -1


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

    def __init__(self, keeps_lemmas: bool = False, verbatim: bool = False) -> None:
        """`verbatim` takes `_` for a tag or a label like any other."""
        self._file, self._count = _File(), 0
        self._keeps_lemmas, self._verbatim = keeps_lemmas, verbatim
        self._chunks: list[tuple[int, int]] = []
        self._filled: dict[str, set[str]] = defaultdict(set)
        self.renamed_labels: dict[str, str] = {}

    def extend(self, trees: Sequence[Sentence]) -> None:
        columns = []
        for t in trees:
            self._filled[t.source] |= filled_columns(t)
            lemmas = t.lemmas if self._keeps_lemmas else ()
            columns.append((t.source, t.forms, t.upos, t.xpos, t.heads, t.deprels, t.feats, lemmas))
        data = json.dumps(columns, default=list).encode()
        self._chunks.append((self._file.size, len(data)))
        self._file.append(data)
        self._count += len(trees)

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Sentence]:
        filled = set[str]().union(*self._filled.values())
        for chunk in self._chunks:
            for source, *columns, labels, feats, lemmas in json.loads(self._file.read(*chunk)):
                labels = [self.renamed_labels.get(label, label) for label in labels]
                tree = Sentence(source, (), *columns, labels, feats, (), lemmas)  # type: ignore[call-arg]
                has_feats = "feats" in self._filled[source]
                yield tree if self._verbatim else with_unknowns(tree, filled, has_feats)


class RowSpool(Generic[Arrays]):
    """A pytree of arrays with some rows for each sentence. It is read once it is all written."""

    def __init__(self) -> None:
        self._file = _File()
        self._counts: list[Int[np.ndarray, " sentences"]] = []
        self._structure: Any = None
        self._row: np.dtype[Any] = np.dtype(np.void)

    def extend(self, arrays: Arrays | None, counts: Int[np.ndarray, " sentences"]) -> None:
        self._counts.append(counts)
        if arrays is None:
            return
        leaves, self._structure = jax.tree.flatten(arrays)
        if not self._file.size:
            self._row = np.dtype([("", leaf.dtype, leaf.shape[1:]) for leaf in leaves])
        self._file.append(np.rec.fromarrays(leaves, self._row).tobytes())

    @cached_property
    def counts(self) -> Int[np.ndarray, " sentences"]:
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
        size = self._row.itemsize
        runs = map(self._file.read, (firsts * size).tolist(), (counts * size).tolist())
        rows = np.frombuffer(b"".join(runs), self._row)
        arrays: Arrays = self._structure.unflatten([rows[name] for name in self._row.names or ()])
        return arrays
