"""Scorers, which give each move of a parser state a score for each dependency label.

A scorer works in two stages. `prepare` computes tables with a row for each word, once per batch.
`__call__` runs at every step of the decode loop, and mostly looks rows up. Subclass `MoveScorer`
and call `register` to add one. `layers.py` defines rows and slots.
"""

from collections.abc import Callable
from functools import partial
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
from swiftjax.support.own_settings import declared_by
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
"""What `prepare` returns. A word table has a row for each slot, then for ROOT and for NO_WORD."""
Locate = Callable[[Int[Array, "*states n"]], Int[Array, "*states n"]]
"""A function from word numbers within each state's sentence to rows of the word tables."""
Context = Int[Array, "*states context"]
"""The word numbers that `System.context` gives for each state."""


class MoveShape(NamedTuple):
    """The sizes that a scorer is built for, which depend on the system and the encoder."""

    context: int
    """The number of context words."""
    labels: int
    has_pairs: bool
    """Whether the scorer must read each arc's head and dependent."""
    has_neighbours: bool
    """Whether it must read `Move.before` and `Move.after`."""
    kinds: int
    """The number of kinds of move."""
    width: int
    """The width of a word's vector from the encoder."""


class MoveScorer(nnx.Module):
    """The base class of scorers, which are constructed as `cls(config, shape, rngs)`."""

    def prepare(self, words: WordVectors, noise: Noise | None) -> Tables:
        """Precompute tables from a batch's word vectors: any pytree, usually of `word_table`s."""
        raise SwiftjaxError(f"{type(self).__name__} needs prepare(self, words, noise)")

    def __call__(
        self, tables: Tables, locate: Locate, moves: Move, context: Context, noise: Noise | None
    ) -> MoveScores:
        """Score each label of each move. A move that builds no arc is scored under label 0."""
        raise SwiftjaxError(
            f"{type(self).__name__} needs __call__(self, tables, locate, moves, context, noise)"
        )


def register(name: str, scorer: type[MoveScorer]) -> None:
    """Add a scorer class under a name that `--scorer` accepts."""
    if not (isinstance(scorer, type) and issubclass(scorer, MoveScorer)):
        raise SwiftjaxError(f"only a subclass of MoveScorer can be registered, not {scorer!r}")
    declared_by(scorer)
    SCORERS.register(name, scorer)


def locator(first_slots: Int[Array, "*states"], time: int, rows: int) -> Locate:
    """Return a `Locate`, given the slot where each state's sentence starts: row * time + column."""
    # Slots are never negative, and `%` and `//` would spend a dozen operations on allowing for that.
    first_slots = jnp.asarray(first_slots, jnp.int32)
    first_rows = (lax.rem(first_slots, time) * rows + lax.div(first_slots, time))[..., None]

    def locate(words: Int[Array, "*states n"]) -> Int[Array, "*states n"]:
        special = jnp.where(words == NO_WORD, time * rows + 1, time * rows)
        return jnp.where(words > ROOT, first_rows + (words - 1) * rows, special)

    return locate


def word_table(words: WordVectors, root: Float[Array, " width"]) -> Float[Array, "entries width"]:
    """Return the table that a `Locate` indexes: every slot's vector, `root`, and zeros for NO_WORD."""
    return jnp.concatenate([words.reshape(-1, len(root)), root[None], jnp.zeros_like(root)[None]])


def _small(rngs: nnx.Rngs, *shape: int) -> nnx.Param[Array]:
    """Return a parameter with small random values."""
    return nnx.Param(0.1 * jax.random.normal(rngs.params(), shape))


