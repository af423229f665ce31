"""The whole network: embedding, encoder and scorer, for any transition system.

`Network.encode` runs once for a batch and returns a `BatchScorer`, which the decoder then calls at
each step. `layers.py` defines rows, columns and slots.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from swiftjax.config import ARCHITECTURES, SCORER_NAMES, Config
from swiftjax.errors import SwiftjaxError
from swiftjax.model.columns import WHOLE, Filled
from swiftjax.model.dropout import Noise
from swiftjax.model.embedding import Embedding
from swiftjax.model.encoders import Encoded, WordShape
from swiftjax.model.layers import Distinct, WordVectors, best_score
from swiftjax.model.registry import ENCODERS, SCORERS, with_own_settings
from swiftjax.model.scorers import Context, Locate, MoveShape, Tables, locator
from swiftjax.model.transformer import Transformer
from swiftjax.storage.vocabulary import NO_LABEL, Vocabulary
from swiftjax.systems.base import ROOT, Move, MoveScores
from swiftjax.systems.registry import configured

FORBIDDEN = -1e9
"""Added to the score of a label that a move cannot carry. Finite, so that no NaN can follow."""


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class BatchScorer:
    """A move scorer together with the tables that it has precomputed for one encoded batch.

    It is a pytree of just the arrays that it reads.
    """

    scorer: Any
    tables: Tables
    labels_last: bool = field(metadata={"static": True})
    """Whether moves are scored without labels, and arcs are labelled after the search."""
    label_masks: tuple[tuple[float, ...], ...] = field(metadata={"static": True})
    """0 or FORBIDDEN for each label: on moves with no arc, arcs from ROOT, and other arcs."""

    def __call__(
        self, locate: Locate, moves: Move, context: Context, noise: Noise | None = None
    ) -> MoveScores:
        """Score each label of each move, or just each move if `labels_last`.

        A label that training saw only on other kinds of arc gets FORBIDDEN added.
        """
        scores = self.scorer(self.tables, locate, moves, context, noise)
        if self.labels_last:
            return scores
        return scores + self._on_arcs(moves, self._arc_masks(moves.head))

    def singly(
        self, locate: Locate, moves: Move, context: Context, noise: Noise | None
    ) -> Float[Array, "moves labels"]:
        """Score a flat list of moves, each of which has its own sentence and context."""
        moves = jax.tree.map(lambda array: array.reshape(-1, 1), moves)
        return self(locate, moves, context, noise)[:, 0]

    def with_labels(self, locate: Locate, moves: Move, context: Context) -> MoveScores:
        """Score each label of each move, even if `labels_last`.

        In that case an arc's score is the move's plus the log-probability of the label.
        """
        scores = self(locate, moves, context)
        if not self.labels_last:
            return scores
        # This is `log_softmax`, with a quicker maximum.
        labels = self._label_arcs(locate, moves.head, moves.dependent)
        labels -= best_score(labels)[..., None]
        labels -= jnp.log(jnp.exp(labels).sum(-1, keepdims=True))
        return scores + self._on_arcs(moves, labels)

    def label_words(
        self, heads: Int[Array, "time rows trees"], begins: Bool[Array, "time rows"]
    ) -> Float[Array, "time rows trees labels"]:
        """Score the labels of each word's arc in finished trees. It needs `labels_last`."""
        time, rows = begins.shape
        columns = jnp.arange(time)[:, None]
        first = lax.cummax(jnp.where(begins, columns, 0), axis=0)
        locate = locator(jnp.arange(rows) * time + first, time, rows)
        words = jnp.broadcast_to((columns - first + 1)[..., None], heads.shape)
        return self._label_arcs(locate, heads, words)

    def _label_arcs(self, locate: Locate, heads: Array, words: Array) -> Array:
        return self.scorer.labels(self.tables, locate, heads, words) + self._arc_masks(heads)

    def _arc_masks(self, heads: Int[Array, "*arcs"]) -> Float[Array, "*arcs labels"]:
        """Return each arc's label mask, which depends on whether its head is ROOT."""
        _, from_root, from_word = np.array(self.label_masks, np.float32)
        return jnp.where((heads == ROOT)[..., None], from_root, from_word)

    def _on_arcs(self, moves: Move, scores: MoveScores) -> MoveScores:
        """Keep `scores` for the moves that build an arc, and allow the others only label 0."""
        return jnp.where(moves.is_arc[..., None], scores, np.array(self.label_masks[0], np.float32))


