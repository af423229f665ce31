"""The settings of a search. Each mix of them is a compiled program of its own."""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Protocol

import numpy as np

from swiftjax.errors import SwiftjaxError
from swiftjax.storage.models import Model

MAX_BEAM = 256
MAX_BATCH_WORDS = 2**22


class Work(Protocol):
    """What the engine can compile and run. Equal ones share their programs."""

    @property
    def outputs(self) -> tuple[str, ...]: ...

    @property
    def beam(self) -> int: ...

    def weights(self, model: Model) -> dict[str, np.ndarray]: ...

    def function(self, model: Model) -> Callable[..., dict[str, Any]]:
        """Return a function of the weights and a `DeviceBatch`."""


@dataclass(frozen=True)
class Search:
    beam: int = 1
    length_normalize: bool = False
    unroll: int = 1
    bfloat16: bool = False
    keep_beam: bool = False
    """Whether every tree in the beam comes back, with its score, and not only the best."""
    tags: tuple[str, ...] = ("upos",)
    """The columns to predict. XLA drops the others' taggers from the program."""
    ranks_labels: bool = False
    """Whether a beam's trees may differ in labels alone, even where the model could label last."""

    @property
    def outputs(self) -> tuple[str, ...]:
        return (*self.tags, "heads", "labels", *["scores"] * self.keep_beam)

    def weights(self, model: Model) -> dict[str, np.ndarray]:
        return model.weights

    def function(self, model: Model) -> Callable[..., dict[str, Any]]:
        from swiftjax.engine.program import program_of  # A cached program needs no Flax.

        return program_of(model, self)


def check_count(value: object, name: str, most: int) -> None:
    if not (isinstance(value, Integral) and 1 <= int(value) <= most):
        raise SwiftjaxError(f"{name} must be a whole number from 1 to {most:,}, not {value!r}")


def check_settings(beam: int = 1, precision: str = "auto", batch_words: int | None = None) -> None:
    check_count(beam, "the beam width", MAX_BEAM)
    if precision not in ("auto", "float32", "bfloat16"):
        raise SwiftjaxError(f"the precision must be auto, float32 or bfloat16, not {precision!r}")
    if batch_words is not None:
        check_count(batch_words, "the words in a batch", MAX_BATCH_WORDS)
