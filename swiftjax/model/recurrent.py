"""Bidirectional recurrent layers: an LSTM, a cheaper clipped LSTM and an SRU.

The two directions of a layer share one scan, along an axis of size 2. The state is reset at each
sentence boundary within a row. `layers.py` describes the layout of a batch.
"""

from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax import lax
from jaxtyping import Array, Bool, Float

from swiftjax.model.columns import WHOLE, Filled
from swiftjax.model.layers import (
    Boundaries,
    Distinct,
    WordVectors,
    as_distinct,
    by_slot,
    rows_at,
    sentence_ends,
)
from swiftjax.model.matmul import einsum, large_matmul, linear, matmul

BothWays = Float[Array, "time 2 rows width"]
"""An array for each direction, in the order in which it reads. The second is reversed in time."""
Resets = Bool[Array, "time 2 rows 1"]
"""True where a direction starts a sentence, so that its state must be zeroed."""
OneStep = Float[Array, "2 rows width"]
"""Both directions' values at one time step."""

_NARROW = 64
"""Up to this many units, a step's product is small enough to take in the input's projection."""


def _both_ways(forward: Array, backward: Array, filled: Filled) -> Array:
    """Stack the two directions' inputs, with the backward one reversed."""
    return jnp.stack([forward, filled.reversed(backward)], axis=1)


class _Weights(NamedTuple):
    """A layer's weights, stacked for its two directions."""

    kernel: Float[Array, "2 inputs gates"]
    bias: Float[Array, "2 gates"]
    recurrent: Float[Array, "2 size gates"]


def _projected(x: BothWays, kernel: Array, bias: Array) -> BothWays:
    """Return the input's contribution to the gates, for all time steps at once."""
    time, _, rows, _ = x.shape
    flat = (large_matmul(x[:, way].reshape(time * rows, -1), kernel[way]) for way in range(2))
    return jnp.stack([way.reshape(time, rows, -1) for way in flat], axis=1) + bias[:, None]


