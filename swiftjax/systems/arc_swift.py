"""Arc-swift (Qi and Manning 2017, figure 2 and footnote 4).

    move 0      Shift     (σ, j|β)            => (σ|j, β)
    move 1      LArc[k]   (σ|ik|...|i1, j|β)  => (σ, j|β)       adds j -> ik
    move 1 + k  RArc[k]   (σ|ik|...|i1, j|β)  => (σ|ik|j, β)    adds ik -> j

Both arcs need heads on the k - 1 words above ik. LArc also needs ik to have none, which fixes its k.
"""

import jax.numpy as jnp
from jaxtyping import Array, Bool, Int

from swiftjax.systems.base import LEFT_ARC, RIGHT_ARC, ROOT, SHIFT, Move, Scalar, choose
from swiftjax.systems.stack import Eager, EagerState, first_of, gold_arcs


class ArcSwift(Eager):
    """The arc-swift system: arcs reach past stack words that have heads, so it has no Reduce."""

    @property
    def scores_pairs(self) -> bool:
        return True

    def move_count(self, capacity: int) -> int:
        return 2 + capacity

    def moves_at_once(self, capacity: int) -> int:
        return min(self.move_count(capacity), 5)

    def move_bound(self, state: EagerState) -> Scalar:
        return 2 + jnp.minimum(state.headless_k, jnp.maximum(state.depth - 1, 1))

    def move(self, state: EagerState, index: Scalar) -> Move:
        j, left_k, k = state.front, state.headless_k, index - 1
        may_left = state.has_buffer & (left_k < state.depth)
        pops_child_of_root = (state.peek(k) == ROOT) & (k > 1)
        may_right = state.front_may_attach & (k <= left_k) & ~pops_child_of_root
        return choose(
            index,
            Move.of(SHIFT, state.may_shift),
            Move.of(LEFT_ARC, may_left, head=j, dependent=state.peek(left_k), k=left_k),
            Move.of(RIGHT_ARC, may_right, head=state.peek(k), dependent=j, k=k),
        )

    def advance(self, state: EagerState, move: Move) -> EagerState:
        is_right = move.kind == RIGHT_ARC
        state = state.pop(move.k - is_right)  # LArc[k] pops k words, and RArc[k] pops k - 1.
        return state.push(is_right | (move.kind == SHIFT), attached=is_right)

    def context(self, state: EagerState) -> Int[Array, " 1"]:
        return state.front[None]

    def correct(
        self, state: EagerState, moves: Move, gold: Int[Array, " slots"]
    ) -> Bool[Array, " moves"]:
        return first_of(gold_arcs(moves, gold), moves.kind == SHIFT)
