"""Scorers of labelled moves. `prepare` does each word's share once, outside the decode loop."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx
from jax import lax
from jaxtyping import Array, Float, Int

from swiftjax.config import Config
from swiftjax.model.dropout import Noise, dropout
from swiftjax.model.encoders import Bottleneck
from swiftjax.model.layers import WordVectors
from swiftjax.model.matmul import dot_general, linear, matmul
from swiftjax.systems.base import (
    KIND_NAMES,
    LEFT_ARC,
    NO_WORD,
    REDUCE,
    RIGHT_ARC,
    ROOT,
    Move,
    MoveScores,
)

Tables = dict[str, Any]
"""Arrays with a row for each slot of the batch, then one for ROOT and one for NO_WORD."""
Locate = Callable[[Int[Array, "*states n"]], Int[Array, "*states n"]]
"""Maps word numbers within each state's sentence to rows of the tables."""


def locator(first_slots: Int[Array, "*states"], time: int, rows: int) -> Locate:
    """Locate words, given where each state's sentence starts: row * time + column."""
    first_rows = (first_slots % time * rows + first_slots // time)[..., None]

    def locate(words: Int[Array, "*states n"]) -> Int[Array, "*states n"]:
        special = jnp.where(words == NO_WORD, time * rows + 1, time * rows)
        return jnp.where(words > ROOT, first_rows + (words - 1) * rows, special)

    return locate


def _table(words: WordVectors, root: Float[Array, " width"]) -> Float[Array, "entries width"]:
    return jnp.concatenate([words.reshape(-1, len(root)), root[None], jnp.zeros_like(root)[None]])


def _rows(
    table: Float[Array, "entries width"], index: Int[Array, "*shape"]
) -> Float[Array, "*shape width"]:
    return table.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


def _small(rngs: nnx.Rngs, *shape: int) -> nnx.Param[Array]:
    return nnx.Param(0.1 * jax.random.normal(rngs.params(), shape))


class AdditiveScorer(nnx.Module):
    """Labels from ReLU(head + dependent + context + geometry) + head * dependent / 2.

    The product lets the two words interact at no cost but a multiplication for each unit.
    """

    _DISTANCES = 12
    _KS = 5

    def __init__(
        self,
        config: Config,
        context_size: int,
        label_count: int,
        rngs: nnx.Rngs,
        scores_neighbours: bool = False,
    ) -> None:
        width, size = 2 * config.hidden_size, config.dense_size
        projection = partial(linear, width, size, use_bias=False, rngs=rngs)
        self.root = _small(rngs, width)
        self.head, self.dependent = projection(), projection()
        self.context = nnx.List([projection() for _ in range(context_size)])
        self.distance = _small(rngs, len(KIND_NAMES), self._DISTANCES, 1, size)
        self.k = _small(rngs, len(KIND_NAMES), 1, self._KS, size)
        # What all labels share is learnt on its own, so that rare labels gain from common ones.
        self.each_label, self.any_label = _small(rngs, size, label_count), _small(rngs, size, 1)
        self.bias = nnx.Param(jnp.zeros(label_count))
        self.neighbours = nnx.List([projection(), projection()]) if scores_neighbours else None

    def prepare(self, words: WordVectors, noise: Noise | None) -> Tables:
        table = _table(words, self.root[...])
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
        self,
        tables: Tables,
        locate: Locate,
        moves: Move,
        context: Int[Array, "*states context"],
        noise: Noise | None,
    ) -> MoveScores:
        head, dependent = (
            _rows(tables["head"], locate(moves.head)),
            _rows(tables["dependent"], locate(moves.dependent)),
        )
        context = locate(context)
        hidden = head + dependent + _rows(tables["geometry"], self._geometry(moves))
        hidden += sum(
            _rows(table, context[..., place, None]) for place, table in enumerate(tables["context"])
        )
        for table, words in zip(tables["neighbours"], (moves.before, moves.after), strict=False):
            hidden += _rows(table, locate(jnp.asarray(words)))
        return (
            matmul(jax.nn.relu(hidden) + 0.5 * head * dependent, tables["labels"]) + self.bias[...]
        )

    def _geometry(self, moves: Move) -> Int[Array, "*states moves"]:
        """Number each mix of kind, distance and k. Distances past 7 go by powers of two."""
        distance = jnp.where(moves.head == ROOT, 0, jnp.abs(moves.head - moves.dependent))
        bucket = jnp.minimum(jnp.minimum(distance, 36 - lax.clz(distance | 4)), self._DISTANCES - 1)
        return (moves.kind * self._DISTANCES + bucket) * self._KS + jnp.minimum(
            moves.k, self._KS - 1
        )


