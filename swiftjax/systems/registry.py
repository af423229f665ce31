"""The transition systems by name."""

from typing import Any

from swiftjax.errors import SwiftjaxError
from swiftjax.systems.arc_eager import ArcEager
from swiftjax.systems.arc_hybrid import ArcHybrid
from swiftjax.systems.arc_standard import ArcStandard
from swiftjax.systems.arc_swift import ArcSwift
from swiftjax.systems.base import System

# The first name of each is the one that models and run folders use.
_SYSTEMS: dict[tuple[str, ...], System[Any]] = {
    ("asw", "arc-swift"): ArcSwift(),
    ("asd", "arc-standard"): ArcStandard(),
    ("aeS", "arc-eager-S", "arc-eager"): ArcEager(reduce_first=False),
    ("aeR", "arc-eager-R"): ArcEager(reduce_first=True),
    ("ah", "arc-hybrid"): ArcHybrid(),
}


def names() -> list[str]:
    """Return the short name of every system."""
    return [aliases[0] for aliases in _SYSTEMS]


def get(name: str) -> System[Any]:
    """Return the system with this name or alias, in any letter case."""
    return _SYSTEMS[_aliases(name)]


def short_name(name: str) -> str:
    return _aliases(name)[0]


def _aliases(name: str) -> tuple[str, ...]:
    for aliases in _SYSTEMS:
        if name.lower() in map(str.lower, aliases):
            return aliases
    raise SwiftjaxError(f"unknown system {name!r}; choose from {', '.join(names())}")
