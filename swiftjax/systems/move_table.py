"""The generalized framework's move rules, and the table of numbered moves that they expand to.

A rule such as `left-arc B` gives one move for each place in the list at which it may apply.
`generalized_moves.py` defines places, and operative and active words.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int

from swiftjax.errors import SwiftjaxError
from swiftjax.systems.base import LEFT_ARC, REDUCE, RIGHT_ARC, SHIFT

_PERIPHERIES = ("P=left", "P=right")
_SPELLINGS = {
    "left-arc": (LEFT_ARC, ("B", "S", *_PERIPHERIES)),
    "right-arc": (RIGHT_ARC, ("B", "S", *_PERIPHERIES)),
    "reduce": (REDUCE, _PERIPHERIES),
    "shift": (SHIFT, ("END",)),
}


@dataclass(frozen=True)
class MoveRule:
    """One base move of the generalized framework, with its control parameters."""

    kind: int
    reduces: bool
    """Whether a word leaves the list: true for Reduce, and for an arc with B (bottom-up)."""
    shifts: bool
    """Whether the buffer's front, if any, joins the list: true for Shift, and for an arc with S."""
    needs_leftmost: bool
    """P=left: the move must involve the K-th word from the right, the leftmost active one."""
    needs_rightmost: bool
    """P=right: the move must involve the rightmost word."""
    end_marker: bool
    """END, on Shift: the buffer ends with a marker that is shifted like a word."""

    @classmethod
    def read(cls, text: str) -> Self:
        """Read a move such as `right-arc B P=left`."""
        name, *given = text.split() or [""]
        if name not in _SPELLINGS:
            raise SwiftjaxError(f"the move {text!r} must start with one of {', '.join(_SPELLINGS)}")
        kind, allowed = _SPELLINGS[name]
        if not set(given) <= set(allowed):
            raise SwiftjaxError(f"in the move {text!r}, {name} takes only {', '.join(allowed)}")
        if set(given) >= set(_PERIPHERIES):
            raise SwiftjaxError(f"the move {text!r} has two values of P")
        return cls(
            kind,
            reduces="B" in given or kind == REDUCE,
            shifts="S" in given or kind == SHIFT,
            needs_leftmost="P=left" in given,
            needs_rightmost="P=right" in given,
            end_marker="END" in given,
        )

    @property
    def is_arc(self) -> bool:
        return self.kind in (LEFT_ARC, RIGHT_ARC)


class MoveTable(NamedTuple):
    """Every move of a system, as columns indexed by the move's number.

    Moves are sorted by `left`, so they run leftwards from the list's right end. Shift comes first,
    at place 0.
    """

    kind: Int[np.ndarray, " moves"]
    reduces: Bool[np.ndarray, " moves"]
    shifts: Bool[np.ndarray, " moves"]
    left: Int[np.ndarray, " moves"]
    right: Int[np.ndarray, " moves"]
    """The places of an arc's two words. A Reduce has its one word in both."""

    @property
    def removed(self) -> Int[Array, " moves"]:
        """The place of the word that leaves the list, if one does."""
        return jnp.where(self.kind == RIGHT_ARC, self.right, self.left)


@lru_cache(maxsize=32)
def move_table(
    rules: tuple[MoveRule, ...], active: int | None, distance: int, capacity: int
) -> MoveTable:
    """Expand rules into a move for each place where they apply, in up to `capacity` words."""
    tables: list[Any] = []
    for rule in rules:
        left, right = _places(rule, active, distance, capacity)
        fixed = (np.int32(rule.kind), rule.reduces, rule.shifts)
        tables.append((*(np.full(len(left), value) for value in fixed), left, right))
    table = MoveTable(*map(np.concatenate, zip(*tables, strict=True)))
    order = np.argsort(table.left, kind="stable")
    return MoveTable(*(column[order] for column in table))


def _places(
    rule: MoveRule, active: int | None, distance: int, capacity: int
) -> Int[np.ndarray, "2 n"]:
    """Return the left places and the right places at which a rule may apply."""
    if rule.kind == SHIFT:
        return np.zeros((2, 1), np.int32)
    longest_list = capacity + 2
    lefts = np.arange(1, min(active or longest_list, longest_list) + 1)
    if rule.needs_leftmost:
        lefts = np.array([active])
    gaps = np.arange(1, min(distance, longest_list) + 1) if rule.is_arc else np.array([0])
    left, right = np.broadcast_arrays(lefts[:, None], lefts[:, None] - gaps)
    fits = right == 1 if rule.needs_rightmost else right >= 1
    return np.array([left[fits], right[fits]], np.int32)
