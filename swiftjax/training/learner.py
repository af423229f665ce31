"""The weights under training, on their devices, and the batches that go to them."""

import math
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import Array, Float

from swiftjax.engine.tuning import ACCELERATOR_UNROLL, is_large
from swiftjax.model.embedding import Embedding
from swiftjax.model.network import Graph, build_network, weights_of
from swiftjax.storage.models import Model
from swiftjax.support.allocator import release_freed_memory
from swiftjax.support.compile_cache import cached_jit
from swiftjax.support.waiting import waiting
from swiftjax.training.data.batches import Batches, Layout
from swiftjax.training.losses.objective import Objective
from swiftjax.training.numbers import Numbers
from swiftjax.training.row_updates import RowUpdates
from swiftjax.training.step import AXIS, Progress, TrainingStep, compiled, table_of, with_table


class Learner:
    """Holds the weights and the optimizer's state on the devices, and runs training steps.

    Each device takes some rows of each batch.
    """

    _arrays: list[Array]
    """The arrays of the `Progress`, which has the `_structure`."""
    _structure: Any

    def __init__(self, model: Model, batches: Batches, devices: Sequence[Any]) -> None:
        config = model.config
        network = build_network(config, model.vocabulary, model.weights)
        self._config = config
        self._batches = batches
        mine = np.flatnonzero([device.process_index == jax.process_index() for device in devices])
        self._shards = range(mine[0], mine[-1] + 1)

        weights, frozen = nnx.state(network, nnx.Param), nnx.state(network, nnx.Not(nnx.Param))
        if config.adapter_rank and config.bfloat16:  # Or every step would round them again.
            frozen = jax.tree.map_with_path(_rounded_if_kernel, frozen)
        self._row_updates = None
        # An average would touch every row anyway.
        is_sparse = config.sparse_updates and not config.average_decay
        if is_sparse and isinstance(network.embedding, Embedding):
            self._row_updates = RowUpdates.of(network.embedding)
        unroll = 1 if devices[0].platform == "cpu" else ACCELERATOR_UNROLL
        has_free_words = batches.examples.has_free_words
        objective = Objective(config.objective, config.own_beam, has_free_words, unroll)
        mesh = Mesh(np.array(devices), (AXIS,))
        self.step = TrainingStep(
            Graph(nnx.graphdef(network)), objective, self._row_updates, config.bfloat16, mesh
        )
        self._compiled_shapes = set[Any]()
        numbers = Numbers.of(config, batches.steps)
        self.restore(self.step.start(weights, numbers))
        self._frozen, self._numbers = self._replicate((frozen, numbers))
        self._compiled_steps = {
            is_rare: compiled(self.step, self._structure, is_large(model), is_rare)
            for is_rare in (False, True)
        }

    def learn(self, layout: Layout) -> Float[Array, ""]:
        """Start one step, and return the batch's summed loss."""
        batch, rows, divisor = self._inputs(layout)
        shapes = layout.shape, 0 if rows is None else len(rows)
        is_new = shapes not in self._compiled_shapes
        if is_new:
            self._compiled_shapes.add(shapes)
            release_freed_memory()  # Compiling is when a small model needs the most.
        with waiting("Compiling the training step") if is_new else nullcontext():
            self._arrays, loss = self._compiled_step(layout)(
                self._arrays, self._frozen, self._numbers, batch, rows, divisor
            )
        return loss

    def compiling_jobs(self, plan: Sequence[Layout]) -> list[Callable[[], object]]:
        """Return a job for each shape in a plan, which compiles its step. They can run side by side."""
        by_shape = {layout.shape: layout for layout in plan}
        state = self._arrays, self._frozen, self._numbers
        return [
            partial(self._compiled_step(layout).compile_for, *state, *self._inputs(layout))
            for _, layout in sorted(by_shape.items())
        ]

    def _compiled_step(self, layout: Layout) -> cached_jit:
        return self._compiled_steps[self._batches.is_rare(layout.shape)]

    @property
    def _progress(self) -> Progress:
        progress: Progress = self._structure.unflatten(self._arrays)
        return progress

    def arguments(self, layout: Layout) -> tuple[Any, ...]:
        """Return the arguments of `step` for a batch."""
        return self._progress, self._frozen, self._numbers, *self._inputs(layout)

    def _inputs(self, layout: Layout) -> tuple[Any, np.ndarray | None, np.float32]:
        """Return this process's shards of a batch, the embedding rows, and the divisor of the loss.

        The rows are those that any shard uses, or None without sparse updates.
        """
        shards = self._batches.build(layout, self._shards)
        rows = None
        if self._row_updates:
            features = self._batches.examples.features.read(layout.sentences)
            rows = self._row_updates.used(features, math.prod(layout.shape))
            shards = shards._replace(features=self._row_updates.renumbered(shards.features, rows))
        # A batch of words holds a varying number of sentences, and each should count the same.
        by_words = self._config.batch_unit == "words"
        divisor = np.float32(self._config.batch_size if by_words else len(layout.sentences))
        # A lone process leaves the placing to the call, which does it faster.
        return self._placed(shards, AXIS) if jax.process_count() > 1 else shards, rows, divisor

    def weights(self) -> dict[str, np.ndarray]:
        """Return a copy of the weights as they would be saved now."""
        now = self._progress
        weights = now.average if self._config.average_decay else now.weights
        if self._row_updates:
            # Each row catches up on the weight decay that it has missed since its last use.
            decayed = np.asarray(self._numbers.decayed)
            last_used = np.asarray(now.optimizer[1].steps)
            left = np.exp(decayed[np.asarray(now.step)] - decayed[last_used])
            weights = with_table(weights, np.asarray(table_of(weights)) * left[:, None])
        network = self.step.graph.with_state(weights, self._frozen)
        return weights_of(network, nnx.Param if self._config.adapter_rank else nnx.Variable)

    def snapshot(self) -> Progress:
        """Return a copy, on the host, of all that a checkpoint saves."""
        return jax.tree.map(np.array, self._progress)

    def restore(self, progress: Progress) -> None:
        """Go on from a `snapshot`."""
        self._arrays, self._structure = jax.tree.flatten(self._replicate(progress))

    def _replicate(self, tree: Any) -> Any:
        return self._placed(jax.tree.map(np.array, tree))

    def _placed(self, tree: Any, *split_over: str) -> Any:
        """Put arrays on the devices: whole on each, or split along their first axis."""
        sharding = NamedSharding(self.step.mesh, PartitionSpec(*split_over))
        return jax.make_array_from_process_local_data(sharding, tree)


def _rounded_if_kernel(path: tuple[Any, ...], array: np.ndarray) -> np.ndarray:
    return array.astype(jnp.bfloat16) if "kernel" in jax.tree_util.keystr(path) else array
