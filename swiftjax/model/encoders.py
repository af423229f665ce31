"""Encoders: word vectors in, and out each word's vector in context and what its taggers read."""

from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float

from swiftjax.config import Config
from swiftjax.model.columns import Filled
from swiftjax.model.dropout import Noise, dropout
from swiftjax.model.layers import Boundaries, Convolution, Distinct, WordVectors, by_slot
from swiftjax.model.matmul import linear
from swiftjax.model.recurrent import LSTM, SRU, Bidirectional, Clipped

TagInputs = Float[Array, "time rows inputs"]
Encoded = tuple[WordVectors, TagInputs]
TagCounts = dict[str, int]
_CELLS: dict[str, Any] = {"clipped": Clipped, "lstm": LSTM, "sru": SRU}


def _taggers(inputs: int, tag_counts: TagCounts, rngs: nnx.Rngs) -> nnx.Dict:
    return nnx.Dict(
        {column: linear(inputs, count, rngs=rngs) for column, count in tag_counts.items()}
    )


class StackedEncoder(nnx.Module):
    """Layers of one kind, with the tags read off part of the way up."""

    def __init__(self, config: Config, inputs: int, tag_counts: TagCounts, rngs: nnx.Rngs) -> None:
        self.dropout, self.tagger_layers = config.dropout, config.tagger_layers
        width = 2 * config.hidden_size

        def layer(inputs: int) -> nnx.Module:
            if config.architecture == "cnn":
                return Convolution(inputs, width, rngs)
            return Bidirectional(_CELLS[config.architecture], inputs, config.hidden_size, 1, rngs)

        depth = config.tagger_layers + config.parser_layers
        self.layers = nnx.List([layer(inputs)] + [layer(width) for _ in range(depth - 1)])
        self.taggers = _taggers(width, tag_counts, rngs)

    def __call__(
        self, x: WordVectors | Distinct, begins: Boundaries, noise: Noise | None, filled: Filled
    ) -> Encoded:
        outputs: list[Any] = [x if isinstance(x, Distinct) else dropout(x, self.dropout, noise)]
        for layer in self.layers:
            outputs.append(dropout(layer(outputs[-1], begins, filled), self.dropout, noise))
        return outputs[-1] + outputs[-2], outputs[self.tagger_layers]


class DenseEncoder(nnx.Module):
    """One layer over each word alone, for a pretrained encoder that has already read the context."""

    def __init__(self, config: Config, inputs: int, tag_counts: TagCounts, rngs: nnx.Rngs) -> None:
        self.dropout = config.dropout
        self.layer = linear(inputs, 2 * config.hidden_size, rngs=rngs)
        self.taggers = _taggers(inputs, tag_counts, rngs)

    def __call__(
        self, x: WordVectors | Distinct, begins: Boundaries, noise: Noise | None, filled: Filled
    ) -> Encoded:
        x = dropout(by_slot(x), self.dropout, noise)
        return jnp.tanh(self.layer(x)), x


class Bottleneck(nnx.Module):
    """The paper's dense layers: a ReLU layer, then a small vector."""

    def __init__(self, config: Config, rngs: nnx.Rngs) -> None:
        self.dropout = config.dropout
        self.hidden = linear(2 * config.hidden_size, config.dense_size, rngs=rngs)
        self.output = linear(config.dense_size, config.pair_size, rngs=rngs)

    def __call__(
        self, x: Float[Array, "*words width"], noise: Noise | None
    ) -> Float[Array, "*words pair"]:
        hidden = dropout(jax.nn.relu(self.hidden(x)), self.dropout, noise)
        return dropout(self.output(hidden), self.dropout, noise)


class PaperEncoder(nnx.Module):
    """Figure 5 of Qi and Manning (2017): a tagger BiLSTM, soft tag embeddings, a parser BiLSTM."""

    TAG_EMBEDDING_SIZE = 32

    def __init__(self, config: Config, inputs: int, tag_counts: TagCounts, rngs: nnx.Rngs) -> None:
        size = config.hidden_size
        self.tagger_lstm = Bidirectional(LSTM, inputs, size, config.tagger_layers, rngs)
        self.tag_features = Bottleneck(config, rngs)
        self.taggers = _taggers(config.pair_size, tag_counts, rngs)
        self.tag_embedding = linear(
            tag_counts["upos"], self.TAG_EMBEDDING_SIZE, use_bias=False, rngs=rngs
        )
        self.parser_lstm = Bidirectional(
            LSTM, 2 * size + self.TAG_EMBEDDING_SIZE, size, config.parser_layers, rngs
        )

    def __call__(
        self, x: WordVectors | Distinct, begins: Boundaries, noise: Noise | None, filled: Filled
    ) -> Encoded:
        x = self.tagger_lstm(x, begins, filled)
        features = self.tag_features(x, noise)
        soft_tags = self.tag_embedding(jax.nn.softmax(self.taggers["upos"](features)))
        return self.parser_lstm(jnp.concatenate([x, soft_tags], axis=-1), begins, filled), features
