"""States with a stack and a buffer, and helpers for their oracles.

The systems of Qi and Manning (2017) share them. The buffer holds the words that have not been read
yet, and its front is the first of those. A word is headless until an arc gives it a head.
"""

from dataclasses import dataclass, replace
from typing import Self

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Int

from swiftjax.systems.base import NO_WORD, ROOT, Flag, Move, Scalar, State, System, last_marked


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class StackState(State):
    """A stack with ROOT at the bottom, and a pointer into the sentence as the buffer."""

    stack: Int[Array, " slots"]
    depth: Scalar
    """How many entries of `stack` are in use, ROOT included."""
    pointer: Scalar
    """The first word that has not left the buffer."""

    @classmethod
    def start(cls, length: ArrayLike, capacity: int, **more_fields: Array | None) -> Self:
        """Return the first state: ROOT alone on the stack, and every word in the buffer."""
        zeros = jnp.zeros(capacity + 2, jnp.int32)
        return cls(
            length=jnp.asarray(length, jnp.int32),
            heads=zeros + NO_WORD,
            labels=zeros,
            stack=zeros + ROOT,
            depth=jnp.int32(1),
            pointer=jnp.int32(1),
            **more_fields,
        )

    @property
    def has_buffer(self) -> Flag:
        """Whether any word is left in the buffer."""
        return self.pointer <= self.length

    @property
    def front(self) -> Scalar:
        """The first word of the buffer, or NO_WORD if it is empty."""
        return jnp.where(self.has_buffer, self.pointer, NO_WORD)

    def peek(self, k: ArrayLike) -> Scalar:
        """Return the k-th word from the top of the stack, counting from 1, or NO_WORD."""
        return jnp.where(k <= self.depth, self.stack[self.depth - k], NO_WORD)

    def window(self) -> Int[Array, " 4"]:
        """Return the top three words of the stack and the front of the buffer."""
        return jnp.stack([self.peek(3), self.peek(2), self.peek(1), self.front])

    def positions(self) -> Int[Array, " slots"]:
        """Return each word's position in `stack`, or -1 if it is not on the stack."""
        every = jnp.arange(len(self.stack))
        words = jnp.where(every < self.depth, self.stack, len(every))
        return jnp.full_like(every, -1).at[words].set(every, mode="drop")

    def open_arcs(self, gold: Int[Array, " slots"]) -> Bool[Array, " slots"]:
        """Mark the words whose gold arc is built, or can still be built with a buffer word.

        A headless word counts if its gold head is in the buffer, or if it is in the buffer itself
        and its gold head is on the stack.
        """
        in_buffer = jnp.arange(len(gold)) >= self.pointer
        may_meet = (gold >= self.pointer) | (in_buffer & (self.positions()[gold] >= 0))
        return (gold != NO_WORD) & jnp.where(self.heads == NO_WORD, may_meet, self.heads == gold)

    def pop(self, count: Scalar | Flag) -> Self:
        """Remove `count` words from the top of the stack. A true flag removes one."""
        return replace(self, depth=self.depth - count)

    def shift(self, when: Flag) -> Self:
        """Move the front of the buffer onto the stack, if `when` holds."""
        return replace(
            self,
            stack=put(self.stack, self.depth, self.pointer, when),
            depth=self.depth + when,
            pointer=self.pointer + when,
        )


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class EagerState(StackState):
    """A state whose stack may hold words that have heads, as in arc-eager and arc-swift."""

    anchors: Int[Array, " slots"]
    """For each stack position, the nearest position at or below it that holds a headless word."""

    @property
    def headless_k(self) -> Scalar:
        """The k for which `peek(k)` is the topmost headless word, which may be ROOT."""
        return self.depth - self.anchors[self.depth - 1]

    @property
    def may_shift(self) -> Flag:
        """Whether Shift is legal. Not for the last word: nothing could then give it a head."""
        return self.pointer < self.length

    @property
    def front_may_attach(self) -> Flag:
        """Whether the front of the buffer may take a head now.

        Attaching the last word ends the parse, so it waits until every word on the stack has a
        head.
        """
        only_root_is_headless = self.headless_k == self.depth
        return self.may_shift | (self.has_buffer & only_root_is_headless)

    def push(self, when: Flag, attached: Flag) -> Self:
        """Shift if `when` holds, and update `anchors`. `attached` says that the word has a head."""
        anchor = jnp.where(attached, self.anchors[self.depth - 1], self.depth)
        return replace(self, anchors=put(self.anchors, self.depth, anchor, when)).shift(when)


