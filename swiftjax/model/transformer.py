"""A BERT-family encoder over packed rows of subwords. It takes the place of the word embedding."""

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

Slots = Float[Array, "time rows width"]
Sees = Bool[Array, "blocks rows 1 block block"]
_UNSEEN = -1e9


class _Dense(nnx.Module):
    """It starts at zero, since pretrained weights always take the place of those."""

    def __init__(self, inputs: int, outputs: int) -> None:
        self.kernel = nnx.Param(jnp.zeros((inputs, outputs)))
        self.bias = nnx.Param(jnp.zeros(outputs))

    def __call__(self, x: Float[Array, "*slots inputs"]) -> Float[Array, "*slots outputs"]:
        flat = large_matmul(x.reshape(-1, x.shape[-1]), self.kernel[...]) + self.bias[...]
        return flat.reshape(*x.shape[:-1], -1)


def _gelu(x: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """JAX's exact GELU goes through `erfc`, which a CPU takes far longer over."""
    return 0.5 * x * (1 + jax.lax.erf(x * 0.5**0.5))


def _norm(encoder: Mapping[str, Any], rngs: nnx.Rngs) -> nnx.LayerNorm:
    return nnx.LayerNorm(
        encoder["width"], epsilon=encoder["epsilon"], use_fast_variance=False, rngs=rngs
    )


class _Layer(nnx.Module):
    def __init__(self, encoder: Mapping[str, Any], rate: float, rngs: nnx.Rngs) -> None:
        width, inner = encoder["width"], encoder["inner_width"]
        self.heads, self.dropout = encoder["heads"], rate
        self.query, self.key, self.value, self.mix = (_Dense(width, width) for _ in range(4))
        self.widen, self.narrow = _Dense(width, inner), _Dense(inner, width)
        self.attention_norm, self.output_norm = _norm(encoder, rngs), _norm(encoder, rngs)

    def __call__(self, x: Slots, sees: Sees, noise: Noise | None) -> Slots:
        drop = partial(dropout, rate=self.dropout, noise=noise)
        x = self.attention_norm(x + drop(self.mix(self._attend(x, sees))))
        inner = _gelu(self.widen(x))
        return self.output_norm(x + drop(self.narrow(inner)))

    def _attend(self, x: Slots, sees: Sees) -> Slots:
        blocks, rows, _, block, _ = sees.shape
        query, key, value = (
            project(x).reshape(blocks, block, rows, self.heads, -1)
            for project in (self.query, self.key, self.value)
        )
        scores = einsum("bqrhd,bkrhd->brhqk", query, key) * query.shape[-1] ** -0.5
        shares = jax.nn.softmax(jnp.where(sees, scores, _UNSEEN))
        return einsum("brhqk,bkrhd->bqrhd", shares, value).reshape(x.shape)


class Transformer(nnx.Module):
    """Reads the slots that `Subwords` lays out."""

    def __init__(self, config: Config, encoder: Mapping[str, Any], rngs: nnx.Rngs) -> None:
        self.width, self.window = encoder["width"], encoder["window"]
        self.unknown, self.word_dropout = encoder["unknown"], config.word_dropout
        self.dropout = config.encoder_dropout
        # A treebank has few of the subwords, and training only those would set them apart.
        self.subwords = Frozen(jnp.zeros((encoder["subwords"], self.width)))
        self.positions = nnx.Param(jnp.zeros((self.window, self.width)))
        self.norm = _norm(encoder, rngs)
        self.layers = nnx.List(
            [_Layer(encoder, self.dropout, rngs) for _ in range(encoder["layers"])]
        )

    def __call__(self, features: Int[Array, "time rows 3"], noise: Noise | None) -> Slots:
        """Return the mean state of each word's subwords, in the word's slot."""
        states, back = self.states(features, noise), features[..., 2]
        time, rows = back.shape
        word = jnp.where(back > 0, jnp.arange(time)[:, None] - back, time), jnp.arange(rows)
        counts = jnp.zeros((time, rows)).at[word].add(1, mode="drop")
        return jnp.zeros_like(states).at[word].add(states, mode="drop") / counts.clip(1)[..., None]

    def states(self, features: Int[Array, "time rows 3"], noise: Noise | None = None) -> Slots:
        """Return the last layer's state for each subword and marker."""
        subword, position = features[..., 0], features[..., 1]
        if noise is not None and self.word_dropout:
            is_kept = noise.keep(self.word_dropout, 1)[..., 0] | (features[..., 2] == 0)
            subword = jnp.where(is_kept, subword, self.unknown)
        x = self.norm(self.subwords[...][subword] + self.positions[...][position])
        x, sees = dropout(x, self.dropout, noise), self._sees(position)
        for layer in self.layers:
            x = layer(x, sees, noise)
        return x

    def _sees(self, position: Int[Array, "time rows"]) -> Sees:
        """Let a slot attend only to its own window."""
        time, rows = position.shape
        # Sentences in the longer rows fill whole windows, so the cost need not grow with time².
        block = time if time <= 2 * MAX_WINDOW else self.window
        windows = jnp.cumsum(position == 0, axis=0).reshape(-1, block, rows).swapaxes(1, 2)
        return (windows[..., :, None] == windows[..., None, :])[:, :, None]
