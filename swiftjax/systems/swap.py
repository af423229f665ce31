"""Arc-standard with Swap (Nivre 2009), which derives every tree.

    move 3  Swap  (σ|i|j, β)  => (σ|j, i|β)    if i is before j in the sentence

The oracle is the lazy one of Nivre, Kuhlmann and Hall (2009).
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Int

from swiftjax.systems.arc_standard import ArcStandard
from swiftjax.systems.base import NO_WORD, ROOT, SHIFT, Flag, Move, Scalar, choose
from swiftjax.systems.stack import StackState, first_of, put


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class SwapState(StackState):
    """A state with an explicit buffer, since Swap puts words back out of their order."""

    buffer: Int[Array, " slots"]
    """The buffer's words, at the indices from `pointer` to `length`."""

    @property
    def front(self) -> Scalar:
        return jnp.where(self.has_buffer, self.buffer[self.pointer], NO_WORD)

    def shift(self, when: Flag) -> Self:
        return replace(super().shift(when), stack=put(self.stack, self.depth, self.front, when))


class _Gold(NamedTuple):
    """What the oracle precomputes about a gold tree."""

    heads: Int[Array, " slots"]
    order: Int[Array, " slots"]
    """Each word's place in the projective order, in which no arcs would cross."""
    components: Int[Array, " slots"]
    """Each word's highest ancestor in the arcs that can be built with no Swap."""


class Swap(ArcStandard):
    """Arc-standard with a fourth move, which sends the stack's second word back to the buffer."""

    own_moves = ("SWAP",)

    @property
    def is_projective(self) -> bool:
        return False

    def init(self, length: ArrayLike, capacity: int) -> SwapState:
        return SwapState.start(length, capacity, buffer=jnp.arange(capacity + 2, dtype=jnp.int32))

    def move_count(self, capacity: int) -> int:
        return 4

    def step_limit(self, capacity: int) -> int:
        """Return n(n + 1): two moves a word, and a Swap and a Shift for each pair of words."""
        return capacity * (capacity + 1)

    def move(self, state: StackState, index: Scalar) -> Move:
        i, j = state.peek(2), state.peek(1)
        swap = Move.of(self.kind("SWAP"), (i > ROOT) & (i < j))
        # Moves 0 to 2 are arc-standard's.
        return choose(index // 3, super().move(state, index), swap)

    def advance(self, state: Any, move: Move) -> SwapState:
        swaps = move.kind == self.kind("SWAP")
        state = replace(
            state,
            buffer=put(state.buffer, state.pointer - 1, state.peek(2), swaps),
            stack=put(state.stack, state.depth - 2, state.peek(1), swaps),
            pointer=state.pointer - swaps,
        )
        new: Any = super().advance(state.pop(swaps), move)
        # Clear the unused entries. Many orders of moves reach the same state, and an exhaustive
        # search can merge them only if their arrays are equal.
        places = jnp.arange(len(new.stack))
        stack = jnp.where(places < new.depth, new.stack, ROOT)
        buffer = jnp.where(places >= new.pointer, new.buffer, ROOT)
        return replace(new, stack=stack, buffer=buffer)

    def prepare_gold(self, gold: Int[Array, " slots"]) -> _Gold:
        words = jnp.arange(len(gold))
        ancestors = _ancestors(gold)
        # Entry [i, j] is the size of word j's subtree if j comes before i.
        earlier_sizes = jnp.where(words < words[:, None], ancestors.sum(0), 0)
        # How much of its head's subtree comes before a word's own, and of its own before the word.
        is_sibling, is_dependent = gold == gold[:, None], gold == words[:, None]
        before_subtree = earlier_sizes.sum(1, where=is_sibling) + jnp.where(gold < words, 1, 0)
        before_word = earlier_sizes.sum(1, where=is_dependent)
        built = ArcStandard().followed((gold != NO_WORD).sum(), gold[1:-1]).heads
        components = (_ancestors(built) & (built == NO_WORD)).argmax(1)
        return _Gold(gold, jnp.where(ancestors, before_subtree, 0).sum(1) + before_word, components)

    def correct(self, state: StackState, moves: Move, gold: Any) -> Bool[Array, " moves"]:
        i, j = state.peek(2), state.peek(1)
        can_wait = gold.components[j] == gold.components[state.front]
        swaps = (moves.kind == self.kind("SWAP")) & (gold.order[j] < gold.order[i]) & ~can_wait
        arcs = super().correct(state, moves, gold.heads) & moves.is_arc
        return first_of(arcs, swaps, moves.kind == SHIFT)


def _ancestors(heads: Int[Array, " slots"]) -> Bool[Array, "slots slots"]:
    """Return a matrix whose entry [i, j] is true if j is word i or one of its ancestors."""
    marks = jnp.eye(len(heads), dtype=bool)
    for _ in range(len(heads).bit_length()):
        marks, heads = marks | marks[heads], heads[heads]
    return marks
