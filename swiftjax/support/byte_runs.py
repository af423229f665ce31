"""Build a long string of bytes from runs of others, with no Python step for each run."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Int, UInt8, UInt32

from swiftjax.support.spans import Spans, offsets, ranges

_BLOCK = 32


class Runs(NamedTuple):
    """Places in a `ByteStore`."""

    starts: Int[np.ndarray, "*runs"]
    sizes: Int[np.ndarray, "*runs"]

    @classmethod
    def between(cls, starts: Int[np.ndarray, "*runs"], ends: Int[np.ndarray, "*runs"]) -> "Runs":
        return cls(starts, ends - starts)

    @classmethod
    def side_by_side(cls, *columns: "Runs") -> "Runs":
        """A single run fills its column."""
        sides = zip(*columns, strict=True)
        return cls(*(np.stack(np.broadcast_arrays(*side), axis=1) for side in sides))

    def take(self, places: Int[np.ndarray, "*taken"] | int) -> "Runs":
        return Runs(self.starts[places], self.sizes[places])

    def unless(self, condition: Bool[np.ndarray, "*runs"], other: "Runs") -> "Runs":
        return Runs(*(np.where(condition, b, a) for a, b in zip(self, other, strict=True)))


class Strings:
    """Some short strings, encoded once to be used in many stores."""

    def __init__(self, strings: Sequence[str] | Sequence[bytes]) -> None:
        encoded = [one.encode() if isinstance(one, str) else one for one in strings]
        self.data = np.frombuffer(b"".join(encoded), np.uint8)
        self.sizes = np.fromiter(map(len, encoded), np.intp, len(encoded))


class ByteStore:
    def __init__(self, first: UInt8[np.ndarray, " bytes"]) -> None:
        self._arrays = [first]

    def add(self, strings: Strings | Sequence[str] | Sequence[bytes]) -> Runs:
        strings = strings if isinstance(strings, Strings) else Strings(strings)
        return Runs(self._append(strings.data) + offsets(strings.sizes), strings.sizes)

    def add_spans(self, spans: Spans) -> Runs:
        """Add as UTF-8, in which a surrogate stands for one byte of the input."""
        codes, data = spans.codes, spans.text().encode(errors="surrogateescape")
        starts, ends = spans.starts, spans.ends
        if len(data) > len(codes):
            sizes = 1 + (codes > 0x7F).view(np.uint8) + (codes > 0x7FF) + (codes > 0xFFFF)
            sizes[is_surrogate(codes)] = 1
            places = np.concatenate([[0], sizes.cumsum(dtype=np.intp)])
            starts, ends = places[starts], places[ends]
        return Runs(self._append(np.frombuffer(data, np.uint8)) + starts, ends - starts)

    def add_numbers(self, numbers: Int[np.ndarray, " n"]) -> Runs:
        width = len(str(numbers.max(initial=0)))
        leading = numbers[:, None] // 10 ** np.arange(width)[::-1]
        sizes = np.maximum(1, np.count_nonzero(leading, axis=1))
        start = self._append((leading % 10 + ord("0")).astype(np.uint8).ravel())
        return Runs(start + width * np.arange(1, len(numbers) + 1) - sizes, sizes)

    def merged(self, *columns: Runs) -> Runs:
        """Make one run of each row."""
        runs = Runs.side_by_side(*columns)
        sizes = runs.sizes.sum(axis=1)
        return Runs(self._append(self.join(runs)) + offsets(sizes), sizes)

    def _append(self, data: UInt8[np.ndarray, " bytes"]) -> int:
        self._arrays.append(data)
        return sum(map(len, self._arrays)) - len(data)

    def bytes_at(self, places: Int[np.ndarray, " n"]) -> UInt8[np.ndarray, " n"]:
        return self._source()[places]

    def _source(self) -> UInt8[np.ndarray, " bytes"]:
        return np.concatenate([*self._arrays, np.zeros(_BLOCK, np.uint8)])

    def join(self, runs: Runs) -> UInt8[np.ndarray, " bytes"]:
        """Copy whole blocks, in order, so that each run covers what the one before it overshot."""
        used = np.flatnonzero(runs.sizes > 0)
        starts, sizes = runs.starts.take(used), runs.sizes.take(used)
        counts = (sizes + (_BLOCK - 1)) // _BLOCK
        joined = np.empty(sizes.sum() + _BLOCK, np.uint8)
        blocks = _blocks(self._source())[ranges(starts, counts, _BLOCK)]
        _blocks(joined)[ranges(offsets(sizes), counts, _BLOCK)] = blocks
        return joined[:-_BLOCK]


def _blocks(data: UInt8[np.ndarray, " bytes"]) -> np.ndarray:
    """View the block that starts at each byte."""
    return np.ndarray(len(data) - _BLOCK + 1, f"V{_BLOCK}", data, strides=(1,))


def is_surrogate(codes: UInt32[np.ndarray, " n"]) -> Bool[np.ndarray, " n"]:
    return (codes >= 0xD800) & (codes <= 0xDFFF)
