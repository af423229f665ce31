"""The work that a device can be asked for, and the stages that it is compiled in."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import Any, ClassVar, Protocol

import numpy as np

from swiftjax.engine.search_settings import SearchSettings
from swiftjax.errors import SwiftjaxError
from swiftjax.storage.models import Model

MAX_BEAM = 256
MAX_BATCH_WORDS = 2**22


class Stage(Protocol):
    """One compiled program, such as the encoder. Equal stages share their programs.

    Its inputs and outputs are arrays that go by name: those of a `DeviceBatch`, and then the outputs of
    the stages before it.
    """

    @property
    def name(self) -> str: ...
    @property
    def bfloat16(self) -> bool: ...
    @property
    def inputs(self) -> tuple[str, ...]: ...
    @property
    def outputs(self) -> tuple[str, ...]: ...
    def weights(self, model: Model) -> dict[str, np.ndarray]:
        """Return the weights that it needs, which are the same for one name and precision."""

    def structure(self, model: Model) -> str:
        """Return a digest of all that its program takes from a model, but for the weights' values."""

    def function(self, model: Model) -> Callable[..., list[Any]]:
        """Return a function of the weights and the inputs. Only this may import Flax, which is slow."""


class Work(Protocol):
    """Something that a device can be asked to do to a batch: some stages, in order."""

    @property
    def stages(self) -> tuple[Stage, ...]: ...
    @property
    def outputs(self) -> tuple[str, ...]:
        """The names of the arrays that come back to the host. Each ends in the axes [rows, time]."""

    @property
    def beam(self) -> int: ...


def widest_beam(works: Sequence[Work]) -> int:
    return max(work.beam for work in works)


class _NetworkStage:
    """What the stages of the parser's network have in common."""

    name: ClassVar[str]
    layers: ClassVar[tuple[str, ...]]
    """How the names of its weights begin."""

    def weights(self, model: Model) -> dict[str, np.ndarray]:
        return {
            name: array for name, array in model.weights.items() if name.startswith(self.layers)
        }

    def structure(self, model: Model) -> str:
        return model.structure


@dataclass(frozen=True)
class Encoding(_NetworkStage):
    """The stage that turns features into a vector for each word, and into the taggers' inputs."""

    unroll: int
    bfloat16: bool
    name = "the encoder"
    layers = ("embedding.", "encoder.")
    inputs = ("features", "grid")
    outputs = ("words", "tag_inputs")

    def weights(self, model: Model) -> dict[str, np.ndarray]:
        """Return the weights, with the matrices already rounded to the stage's precision."""
        from jax.numpy import bfloat16

        rounded = (".kernel", ".recurrent") if self.bfloat16 else ()
        own = super().weights(model).items()
        return {
            name: array.astype(bfloat16) if name.endswith(rounded) else array for name, array in own
        }

    def function(self, model: Model) -> Callable[..., list[Any]]:
        from swiftjax.engine import program

        return program.with_network(model, self.bfloat16, program.encode, self.unroll)


@dataclass(frozen=True)
class Tagging(_NetworkStage):
    """The stage that chooses tags. It runs after the search, so that they can agree with the labels."""

    outputs: tuple[str, ...]
    bfloat16: bool
    keeps_tags: bool = False
    name = "the tagger"
    layers = ("encoder.taggers.",)

    @property
    def inputs(self) -> tuple[str, ...]:
        usual = "tag_inputs", "grid", "labels"
        return (*usual, "kept") if self.keeps_tags else usual

    def function(self, model: Model) -> Callable[..., list[Any]]:
        from swiftjax.engine import program

        return program.with_network(model, self.bfloat16, program.tag, self.outputs)


@dataclass(frozen=True)
class Search(SearchSettings, _NetworkStage):
    """The work of encoding, searching and tagging. With no tags, it is also the stage that searches."""

    name = "the search"
    layers = ("scorer.", "encoder.taggers.upos.")

    @property
    def inputs(self) -> tuple[str, ...]:
        usual = "words", "tag_inputs", "grid"
        return (*usual, "kept") if self.kept_columns else usual

    @cached_property
    def stages(self) -> tuple[Stage, ...]:
        tagging = [Tagging(self.tags, self.bfloat16, self.keeps_tags)] if self.tags else []
        return Encoding(self.unroll, self.bfloat16), replace(self, tags=()), *tagging

    def function(self, model: Model) -> Callable[..., list[Any]]:
        from swiftjax.engine import program

        return program.with_network(model, self.bfloat16, program.find_trees, self)


def check_count(value: object, name: str, most: int) -> None:
    """Refuse a user's value that is not a whole number from 1 to `most`."""
    if not (isinstance(value, Integral) and 1 <= int(value) <= most):
        raise SwiftjaxError(f"{name} must be a whole number from 1 to {most:,}, not {value!r}")


def check_settings(beam: int = 1, precision: str = "auto", batch_words: int | None = None) -> None:
    """Refuse a user's beam width, precision or batch size that is out of range."""
    check_count(beam, "the beam width", MAX_BEAM)
    if precision not in ("auto", "float32", "bfloat16"):
        raise SwiftjaxError(f"the precision must be auto, float32 or bfloat16, not {precision!r}")
    if batch_words is not None:
        check_count(batch_words, "the words in a batch", MAX_BATCH_WORDS)
