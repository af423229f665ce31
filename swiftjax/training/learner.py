"""The weights under training, and the compiled data-parallel step that improves them."""

import math
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from jax import lax
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import Array, Float, Int

from swiftjax.model.embedding import Embedding
from swiftjax.model.matmul import precision
from swiftjax.model.network import build_network, weights_of
from swiftjax.storage.models import Model
from swiftjax.support.allocator import release_freed_memory
from swiftjax.support.compile_cache import cached_jit
from swiftjax.support.waiting import waiting
from swiftjax.training.data.batches import Batches, Layout
from swiftjax.training.losses.objective import batch_loss
from swiftjax.training.optimizer import make_optimizer
from swiftjax.training.row_updates import RowUpdates

_AXIS = "rows"
_NO_TABLE = np.zeros((), np.float32)
"""What Adam sees in place of a table that is updated row by row."""


class Progress(NamedTuple):
    """All that changes in a step."""

    step: Int[Array, ""]
    weights: Any
    average: Any
    """The moving average of the weights, or None."""
    optimizer: Any


class Learner:
    """Every device holds all the weights and takes some rows of each batch."""

    def __init__(self, model: Model, batches: Batches, devices: Sequence[Any]) -> None:
        config = model.config
        network = build_network(config, model.vocabulary, model.weights)
        self._config, self._batches = config, batches
        self._mesh = Mesh(np.array(devices), (_AXIS,))
        mine = np.flatnonzero([device.process_index == jax.process_index() for device in devices])
        self._shards = range(mine[0], mine[-1] + 1)
        self._graph = nnx.graphdef(network)
        weights, frozen = nnx.state(network, nnx.Param), nnx.state(network, nnx.Not(nnx.Param))
        if config.adapter_rank and config.bfloat16:  # Or every step would round them again.
            frozen = jax.tree.map_with_path(_rounded_if_kernel, frozen)
        self._optimizer, self._row_updates = make_optimizer(config, batches.steps), None
        # An average would touch every row anyway.
        is_sparse = config.sparse_updates and not config.average_decay
        if is_sparse and isinstance(network.embedding, Embedding):
            self._row_updates = RowUpdates(config, network.embedding, batches.steps)
        average = weights if config.average_decay else None
        self._progress: Progress = self._replicate(
            Progress(jnp.asarray(0), weights, average, cached_jit(self._new_optimizer)(weights))
        )
        self._frozen = self._replicate(frozen)
        whole, split = PartitionSpec(), PartitionSpec(_AXIS)
        step = jax.shard_map(
            self._step,
            mesh=self._mesh,
            in_specs=(whole, whole, split, whole, whole, whole),
            out_specs=whole,
            check_vma=False,
        )
        self._compiled_step = cached_jit(step, devices, donate_argnums=0)
        self._compiled_shapes: set[Any] = set()

    def learn(self, layout: Layout) -> Float[Array, ""]:
        """Start one step, and return the batch's summed loss."""
        shards, rows = self._host_batch(layout)
        batch = self._placed(shards, _AXIS)
        # A batch of words holds a varying number of sentences, and each should count the same.
        by_words = self._config.batch_unit == "words"
        divisor = np.float32(self._config.batch_size if by_words else len(layout.sentences))
        shapes = layout.shape, 0 if rows is None else len(rows)
        if is_new := shapes not in self._compiled_shapes:
            self._compiled_shapes.add(shapes)
            release_freed_memory()  # Compiling is when a small model needs the most.
        # As an argument, the seed lets runs share a compiled step.
        arguments = self._frozen, batch, rows, divisor, np.int32(self._config.seed)
        with waiting("Compiling the training step") if is_new else nullcontext():
            self._progress, loss = self._compiled_step(self._progress, *arguments)
        return loss

    def weights(self) -> dict[str, np.ndarray]:
        """Return a copy of the weights as they would be saved now."""
        weights = self._progress.average if self._config.average_decay else self._progress.weights
        if self._row_updates:
            table, state, step = jax.tree.map(
                np.asarray, (_table(weights), self._progress.optimizer[1], self._progress.step)
            )
            table = jax.jit(self._row_updates.current)(table, state, np.arange(len(table)), step)
            weights = _with_table(weights, table)
        network = nnx.merge(self._graph, weights, self._frozen)
        return weights_of(network, nnx.Param if self._config.adapter_rank else nnx.Variable)

    def snapshot(self) -> Progress:
        return jax.tree.map(np.array, self._progress)

    def restore(self, progress: Progress) -> None:
        self._progress = self._replicate(progress)

    def _new_optimizer(self, weights: Any) -> Any:
        if not self._row_updates:
            return self._optimizer.init(weights)
        return self._optimizer.init(_with_table(weights, _NO_TABLE)), self._row_updates.start()

    def _host_batch(self, layout: Layout) -> tuple[Any, Int[np.ndarray, " room"] | None]:
        """Return this process's shards and, for sparse updates, the embedding rows of all."""
        shards = self._batches.build(layout, self._shards)
        if not self._row_updates:
            return shards, None
        features = self._batches.examples.features.read(layout.sentences)
        rows = self._row_updates.used(features, math.prod(layout.shape))
        return shards._replace(features=self._row_updates.renumbered(shards.features, rows)), rows

    def _replicate(self, tree: Any) -> Any:
        return self._placed(jax.tree.map(np.array, tree))

    def _placed(self, tree: Any, *split_over: str) -> Any:
        sharding = NamedSharding(self._mesh, PartitionSpec(*split_over))
        return jax.make_array_from_process_local_data(sharding, tree)

    def _step(
        self,
        old: Progress,
        frozen: Any,
        batch: Any,
        rows: Int[Array, " room"],
        divisor: Float[Array, ""],
        seed: Int[Array, ""],
    ) -> tuple[Progress, Float[Array, ""]]:
        shard = jax.tree.map(lambda array: array[0], batch)
        key = jax.random.fold_in(jax.random.key(seed), old.step)
        # In the first epoch the model's mistakes are too wild to learn from.
        explore_rate = self._config.explore_rate * (old.step >= self._batches.steps[0])

        def mean_loss(weights: Any) -> Float[Array, ""]:
            network = nnx.merge(self._graph, weights, frozen)
            return batch_loss(self._config, network, shard, key, explore_rate) / divisor

        used = old.weights
        if self._row_updates:
            table = self._row_updates.current(_table(used), old.optimizer[1], rows, old.step)
            used = _with_table(used, table)
        # Around the gradient and not just the loss, since backward rules are traced after it.
        with precision(self._config.bfloat16):
            loss, gradients = jax.value_and_grad(mean_loss)(used)
        if self._mesh.size > 1:  # XLA would copy every gradient even to sum over one device.
            loss, gradients = lax.psum((loss, gradients), _AXIS)
        weights, optimizer = self._updated(old, used, gradients, rows)
        average = None
        if old.average is not None:
            # Early on the average follows faster, or it would still hold the random start.
            rate = jnp.maximum(1 - self._config.average_decay, 9 / (10 + old.step))
            average = optax.incremental_update(weights, old.average, rate)
        return Progress(old.step + 1, weights, average, optimizer), loss * divisor

    def _updated(self, old: Progress, used: Any, gradients: Any, rows: Array) -> tuple[Any, Any]:
        """Return the new weights and the optimizer's new state."""
        if not self._row_updates:
            updates, state = self._optimizer.update(gradients, old.optimizer, used)
            return optax.apply_updates(used, updates), state
        if self._config.clip_norm:  # The norm is that of the rows and the rest together.
            gradients, _ = optax.clip_by_global_norm(self._config.clip_norm).update(gradients, ())
        state, row_state = old.optimizer
        table, row_state = self._row_updates.updated(
            _table(old.weights), row_state, rows, old.step, _table(used), _table(gradients)
        )
        rest, gradients = (_with_table(arrays, _NO_TABLE) for arrays in (used, gradients))
        updates, state = self._optimizer.update(gradients, state, rest)
        return _with_table(optax.apply_updates(rest, updates), table), (state, row_state)


def _table(weights: Any) -> Any:
    return weights["embedding"]["table"].get_value()


def _with_table(weights: Any, table: Any) -> Any:
    weights = jax.tree.map(lambda leaf: leaf, weights)
    weights["embedding"]["table"].set_value(table)
    return weights


def _rounded_if_kernel(path: tuple[Any, ...], array: np.ndarray) -> np.ndarray:
    return array.astype(jnp.bfloat16) if "kernel" in jax.tree_util.keystr(path) else array
