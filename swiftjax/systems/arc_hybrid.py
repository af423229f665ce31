"""Arc-hybrid (Kuhlmann et al. 2011).

move 0  Shift  (σ, j|β)    => (σ|j, β)
move 1  LArc   (σ|i, j|β)  => (σ, j|β)    adds j -> i
move 2  RArc   (σ|i|j, β)  => (σ|i, β)    adds i -> j
"""

from jaxtyping import Array, Int

from swiftjax.systems.base import LEFT_ARC, ROOT, Flag, Move, Scalar
from swiftjax.systems.bottom_up import BottomUp
from swiftjax.systems.stack import StackState, reaches_all


class ArcHybrid(BottomUp):
    """The arc-hybrid system: arc-eager's LArc with arc-standard's RArc."""

    def left_arc(self, state: StackState) -> Move:
        i, j = state.peek(1), state.front
        return Move.of(LEFT_ARC, state.has_buffer & (i != ROOT), head=j, dependent=i)

    def reachable(self, state: StackState, gold: Int[Array, " slots"]) -> Scalar:
        """Count the open arcs, and the words that lie just above their gold head on the stack."""
        positions = state.positions()
        is_on_its_head = (positions > 0) & (state.stack[positions - 1] == gold)
        return (state.open_arcs(gold) | is_on_its_head).sum()

    def can_keep(self, state: StackState, kept: Int[Array, " slots"]) -> Flag:
        return reaches_all(self.reachable(state, kept), kept)
