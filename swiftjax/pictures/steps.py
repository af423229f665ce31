"""Replay the oracle's derivation of a tree, and note the stack and the buffer after each move."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import lax
from jaxtyping import Array, Int

from swiftjax.errors import SwiftjaxError
from swiftjax.systems.base import NO_WORD, State, System
from swiftjax.systems.derivation import Derivation, capacity_for, derive
from swiftjax.systems.stack import StackState
from swiftjax.trees.sentence import Sentence


class Step(NamedTuple):
    """A move, and the stack and buffer after it. `page.js` reads these fields in this order."""

    move: str
    """Its name, or nothing for the initial state."""
    attached: int
    """The word that the move gave a head, or NO_WORD."""
    stack: list[int]
    front: int
    """The first word that has not been read yet."""
    returned: list[int]
    """The buffer is these words, which a move has put back, and then all from `front` on."""


def steps_of(system: System[Any], trees: Sequence[Sentence]) -> list[list[Step] | None]:
    """Return each tree's states, from the first, or None where the system cannot derive it."""
    if not isinstance(system.init(1, 1), StackState):
        raise SwiftjaxError(f"{type(system).__name__} has no stack and buffer to show")
    derivations = derive(system, [tree.heads for tree in trees])
    return [
        None if derivation is None else _steps(system, tree, derivation)
        for tree, derivation in zip(trees, derivations, strict=True)
    ]


def _steps(system: System[Any], tree: Sentence, derivation: Derivation) -> list[Step]:
    taken = np.asarray(derivation.moves.index)[derivation.taken]
    capacity = capacity_for(len(tree))
    # Padding lets trees share a compiled program, and adds at least one step, for the final state.
    indices = np.pad(taken, (0, 2 * capacity - len(taken) % (2 * capacity)))
    states: Any = jax.device_get(_replay(system, len(tree), capacity, indices))
    moves = ["", *derivation.names(system, tree.deprels)]
    attached = [NO_WORD, *derivation.moves.dependent[derivation.taken].tolist()]
    stacks = [row[:depth].tolist() for row, depth in zip(states.stack, states.depth, strict=True)]
    if hasattr(states, "buffer"):  # The system can put words back, which moves its pointer back.
        fronts = np.maximum.accumulate(states.pointer).tolist()
        bounds = zip(states.buffer, states.pointer, fronts, strict=True)
        returned = [words[start:end].tolist() for words, start, end in bounds]
    else:
        fronts = states.pointer.tolist()
        returned = [[] for _ in moves]
    return list(map(Step, moves, attached, stacks, fronts, returned))


@partial(jax.jit, static_argnums=(0, 2))
def _replay(
    system: System[Any], length: int, capacity: int, indices: Int[Array, " steps"]
) -> State:
    """Return the state before each move."""
    first = system.init(length, capacity)
    return lax.scan(lambda state, index: (system.step(state, index), state), first, indices)[1]
