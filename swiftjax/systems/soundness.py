"""The soundness check: every sequence of a system's legal moves must end in a tree.

It searches all the states of short sentences, and is run on the systems that users define.
"""

from functools import lru_cache, partial
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Bool, Int

from swiftjax.errors import SwiftjaxError
from swiftjax.systems.base import NO_WORD, ROOT, Move, State, System
from swiftjax.systems.derivation import rows_of, spell
from swiftjax.trees.sentence import find_cycle

LONGEST_SEARCHED = 6
"""The longest sentence that is searched, in words."""
_MANY_STATES = 20_000
"""No longer sentence is searched after one with more states. Each word multiplies them by 20 or so."""
_BATCH = 256


@lru_cache(64)
def check(system: System[Any]) -> None:
    """Raise SwiftjaxError, with a sequence of moves that shows the fault, if a system is unsound."""
    for length in range(1, LONGEST_SEARCHED + 1):
        if _search(system, length) > _MANY_STATES:
            break


def _search(system: System[Any], length: int) -> int:
    """Visit every state for `length` words, breadth first, and return how many there are.

    Raise SwiftjaxError for a final state that is no tree, a dead end, or too many steps.
    """
    words = "1 word" if length == 1 else f"{length} words"
    states = jax.tree.map(
        lambda array: np.asarray(array)[None], system.init(length, LONGEST_SEARCHED)
    )
    paths = [""]  # For each of `states`, the names of the moves that led to it.
    dead_end = None
    trees = visited = 0
    for _ in range(system.step_limit(length) + 1):
        visited += len(paths)
        moves, is_final = in_batches(partial(_moves_and_finality, system), states)
        for row in np.flatnonzero(is_final):
            trees += 1
            heads = states.heads[row, 1 : length + 1].tolist()
            if NO_WORD in heads or heads.count(ROOT) != 1 or find_cycle(heads):
                raise SwiftjaxError(f"on {words},{paths[row]} gives the heads {heads}: no tree")
        stuck = np.flatnonzero(~is_final & ~moves.legal.any(1))
        if len(stuck):
            dead_end = dead_end or paths[stuck[0]] or " the start"
        rows, indices = np.nonzero(moves.legal)
        if not len(rows):
            break
        states = in_batches(partial(_step, system), rows_of(states, rows), indices)
        flat = np.column_stack([leaf.reshape(len(rows), -1) for leaf in jax.tree.leaves(states)])
        distinct = np.sort(np.unique(flat, axis=0, return_index=True)[1])
        states = rows_of(states, distinct)
        made = rows_of(moves, (rows[distinct], indices[distinct]))
        steps = zip(rows[distinct], made.kind, made.k, made.head, made.dependent, strict=True)
        paths = [f"{paths[row]} {spell(system, *move)}" for row, *move in steps]
    else:
        raise SwiftjaxError(f"on {words},{paths[0]} goes past the step limit")
    if not trees:
        raise SwiftjaxError(f"it builds no tree over {words}")
    if dead_end:
        raise SwiftjaxError(f"it has a dead end: on {words}, no move is legal after{dead_end}")
    return visited


def in_batches(function: Any, *arguments: Any) -> Any:
    """Call a jitted function on any number of rows, in batches of one size so it compiles once."""
    count = len(jax.tree.leaves(arguments)[0])
    results = [
        function(*rows_of(arguments, np.arange(start, start + _BATCH) % count))
        for start in range(0, count, _BATCH)
    ]
    return jax.tree.map(lambda *arrays: np.concatenate(arrays)[:count], *results)


@partial(jax.jit, static_argnums=0)
def _moves_and_finality(system: System[Any], states: State) -> tuple[Move, Bool[Array, " batch"]]:
    return jax.vmap(system.moves)(states), jax.vmap(system.is_final)(states)


@partial(jax.jit, static_argnums=0)
def _step(system: System[Any], states: State, indices: Int[Array, " batch"]) -> State:
    return jax.vmap(system.step)(states, indices)