class Eager(System[EagerState]):
    """The base of arc-eager and arc-swift, whose right arcs push the dependent onto the stack."""

    def init(self, length: ArrayLike, capacity: int) -> EagerState:
        return EagerState.start(length, capacity, anchors=jnp.zeros(capacity + 2, jnp.int32))

    def is_final(self, state: EagerState) -> Flag:
        return ~state.has_buffer

    def reachable(self, state: EagerState, gold: Int[Array, " slots"]) -> Scalar:
        """Count the open arcs, less up to two that the single-root rules make unreachable."""
        words = jnp.arange(len(gold))
        # ROOT takes one child, so its gold arc is lost once it has another.
        other_child = jnp.any((state.heads == ROOT) & (gold != ROOT))
        count = jnp.sum(state.open_arcs(gold) & ~(other_child & (gold == ROOT)))
        # Find the last word's highest ancestor in the buffer: the last word with a head outside it.
        # Its arc is lost if a headless word lies at or below that head on the stack, since no
        # word would be left to give the headless one a head.
        leaves_buffer = (words >= state.pointer) & (gold != NO_WORD) & (gold < state.pointer)
        ancestor = last_marked(leaves_buffer & (words > _top_of_last_word(gold, state.length)))
        position = state.positions()[gold[ancestor]]
        return count - ((position >= 0) & (state.anchors[position] > 0))

    def can_keep(self, state: EagerState, kept: Int[Array, " slots"]) -> Flag:
        return reaches_all(self.reachable(state, kept), kept)


def _top_of_last_word(gold: Int[Array, " slots"], length: Scalar) -> Scalar:
    """Return the last word's highest ancestor, which is ROOT unless some arcs are not given.

    The arcs from that ancestor down to the last word all point right. So it is the last word that
    no arc from the left reaches or passes over.
    """
    words = jnp.arange(len(gold))
    leftmost_head = lax.cummin(jnp.where(gold == NO_WORD, len(gold), gold), reverse=True)
    return last_marked((leftmost_head >= words) & (words <= length))


def reaches_all(count: Scalar, kept: Int[Array, " slots"]) -> Flag:
    """Tell whether `count` reachable arcs are all the arcs in `kept`."""
    return count == jnp.sum(kept != NO_WORD)


def put(array: Int[Array, " slots"], index: Scalar, value: Scalar, when: Flag) -> Array:
    """Return the array with `value` at `index` if `when` holds, and otherwise unchanged.

    It uses a select, which XLA fuses with the operations around it. A scatter is not fused.
    """
    return jnp.where(jnp.arange(len(array)) == jnp.where(when, index, -1), value, array)


def gold_arcs(moves: Move, gold: Int[Array, " slots"]) -> Bool[Array, " moves"]:
    """Mark the legal moves that build a gold arc."""
    return moves.is_arc & (gold[moves.dependent] == moves.head)


def is_complete(state: State, gold: Int[Array, " slots"], word: Scalar) -> Flag:
    """Tell whether a word has all its gold dependents."""
    return ~jnp.any((gold == word) & (state.heads == NO_WORD))


def first_of(*preferences: Bool[Array, " moves"]) -> Bool[Array, " moves"]:
    """Return the first of these masks that marks any move, or else the last mask."""
    chosen = preferences[-1]
    for preferred in reversed(preferences[:-1]):
        chosen = jnp.where(preferred.any(), preferred, chosen)
    return chosen
