"""Every state that a system can reach on a short sentence, for checks by brute force."""

from functools import cache
from typing import NamedTuple

import jax
import numpy as np

from swiftjax import systems

BATCH = 512
CAPACITY = 6


def system_of(name):
    """Read a name such as `easy-first K3 D2`."""
    name, *sizes = name.split()
    keys = {"K": "capacity", "D": "distance"}
    return systems.get(name, **{keys[size[0]]: int(size[1:]) for size in sizes})


@cache
def compiled(name, capacity):
    system = system_of(name)

    def look(state):
        return system.moves(state), system.is_final(state), system.move_bound(state)

    return [
        jax.jit(jax.vmap(f))
        for f in (lambda length: system.init(length, capacity), look, system.step)
    ]


def in_batches(function, *arguments):
    """Call a compiled function on any number of rows, in one shape."""
    count = len(jax.tree.leaves(arguments)[0])
    pieces = [np.arange(start, start + BATCH) % count for start in range(0, count, BATCH)]
    results = [function(*take(arguments, rows)) for rows in pieces]
    return jax.tree.map(lambda *parts: np.concatenate(parts)[:count], *results)


def take(tree, rows):
    return jax.tree.map(lambda array: array[rows], tree)


class Space(NamedTuple):
    states: object
    successors: np.ndarray  # By state and move: a later state's number, or -1 if it is illegal.
    is_final: np.ndarray
    bounds: np.ndarray
    heads: np.ndarray

    @property
    def trees(self):
        return set(map(tuple, self.heads[self.is_final].tolist()))

    def best_ahead(self, values):
        """Given a row of values for each state, return the greatest over the final states ahead."""
        best = values.copy()
        for state in np.flatnonzero(~self.is_final)[::-1]:
            after = self.successors[state]
            best[state] = best[after[after >= 0]].max(0)
        return best


@cache
def space(name, length):
    """Search a step at a time, within the step limit, and merge the equal states of each step."""
    init, look, step = compiled(name, CAPACITY)
    states, levels, count = in_batches(init, np.array([length])), [], 0
    for _ in range(system_of(name).step_limit(length) + 1):
        moves, is_final, bounds = in_batches(look, states)
        successors, count = np.full(moves.legal.shape, -1), count + len(is_final)
        levels.append((states, successors, is_final, bounds, states.heads[:, 1 : length + 1]))
        rows, indices = np.nonzero(moves.legal)
        if not len(rows):
            return Space(*jax.tree.map(lambda *parts: np.concatenate(parts), *levels))
        after = in_batches(step, take(states, rows), indices)
        flat = np.column_stack([leaf.reshape(len(rows), -1) for leaf in jax.tree.leaves(after)])
        keys = np.ascontiguousarray(flat, np.int8).view(f"V{flat.shape[1]}").ravel()
        _, first, numbers = np.unique(keys, return_index=True, return_inverse=True)
        successors[rows, indices], states = count + numbers, take(after, first)
    raise AssertionError("a parse went past the step limit")