class Gated(nnx.Module):
    """The base of LSTM-like cells. An instance holds the weights of one direction of a layer.

    A subclass gives one activation, `squash`, for all its gates, so that XLA can vectorise it. Its
    `update` says how the gates are used.
    """

    SCALES: ClassVar[tuple[float, ...]]
    """What each gate's input is multiplied by before `squash`."""
    BIASES: ClassVar[tuple[float, ...]]
    """A constant that is added to each gate's input before it is scaled."""
    squash: Callable[[OneStep], OneStep]
    """The activation, whose results lie in [-1, 1]."""
    slope: Callable[[OneStep], OneStep]
    """The derivative of `squash`, as a function of its result."""
    update: Callable[[OneStep, OneStep], tuple[OneStep, OneStep]]
    """A function from the gates and the old cell state to the output and the new cell state."""

    def __init__(self, inputs: int, size: int, rngs: nnx.Rngs) -> None:
        gates = len(self.SCALES) * size
        self.project = linear(inputs, gates, rngs=rngs)
        self.recurrent = nnx.Param(nnx.initializers.lecun_normal()(rngs.params(), (size, gates)))

    @classmethod
    def run(
        cls, pair: tuple[Any, Any], x: BothWays | Distinct, resets: Resets, filled: Filled
    ) -> BothWays:
        """Run a layer's forward and backward cells, `pair`, and return their hidden states."""
        arrays = ((cell.project.kernel, cell.project.bias, cell.recurrent) for cell in pair)
        weights = _Weights(*(jnp.stack([a[...], b[...]]) for a, b in zip(*arrays, strict=True)))
        if not isinstance(x, Distinct):
            # A custom gradient cannot take a length that is traced.
            layer = _trainable if filled.has_gradient else _hidden
            return layer(cls, filled, x, weights, resets)
        count, width = x.vectors.shape
        size = weights.recurrent.shape[1]
        is_narrow = max(width // 2, size) <= _NARROW
        if filled.unroll > 1 and is_narrow and count >= x.places.size:
            # On an accelerator, whose loops are unrolled, one product over the input and the state
            # spares writing all the projections to memory. A CPU is quicker with one large product.
            matrices = [
                matrix[...] for cell in pair for matrix in (cell.project.kernel, cell.recurrent)
            ]
            joined = jnp.concatenate(matrices).reshape(2, width + size, -1)
            places = _both_ways(x.places, x.places, filled)

            def products(places: Array, hidden: OneStep) -> OneStep:
                return _matmul_each_way(
                    jnp.concatenate([rows_at(x.vectors, places), hidden], -1), joined
                )

        else:  # The projection is a lookup, in a table with a row for each word and direction.
            table = matmul(x.vectors, jnp.hstack([*weights.kernel])).reshape(2 * count, -1)
            places = _both_ways(2 * x.places, 2 * x.places + 1, filled)

            def products(places: Array, hidden: OneStep) -> OneStep:
                return rows_at(table, places) + _matmul_each_way(hidden, weights.recurrent)

        bias = weights.bias[:, None]
        return _steps(cls, filled, lambda *now: products(*now) + bias, places, weights, resets)[0]


def _unit_interval(gate: OneStep) -> OneStep:
    """Map a gate from [-1, 1] to [0, 1]."""
    return 0.5 * gate + 0.5


class LSTM(Gated):
    """A standard LSTM cell, with a forget bias of 1.

    As sigmoid(x) is (1 + tanh(x / 2)) / 2, one tanh serves all four gates.
    """

    SCALES = (0.5, 0.5, 0.5, 1)
    BIASES = (0, 1, 0, 0)
    squash = staticmethod(jnp.tanh)
    slope = staticmethod(lambda gates: 1 - gates**2)

    @staticmethod
    def update(gates: OneStep, cell: OneStep) -> tuple[OneStep, OneStep]:
        input_gate, forget_gate, output_gate, value = jnp.split(gates, 4, axis=-1)
        cell = _unit_interval(forget_gate) * cell + _unit_interval(input_gate) * value
        return _unit_interval(output_gate) * jnp.tanh(cell), cell


class Clipped(Gated):
    """A cheaper LSTM cell, with coupled input and forget gates and with clipping in place of tanh.

    The coupling keeps the cell state in [-1, 1], so the output needs no activation.
    """

    SCALES = (1 / 3, 1 / 3, 2 / 3)
    BIASES = (0, 0, 0)
    squash = staticmethod(lambda inputs: lax.clamp(-1.0, inputs, 1.0))
    slope = staticmethod(lambda gates: jnp.abs(gates) < 1)

    @staticmethod
    def update(gates: OneStep, cell: OneStep) -> tuple[OneStep, OneStep]:
        forget_gate, output_gate, value = jnp.split(gates, 3, axis=-1)
        cell = value + _unit_interval(forget_gate) * (cell - value)
        return _unit_interval(output_gate) * cell, cell


def _matmul_each_way(x: OneStep, weights: Float[Array, "2 inputs outputs"]) -> OneStep:
    """Multiply each direction's vectors by that direction's matrix."""
    return einsum("dri,dio->dro", x, weights)


def _per_unit(of_gates: tuple[float, ...], size: int) -> Float[np.ndarray, " gates"]:
    """Repeat each gate's constant for all its `size` units."""
    return np.repeat(np.array(of_gates, np.float32), size)


def _steps(
    kind: type[Gated],
    filled: Filled,
    gate_inputs: Callable[[Array, OneStep], OneStep],
    inputs: Array,
    weights: _Weights,
    resets: Resets,
) -> tuple[BothWays, BothWays, BothWays]:
    """Run the recurrence. Return each step's hidden state, gates and previous cell state.

    `gate_inputs` takes one step of `inputs` and the previous hidden state.
    """
    size = weights.recurrent.shape[1]
    biases, scales = _per_unit(kind.BIASES, size), _per_unit(kind.SCALES, size)

    def step(
        carry: tuple[OneStep, OneStep], now: tuple[Array, Array]
    ) -> tuple[tuple[OneStep, OneStep], Any]:
        step_input, reset = now
        hidden, old_cell = (jnp.where(reset, 0, state) for state in carry)
        gates = kind.squash((gate_inputs(step_input, hidden) + biases) * scales)
        hidden, cell = kind.update(gates, old_cell)
        return (hidden, cell), (hidden, gates, old_cell)

    zeros = jnp.zeros((*resets.shape[1:3], size), jnp.float32)
    outputs: tuple[BothWays, BothWays, BothWays] = filled.scan(
        step, (zeros, zeros), (inputs, resets)
    )
    return outputs


def _hidden(
    kind: type[Gated], filled: Filled, x: BothWays, weights: _Weights, resets: Resets
) -> BothWays:
    """Return a layer's hidden states. `_trainable` is this with a custom gradient."""
    return _forward(kind, filled, x, weights, resets)[0]


def _forward(
    kind: type[Gated], filled: Filled, x: BothWays, weights: _Weights, resets: Resets
) -> tuple[BothWays, Any]:
    """Return a layer's hidden states, and what `_backward` needs."""

    def gate_inputs(now: OneStep, hidden: OneStep) -> OneStep:
        return now + _matmul_each_way(hidden, weights.recurrent)

    inputs, of_projection = jax.vjp(_projected, x, weights.kernel, weights.bias)
    hidden, gates, old_cells = _steps(kind, filled, gate_inputs, inputs, weights, resets)
    return hidden, (hidden, gates, old_cells, weights.recurrent, resets, of_projection)


def _backward(
    kind: type[Gated], filled: Filled, saved: Any, gradient: BothWays
) -> tuple[BothWays, _Weights, None]:
    """Backpropagate through time. `of_x` and the like are gradients with respect to `x`.

    Unlike autodiff, it keeps only three arrays from the scan, and gets the recurrent weights'
    gradient from one large product for each direction.
    """
    hidden, gates, old_cells, recurrent, resets, of_projection = saved
    transposed = recurrent.swapaxes(1, 2)
    scales = _per_unit(kind.SCALES, recurrent.shape[1])

    def step(carry: tuple[OneStep, OneStep], now: tuple[Array, ...]) -> tuple[Any, Array]:
        of_output, gates, old_cell, reset = now
        _, backward = jax.vjp(kind.update, gates, old_cell)
        of_gates, of_cell = backward((carry[0] + of_output, carry[1]))
        of_input = of_gates * kind.slope(gates) * scales
        of_hidden = _matmul_each_way(of_input, transposed)
        return (jnp.where(reset, 0, of_hidden), jnp.where(reset, 0, of_cell)), of_input

    zeros = jnp.zeros_like(hidden[0])
    steps = (gradient, gates, old_cells, resets)
    of_inputs = lax.scan(step, (zeros, zeros), steps, reverse=True, unroll=filled.unroll)[1]
    previous = jnp.where(resets, 0, jnp.roll(hidden, 1, axis=0))
    of_recurrent = [einsum("trh,trg->hg", previous[:, way], of_inputs[:, way]) for way in range(2)]
    of_x, of_kernel, of_bias = of_projection(of_inputs)
    return of_x, _Weights(of_kernel, of_bias, jnp.stack(of_recurrent)), None


_trainable = jax.custom_vjp(_hidden, nondiff_argnums=(0, 1))
_trainable.defvjp(_forward, _backward)


class SRU(nnx.Module):
    """One direction of a simple recurrent unit (Lei et al. 2018), which has no recurrent product."""

    def __init__(self, inputs: int, size: int, rngs: nnx.Rngs) -> None:
        self.project = linear(inputs, 4 * size, rngs=rngs)
        self.peephole = nnx.Param(jnp.zeros(size))

    @staticmethod
    def run(
        pair: tuple[Any, Any], x: BothWays | Distinct, resets: Resets, filled: Filled
    ) -> BothWays:
        """Run a layer's forward and backward cells, `pair`, and return their outputs."""
        if isinstance(x, Distinct):
            forward, backward = (x._replace(vectors=cell.project(x.vectors)) for cell in pair)
            inputs = _both_ways(by_slot(forward), by_slot(backward), filled)
        else:
            inputs = jnp.stack([cell.project(x[:, way]) for way, cell in enumerate(pair)], axis=1)
        forget, value, output_gate, skip = jnp.split(inputs, 4, axis=-1)
        peephole = jnp.stack([cell.peephole[...] for cell in pair])[:, None]

        def step(cell: OneStep, now: tuple[Array, Array, Array]) -> tuple[OneStep, OneStep]:
            forget, value, reset = now
            cell = jnp.where(reset, 0, cell)
            cell = value + jax.nn.sigmoid(forget + peephole * cell) * (cell - value)
            return cell, cell

        cells = filled.scan(step, jnp.zeros_like(value[0]), (forget, value, resets))
        return skip + jax.nn.sigmoid(output_gate) * (cells - skip)


class Bidirectional(nnx.Module):
    """A stack of recurrent layers for each direction, whose top outputs are concatenated."""

    def __init__(
        self, cell: type[Gated | SRU], inputs: int, size: int, depth: int, rngs: nnx.Rngs
    ) -> None:
        widths = [inputs] + [size] * (depth - 1)
        self.forward = nnx.List([cell(width, size, rngs) for width in widths])
        self.backward = nnx.List([cell(width, size, rngs) for width in widths])

    def __call__(
        self, x: WordVectors | Distinct, begins: Boundaries, filled: Filled = WHOLE
    ) -> WordVectors:
        resets = _both_ways(begins, sentence_ends(begins), filled)[..., None]
        if not filled.has_gradient:  # A lookup spares a reversed copy.
            x = as_distinct(x)
        both: Any = x if isinstance(x, Distinct) else _both_ways(x, x, filled)
        for pair in zip(self.forward, self.backward, strict=True):
            both = pair[0].run(pair, both, resets, filled)
        return jnp.concatenate([both[:, 0], filled.reversed(both[:, 1])], axis=-1)
