"""The word embedding layer. A word's vector is the sum of its features' embeddings."""

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float, Int

from swiftjax.config import Config
from swiftjax.features.lookup import UNKNOWN
from swiftjax.model.dropout import Noise
from swiftjax.model.layers import rows_at
from swiftjax.storage.vocabulary import Vocabulary

_INITIAL_SCALE = 0.1


class Frozen(nnx.Variable[Array]):
    """A variable that is saved with the model, but not trained."""


class Embedding(nnx.Module):
    """One table with the embeddings of every feature's values, feature after feature.

    The first feature stands for the whole word. Its values from `trained_words` on are the words
    that have only a pretrained vector, and those lie in a second, frozen table.
    """

    def __init__(self, config: Config, vocabulary: Vocabulary, rngs: nnx.Rngs) -> None:
        sizes = [1 + len(vocabulary.features[name]) for name in config.features]
        self.first_rows = tuple(sum(sizes[:number]) for number in range(len(sizes)))
        self.trained_words = sizes[0]
        self.width = config.embedding_size
        shape = (sum(sizes), self.width)
        self.table = nnx.Param(_INITIAL_SCALE * jax.random.normal(rngs.params(), shape))
        # Words that training never sees get no gradient, so their vectors skip the optimizer.
        unseen = len(vocabulary.pretrained or ())
        self.pretrained = Frozen(jnp.zeros((unseen, self.width))) if unseen else None

    def __call__(
        self, features: Int[Array, "*words features"], noise: Noise | None
    ) -> Float[Array, "*words size"]:
        """Return each word's vector, given the numbers that `Featurizer` found for it."""
        word = features[..., 0]
        if noise is not None and noise.rates.words is not None:
            word = jnp.where(noise.keep(noise.rates.words, 1)[..., 0], word, UNKNOWN)
        table = self.table[...]
        total = table[word]
        if self.pretrained is not None:
            unseen = self.pretrained[...][word - self.trained_words]
            total = jnp.where((word >= self.trained_words)[..., None], unseen, total)
        rows = features[..., 1:] + np.array(self.first_rows[1:], np.int32)
        # Separate lookups fuse into one pass. Training uses a single gather, since each lookup
        # would get a gradient of its own.
        if noise is None:
            return total + sum(rows_at(table, column) for column in jnp.moveaxis(rows, -1, 0))
        return total + table[rows].sum(axis=-2)
