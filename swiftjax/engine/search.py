"""What a device can be asked for, and the stages that give it. Each stage is a compiled program."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import Any, ClassVar, Protocol

import numpy as np

from swiftjax.errors import SwiftjaxError
from swiftjax.storage.models import Model

MAX_BEAM = 256
MAX_BATCH_WORDS = 2**22


class Stage(Protocol):
    """Equal ones share their programs. Arrays go by name, starting with those of a `DeviceBatch`."""

    @property
    def name(self) -> str: ...
    @property
    def bfloat16(self) -> bool: ...
    @property
    def inputs(self) -> tuple[str, ...]: ...
    @property
    def outputs(self) -> tuple[str, ...]: ...
    def weights(self, model: Model) -> dict[str, np.ndarray]:
        """They are the same for all stages of one name and precision."""

    def structure(self, model: Model) -> str:
        """Sum up all that its program takes from a model, but for the values of the weights."""

    def function(self, model: Model) -> Callable[..., list[Any]]:
        """Return a function of the weights and the inputs. Only this may import Flax, which is slow."""


class Work(Protocol):
    @property
    def stages(self) -> tuple[Stage, ...]: ...
    @property
    def outputs(self) -> tuple[str, ...]:
        """Those that come back to the host. Each ends in the axes [rows, time]."""

    @property
    def beam(self) -> int: ...


class _OfNetwork:
    name: ClassVar[str]
    layers: ClassVar[tuple[str, ...]]
    """How the names of its weights begin."""

    def weights(self, model: Model) -> dict[str, np.ndarray]:
        return {
            name: array for name, array in model.weights.items() if name.startswith(self.layers)
        }

    def structure(self, model: Model) -> str:
        return model.structure

    def function(self, model: Model) -> Callable[..., list[Any]]:
        from swiftjax.engine.program import program_of

        return program_of(model, self)


@dataclass(frozen=True)
class Encoding(_OfNetwork):
    unroll: int
    bfloat16: bool
    name, layers = "the encoder", ("embedding.", "encoder.")
    inputs, outputs = ("features", "grid"), ("words", "tag_inputs")

    def weights(self, model: Model) -> dict[str, np.ndarray]:
        """Round the matrices once, which a program would do again for every batch."""
        from jax.numpy import bfloat16

        rounded = (".kernel", ".recurrent") if self.bfloat16 else ()
        own = super().weights(model).items()
        return {
            name: array.astype(bfloat16) if name.endswith(rounded) else array for name, array in own
        }


@dataclass(frozen=True)
class Tagging(_OfNetwork):
    outputs: tuple[str, ...]
    bfloat16: bool
    name, layers, inputs = "the tagger", ("encoder.taggers.",), ("tag_inputs", "grid", "labels")


@dataclass(frozen=True)
class Search(_OfNetwork):
    """With no tags it is also a stage: the one that finds the trees."""

    beam: int = 1
    length_normalize: bool = False
    unroll: int = 1
    bfloat16: bool = False
    keep_beam: bool = False
    """Whether every tree in the beam comes back, with its score, and not only the best."""
    tags: tuple[str, ...] = ("upos",)
    ranks_labels: bool = False
    """Whether a beam's trees may differ in labels alone, even where the model could label last."""
    has_label_shares: bool = False
    """Whether a model that labels last also gives each label's probability, whatever its subtype."""
    keeps_arcs: bool = False
    name, layers = "the search", ("scorer.", "encoder.taggers.upos.")

    @property
    def inputs(self) -> tuple[str, ...]:
        return ("words", "tag_inputs", "grid", *["kept"] * self.keeps_arcs)

    @property
    def outputs(self) -> tuple[str, ...]:
        more = ["scores"] * self.keep_beam + ["label_shares"] * self.has_label_shares
        return (*self.tags, "heads", "labels", *more)

    @cached_property
    def stages(self) -> tuple[Stage, ...]:
        tagging = [Tagging(self.tags, self.bfloat16)] if self.tags else []
        return Encoding(self.unroll, self.bfloat16), replace(self, tags=()), *tagging


def check_count(value: object, name: str, most: int) -> None:
    if not (isinstance(value, Integral) and 1 <= int(value) <= most):
        raise SwiftjaxError(f"{name} must be a whole number from 1 to {most:,}, not {value!r}")


def check_settings(beam: int = 1, precision: str = "auto", batch_words: int | None = None) -> None:
    check_count(beam, "the beam width", MAX_BEAM)
    if precision not in ("auto", "float32", "bfloat16"):
        raise SwiftjaxError(f"the precision must be auto, float32 or bfloat16, not {precision!r}")
    if batch_words is not None:
        check_count(batch_words, "the words in a batch", MAX_BATCH_WORDS)
