"""The moves of the generalized framework of Bohnet et al. (2016), as we read it.

A few control parameters select one of many systems, such as arc-standard, Attardi's or easy-first.
In place of a stack, the state has a list of operative words: those that have been shifted and not
yet removed. The rightmost K of them are active. An arc joins two active words at most D places
apart. Places in the list count from its right end, which is place 1.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Int

from swiftjax.errors import SwiftjaxError
from swiftjax.systems.base import (
    LEFT_ARC,
    NO_WORD,
    REDUCE,
    RIGHT_ARC,
    ROOT,
    SHIFT,
    Flag,
    Move,
    Scalar,
    System,
)
from swiftjax.systems.move_table import MoveRule, MoveTable, move_table
from swiftjax.systems.stack import StackState, put

_MOST_MOVES_AT_ONCE = 24


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class OperativeState(StackState):
    """A state of the generalized framework, in which `stack` is the list of operative words.

    Some systems shift an END marker after the last word. It stands in the list as NO_WORD.
    """

    headless: Scalar
    """How many words have no head, in the list or in the buffer."""
    root_has_child: Flag
    tops: Int[Array, " slots"] | None
    """Each word's highest ancestor so far, which is used to refuse cycles.

    It is None if every arc removes its dependent, since no arc can then close a cycle.
    """


@dataclass(frozen=True)
class GeneralizedMoves(System[OperativeState]):
    """The moves that a set of control parameters allows, without an oracle.

    Not every set gives a system that always builds a tree. `soundness.check` tests that.
    """

    spelled_rules: tuple[str, ...]
    """The moves as a user writes them, such as `right-arc B P=left`. See `MoveRule`."""
    active: int | None
    """K, the number of active words, or None for no bound.

    The paper and the command line call it the capacity. In this class `capacity` is the size of the
    arrays.
    """
    distance: int
    """D, the most places by which an arc's two words may be apart."""

    def __post_init__(self) -> None:
        if not any(rule.is_arc for rule in self.rules):
            raise SwiftjaxError("no move builds an arc")
        if self.active is None and any(rule.needs_leftmost for rule in self.rules):
            raise SwiftjaxError("P=left needs a bounded capacity")
        if self.active == 1:
            raise SwiftjaxError(
                "a capacity of 1 builds no tree, since an arc joins two active words"
            )
        table = move_table(self.rules, self.active, 1, self.active or 2)
        if len(set(zip(table.kind, table.left, table.right, strict=True))) < len(table.kind):
            raise SwiftjaxError("two moves of one kind fit the same words, and would score alike")

    @cached_property
    def rules(self) -> tuple[MoveRule, ...]:
        return tuple(map(MoveRule.read, self.spelled_rules))

    @property
    def scores_pairs(self) -> bool:
        return True

    @property
    def scores_neighbours(self) -> bool:
        return len(self._of_kind(REDUCE)) > 1 or any(
            not (rule.needs_leftmost or rule.needs_rightmost or self.active == 2)
            for rule in self.rules
            if rule.kind != SHIFT
        )

    @property
    def is_projective(self) -> bool:
        return self.distance == 1 or self.active == 2

    def init(self, length: ArrayLike, capacity: int) -> OperativeState:
        words = jnp.arange(capacity + 2, dtype=jnp.int32)
        length = jnp.asarray(length, jnp.int32)
        keeps_dependents = any(rule.is_arc and not rule.reduces for rule in self.rules)
        state = OperativeState.start(
            length,
            capacity,
            headless=length,
            root_has_child=jnp.asarray(False),
            tops=words if keeps_dependents else None,
        )
        if self._of_kind(SHIFT):
            return state
        # With no Shift, every word is in the list from the start.
        return replace(
            state,
            stack=jnp.where(words <= length, words, ROOT),
            depth=length + 1,
            pointer=length + 1,
        )

    def move_count(self, capacity: int) -> int:
        return len(self._table(capacity).kind)

    def moves_at_once(self, capacity: int) -> int:
        return min(self.move_count(capacity), _MOST_MOVES_AT_ONCE)

    def move_bound(self, state: OperativeState) -> Scalar:
        depths = np.arange(state.capacity + 3)
        bounds = np.searchsorted(self._table(state.capacity).left, depths, side="right")
        return jnp.asarray(bounds)[state.depth]

    def step_limit(self, capacity: int) -> int:
        moves_per_word = 1  # The arc to its head.
        if self._of_kind(SHIFT):
            moves_per_word += 1
        if self._of_kind(REDUCE):
            moves_per_word += 1
        return moves_per_word * capacity + self._end_markers

    def move(self, state: OperativeState, index: Scalar) -> Move:
        kind, reduces, _, left_place, right_place = self._entry(state, index)
        left, right = state.peek(left_place), state.peek(right_place)
        head = jnp.where(kind == LEFT_ARC, right, left)
        dependent = jnp.where(kind == LEFT_ARC, left, right)

        may_join = (head >= ROOT) & (dependent > ROOT) & ~((head == ROOT) & state.root_has_child)
        if state.tops is not None:
            may_join &= (state.heads[dependent] == NO_WORD) & (state.tops[head] != dependent)
        # Either of these arcs would leave the other headless words with nothing to attach to.
        must_be_last = jnp.where(reduces, head == ROOT, dependent == state.length)
        may_join &= ~must_be_last | (state.headless == 1)
        may_reduce = (left > ROOT) & (state.heads[left] > ROOT)
        legal = jnp.where(
            kind == SHIFT, self._has_buffer(state), jnp.where(kind == REDUCE, may_reduce, may_join)
        )

        is_arc = (kind == LEFT_ARC) | (kind == RIGHT_ARC)
        before = state.peek(left_place + 1)
        after = jnp.where(right_place > 1, state.peek(right_place - 1), state.front)
        return Move.of(
            kind,
            legal & ~self.is_final(state),
            head=jnp.where(is_arc, head, NO_WORD),
            dependent=jnp.where(is_arc, dependent, NO_WORD),
            k=0 if self.is_projective else left_place - right_place,
            before=jnp.where(kind == SHIFT, NO_WORD, before),
            after=jnp.where(kind == SHIFT, NO_WORD, after),
        )

    def advance(self, state: OperativeState, move: Move) -> OperativeState:
        entry = self._entry(state, move.index)
        reduces = move.legal & entry.reduces
        shifts = move.legal & entry.shifts & self._has_buffer(state)
        stays = jnp.arange(len(state.stack)) < state.depth - entry.removed
        stack = jnp.where(stays | ~reduces, state.stack, jnp.roll(state.stack, -1))
        depth = state.depth - reduces
        tops = state.tops
        if tops is not None:
            tops = jnp.where(tops == move.dependent, tops[move.head], tops)
        return replace(
            state,
            stack=put(stack, depth, state.front, shifts),
            depth=depth + shifts,
            pointer=state.pointer + shifts,
            headless=state.headless - move.is_arc,
            root_has_child=state.root_has_child | (move.head == ROOT),
            tops=tops,
        )

    def is_final(self, state: OperativeState) -> Flag:
        return state.headless == 0

    def context(self, state: OperativeState) -> Int[Array, " context"]:
        # With no Shift, the list's right end is nothing special, so the context is just NO_WORD.
        return state.window() if self._of_kind(SHIFT) else state.front[None]

    def _table(self, capacity: int) -> MoveTable:
        return move_table(self.rules, self.active, self.distance, capacity)

    def _entry(self, state: OperativeState, index: Int[ArrayLike, "*moves"]) -> MoveTable:
        """Return the move table's row for each index."""
        return jax.tree.map(lambda column: jnp.asarray(column)[index], self._table(state.capacity))

    def _of_kind(self, kind: int) -> list[MoveRule]:
        return [rule for rule in self.rules if rule.kind == kind]

    @property
    def _end_markers(self) -> int:
        """The number of END markers after the last word."""
        return 1 if any(rule.end_marker for rule in self.rules) else 0

    def _has_buffer(self, state: OperativeState) -> Flag:
        """Tell whether a word or the END marker is left to shift."""
        return state.pointer <= state.length + self._end_markers
