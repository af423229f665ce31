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
)
from swiftjax.systems.registry import get, names

__all__ = [
    "LEFT_ARC",
    "NO_WORD",
    "REDUCE",
    "RIGHT_ARC",
    "ROOT",
    "SHIFT",
    "Move",
    "State",
    "System",
    "get",
    "names",
]
