"""Derivations of gold trees: the moves that a system's oracle takes, and the other legal moves."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Bool, Int

from swiftjax.support.compile_cache import cached_jit
from swiftjax.systems.base import Move, State, System

_BATCH_WORDS = 8192
"""The size of a batch of trees, in words with padding."""
_MOVES_AT_ONCE = 2**20
"""About the most moves, legal or not, that one call to the device returns."""


@dataclass(frozen=True)
class Derivation:
    """The oracle's path to one gold tree: the legal moves of each state, one state after another."""

    moves: Move
    step: Int[np.ndarray, " moves"]
    """The state that each move belongs to, counted from 0."""
    taken: Bool[np.ndarray, " moves"]
    """Whether the oracle chose the move."""
    context: Int[np.ndarray, "moves context"]
    """The context words of the move's state."""

    def names(self, system: System[Any], labels: Sequence[str]) -> Iterator[str]:
        """Yield the name of each move taken, such as `RARC[2](obj)`, given each word's label."""
        moves = rows_of(self.moves, self.taken)
        for kind, k, head, word in zip(
            moves.kind, moves.k, moves.head, moves.dependent, strict=True
        ):
            yield spell(system, kind, k, head, word) + (f"({labels[word - 1]})" if word > 0 else "")


def spell(system: System[Any], kind: int, k: int, head: int, dependent: int) -> str:
    """Return a move's name without its label, such as `SHIFT` or `RARC[2]`.

    Where an arc can be built anywhere, the name shows its head and dependent: `LARC[3,2]`.
    """
    if system.scores_neighbours and dependent > 0:
        return f"{system.kind_names[kind]}[{head},{dependent}]"
    return system.kind_names[kind] + (f"[{k}]" if k else "")


def derive(system: System[Any], trees: Sequence[Sequence[int]]) -> list[Derivation | None]:
    """Return each tree's derivation, or None where the system cannot build it.

    A tree is a list of heads, one for each word.
    """
    return _by_length(partial(_derive_batch, system), trees)


def derivable(system: System[Any], trees: Sequence[Sequence[int]]) -> list[bool]:
    """Tell which trees the system can build, without keeping their moves."""
    return _by_length(lambda gold, lengths: _derives(system, gold, lengths).tolist(), trees)


def _by_length(
    function: Callable[
        [Int[np.ndarray, "batch capacity"], Int[np.ndarray, " batch"]], Iterable[Any]
    ],
    trees: Sequence[Sequence[int]],
) -> list[Any]:
    """Call a function on padded batches of heads and lengths, and return its result for each tree."""
    results: list[Any] = [None] * len(trees)
    by_length = sorted(range(len(trees)), key=lambda number: len(trees[number]))
    for capacity, group in groupby(by_length, key=lambda number: capacity_for(len(trees[number]))):
        numbers = list(group)
        size = max(1, _BATCH_WORDS // capacity)
        for start in range(0, len(numbers), size):
            batch = numbers[start : start + size]
            gold, lengths = np.zeros((size, capacity), np.int32), np.zeros(size, np.int32)
            for row, number in enumerate(batch):
                heads = trees[number]
                gold[row, : len(heads)] = heads
                lengths[row] = len(heads)
            for number, result in zip(batch, function(gold, lengths), strict=False):
                results[number] = result
    return results


def capacity_for(length: int) -> int:
    """Return the first of 32, 256, 2,048 and so on that holds `length` words.

    The steps are coarse because each capacity is compiled separately.
    """
    capacity = 32
    while capacity < length:
        capacity *= 8
    return capacity


def _derive_batch(
    system: System[Any], gold: Int[np.ndarray, "batch capacity"], lengths: Int[np.ndarray, " batch"]
) -> Iterator[Derivation | None]:
    """Yield the derivation of each tree of a padded batch, or None where there is none."""
    capacity = gold.shape[1]
    states = _start(system, lengths, capacity)
    limit = system.step_limit(capacity)
    # Take `count` steps at a time, and keep only their legal moves. Keeping every move of every
    # step would take memory quadratic in the length.
    records = []
    fitting = max(1, _MOVES_AT_ONCE // (len(gold) * system.move_count(capacity)))
    count = min(limit, fitting, 3 * capacity)  # Few parses come near a limit that is quadratic.
    for first in range(0, limit, count):
        states, seen = _follow_oracle(system, states, gold, count)
        moves, taken, context = jax.device_get(seen)
        legal = np.nonzero(moves.legal)
        steps, rows, _ = legal
        records.append(
            (rows, rows_of(moves, legal), first + steps, taken[legal], context[steps, rows])
        )
        if not taken[-1].any():
            break

    rows, *fields = jax.tree.map(lambda *arrays: np.concatenate(arrays), *records)
    order = np.argsort(rows, kind="stable")
    bounds = np.searchsorted(rows[order], np.arange(len(gold) + 1))
    fields = rows_of(fields, order)
    heads = np.asarray(states.heads)
    for row, length in enumerate(lengths):
        is_built = np.array_equal(heads[row, 1 : length + 1], gold[row, :length])
        own = slice(bounds[row], bounds[row + 1])
        yield Derivation(*rows_of(fields, own)) if is_built else None


def rows_of(arrays: Any, index: Any) -> Any:
    """Apply one index to every array of a pytree."""
    return jax.tree.map(lambda array: array[index], arrays)


@partial(jax.jit, static_argnums=(0, 2))
def _start(system: System[Any], lengths: Int[Array, " batch"], capacity: int) -> State:
    """Return the first state of each sentence."""
    return jax.vmap(lambda length: system.init(length, capacity))(lengths)


@partial(cached_jit, static_argnums=(0, 3))
def _follow_oracle(
    system: System[Any], states: State, gold: Int[Array, "batch capacity"], steps: int
) -> tuple[State, tuple[Move, Bool[Array, "steps batch moves"], Int[Array, "steps batch context"]]]:
    """Take `steps` oracle moves in each state of a batch.

    Return the new states and, for each step, all moves, a mask of the one taken, and the context.
    """

    def follow(state: State, tree: Any) -> Any:
        moves = system.moves(state)
        index = system.preferred(state, moves, tree)
        return system.step(state, index), (moves, moves.index == index, system.context(state))

    trees = jax.vmap(system.prepared)(states, gold)
    return jax.lax.scan(lambda now, _: jax.vmap(follow)(now, trees), states, length=steps)


@partial(cached_jit, static_argnums=(0,))
def _derives(
    system: System[Any], gold: Int[Array, "batch capacity"], lengths: Int[Array, " batch"]
) -> Bool[Array, " batch"]:
    return jax.vmap(system.derives)(lengths, gold)
