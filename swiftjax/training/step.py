"""One data-parallel step of training, as a pure function."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import lax
from jax.sharding import Mesh, PartitionSpec
from jaxtyping import Array, Float, Int

from swiftjax.engine.tuning import training_options
from swiftjax.model.matmul import precision
from swiftjax.model.network import Graph
from swiftjax.support.compile_cache import cached_jit
from swiftjax.training.losses.objective import Objective, batch_loss
from swiftjax.training.numbers import Numbers
from swiftjax.training.optimizer import make_optimizer
from swiftjax.training.row_updates import RowUpdates

AXIS = "rows"
"""The name of the device axis, over which a batch's rows are split."""
_KEPT_STEPS = 16
_NO_TABLE = np.zeros((), np.float32)
"""What Adam sees in place of a table that is updated row by row."""


class Progress(NamedTuple):
    """The state of training, which each step replaces and a checkpoint saves."""

    step: Int[Array, ""]
    weights: Any
    average: Any
    """The moving average of the weights, or None."""
    optimizer: Any


@dataclass(frozen=True)
class TrainingStep:
    """One step of training, as a function of one device's shard.

    Its fields are all that its program depends on, so equal steps share one. Every device holds all
    the weights.
    """

    graph: Graph
    objective: Objective
    row_updates: RowUpdates | None
    bfloat16: bool
    mesh: Mesh

    def start(self, weights: Any, numbers: Numbers) -> Progress:
        """Return the state before the first step."""

        def optimizer_state(weights: Any) -> Any:
            init = make_optimizer(numbers).init
            if not self.row_updates:
                return init(weights)
            return init(with_table(weights, _NO_TABLE)), self.row_updates.start()

        shapes = jax.eval_shape(optimizer_state, weights)
        zeros = jax.tree.map(lambda array: np.zeros(array.shape, array.dtype), shapes)
        average = None if numbers.average_decay is None else weights
        return Progress(np.int32(0), weights, average, zeros)  # type: ignore[arg-type]

    def __call__(
        self,
        old: Progress,
        frozen: Any,
        numbers: Numbers,
        batch: Any,
        rows: Int[Array, " room"],
        divisor: Float[Array, ""],
    ) -> tuple[Progress, Float[Array, ""]]:
        """Return the state after a batch, and the batch's summed loss."""
        shard = jax.tree.map(lambda array: array[0], batch)

        def mean_loss(weights: Any) -> Float[Array, ""]:
            network = self.graph.with_state(weights, frozen)
            return batch_loss(self.objective, network, shard, numbers, old.step) / divisor

        used = old.weights
        if self.row_updates:
            table = self.row_updates.current(
                table_of(used), old.optimizer[1], rows, old.step, numbers
            )
            used = with_table(used, table)
        # Around the gradient and not just the loss, since backward rules are traced after it.
        with precision(self.bfloat16):
            loss, gradients = jax.value_and_grad(mean_loss)(used)
        if self.mesh.size > 1:  # XLA would copy every gradient even to sum over one device.
            loss, gradients = lax.psum((loss, gradients), AXIS)
        weights, optimizer = self._updated(old, numbers, used, gradients, rows)
        average = None
        if old.average is not None:
            # Early on the average follows faster, or it would still hold the random start.
            rate = jnp.maximum(1 - numbers.average_decay, 9 / (10 + old.step))
            average = optax.incremental_update(weights, old.average, rate)
        return Progress(old.step + 1, weights, average, optimizer), loss * divisor

    def _updated(
        self, old: Progress, numbers: Numbers, used: Any, gradients: Any, rows: Array
    ) -> tuple[Any, Any]:
        """Return the new weights and the optimizer's new state."""
        optimizer = make_optimizer(numbers)
        if not self.row_updates:
            updates, state = optimizer.update(gradients, old.optimizer, used)
            return optax.apply_updates(used, updates), state
        if numbers.clip_norm is not None:  # The norm is that of the rows and the rest together.
            gradients, _ = optax.clip_by_global_norm(numbers.clip_norm).update(gradients, ())
        state, row_state = old.optimizer
        table, row_state = self.row_updates.updated(
            table_of(old.weights),
            row_state,
            rows,
            old.step,
            numbers,
            table_of(used),
            table_of(gradients),
        )
        rest = with_table(used, _NO_TABLE)
        gradients = with_table(gradients, _NO_TABLE)
        updates, state = optimizer.update(gradients, state, rest)
        return with_table(optax.apply_updates(rest, updates), table), (state, row_state)


@lru_cache(_KEPT_STEPS)
def compiled(step: TrainingStep, structure: Any, is_large: bool, is_rare: bool) -> cached_jit:
    """Return a step as a jitted function over all its devices.

    It takes and returns a `Progress` of this `structure` as a list of its arrays, since a tree of NNX
    variables is slow to take apart and put together. A step that `is_rare` is compiled in haste.
    """

    def flat_step(arrays: list[Array], *others: Any) -> tuple[list[Array], Float[Array, ""]]:
        progress, loss = step(structure.unflatten(arrays), *others)
        return jax.tree.leaves(progress), loss

    whole, split = PartitionSpec(), PartitionSpec(AXIS)
    sharded = jax.shard_map(
        flat_step,
        mesh=step.mesh,
        in_specs=(whole, whole, whole, split, whole, whole),
        out_specs=whole,
        check_vma=False,
    )
    devices = list(step.mesh.devices)
    options = {} if is_large else training_options(devices[0].platform, is_quick=is_rare)
    return cached_jit(sharded, devices, donate_argnums=0, compiler_options=options)


def table_of(weights: Any) -> Any:
    """Return the embedding table among a network's weights."""
    return weights["embedding"]["table"].get_value()


def with_table(weights: Any, table: Any) -> Any:
    """Return a network's weights with another embedding table."""
    weights = jax.tree.map(lambda leaf: leaf, weights)
    weights["embedding"]["table"].set_value(table)
    return weights
