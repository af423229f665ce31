"""An oracle for every system of the generalized framework. `generalized_moves.py` has the moves."""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Int

from swiftjax.systems.base import NO_WORD, REDUCE, SHIFT, Flag, Move, Scalar, last_marked
from swiftjax.systems.generalized_moves import GeneralizedMoves, OperativeState
from swiftjax.systems.stack import first_of, gold_arcs


class Generalized(GeneralizedMoves):
    """A system of the generalized framework, with an oracle that may accept several moves."""

    @property
    def has_set_oracle(self) -> bool:
        return True

    def correct(
        self, state: OperativeState, moves: Move, gold: Int[Array, " slots"]
    ) -> Bool[Array, " moves"]:
        """Mark the ready arcs and Reduces, and Shift if the tree can still be finished after it.

        The test for Shift is a rollout of the policy "attach when possible, else shift".
        """
        missing = _missing_dependents(state, gold)
        ready = self._ready(state, moves, gold, missing)
        is_shift = moves.kind == SHIFT
        if not self._any_order_works:
            ready &= moves.index == self._attach_or_shift(state, moves, gold, missing)
        if not self._of_kind(SHIFT):
            return ready
        is_in_doubt = ready.any() & is_shift.any()
        finishes = self._finishes(self.step(state, 0), gold, missing, when=is_in_doubt)
        return ready | (is_shift & (finishes | ~is_in_doubt))

    def preferred(self, state: OperativeState, moves: Move, gold: Int[Array, " slots"]) -> Scalar:
        return self._attach_or_shift(state, moves, gold, _missing_dependents(state, gold))

    def _ready(
        self,
        state: OperativeState,
        moves: Move,
        gold: Int[Array, " slots"],
        missing: Int[Array, " slots"],
    ) -> Bool[Array, " moves"]:
        """Mark the gold arcs and the Reduces, unless they remove a word that lacks a dependent."""
        entries = self._entry(state, moves.index)
        is_safe = ~entries.reduces | (missing[state.peek(entries.removed)] == 0)
        return (gold_arcs(moves, gold) | (moves.kind == REDUCE)) & is_safe

    def _attach_or_shift(
        self,
        state: OperativeState,
        moves: Move,
        gold: Int[Array, " slots"],
        missing: Int[Array, " slots"],
    ) -> Scalar:
        """Return the index of a ready arc, or else of a ready Reduce, or else of Shift, or -1."""
        ready = self._ready(state, moves, gold, missing)
        return last_marked(first_of(ready & moves.is_arc, ready, moves.kind == SHIFT))

    def _finishes(
        self,
        state: OperativeState,
        gold: Int[Array, " slots"],
        missing: Int[Array, " slots"],
        when: Flag,
    ) -> Flag:
        """Tell whether `_attach_or_shift` leads from this state to a final one.

        If `when` is false it makes no move, which saves the time of the rollout.
        """

        def roll(loop: tuple[OperativeState, Array, Flag]) -> tuple[OperativeState, Array, Flag]:
            state, missing, _ = loop
            index = self._attach_or_shift(state, self.moves(state), gold, missing)
            move = self.checked_move(state, index)
            return (
                self.make(state, move),
                missing - (jnp.arange(len(missing)) == move.head),
                move.legal,
            )

        return self.is_final(lax.while_loop(lambda loop: loop[2], roll, (state, missing, when))[0])

    @property
    def _any_order_works(self) -> bool:
        """Whether ready moves can be made in any order without losing the gold tree.

        That holds if every arc just removes its dependent, and no move needs the leftmost active
        word. Removing a finished word only brings the others closer, so it spoils no later arc.
        """
        return not any(
            rule.needs_leftmost or (rule.is_arc and (rule.shifts or not rule.reduces))
            for rule in self.rules
        )


def _missing_dependents(state: OperativeState, gold: Int[Array, " slots"]) -> Int[Array, " slots"]:
    """Count each word's gold dependents that have no head yet."""
    return jnp.zeros_like(gold).at[gold].add((state.heads == NO_WORD).astype(gold.dtype))
