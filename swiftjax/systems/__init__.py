"""Transition systems as pure functions over fixed-shape states."""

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
