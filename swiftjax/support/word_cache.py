"""A bounded cache for work that is done once for each distinct word."""

from collections.abc import Callable, Hashable, Sequence
from typing import Generic, TypeVar

Value = TypeVar("Value")

_MOST_BYTES = 2**24
_BYTES_AN_ENTRY = 160
"""About what a dictionary, a key and a short string take."""


class WordCache(Generic[Value]):
    """Remembers a value for each key, and computes the missing values in one call.

    When it is full it is emptied. Common words come back at once, so keeping an order of use would
    cost more than it saves. Threads may share one. `size_of` gives a value's bytes past the usual.
    """

    def __init__(self, size_of: Callable[[Value], int]) -> None:
        self._size_of = size_of
        self._values: dict[Hashable, Value] = {}
        self._bytes = 0

    def __call__(
        self, keys: Sequence[Hashable], compute: Callable[[list[int]], Sequence[Value]]
    ) -> list[Value]:
        """Return each key's value. `compute` gives those of the missing keys, by their indices."""
        found: list = list(map(self._values.get, keys))
        missing = [index for index, value in enumerate(found) if value is None]
        if not missing:
            return found
        new = compute(missing)
        for index, value in zip(missing, new, strict=True):
            self._values[keys[index]] = found[index] = value
        self._bytes += _BYTES_AN_ENTRY * len(new) + sum(map(self._size_of, new))
        if self._bytes > _MOST_BYTES:
            self._values, self._bytes = {}, 0
        return found
