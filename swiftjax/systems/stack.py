"""The stack and buffer that the systems of Qi and Manning (2017) share."""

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
        return self.pointer <= self.length

    @property
    def front(self) -> Scalar:
        return jnp.where(self.has_buffer, self.pointer, NO_WORD)

    def peek(self, k: ArrayLike) -> Scalar:
        """Return the k-th word from the top of the stack, counting from 1."""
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
        """Mark the words that have their gold head, or may get it by way of the buffer."""
        in_buffer = jnp.arange(len(gold)) >= self.pointer
        may_meet = (gold >= self.pointer) | (in_buffer & (self.positions()[gold] >= 0))
        return (gold != NO_WORD) & jnp.where(self.heads == NO_WORD, may_meet, self.heads == gold)

    def pop(self, count: Scalar | Flag) -> Self:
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
    """A stack on which words may already have heads, as in arc-eager and arc-swift."""

    anchors: Int[Array, " slots"]
    """For each stack position, the nearest position at or below it that holds a headless word."""

    @property
    def headless_k(self) -> Scalar:
        """The k of the topmost headless word on the stack, which may be ROOT."""
        return self.depth - self.anchors[self.depth - 1]

    @property
    def may_shift(self) -> Flag:
        """The last word may not be shifted: nothing would be left to give it a head."""
        return self.pointer < self.length

    @property
    def front_may_attach(self) -> Flag:
        """Attaching the last word ends the parse, so it waits for every word on the stack."""
        only_root_is_headless = self.headless_k == self.depth
        return self.may_shift | (self.has_buffer & only_root_is_headless)

    def push(self, when: Flag, attached: Flag) -> Self:
        """Shift if `when` holds, noting whether the shifted word has a head."""
        anchor = jnp.where(attached, self.anchors[self.depth - 1], self.depth)
        return replace(self, anchors=put(self.anchors, self.depth, anchor, when)).shift(when)


class Eager(System[EagerState]):
    """What arc-eager and arc-swift share: a word takes a head on its left as it leaves the buffer."""

    def init(self, length: ArrayLike, capacity: int) -> EagerState:
        return EagerState.start(length, capacity, anchors=jnp.zeros(capacity + 2, jnp.int32))

    def is_final(self, state: EagerState) -> Flag:
        return ~state.has_buffer

    def reachable(self, state: EagerState, gold: Int[Array, " slots"]) -> Scalar:
        """Count the open arcs, less two that the single-root rules may shut."""
        words = jnp.arange(len(gold))
        other_child = jnp.any((state.heads == ROOT) & (gold != ROOT))
        count = jnp.sum(state.open_arcs(gold) & ~(other_child & (gold == ROOT)))
        # The last word's highest ancestor in the buffer is the last one with a head outside it. Once
        # it is attached, no word is left that could take in the headless ones beneath its head.
        leaves_buffer = (words >= state.pointer) & (gold != NO_WORD) & (gold < state.pointer)
        ancestor = last_marked(leaves_buffer & (words > _top_of_last_word(gold, state.length)))
        position = state.positions()[gold[ancestor]]
        return count - ((position >= 0) & (state.anchors[position] > 0))

    def can_keep(self, state: EagerState, kept: Int[Array, " slots"]) -> Flag:
        return reaches_all(self.reachable(state, kept), kept)


def _top_of_last_word(gold: Int[Array, " slots"], length: Scalar) -> Scalar:
    """Return the last word's highest ancestor, which is ROOT unless some arcs are not given.

    Its ancestors' arcs all point right, so it is the last word that no such arc reaches or passes.
    """
    words = jnp.arange(len(gold))
    leftmost_head = lax.cummin(jnp.where(gold == NO_WORD, len(gold), gold), reverse=True)
    return last_marked((leftmost_head >= words) & (words <= length))


def reaches_all(count: Scalar, kept: Int[Array, " slots"]) -> Flag:
    return count == jnp.sum(kept != NO_WORD)


def put(array: Int[Array, " slots"], index: Scalar, value: Scalar, when: Flag) -> Array:
    """Set one entry if `when` holds. A select fuses with its neighbours, and a scatter does not."""
    return jnp.where(jnp.arange(len(array)) == jnp.where(when, index, -1), value, array)


def gold_arcs(moves: Move, gold: Int[Array, " slots"]) -> Bool[Array, " moves"]:
    """Mark the legal moves that build a gold arc."""
    return moves.is_arc & (gold[moves.dependent] == moves.head)


def is_complete(state: State, gold: Int[Array, " slots"], word: Scalar) -> Flag:
    """Tell whether a word has all its gold dependents."""
    return ~jnp.any((gold == word) & (state.heads == NO_WORD))


def first_of(*preferences: Bool[Array, " moves"]) -> Bool[Array, " moves"]:
    """Return the first of the sets of moves that is not empty."""
    chosen = preferences[-1]
    for preferred in reversed(preferences[:-1]):
        chosen = jnp.where(preferred.any(), preferred, chosen)
    return chosen