class Network(nnx.Module):
    """The embedding, the encoder with its taggers, and the move scorer that a `Config` describes."""

    def __init__(self, config: Config, vocabulary: Vocabulary, rngs: nnx.Rngs) -> None:
        config = with_own_settings(config, {})  # A package may have gained some since training.
        self.system = system = configured(config)
        self.is_local = config.objective == "local"
        (context_size,) = jax.eval_shape(lambda: system.context(system.init(1, 1))).shape
        labels = vocabulary.labels
        self.label_masks = tuple(
            tuple(0.0 if label in allowed else FORBIDDEN for label in labels)
            for allowed in ([NO_LABEL], vocabulary.root_labels, vocabulary.word_labels)
        )
        self.embedding = (
            Transformer(config, vocabulary.encoder, rngs)
            if vocabulary.encoder
            else Embedding(config, vocabulary, rngs)
        )
        tag_counts = {column: len(tags) for column, tags in vocabulary.tags.items()}
        words = WordShape(self.embedding.width, 2 * config.hidden_size, tag_counts)
        self.encoder = ENCODERS[config.architecture](config, words, rngs)
        if not hasattr(self.encoder, "taggers"):
            self.encoder.taggers = words.taggers(words.outputs, rngs)
        moves = MoveShape(
            context=context_size,
            labels=len(labels),
            has_pairs=system.scores_pairs or system.scores_neighbours,
            has_neighbours=system.scores_neighbours,
            kinds=len(system.kind_names),
            width=words.outputs,
        )
        self.scorer = SCORERS[config.scorer](config, moves, rngs)
        self.labels_last = hasattr(type(self.scorer), "labels")
        for name, variable in _variables(self).items():
            if isinstance(variable, nnx.RngState | nnx.BatchStat):
                raise SwiftjaxError(
                    f"{name} is state that no training step would update; "
                    "use encoders.dropout(x, noise) for dropout, and nnx.LayerNorm for a norm"
                )

    def encode(
        self,
        features: Int[Array, "time rows features"],
        begins: Bool[Array, "time rows"],
        noise: Noise | None = None,
        unroll: int = 1,
    ) -> tuple[BatchScorer, dict[str, Float[Array, "time rows tags"]]]:
        """Encode a batch, and return a scorer for its moves and the tag logits of each column.

        `begins` marks where a sentence or padding starts. `noise` turns dropout on.
        """
        words, x = self.encoder.encode(
            self.embedding(features, noise), begins, noise, WHOLE._replace(unroll=unroll)
        )
        tags = {column: tagger(x) for column, tagger in self.encoder.taggers.items()}
        return self.batch_scorer(words, noise), tags

    def encode_distinct(
        self,
        features: Int[Array, "distinct features"],
        places: Int[Array, "time rows"],
        begins: Bool[Array, "time rows"],
        filled: Filled,
    ) -> Encoded:
        """Encode a batch for inference, and return the encoder's output.

        `features` has each distinct word once, and `places` gives each slot's row in it. Unlike
        `encode`, this runs neither the taggers nor `batch_scorer`.
        """
        vectors = (
            self.embedding(features[places], None)
            if isinstance(self.embedding, Transformer)
            else Distinct(self.embedding(features, None), places)
        )
        encoded: Encoded = self.encoder.encode(vectors, begins, None, filled)
        return encoded

    def batch_scorer(self, words: WordVectors, noise: Noise | None = None) -> BatchScorer:
        """Precompute the scorer's tables from the encoder's word vectors."""
        tables = self.scorer.prepare(words, noise)
        return BatchScorer(self.scorer, tables, self.labels_last, self.label_masks)


@dataclass(frozen=True)
class Graph:
    """A network's structure without its arrays, for use as a static argument of `jit`.

    A program that is compiled for one graph serves any equal one.
    """

    definition: Any = field(hash=False)

    def with_state(self, *states: Any) -> Network:
        """Return the network with these NNX states as its arrays."""
        network: Network = nnx.merge(self.definition, *states)
        return network


def weights_of(network: nnx.Module, kind: type = nnx.Variable) -> dict[str, np.ndarray]:
    """Copy a network's arrays to the host, under the names that they are saved by."""
    return {
        name: np.array(variable.get_value())
        for name, variable in _variables(network).items()
        if isinstance(variable, kind)
    }


def build_network(
    config: Config, vocabulary: Vocabulary, weights: Mapping[str, ArrayLike]
) -> Network:
    """Return a network that holds saved weights. A built-in one skips random initialisation."""
    if config.architecture not in ARCHITECTURES or config.scorer not in SCORER_NAMES:
        # A user's module may hold constant arrays, which are not saved.
        with jax.ensure_compile_time_eval():
            network = Network(config, vocabulary, nnx.Rngs(0))
    else:
        network = nnx.eval_shape(lambda: Network(config, vocabulary, nnx.Rngs(0)))
    fill(network, weights)
    return network


def fill(module: nnx.Module, weights: Mapping[str, ArrayLike]) -> None:
    """Set every variable of a module from `weights`, by its saved name."""
    for name, variable in _variables(module).items():
        if name not in weights:
            raise SwiftjaxError(
                f"the model has no weights for {name}; has its --code changed since it was trained?"
            )
        variable.set_value(weights[name])


def _variables(module: nnx.Module) -> dict[str, nnx.Variable[Any]]:
    """Return a module's variables by their dotted paths, which are their saved names."""
    return {
        ".".join(map(str, path)): node
        for path, node in nnx.iter_graph(module)
        if isinstance(node, nnx.Variable)
    }
