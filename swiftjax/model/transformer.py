"""A pretrained BERT-style transformer, which takes the place of the word embedding.

It reads packed rows of subwords. `features/subwords.py` lays them out, and defines windows.
"""

from collections.abc import Mapping
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Bool, Float, Int

from swiftjax.config import Config
from swiftjax.features.subwords import MAX_WINDOW
from swiftjax.model.dropout import Noise, dropout
from swiftjax.model.embedding import Frozen
from swiftjax.model.matmul import einsum, large_matmul

States = Float[Array, "time rows width"]
AttentionMask = Bool[Array, "blocks rows 1 block block"]
"""Which slots each slot may attend to, within blocks of consecutive columns."""
_MASKED = -1e9


class _Dense(nnx.Module):
    """A dense layer, with a low-rank adapter if `rank` is not 0.

    The kernel and the bias start at zero, since pretrained weights always replace them.
    """

    def __init__(self, inputs: int, outputs: int, rank: int, rngs: nnx.Rngs) -> None:
        self.kernel = _pretrained(jnp.zeros((inputs, outputs)), rank)
        self.bias = _pretrained(jnp.zeros(outputs), rank)
        self.rank = rank
        if rank:
            self.down = nnx.Param(jax.random.normal(rngs.params(), (inputs, rank)) * inputs**-0.5)
            self.up = nnx.Param(jnp.zeros((rank, outputs)))

    def __call__(self, x: Float[Array, "*slots inputs"]) -> Float[Array, "*slots outputs"]:
        flat = x.reshape(-1, x.shape[-1])
        y = large_matmul(flat, self.kernel[...]) + self.bias[...]
        if self.rank:
            y += large_matmul(large_matmul(flat, self.down[...]), self.up[...])
        return y.reshape(*x.shape[:-1], -1)


def _pretrained(value: Array, rank: int) -> Any:
    """Wrap a pretrained weight: frozen if adapters are trained, and trainable otherwise."""
    return Frozen(value) if rank else nnx.Param(value)


def _gelu(x: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """Compute the exact GELU with `erf`. JAX's own uses `erfc`, which is far slower on a CPU."""
    return 0.5 * x * (1 + jax.lax.erf(x * 0.5**0.5))


def _norm(encoder: Mapping[str, Any], rank: int, rngs: nnx.Rngs) -> nnx.LayerNorm:
    """Return a layer norm for pretrained weights, which are frozen if `rank` is not 0."""
    width = encoder["width"]
    norm = nnx.LayerNorm(width, epsilon=encoder["epsilon"], use_fast_variance=False, rngs=rngs)
    norm.scale, norm.bias = _pretrained(jnp.ones(width), rank), _pretrained(jnp.zeros(width), rank)
    return norm


class _Layer(nnx.Module):
    """One transformer layer: self-attention, then a feed-forward block, each with a norm after it."""

    def __init__(self, encoder: Mapping[str, Any], config: Config, rngs: nnx.Rngs) -> None:
        width, inner, rank = encoder["width"], encoder["inner_width"], config.adapter_rank
        self.heads = encoder["heads"]
        dense = partial(_Dense, rank=rank, rngs=rngs)
        self.query, self.key, self.value, self.mix = (dense(width, width) for _ in range(4))
        self.widen, self.narrow = dense(width, inner), dense(inner, width)
        self.attention_norm, self.output_norm = (_norm(encoder, rank, rngs) for _ in range(2))

    def __call__(self, x: States, mask: AttentionMask, noise: Noise | None) -> States:
        drop = partial(dropout, noise=noise, of="pretrained_units")
        x = self.attention_norm(x + drop(self.mix(self._attend(x, mask))))
        inner = _gelu(self.widen(x))
        return self.output_norm(x + drop(self.narrow(inner)))

    def _attend(self, x: States, mask: AttentionMask) -> States:
        blocks, rows, _, block, _ = mask.shape
        query, key, value = (
            project(x).reshape(blocks, block, rows, self.heads, -1)
            for project in (self.query, self.key, self.value)
        )
        scores = einsum("bqrhd,bkrhd->brhqk", query, key) * query.shape[-1] ** -0.5
        attention = jax.nn.softmax(jnp.where(mask, scores, _MASKED))
        return einsum("brhqk,bkrhd->bqrhd", attention, value).reshape(x.shape)


class Transformer(nnx.Module):
    """The transformer encoder, over the slots that `Subwords` lays out.

    A slot's three features are its subword, its position, and how many slots back its word's slot
    is.
    """

    def __init__(self, config: Config, encoder: Mapping[str, Any], rngs: nnx.Rngs) -> None:
        self.width, self.window = encoder["width"], encoder["window"]
        self.unknown = encoder["unknown"]
        # Frozen, since a treebank has few of the subwords, and those would drift from the rest.
        self.subwords = Frozen(jnp.zeros((encoder["subwords"], self.width)))
        self.positions = _pretrained(jnp.zeros((self.window, self.width)), config.adapter_rank)
        self.norm = _norm(encoder, config.adapter_rank, rngs)
        self.layers = nnx.List([_Layer(encoder, config, rngs) for _ in range(encoder["layers"])])

    def __call__(self, features: Int[Array, "time rows 3"], noise: Noise | None) -> States:
        """Return the mean state of each word's subwords, in the word's slot."""
        states = self.states(features, noise)
        back = features[..., 2]
        time, rows = back.shape
        word = jnp.where(back > 0, jnp.arange(time)[:, None] - back, time), jnp.arange(rows)
        counts = jnp.zeros((time, rows)).at[word].add(1, mode="drop")
        return jnp.zeros_like(states).at[word].add(states, mode="drop") / counts.clip(1)[..., None]

    def states(self, features: Int[Array, "time rows 3"], noise: Noise | None = None) -> States:
        """Return the last layer's state for each subword and special token."""
        subword, position = features[..., 0], features[..., 1]
        if noise is not None and noise.rates.words is not None:
            is_kept = noise.keep(noise.rates.words, 1)[..., 0] | (features[..., 2] == 0)
            subword = jnp.where(is_kept, subword, self.unknown)
        x = self.norm(self.subwords[...][subword] + self.positions[...][position])
        x = dropout(x, noise, "pretrained_units")
        mask = self._attention_mask(position)
        for layer in self.layers:
            x = layer(x, mask, noise)
        return x

    def _attention_mask(self, position: Int[Array, "time rows"]) -> AttentionMask:
        """Return the mask that lets a slot attend only to its own window."""
        time, rows = position.shape
        # Sentences in the longer rows fill whole windows, so the cost need not grow with time².
        block = time if time <= 2 * MAX_WINDOW else self.window
        windows = jnp.cumsum(position == 0, axis=0).reshape(-1, block, rows).swapaxes(1, 2)
        return (windows[..., :, None] == windows[..., None, :])[:, :, None]
