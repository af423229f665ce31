"""The splitter's network, which predicts for each atom whether it ends a token or a sentence."""

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float, Int

from swiftjax.engine.program import unpacked
from swiftjax.model.columns import WHOLE, Filled
from swiftjax.model.dropout import Noise, dropout
from swiftjax.model.layers import (
    Boundaries,
    Distinct,
    WordVectors,
    as_distinct,
    rows_at,
    sentence_ends,
)
from swiftjax.model.matmul import linear, precision
from swiftjax.model.network import fill
from swiftjax.model.recurrent import LSTM, Bidirectional, Clipped
from swiftjax.splitter.marks import ENDS_SENTENCE, MARKS, SplitterSizes


class Window(nnx.Module):
    """A ReLU layer over each atom and its two neighbours. Each distinct atom is projected once."""

    def __init__(self, inputs: int, size: int, rngs: nnx.Rngs) -> None:
        self.project = linear(inputs, 3 * size, rngs=rngs)

    def __call__(self, x: WordVectors | Distinct, begins: Boundaries, _: Filled) -> WordVectors:
        x = as_distinct(x)
        table = self.project(x.vectors).reshape(3 * len(x.vectors), -1)
        before, own, after = (
            rows_at(table, 3 * jnp.roll(x.places, 1 - n, 0) + n) for n in range(3)
        )
        before = jnp.where(begins[..., None], 0, before)
        return jax.nn.relu(before + own + jnp.where(sentence_ends(begins)[..., None], 0, after))


class SplitterNetwork(nnx.Module):
    """An embedding table, two layers over the atoms, and a binary classifier for each mark."""

    def __init__(self, sizes: SplitterSizes, rngs: nnx.Rngs) -> None:
        rows, width, hidden, is_lstm = sizes
        self.table = nnx.Param(0.1 * jax.random.normal(rngs.params(), (rows, width)))
        # A scan's overhead per step is as large as its arithmetic, so `Window` saves a scan.
        low = (
            Bidirectional(LSTM, width, hidden, 1, rngs)
            if is_lstm
            else Window(width, 2 * hidden, rngs)
        )
        high = Bidirectional(LSTM if is_lstm else Clipped, 2 * hidden, hidden, 1, rngs)
        self.layers = nnx.List([low, high])
        self.output = linear(2 * hidden, len(MARKS), rngs=rngs)

    def embed(self, features: Int[Array, "*atoms features"]) -> Float[Array, "*atoms width"]:
        """Return each atom's vector, which is the sum of its features' embeddings."""
        table = self.table[...]
        return sum(rows_at(table, column) for column in jnp.moveaxis(features, -1, 0))  # type: ignore[return-value]

    def __call__(
        self,
        atoms: WordVectors | Distinct,
        begins: Boundaries,
        noise: Noise | None = None,
        filled: Filled = WHOLE,
    ) -> Float[Array, "time rows marks"]:
        """Return the log-odds of each of the `MARKS`."""
        x = self.layers[0](atoms, begins, filled)
        x = x + self.layers[1](dropout(x, noise), begins, filled)
        return self.output(dropout(x, noise))


def marks_of(
    sizes: SplitterSizes,
    unroll: int,
    weights: dict[str, Array],
    features: Int[Array, "distinct features"],
    grid: Int[Array, "3 rows time"],
) -> list[Int[Array, "rows time"]]:
    """Run the network on a packed batch, and return one integer for each atom.

    Its low bits are the predicted `MARKS`. The higher ones hold 16 times the log-odds of ending a
    sentence, which ranks the places to cut an overlong one.
    """
    network = nnx.eval_shape(lambda: SplitterNetwork(sizes, nnx.Rngs(0)))
    fill(network, weights)
    places, begins, filled = unpacked(grid, unroll)
    with precision(bfloat16=False):
        odds = network(Distinct(network.embed(features), places), begins, filled=filled)
    marks = jnp.where(odds > 0, jnp.array(MARKS), 0).sum(axis=-1)
    grades = (16 * odds[..., MARKS.index(ENDS_SENTENCE)]).astype(jnp.int32)
    return [(marks + (grades << len(MARKS))).T]