class AdditiveScorer(MoveScorer):
    """Scores labelled moves with one hidden layer, which is a sum of precomputed rows.

    The layer is ReLU(head + dependent + context + geometry) + head * dependent / 2. The geometry is
    an embedding of the move's kind, the arc's length and k. The product lets the two words
    interact, for only one multiplication per unit.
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

    def _projections(self) -> list[nnx.Linear]:
        """Return the layers that project a word for each role that it can have in a move."""
        return [self.head, self.dependent, *self.context, *(self.neighbours or ())]

    def prepare(self, words: WordVectors, noise: Noise | None) -> Tables:
        # A word's projections lie side by side, so that the search fetches them from memory together.
        kernels = jnp.hstack([layer.kernel[...] for layer in self._projections()])
        projected = matmul(word_table(words, self.root[...]), kernels)
        geometry = self.distance[...] + self.k[...]
        size = geometry.shape[-1]
        return {
            "words": projected.reshape(-1, size),
            "geometry": geometry.reshape(-1, size),
            "labels": self.each_label[...] + self.any_label[...],
        }

    def _projected(self, tables: Tables, role: int, rows: Int[Array, "*words"]) -> Array:
        """Look up some words' projections for a role, which is an index into `_projections`."""
        return rows_at(tables["words"], rows * len(self._projections()) + role)

    def __call__(
        self, tables: Tables, locate: Locate, moves: Move, context: Context, noise: Noise | None
    ) -> MoveScores:
        # Looking a context word up again for each move lets XLA do all of this in one pass.
        rows = [locate(moves.head), locate(moves.dependent)]
        for words in jnp.split(locate(context), context.shape[-1], axis=-1):
            rows.append(jnp.broadcast_to(words, moves.head.shape))
        if self.neighbours:
            rows += locate(jnp.asarray(moves.before)), locate(jnp.asarray(moves.after))
        head, dependent, *others = (self._projected(tables, *pair) for pair in enumerate(rows))
        hidden = head + dependent + rows_at(tables["geometry"], self._geometry(moves)) + sum(others)
        return self._scores(tables, jax.nn.relu(hidden) + 0.5 * head * dependent)

    def _scores(self, tables: Tables, hidden: Float[Array, "*states moves size"]) -> MoveScores:
        """Apply the output layer."""
        return matmul(hidden, tables["labels"]) + self.bias[...]

    def _geometry(self, moves: Move) -> Int[Array, "*states moves"]:
        """Return each move's row in the geometry table, from its kind, distance and k."""
        place = moves.kind * self._DISTANCES + self._distance(moves.head, moves.dependent)
        return place * self._KS + jnp.minimum(moves.k, self._KS - 1)

    def _distance(self, head: Int[Array, "*arcs"], dependent: Int[Array, "*arcs"]) -> Array:
        """Return each arc's length bucket: 0 from ROOT, exact up to 7, then by powers of two."""
        distance = jnp.where(head == ROOT, 0, jnp.abs(head - dependent)).astype(jnp.int32)
        return jnp.minimum(jnp.minimum(distance, 36 - lax.clz(distance | 4)), self._DISTANCES - 1)


class FactoredScorer(AdditiveScorer):
    """An additive scorer that gives a move one score, and labels arcs separately.

    An arc's label depends only on its two words. So the decode loop carries no labels, and each
    word is labelled once, after the search.
    """

    def __init__(self, config: Config, shape: MoveShape, rngs: nnx.Rngs) -> None:
        super().__init__(config, shape, rngs)
        self.move = _small(rngs, config.dense_size)
        self.labelled = linear(shape.width, config.dense_size, use_bias=False, rngs=rngs)
        self.label_distance = _small(rngs, 2, self._DISTANCES, config.dense_size)

    def _projections(self) -> list[nnx.Linear]:
        return [*super()._projections(), self.labelled]

    def prepare(self, words: WordVectors, noise: Noise | None) -> Tables:
        # What all labels share cancels among them, so Adam would follow only its rounding errors.
        labels = self.each_label[...] + lax.stop_gradient(self.any_label[...])
        return super().prepare(words, noise) | {"labels": labels}

    def _scores(self, tables: Tables, hidden: Float[Array, "*states moves size"]) -> MoveScores:
        return (hidden * self.move[...]).sum(-1, keepdims=True)

    def labels(
        self,
        tables: Tables,
        locate: Locate,
        heads: Int[Array, "*states arcs"],
        dependents: Int[Array, "*states arcs"],
    ) -> Float[Array, "*states arcs labels"]:
        """Score each label of each arc. Having this method makes a network `labels_last`."""
        head = self._projected(tables, 0, locate(heads))
        dependent = self._projected(tables, len(self._projections()) - 1, locate(dependents))
        geometry = rows_at(
            self.label_distance[...].reshape(2 * self._DISTANCES, -1),
            (heads < dependents) * self._DISTANCES + self._distance(heads, dependents),
        )
        hidden = jax.nn.relu(head + dependent + geometry) + 0.5 * head * dependent
        return matmul(hidden, tables["labels"]) + self.bias[...]


class BiaffineScorer(MoveScorer):
    """The paper's biaffine scorer: equation 1 of Qi and Manning (2017).

    It reads the context words or, if the system `scores_pairs`, each arc's two words.
    """

    def __init__(self, config: Config, shape: MoveShape, rngs: nnx.Rngs) -> None:
        size = config.pair_size
        self.kinds = shape.kinds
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
        """Return ReLU(bilinear + linear) of two words. `half` is the head times the bilinear
        tensor.
        """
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
            layer = self.from_pair
            features = dropout(pair, noise)
        arc = _project(layer, features, RIGHT_ARC, slice(None))
        for kind in (LEFT_ARC, *range(NOTHING + 1, self.kinds)):
            of_kind = _project(layer, features, kind, slice(None))
            arc = jnp.where((moves.kind == kind)[..., None], of_kind, arc)
        return jnp.where(moves.is_arc[..., None], arc, no_arc)


def _project(
    layer: Any, x: Float[Array, "*rows inputs"], kind: int | slice, label: int | slice
) -> Float[Array, "*rows outputs"]:
    """Apply the slice of an output layer that scores the given kinds of move and labels."""
    return matmul(x, layer.kernel[:, kind, label]) + layer.bias[kind, label]


register("factored", FactoredScorer)
register("additive", AdditiveScorer)
register("biaffine", BiaffineScorer)
