"""Build a long string of bytes from runs of others, with no Python step for each run."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Int, UInt8

from swiftjax.support.spans import offsets, ranges

_BLOCK = 32


class Runs(NamedTuple):
    """Places in a `ByteStore`."""

    starts: Int[np.ndarray, "*runs"]
    sizes: Int[np.ndarray, "*runs"]

    @classmethod
    def between(cls, starts: Int[np.ndarray, "*runs"], ends: Int[np.ndarray, "*runs"]) -> "Runs":
        return cls(starts, ends - starts)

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
        runs = Runs(sum(map(len, self._arrays)) + offsets(strings.sizes), strings.sizes)
        self._arrays.append(strings.data)
        return runs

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
