"""Arc-standard (Nivre 2004).

move 0  Shift  (σ, j|β)    => (σ|j, β)
move 1  LArc   (σ|i|j, β)  => (σ|j, β)    adds j -> i
move 2  RArc   (σ|i|j, β)  => (σ|i, β)    adds i -> j
"""

from dataclasses import replace

from swiftjax.systems.base import LEFT_ARC, ROOT, Move
from swiftjax.systems.bottom_up import BottomUp
from swiftjax.systems.stack import StackState, put


class ArcStandard(BottomUp):
    """The arc-standard system: both arcs join the top two words of the stack."""

    def left_arc(self, state: StackState) -> Move:
        i, j = state.peek(2), state.peek(1)
        return Move.of(LEFT_ARC, i > ROOT, head=j, dependent=i)

    def advance(self, state: StackState, move: Move) -> StackState:
        # LArc removes the second word, so the top one takes its place before the pop.
        stack = put(state.stack, state.depth - 2, move.head, when=move.kind == LEFT_ARC)
        return super().advance(replace(state, stack=stack), move)
