"""The host's handle on the devices. It imports no JAX, so a worker process can hold one."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from swiftjax.engine.device_batch import DeviceBatch, KeptColumns, make_batches
from swiftjax.engine.search import Work, widest_beam
from swiftjax.engine.tuning import Tuning
from swiftjax.features.lookup import Slots

Arrays = dict[str, np.ndarray]
"""The outputs of one work, by name."""
RunBatches = Callable[[tuple[Work, ...], Sequence[DeviceBatch], str | None], list[list[Arrays]]]
"""Runs some works on each of some batches, and returns the outputs by batch and then by work.

The last argument is `Device.language`.
"""


class Device(NamedTuple):
    """Runs a network on sentences, and blocks until its answers are back."""

    tuning: Tuning
    run_batches: RunBatches
    """A direct call of the engine in its own process, and a message to that from a worker."""
    language: str | None = None
    """Whose fast model to run, in place of the engine's own."""

    def run(
        self,
        works: tuple[Work, ...],
        slots: Slots,
        lengths: Int[np.ndarray, " sentences"],
        kept: KeptColumns | None = None,
    ) -> list[Arrays]:
        """Return each work's outputs, as [trees, words]. Most outputs have one tree.

        There must be at least one sentence, and none may be empty.
        """
        placed = list(make_batches(slots, lengths, kept, self.tuning, widest_beam(works)))
        answers = self.run_batches(works, [one.batch for one in placed], self.language)
        word_count = int(lengths.sum())
        found: list[Arrays] = [{} for _ in works]
        for (_, words, word_slots), answer in zip(placed, answers, strict=True):
            for by_word, by_slot in zip(found, answer, strict=True):
                for name, array in by_slot.items():
                    by_tree = array.reshape(-1, array.shape[-2] * array.shape[-1])
                    if name not in by_word:
                        by_word[name] = np.empty((len(by_tree), word_count), array.dtype)
                    by_word[name][:, words] = by_tree.take(word_slots, axis=1)
        return found
