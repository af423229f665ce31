"""Follow a system's oracle through gold trees, and record every choice on the way."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int

from swiftjax.systems.base import KIND_NAMES, Move, State, System

_BATCH_WORDS = 8192


@dataclass(frozen=True)
class Derivation:
    """The legal moves of each state on the oracle's path, one state after another."""

    moves: Move
    step: Int[np.ndarray, " moves"]
    """The state that each move belongs to, counted from 0."""
    correct: Bool[np.ndarray, " moves"]
    context: Int[np.ndarray, "moves context"]

    def names(self, labels: Sequence[str]) -> Iterator[str]:
        """Spell the moves taken, such as `RARC[2](obj)`, given each word's label."""
        correct = np.flatnonzero(self.correct)
        taken = correct[np.unique(self.step[correct], return_index=True)[1]]
        moves = self.moves
        for kind, k, word in zip(
            moves.kind[taken], moves.k[taken], moves.dependent[taken], strict=True
        ):
            number = f"[{k}]" if k else ""
            label = f"({labels[word - 1]})" if word > 0 else ""
            yield KIND_NAMES[kind] + number + label


def derive(system: System[Any], trees: Sequence[Sequence[int]]) -> list[Derivation | None]:
    """Return each tree's derivation, or None where the system cannot build it."""
    derivations: list[Derivation | None] = [None] * len(trees)
    by_length = sorted(range(len(trees)), key=lambda number: len(trees[number]))
    for capacity, group in groupby(by_length, key=lambda number: _capacity(len(trees[number]))):
        numbers, size = list(group), max(1, _BATCH_WORDS // capacity)
        for start in range(0, len(numbers), size):
            batch = numbers[start : start + size]
            found = _derive_batch(system, [trees[number] for number in batch], size, capacity)
            for number, derivation in zip(batch, found, strict=True):
                derivations[number] = derivation
    return derivations


def _capacity(length: int) -> int:
    """Round up coarsely, since each capacity costs a compile."""
    capacity = 32
    while capacity < length:
        capacity *= 8
    return capacity


def _derive_batch(
    system: System[Any], trees: Sequence[Sequence[int]], size: int, capacity: int
) -> Iterator[Derivation | None]:
    gold, lengths = np.zeros((size, capacity), np.int32), np.zeros(size, np.int32)
    for row, tree in enumerate(trees):
        gold[row, : len(tree)], lengths[row] = tree, len(tree)

    # The loop is on the host so that only the legal moves are kept: all would be quadratic.
    states, records = _start(system, lengths, capacity), []
    for step in range(system.step_limit(capacity)):
        states, seen = _follow_oracle(system, states, gold)
        moves, correct, context = jax.device_get(seen)
        legal = np.nonzero(moves.legal)
        steps = np.full(len(legal[0]), step)
        records.append((legal[0], _take(moves, legal), steps, correct[legal], context[legal[0]]))
        if not correct.any():
            break

    rows, *fields = jax.tree.map(lambda *parts: np.concatenate(parts), *records)
    order = np.argsort(rows, kind="stable")
    bounds = np.searchsorted(rows[order], np.arange(len(trees) + 1))
    fields, heads = _take(fields, order), np.asarray(states.heads)
    for row, tree in enumerate(trees):
        is_built = np.array_equal(heads[row, 1 : len(tree) + 1], tree)
        yield Derivation(*_take(fields, slice(bounds[row], bounds[row + 1]))) if is_built else None


def _take(arrays: Any, index: Any) -> Any:
    return jax.tree.map(lambda array: array[index], arrays)


@partial(jax.jit, static_argnums=(0, 2))
def _start(system: System[Any], lengths: Int[Array, " batch"], capacity: int) -> State:
    return jax.vmap(lambda length: system.init(length, capacity))(lengths)


@partial(jax.jit, static_argnums=0)
def _follow_oracle(
    system: System[Any], states: State, gold: Int[Array, "batch capacity"]
) -> tuple[State, tuple[Move, Bool[Array, "batch moves"], Int[Array, "batch context"]]]:
    def follow(state: State, heads: Int[Array, " capacity"]) -> Any:
        correct = system.oracle(state, heads)
        index = jnp.where(correct.any(), correct.argmax(), -1)
        return system.step(state, index), (system.moves(state), correct, system.context(state))

    return jax.vmap(follow)(states, gold)
