"""Transition systems and their oracles, as pure JAX functions over fixed-shape states.

A transition system builds a dependency tree by a sequence of moves, such as Shift and LArc. Start
with `base.py`, which defines the `System` interface and this folder's terms. Then read `stack.py`
and `arc_swift.py`. `registry.py` finds a system by its name.
"""

from swiftjax.systems.base import (
    LEFT_ARC,
    NO_WORD,
    REDUCE,
    RIGHT_ARC,
    ROOT,
    SHIFT,
    Move,
    State,
    System,
    choose,
)
from swiftjax.systems.registry import define, get, names, register
from swiftjax.systems.stack import StackState

__all__ = [
    "LEFT_ARC",
    "NO_WORD",
    "REDUCE",
    "RIGHT_ARC",
    "ROOT",
    "SHIFT",
    "Move",
    "StackState",
    "State",
    "System",
    "choose",
    "define",
    "get",
    "names",
    "register",
]
