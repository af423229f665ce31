"""The check that a user's encoder keeps the sentences of a batch independent of each other."""

import jax
import numpy as np
from flax import nnx

from swiftjax.config import Config
from swiftjax.errors import SwiftjaxError
from swiftjax.model.columns import WHOLE
from swiftjax.model.network import Network

_LENGTH = 4


def check_encoder(network: Network, config: Config) -> None:
    """Raise SwiftjaxError if the encoder's output has the wrong shape or mixes sentences.

    It encodes one sentence twice, with different sentences before it, after it and in the next row.
    """
    shape = (3 * _LENGTH, 2, network.embedding.width)
    first, second = np.random.default_rng(0).normal(size=(2, *shape)).astype(np.float32)
    own = np.s_[_LENGTH : 2 * _LENGTH, 0]
    second[own] = first[own]
    begins = np.broadcast_to(np.arange(len(first))[:, None] % _LENGTH == 0, shape[:2])
    graph, state = nnx.split(network.encoder)
    encode = jax.jit(lambda state, x: nnx.merge(graph, state).encode(x, begins, None, WHOLE)[0])
    one, other = (np.asarray(encode(state, x)) for x in (first, second))
    refusal = f"the encoder {config.architecture} is refused"
    wanted = (*shape[:2], 2 * config.hidden_size)
    if one.shape != wanted:
        raise SwiftjaxError(f"{refusal}: it gave the shape {one.shape}, and not {wanted}")
    if not np.allclose(one[own], other[own], atol=1e-5):
        raise SwiftjaxError(
            f"{refusal}: it lets a sentence see others. A row holds several, and `begins` separates them"
        )
