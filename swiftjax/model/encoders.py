"""Encoders, which turn word embeddings into contextual vectors for the scorer and the taggers.

A tagger is a linear layer that predicts one column, such as UPOS. Subclass `Encoder` and call
`register` to add an encoder.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float

from swiftjax.config import Config
from swiftjax.errors import SwiftjaxError
from swiftjax.model.columns import Filled
from swiftjax.model.dropout import Noise, dropout
from swiftjax.model.layers import Boundaries, Convolution, Distinct, WordVectors, by_slot
from swiftjax.model.matmul import linear
from swiftjax.model.recurrent import LSTM, SRU, Bidirectional, Clipped
from swiftjax.model.registry import ENCODERS
from swiftjax.support.own_settings import declared_by

__all__ = ["Encoder", "WordShape", "dropout", "register"]

TagInputs = Float[Array, "time rows inputs"]
Encoded = tuple[WordVectors, TagInputs]
"""An encoder's output: the vectors that the scorer reads, and those that the taggers read."""
_CELLS: dict[str, Any] = {"clipped": Clipped, "lstm": LSTM, "sru": SRU}


class WordShape(NamedTuple):
    """The widths of a word's vector before and after an encoder, and the size of each tag set."""

    inputs: int
    outputs: int
    tags: dict[str, int]

    def taggers(self, inputs: int, rngs: nnx.Rngs) -> nnx.Dict:
        """Build a tagger for each column, over vectors of width `inputs`."""
        return nnx.Dict({name: linear(inputs, n, rngs=rngs) for name, n in self.tags.items()})


class Encoder(nnx.Module):
    """The base class of encoders, which are constructed as `cls(config, shape, rngs)`.

    A subclass implements `__call__`, and its taggers then read its output. To give them other
    vectors, it implements `encode` and sets `taggers`.
    """

    taggers: nnx.Dict

    def __call__(self, x: WordVectors, begins: Boundaries, noise: Noise | None) -> WordVectors:
        """Return each word's contextual vector.

        A row holds several sentences end to end, and `begins` marks each one's first word. No
        sentence may affect another's vectors.
        """
        raise SwiftjaxError(f"{type(self).__name__} needs __call__(self, x, begins, noise)")

    def encode(
        self, x: WordVectors | Distinct, begins: Boundaries, noise: Noise | None, filled: Filled
    ) -> Encoded:
        """Return the contextual vectors, and the vectors that the taggers read.

        An override can save time with `filled`, and with an `x` that has each distinct word only
        once.
        """
        words = self(by_slot(x), begins, noise)
        return words, words


def register(name: str, encoder: type[Encoder]) -> None:
    """Add an encoder class under a name that `--architecture` accepts."""
    if not (isinstance(encoder, type) and issubclass(encoder, Encoder)):
        raise SwiftjaxError(f"only a subclass of Encoder can be registered, not {encoder!r}")
    declared_by(encoder)
    ENCODERS.register(name, encoder)


class StackedEncoder(Encoder):
    """A stack of bidirectional recurrent layers, or of convolutions.

    The taggers read the output of layer `tagger_layers`. The scorer reads the sum of the top two.
    """

    def __init__(self, config: Config, shape: WordShape, rngs: nnx.Rngs) -> None:
        self.tagger_layers, width = config.tagger_layers, shape.outputs

        def layer(inputs: int) -> nnx.Module:
            if config.architecture == "cnn":
                return Convolution(inputs, width, rngs)
            return Bidirectional(_CELLS[config.architecture], inputs, config.hidden_size, 1, rngs)

        depth = config.tagger_layers + config.parser_layers
        self.layers = nnx.List([layer(shape.inputs)] + [layer(width) for _ in range(depth - 1)])
        self.taggers = shape.taggers(width, rngs)

    def encode(
        self, x: WordVectors | Distinct, begins: Boundaries, noise: Noise | None, filled: Filled
    ) -> Encoded:
        outputs: list[Any] = [x if isinstance(x, Distinct) else dropout(x, noise)]
        for layer in self.layers:
            outputs.append(dropout(layer(outputs[-1], begins, filled), noise))
        return outputs[-1] + outputs[-2], outputs[self.tagger_layers]


class DenseEncoder(Encoder):
    """One dense layer on each word alone, for use on top of a pretrained transformer."""

    def __init__(self, config: Config, shape: WordShape, rngs: nnx.Rngs) -> None:
        self.layer = linear(shape.inputs, shape.outputs, rngs=rngs)
        self.taggers = shape.taggers(shape.inputs, rngs)

    def encode(
        self, x: WordVectors | Distinct, begins: Boundaries, noise: Noise | None, filled: Filled
    ) -> Encoded:
        x = dropout(by_slot(x), noise)
        return jnp.tanh(self.layer(x)), x


class Bottleneck(nnx.Module):
    """The paper's dense layers: a ReLU layer, then a linear one down to `pair_size` units."""

    def __init__(self, config: Config, rngs: nnx.Rngs) -> None:
        self.hidden = linear(2 * config.hidden_size, config.dense_size, rngs=rngs)
        self.output = linear(config.dense_size, config.pair_size, rngs=rngs)

    def __call__(
        self, x: Float[Array, "*words width"], noise: Noise | None
    ) -> Float[Array, "*words pair"]:
        hidden = dropout(jax.nn.relu(self.hidden(x)), noise)
        return dropout(self.output(hidden), noise)


class PaperEncoder(Encoder):
    """The encoder in figure 5 of Qi and Manning (2017): a tagger BiLSTM under a parser BiLSTM.

    The second also reads a soft tag embedding, which is weighted by the predicted UPOS
    probabilities.
    """

    TAG_EMBEDDING_SIZE = 32

    def __init__(self, config: Config, shape: WordShape, rngs: nnx.Rngs) -> None:
        size = config.hidden_size
        self.tagger_lstm = Bidirectional(LSTM, shape.inputs, size, config.tagger_layers, rngs)
        self.tag_features = Bottleneck(config, rngs)
        self.taggers = shape.taggers(config.pair_size, rngs)
        self.tag_embedding = linear(
            shape.tags["upos"], self.TAG_EMBEDDING_SIZE, use_bias=False, rngs=rngs
        )
        self.parser_lstm = Bidirectional(
            LSTM, 2 * size + self.TAG_EMBEDDING_SIZE, size, config.parser_layers, rngs
        )

    def encode(
        self, x: WordVectors | Distinct, begins: Boundaries, noise: Noise | None, filled: Filled
    ) -> Encoded:
        x = self.tagger_lstm(x, begins, filled)
        features = self.tag_features(x, noise)
        soft_tags = self.tag_embedding(jax.nn.softmax(self.taggers["upos"](features)))
        return self.parser_lstm(jnp.concatenate([x, soft_tags], axis=-1), begins, filled), features


for _name in (*_CELLS, "cnn"):
    register(_name, StackedEncoder)
register("paper", PaperEncoder)
register("dense", DenseEncoder)
