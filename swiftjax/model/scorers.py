"""Scorers of labelled moves. `prepare` does each word's share once, outside the decode loop."""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx
from jax import lax
from jaxtyping import Array, Float, Int

from swiftjax.config import Config
from swiftjax.errors import SwiftjaxError
from swiftjax.model.dropout import Noise, dropout
from swiftjax.model.encoders import Bottleneck
from swiftjax.model.layers import WordVectors, rows_at
from swiftjax.model.matmul import dot_general, linear, matmul
from swiftjax.model.registry import SCORERS
from swiftjax.systems.base import (
    LEFT_ARC,
    NO_WORD,
    NOTHING,
    REDUCE,
    RIGHT_ARC,
    ROOT,
    Move,
    MoveScores,
)

Tables = Any
"""Arrays with a row for each slot of the batch, then one for ROOT and one for NO_WORD."""
Locate = Callable[[Int[Array, "*states n"]], Int[Array, "*states n"]]
"""Maps word numbers within each state's sentence to rows of the tables."""
Context = Int[Array, "*states context"]


class MoveShape(NamedTuple):
    """What a system's moves give a scorer to read, and how many labels they may carry."""

    context: int
    labels: int
    has_pairs: bool
    has_neighbours: bool
    kinds: int
    width: int
    """Of a word's vector from the encoder."""


class MoveScorer(nnx.Module):
    """It is made from `(config, shape, rngs)`."""

    def prepare(self, words: WordVectors, noise: Noise | None) -> Tables:
        """Return any pytree of arrays, usually made by `word_table`."""
        raise SwiftjaxError(f"{type(self).__name__} needs prepare(self, words, noise)")

    def __call__(
        self, tables: Tables, locate: Locate, moves: Move, context: Context, noise: Noise | None
    ) -> MoveScores:
        """A move that builds no arc has its score under label 0."""
        raise SwiftjaxError(
            f"{type(self).__name__} needs __call__(self, tables, locate, moves, context, noise)"
        )


def register(name: str, scorer: type[MoveScorer]) -> None:
    """Name a scorer for `--scorer`."""
    if not (isinstance(scorer, type) and issubclass(scorer, MoveScorer)):
        raise SwiftjaxError(f"only a subclass of MoveScorer can be registered, not {scorer!r}")
    SCORERS.register(name, scorer)