class BiaffineScorer(nnx.Module):
    """Equation 1 of Qi and Manning (2017), over the context words or over each arc's two words."""

    def __init__(
        self,
        config: Config,
        context_size: int,
        label_count: int,
        scores_pairs: bool,
        rngs: nnx.Rngs,
        scores_neighbours: bool = False,
    ) -> None:
        size, self.dropout = config.pair_size, config.dropout
        self.head, self.dependent = Bottleneck(config, rngs), Bottleneck(config, rngs)
        self.root_head, self.root_dependent = _small(rngs, size), _small(rngs, size)
        self.bilinear = nnx.Param(jax.random.normal(rngs.params(), (size, size, size)) / size)
        self.linear = linear(2 * size, size, rngs=rngs)
        outputs = (len(KIND_NAMES), label_count)
        self.from_context = nnx.LinearGeneral(
            context_size * size, outputs, dot_general=dot_general, rngs=rngs
        )
        self.from_pair = (
            nnx.LinearGeneral(size, outputs, dot_general=dot_general, rngs=rngs)
            if scores_pairs
            else None
        )
        self.from_neighbours = linear(2 * size, size, rngs=rngs) if scores_neighbours else None

    def prepare(self, words: WordVectors, noise: Noise | None) -> Tables:
        head = _table(self.head(words, noise), self.root_head[...])
        dependent = _table(self.dependent(words, noise), self.root_dependent[...])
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
        self,
        tables: Tables,
        locate: Locate,
        moves: Move,
        context: Int[Array, "*states context"],
        noise: Noise | None,
    ) -> MoveScores:
        features = _rows(tables["word"], locate(context)).reshape(*context.shape[:-1], 1, -1)
        features = dropout(features, self.dropout, noise)
        # A move that builds no arc has only label 0, so the other columns are not computed.
        by_kind = _project(self.from_context, features, slice(None), 0)
        is_kind = moves.kind[..., None] == jnp.arange(len(KIND_NAMES))
        no_arc = jnp.where(is_kind, by_kind, 0).sum(-1, keepdims=True)
        layer = self.from_context
        if self.from_pair is not None:
            head, dependent = locate(moves.head), locate(moves.dependent)
            pair = self._combine(
                _rows(tables["half"], head),
                _rows(tables["head"], head),
                _rows(tables["dependent"], dependent),
            )
            if self.from_neighbours is not None:
                beside = [
                    _rows(tables["word"], locate(jnp.asarray(words)))
                    for words in (moves.before, moves.after)
                ]
                pair = jax.nn.relu(pair + self.from_neighbours(jnp.concatenate(beside, axis=-1)))
                reduces = _project(self.from_pair, pair, REDUCE, slice(1))
                no_arc += jnp.where((moves.kind == REDUCE)[..., None], reduces, 0)
            layer, features = self.from_pair, dropout(pair, self.dropout, noise)
        left, right = (
            _project(layer, features, kind, slice(None)) for kind in (LEFT_ARC, RIGHT_ARC)
        )
        arc = jnp.where((moves.kind == LEFT_ARC)[..., None], left, right)
        return jnp.where(moves.is_arc[..., None], arc, no_arc)


def _project(
    layer: Any, x: Float[Array, "*rows inputs"], kind: int | slice, label: int | slice
) -> Float[Array, "*rows outputs"]:
    """Apply the part of an output layer that scores one kind of move, or one label."""
    return matmul(x, layer.kernel[:, kind, label]) + layer.bias[kind, label]
