"""The whole network: embedding, encoder and scorer, for any transition system."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax import lax
from jax.tree_util import Partial
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from swiftjax.config import Config
from swiftjax.model.dropout import Noise
from swiftjax.model.embedding import Embedding
from swiftjax.model.encoders import DenseEncoder, PaperEncoder, StackedEncoder, TagInputs
from swiftjax.model.layers import Distinct
from swiftjax.model.scorers import (
    AdditiveScorer,
    BiaffineScorer,
    FactoredScorer,
    Locate,
    MoveShape,
    Tables,
    locator,
)
from swiftjax.model.transformer import Transformer
from swiftjax.storage.vocabulary import NO_LABEL, Vocabulary
from swiftjax.systems.base import ROOT, Move, MoveScores
from swiftjax.systems.registry import configured

FORBIDDEN = -1e9
"""Added to the score of a label that a move cannot carry. Finite, so that no NaN can follow."""
_FEW_TAGS, _TAG_BLOCKS = 128, 16
_ENCODERS: dict[str, type] = {"paper": PaperEncoder, "dense": DenseEncoder}
_SCORERS = {"additive": AdditiveScorer, "factored": FactoredScorer, "biaffine": BiaffineScorer}


class Network(nnx.Module):
    def __init__(self, config: Config, vocabulary: Vocabulary, rngs: nnx.Rngs) -> None:
        self.system = system = configured(config)
        self.is_local = config.objective == "local"
        self.labels_last = config.scorer == "factored"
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
        self.encoder = _ENCODERS.get(config.architecture, StackedEncoder)(
            config, self.embedding.width, tag_counts, rngs
        )
        neighbours = system.scores_neighbours
        shape = MoveShape(context_size, len(labels), system.scores_pairs or neighbours, neighbours)
        self.scorer: Any = _SCORERS[config.scorer](config, shape, rngs)

    def encode(
        self,
        features: Int[Array, "time rows features"],
        begins: Bool[Array, "time rows"],
        noise: Noise | None = None,
    ) -> tuple[Tables, dict[str, Float[Array, "time rows tags"]]]:
        """Read packed rows of words. `begins` marks where a sentence or padding starts."""
        words, x = self.encoder(self.embedding(features, noise), begins, noise)
        tags = {column: tagger(x) for column, tagger in self.encoder.taggers.items()}
        return self.scorer.prepare(words, noise), tags

    def encode_distinct(
        self,
        features: Int[Array, "distinct features"],
        places: Int[Array, "time rows"],
        begins: Bool[Array, "time rows"],
    ) -> tuple[Tables, TagInputs]:
        """As `encode`, for slots that name their rows of `features`. `best_tags` gives the tags."""
        vectors = (
            self.embedding(features[places], None)
            if isinstance(self.embedding, Transformer)
            else Distinct(self.embedding(features, None), places)
        )
        words, x = self.encoder(vectors, begins, None)
        return self.scorer.prepare(words, None), x

    def best_tags(self, column: str, x: TagInputs) -> Int[Array, "time rows"]:
        tagger, (time, rows, width) = self.encoder.taggers[column], x.shape
        if tagger.out_features <= _FEW_TAGS or rows == 1:
            return tagger(x).argmax(-1)
        # A whole batch's scores would be its largest array, and mapping that memory afresh for each
        # batch costs a CPU more than the product does.
        blocks = x.reshape(math.gcd(time, _TAG_BLOCKS), -1, width)
        return lax.map(lambda block: tagger(block).argmax(-1), blocks).reshape(time, rows)

    def label_words(
        self, tables: Tables, heads: Int[Array, "time rows trees"], begins: Bool[Array, "time rows"]
    ) -> Float[Array, "time rows trees labels"]:
        """Score the labels of each word's arc, in a network that `labels_last`."""
        time, rows = begins.shape
        columns = jnp.arange(time)[:, None]
        first = lax.cummax(jnp.where(begins, columns, 0), axis=0)
        locate = locator(jnp.arange(rows) * time + first, time, rows)
        words = jnp.broadcast_to((columns - first + 1)[..., None], heads.shape)
        return self._label_arcs(tables, locate, heads, words)

    def score_with_labels(
        self, tables: Tables, locate: Locate, moves: Move, context: Int[Array, "*states context"]
    ) -> MoveScores:
        """Score labelled moves, even if the network `labels_last`."""
        scores = self.score(tables, locate, moves, context)
        if not self.labels_last:
            return scores
        labels = jax.nn.log_softmax(self._label_arcs(tables, locate, moves.head, moves.dependent))
        no_arc = np.array(self.label_masks[0], np.float32)
        return scores + jnp.where(moves.is_arc[..., None], labels, no_arc)

    def _label_arcs(self, tables: Tables, locate: Locate, heads: Array, words: Array) -> Array:
        masks = _arc_masks(self.label_masks, heads)
        return self.scorer.labels(tables, locate, heads, words) + masks

    def score(
        self, tables: Tables, locate: Locate, moves: Move, context: Int[Array, "*states context"]
    ) -> MoveScores:
        return self.scoring(tables)(locate, moves, context)

    def scoring(self, tables: Tables) -> Partial:
        """Return `score` for these tables, as a pytree of just the arrays that it reads."""
        return Partial(partial(_score, self.label_masks), self.scorer, tables)


def _score(
    label_masks: tuple[tuple[float, ...], ...],
    scorer: Callable[..., MoveScores],
    tables: Tables,
    locate: Locate,
    moves: Move,
    context: Int[Array, "*states context"],
    noise: Noise | None = None,
) -> MoveScores:
    """Score each label of each move. A label seen only on other kinds of arc is FORBIDDEN."""
    scores = scorer(tables, locate, moves, context, noise)
    if isinstance(scorer, FactoredScorer):
        return scores
    no_arc = np.array(label_masks[0], np.float32)
    return scores + jnp.where(moves.is_arc[..., None], _arc_masks(label_masks, moves.head), no_arc)


def _arc_masks(
    label_masks: tuple[tuple[float, ...], ...], heads: Int[Array, "*arcs"]
) -> Float[Array, "*arcs labels"]:
    _, from_root, from_word = np.array(label_masks, np.float32)
    return jnp.where((heads == ROOT)[..., None], from_root, from_word)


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
    network = nnx.eval_shape(lambda: Network(config, vocabulary, nnx.Rngs(0)))
    fill(network, weights)
    return network


def fill(module: nnx.Module, weights: Mapping[str, ArrayLike]) -> None:
    for name, variable in _variables(module).items():
        variable.set_value(weights[name])


def _variables(module: nnx.Module) -> dict[str, nnx.Variable[Any]]:
    return {
        ".".join(map(str, path)): node
        for path, node in nnx.iter_graph(module)
        if isinstance(node, nnx.Variable)
    }
