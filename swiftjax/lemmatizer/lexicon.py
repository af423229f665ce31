"""A table from keys to strings, as it is saved and as it is searched."""

from collections.abc import Mapping

import numpy as np
from jaxtyping import Bool, UInt64

from swiftjax.lemmatizer.keys import find, pack, unpack
from swiftjax.support.spans import Spans

Entries = dict[int, str]


def saved_lexicon(entries: Entries) -> dict[str, np.ndarray]:
    entries = entries or {0: ""}  # A search needs a table that is not empty.
    keys = sorted(entries)
    numbers = {target: number for number, target in enumerate(sorted({*entries.values()}))}
    return {
        "targets": pack(list(numbers)),
        "lexicon_keys": np.array(keys, np.uint64),
        "lexicon_targets": np.array([numbers[entries[key]] for key in keys], np.int32),
    }


class Lexicon:
    def __init__(self, saved: Mapping[str, np.ndarray]) -> None:
        self._targets = unpack(saved["targets"])
        self._keys, self._numbers = saved["lexicon_keys"], saved["lexicon_targets"]

    def __call__(
        self, keys: UInt64[np.ndarray, "levels words"]
    ) -> tuple[Spans, Bool[np.ndarray, " words"]]:
        """Return the target of each word's last key that is listed, and whether any is."""
        places, listed = find(self._keys, keys)
        place = places[0]
        for level in range(1, len(keys)):
            place = np.where(listed[level], places[level], place)
        return self._targets.take(self._numbers[place]), np.any(listed, axis=0)

    def entries(self) -> Entries:
        targets = self._targets.take(self._numbers).strings()
        return dict(zip(self._keys.tolist(), targets, strict=True))
