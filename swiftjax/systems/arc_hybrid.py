"""Arc-hybrid (Kuhlmann et al. 2011).

move 0  Shift  (σ, j|β)    => (σ|j, β)
move 1  LArc   (σ|i, j|β)  => (σ, j|β)    adds j -> i
move 2  RArc   (σ|i|j, β)  => (σ|i, β)    adds i -> j
"""

from swiftjax.systems.base import LEFT_ARC, ROOT, Move
from swiftjax.systems.bottom_up import BottomUp
from swiftjax.systems.stack import StackState


class ArcHybrid(BottomUp):
    def left_arc(self, state: StackState) -> Move:
        i, j = state.peek(1), state.front
        return Move.of(LEFT_ARC, state.has_buffer & (i != ROOT), head=j, dependent=i)
