"""The settings of a search. Each mix of them is a compiled program of its own."""

from dataclasses import dataclass
from numbers import Integral

from swiftjax.errors import SwiftjaxError
from swiftjax.splitter.model import SplitterSizes

MAX_BEAM = 256
MAX_BATCH_WORDS = 2**22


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


@dataclass(frozen=True)
class Splitting:
    """The program that marks where tokens and sentences end. It always runs in float32."""

    sizes: SplitterSizes
    outputs = ("marks",)
    beam = 1


Work = Search | Splitting


def check_count(value: object, name: str, most: int) -> None:
    if not (isinstance(value, Integral) and 1 <= int(value) <= most):
        raise SwiftjaxError(f"{name} must be a whole number from 1 to {most:,}, not {value!r}")


def check_settings(beam: int = 1, precision: str = "auto", batch_words: int | None = None) -> None:
    check_count(beam, "the beam width", MAX_BEAM)
    if precision not in ("auto", "float32", "bfloat16"):
        raise SwiftjaxError(f"the precision must be auto, float32 or bfloat16, not {precision!r}")
    if batch_words is not None:
        check_count(batch_words, "the words in a batch", MAX_BATCH_WORDS)
