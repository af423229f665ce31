"""A message that two processes take turns to write and to read, in memory that both have mapped."""

import mmap
import os
import pickle
from typing import Any

import numpy as np


class SharedMemory:
    """It grows to fit. To `pickle` it is a file, through which large arrays pass with one copy."""

    def __init__(self, descriptor: int) -> None:
        os.ftruncate(descriptor, os.fstat(descriptor).st_size or mmap.PAGESIZE)
        self._map = mmap.mmap(descriptor, 0)
        self.read, self.readline = self._map.read, self._map.readline

    def put(self, message: object) -> None:
        self._map.seek(0)
        pickle.dump(message, self, pickle.HIGHEST_PROTOCOL)

    def get(self) -> Any:
        self._fit(self._map.size())  # The other process may have made it larger.
        self._map.seek(0)
        return pickle.load(self)

    def write(self, data: Any) -> None:
        source = pickle.PickleBuffer(data).raw()
        copy(self._next(len(source)), source)

    def readinto(self, target: memoryview) -> int:
        copy(target, self._next(len(target)))
        return len(target)

    def _next(self, size: int) -> memoryview:
        start = self._map.tell()
        self._fit(start + size)
        self._map.seek(start + size)
        return memoryview(self._map)[start : start + size]

    def _fit(self, size: int) -> None:
        if size > len(self._map):
            self._map.resize(size)


def copy(target: memoryview, source: memoryview) -> None:
    """NumPy does this without the interpreter's lock."""
    np.copyto(np.asarray(target), np.asarray(source))
