"""The base of arc-standard and arc-hybrid, in which a word leaves the stack as it takes a head."""

from abc import abstractmethod

import jax
from jaxtyping import Array, ArrayLike, Bool, Int

from swiftjax.systems.base import RIGHT_ARC, ROOT, SHIFT, Flag, Move, Scalar, System, choose
from swiftjax.systems.stack import StackState, first_of, gold_arcs, is_complete


class BottomUp(System[StackState]):
    """A system in which a word must have all its dependents before it takes its head.

    Move 0 is Shift, move 1 is the subclass's LArc, and move 2 is RArc on the top two words.
    """

    @abstractmethod
    def left_arc(self, state: StackState) -> Move:
        """Describe LArc, the one move in which the subclasses differ."""

    def init(self, length: ArrayLike, capacity: int) -> StackState:
        return StackState.start(length, capacity)

    def move_count(self, capacity: int) -> int:
        return 3

    def move(self, state: StackState, index: Scalar) -> Move:
        i, j = state.peek(2), state.peek(1)
        # ROOT waits for an empty buffer, so that it takes exactly one child.
        may_right = (i > ROOT) | ((i == ROOT) & ~state.has_buffer)
        return choose(
            index,
            Move.of(SHIFT, state.has_buffer),
            self.left_arc(state),
            Move.of(RIGHT_ARC, may_right, head=i, dependent=j),
        )

    def advance(self, state: StackState, move: Move) -> StackState:
        return state.pop(move.is_arc).shift(move.kind == SHIFT)

    def is_final(self, state: StackState) -> Flag:
        return ~state.has_buffer & (state.depth == 1)

    def context(self, state: StackState) -> Int[Array, " 4"]:
        return state.window()

    def correct(
        self, state: StackState, moves: Move, gold: Int[Array, " slots"]
    ) -> Bool[Array, " moves"]:
        ready = jax.vmap(lambda word: is_complete(state, gold, word))(moves.dependent)
        return first_of(gold_arcs(moves, gold) & ready, moves.kind == SHIFT)
