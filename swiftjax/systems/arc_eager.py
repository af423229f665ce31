"""Arc-eager (Nivre 2003), with a static oracle that shifts first and one that reduces first.

move 0  Shift   (σ, j|β)    => (σ|j, β)
move 1  LArc    (σ|i, j|β)  => (σ, j|β)      adds j -> i
move 2  RArc    (σ|i, j|β)  => (σ|i|j, β)    adds i -> j
move 3  Reduce  (σ|i, β)    => (σ, β)
"""

from dataclasses import dataclass

import jax.numpy as jnp
from jaxtyping import Array, Bool, Int

from swiftjax.systems.base import LEFT_ARC, REDUCE, RIGHT_ARC, ROOT, SHIFT, Move, Scalar, choose
from swiftjax.systems.stack import Eager, EagerState, first_of, gold_arcs, is_complete


@dataclass(frozen=True)
class ArcEager(Eager):
    """The arc-eager system. `reduce_first` changes only its oracle."""

    reduce_first: bool
    """Whether the oracle chooses Reduce when both Shift and Reduce lead to the gold tree."""

    def move_count(self, capacity: int) -> int:
        return 4

    def move(self, state: EagerState, index: Scalar) -> Move:
        i, j = state.peek(1), state.front
        has_head = state.headless_k > 1
        is_child_of_root = has_head & (state.depth == 2)
        return choose(
            index,
            Move.of(SHIFT, state.may_shift),
            Move.of(LEFT_ARC, state.has_buffer & ~has_head & (i != ROOT), head=j, dependent=i),
            Move.of(RIGHT_ARC, state.front_may_attach, head=i, dependent=j),
            Move.of(REDUCE, state.has_buffer & has_head & ~is_child_of_root),
        )

    def advance(self, state: EagerState, move: Move) -> EagerState:
        is_right = move.kind == RIGHT_ARC
        state = state.pop((move.kind == LEFT_ARC) | (move.kind == REDUCE))
        return state.push(is_right | (move.kind == SHIFT), attached=is_right)

    def context(self, state: EagerState) -> Int[Array, " 4"]:
        return state.window()

    def correct(
        self, state: EagerState, moves: Move, gold: Int[Array, " slots"]
    ) -> Bool[Array, " moves"]:
        if self.reduce_first:
            reduce_now = is_complete(state, gold, state.peek(1))
        else:
            is_deeper = jnp.arange(len(state.stack)) < state.depth - 1
            joins_front = (state.stack == gold[state.front]) | (gold[state.stack] == state.front)
            reduce_now = jnp.any(is_deeper & joins_front)
        reduces = (moves.kind == REDUCE) & reduce_now
        return first_of(gold_arcs(moves, gold), reduces, moves.kind == SHIFT)