def locator(first_slots: Int[Array, "*states"], time: int, rows: int) -> Locate:
    """Locate words, given where each state's sentence starts: row * time + column."""
    first_rows = (first_slots % time * rows + first_slots // time)[..., None]

    def locate(words: Int[Array, "*states n"]) -> Int[Array, "*states n"]:
        special = jnp.where(words == NO_WORD, time * rows + 1, time * rows)
        return jnp.where(words > ROOT, first_rows + (words - 1) * rows, special)

    return locate


def word_table(words: WordVectors, root: Float[Array, " width"]) -> Float[Array, "entries width"]:
    """Lay the words out as `locate` finds them, with ROOT's vector, and zeros for NO_WORD."""
    return jnp.concatenate([words.reshape(-1, len(root)), root[None], jnp.zeros_like(root)[None]])


def _folded_sum(x: Float[Array, "*rows n"]) -> Float[Array, "*rows 1"]:
    """On a CPU, XLA vectorises a sum of 16 with the lookups before it, and no longer one."""
    pieces = jnp.split(x, x.shape[-1] // 16, axis=-1) if x.shape[-1] % 16 == 0 else [x]
    return reduce(jnp.add, pieces).sum(-1, keepdims=True)


def _small(rngs: nnx.Rngs, *shape: int) -> nnx.Param[Array]:
    return nnx.Param(0.1 * jax.random.normal(rngs.params(), shape))


class AdditiveScorer(MoveScorer):
    """Labels from ReLU(head + dependent + context + geometry) + head * dependent / 2.

    The product lets the two words interact at no cost but a multiplication for each unit.
    """

    _DISTANCES = 12
    _KS = 5

    def __init__(self, config: Config, shape: MoveShape, rngs: nnx.Rngs) -> None:
        width, size = shape.width, config.dense_size
        projection = partial(linear, width, size, use_bias=False, rngs=rngs)
        self.root = _small(rngs, width)
        self.head, self.dependent = projection(), projection()
        self.context = nnx.List([projection() for _ in range(shape.context)])
        self.distance = _small(rngs, shape.kinds, self._DISTANCES, 1, size)
        self.k = _small(rngs, shape.kinds, 1, self._KS, size)
        # What all labels share is learnt on its own, so that rare labels gain from common ones.
        self.each_label, self.any_label = _small(rngs, size, shape.labels), _small(rngs, size, 1)
        self.bias = nnx.Param(jnp.zeros(shape.labels))
        self.neighbours = nnx.List([projection(), projection()]) if shape.has_neighbours else None

    def prepare(self, words: WordVectors, noise: Noise | None) -> Tables:
        table = word_table(words, self.root[...])
        geometry = self.distance[...] + self.k[...]
        return {
            "head": self.head(table),
            "dependent": self.dependent(table),
            "context": [project(table) for project in self.context],
            "neighbours": [project(table) for project in self.neighbours or ()],
            "geometry": geometry.reshape(-1, geometry.shape[-1]),
            "labels": self.each_label[...] + self.any_label[...],
        }

    def __call__(
        self, tables: Tables, locate: Locate, moves: Move, context: Context, noise: Noise | None
    ) -> MoveScores:
        head = rows_at(tables["head"], locate(moves.head))
        dependent = rows_at(tables["dependent"], locate(moves.dependent))
        context = locate(context)
        hidden = head + dependent + rows_at(tables["geometry"], self._geometry(moves))
        hidden += sum(
            rows_at(table, context[..., place, None])
            for place, table in enumerate(tables["context"])
        )
        for table, words in zip(tables["neighbours"], (moves.before, moves.after), strict=False):
            hidden += rows_at(table, locate(jnp.asarray(words)))
        return self._scores(tables, jax.nn.relu(hidden) + 0.5 * head * dependent)

    def _scores(self, tables: Tables, hidden: Float[Array, "*states moves size"]) -> MoveScores:
        return matmul(hidden, tables["labels"]) + self.bias[...]

    def _geometry(self, moves: Move) -> Int[Array, "*states moves"]:
        """Number each mix of kind, distance and k."""
        place = moves.kind * self._DISTANCES + self._distance(moves.head, moves.dependent)
        return place * self._KS + jnp.minimum(moves.k, self._KS - 1)

    def _distance(self, head: Int[Array, "*arcs"], dependent: Int[Array, "*arcs"]) -> Array:
        """Distances past 7 go by powers of two."""
        distance = jnp.where(head == ROOT, 0, jnp.abs(head - dependent)).astype(jnp.int32)
        return jnp.minimum(jnp.minimum(distance, 36 - lax.clz(distance | 4)), self._DISTANCES - 1)


class FactoredScorer(AdditiveScorer):
    """One score for a move, from the same units. An arc's label depends only on its two words.

    So a decoder's loop carries no labels, and each word is labelled once, after it.
    """

    def __init__(self, config: Config, shape: MoveShape, rngs: nnx.Rngs) -> None:
        super().__init__(config, shape, rngs)
        self.move = _small(rngs, config.dense_size)
        self.labelled = linear(shape.width, config.dense_size, use_bias=False, rngs=rngs)
        self.label_distance = _small(rngs, 2, self._DISTANCES, config.dense_size)

    def prepare(self, words: WordVectors, noise: Noise | None) -> Tables:
        labelled = self.labelled(word_table(words, self.root[...]))
        # What all labels share cancels among them, so Adam would follow only its rounding errors.
        labels = self.each_label[...] + lax.stop_gradient(self.any_label[...])
        return super().prepare(words, noise) | {"labelled": labelled, "labels": labels}

    def _scores(self, tables: Tables, hidden: Float[Array, "*states moves size"]) -> MoveScores:
        return _folded_sum(hidden * self.move[...])

    def labels(
        self,
        tables: Tables,
        locate: Locate,
        heads: Int[Array, "*states arcs"],
        dependents: Int[Array, "*states arcs"],
    ) -> Float[Array, "*states arcs labels"]:
        head = rows_at(tables["head"], locate(heads))
        dependent = rows_at(tables["labelled"], locate(dependents))
        geometry = rows_at(
            self.label_distance[...].reshape(2 * self._DISTANCES, -1),
            (heads < dependents) * self._DISTANCES + self._distance(heads, dependents),
        )
        hidden = jax.nn.relu(head + dependent + geometry) + 0.5 * head * dependent
        return matmul(hidden, tables["labels"]) + self.bias[...]


class BiaffineScorer(MoveScorer):
    """Equation 1 of Qi and Manning (2017), over the context words or over each arc's two words."""

    def __init__(self, config: Config, shape: MoveShape, rngs: nnx.Rngs) -> None:
        size, self.kinds = config.pair_size, shape.kinds
        self.head, self.dependent = Bottleneck(config, rngs), Bottleneck(config, rngs)
        self.root_head, self.root_dependent = _small(rngs, size), _small(rngs, size)
        self.bilinear = nnx.Param(jax.random.normal(rngs.params(), (size, size, size)) / size)
        self.linear = linear(2 * size, size, rngs=rngs)
        outputs = (shape.kinds, shape.labels)
        output = partial(nnx.LinearGeneral, dot_general=dot_general, rngs=rngs)
        self.from_context = output(shape.context * size, outputs)
        self.from_pair = output(size, outputs) if shape.has_pairs else None
        self.from_neighbours = linear(2 * size, size, rngs=rngs) if shape.has_neighbours else None

    def prepare(self, words: WordVectors, noise: Noise | None) -> Tables:
        head = word_table(self.head(words, noise), self.root_head[...])
        dependent = word_table(self.dependent(words, noise), self.root_dependent[...])
        # A head's share of the bilinear form is nearly all the work of combining it with a word.
        half = matmul(head, self.bilinear[...].swapaxes(1, 2).reshape(head.shape[1], -1))
        word = self._combine(half, head, dependent)
        return {"head": head, "half": half, "dependent": dependent, "word": word}

    def _combine(
        self,
        half: Float[Array, "*pairs size*size"],
        head: Float[Array, "*pairs size"],
        dependent: Float[Array, "*pairs size"],
    ) -> Float[Array, "*pairs size"]:
        bilinear = jnp.einsum(
            "...di,...d->...i", half.reshape(*head.shape, -1), dependent, precision="highest"
        )
        return jax.nn.relu(bilinear + self.linear(jnp.concatenate([head, dependent], axis=-1)))

    def __call__(
        self, tables: Tables, locate: Locate, moves: Move, context: Context, noise: Noise | None
    ) -> MoveScores:
        features = rows_at(tables["word"], locate(context)).reshape(*context.shape[:-1], 1, -1)
        features = dropout(features, noise)
        # A move that builds no arc has only label 0, so the other columns are not computed.
        by_kind = _project(self.from_context, features, slice(None), 0)
        is_kind = moves.kind[..., None] == jnp.arange(self.kinds)
        no_arc = jnp.where(is_kind, by_kind, 0).sum(-1, keepdims=True)
        layer = self.from_context
        if self.from_pair is not None:
            head, dependent = locate(moves.head), locate(moves.dependent)
            pair = self._combine(
                rows_at(tables["half"], head),
                rows_at(tables["head"], head),
                rows_at(tables["dependent"], dependent),
            )
            if self.from_neighbours is not None:
                beside = [
                    rows_at(tables["word"], locate(jnp.asarray(words)))
                    for words in (moves.before, moves.after)
                ]
                pair = jax.nn.relu(pair + self.from_neighbours(jnp.concatenate(beside, axis=-1)))
                reduces = _project(self.from_pair, pair, REDUCE, slice(1))
                no_arc += jnp.where((moves.kind == REDUCE)[..., None], reduces, 0)
            layer, features = self.from_pair, dropout(pair, noise)
        arc = _project(layer, features, RIGHT_ARC, slice(None))
        for kind in (LEFT_ARC, *range(NOTHING + 1, self.kinds)):
            of_kind = _project(layer, features, kind, slice(None))
            arc = jnp.where((moves.kind == kind)[..., None], of_kind, arc)
        return jnp.where(moves.is_arc[..., None], arc, no_arc)


def _project(
    layer: Any, x: Float[Array, "*rows inputs"], kind: int | slice, label: int | slice
) -> Float[Array, "*rows outputs"]:
    """Apply the part of an output layer that scores one kind of move, or one label."""
    return matmul(x, layer.kernel[:, kind, label]) + layer.bias[kind, label]


register("factored", FactoredScorer)
register("additive", AdditiveScorer)
register("biaffine", BiaffineScorer)
