"""The transition systems by name, and as a model's settings record them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from typing import Any

from swiftjax.config import MAX_REACH, Config
from swiftjax.errors import SwiftjaxError
from swiftjax.support.files import read_toml
from swiftjax.systems.arc_eager import ArcEager
from swiftjax.systems.arc_hybrid import ArcHybrid
from swiftjax.systems.arc_standard import ArcStandard
from swiftjax.systems.arc_swift import ArcSwift
from swiftjax.systems.base import System
from swiftjax.systems.generalized import Generalized
from swiftjax.systems.soundness import check

_BOTTOM_UP = ("left-arc B", "right-arc B")

# The first name of each is the one that models and run folders use.
_SYSTEMS: dict[tuple[str, ...], System[Any]] = {
    ("asw", "arc-swift"): ArcSwift(),
    ("asd", "arc-standard"): ArcStandard(),
    ("aeS", "arc-eager-S", "arc-eager"): ArcEager(reduce_first=False),
    ("aeR", "arc-eager-R"): ArcEager(reduce_first=True),
    ("ah", "arc-hybrid"): ArcHybrid(),
    ("easy-first",): Generalized(_BOTTOM_UP, None, 1),
    ("attardi",): Generalized(("left-arc B P=right", "right-arc B P=right", "shift"), 3, 2),
    ("general-arc-standard",): Generalized((*_BOTTOM_UP, "shift"), 2, 1),
    ("general-arc-eager",): Generalized(
        ("left-arc B", "right-arc S", "reduce P=left", "shift"), 2, 1
    ),
    ("general-arc-hybrid",): Generalized(
        ("left-arc B P=right", "right-arc B P=left", "shift END"), 3, 1
    ),
}
_BUILT_IN = frozenset(aliases[0] for aliases in _SYSTEMS)


def names() -> list[str]:
    """Return the short name of every system."""
    return [aliases[0] for aliases in _SYSTEMS]


def get(name: str, *, capacity: int | None = None, distance: int | None = None) -> System[Any]:
    """Return the system with this name or alias, in any letter case, or the one in a TOML file.

    `capacity` and `distance` are K and D, for the systems that take them. A capacity of 0 is unbounded.
    """
    return checked(Config(**settings_of(name, capacity, distance)))


def define(moves: Sequence[str], *, capacity: int = 0, distance: int = 1) -> System[Any]:
    """Return the generalized system with these control parameters. A capacity of 0 is unbounded."""
    system = _system(
        "", **_parameters({"moves": moves, "capacity": capacity, "distance": distance})
    )
    check(system)
    return system


def register(name: str, system: System[Any]) -> None:
    """Give a system a name, by which the commands that this process calls will find it."""
    if not isinstance(system, System):
        raise SwiftjaxError(f"only an instance of System can be registered, not {system!r}")
    if not (isinstance(name, str) and re.fullmatch(r"\w[\w-]*", name)):
        raise SwiftjaxError(f"a system's name takes letters, digits and hyphens, not {name!r}")
    if (known := _find(name)) and _SYSTEMS[known] != system:
        raise SwiftjaxError(f"there is already a system called {name!r}")
    check(system)
    _SYSTEMS[known or (name,)] = system


def configured(config: Config) -> System[Any]:
    return _system(config.system, config.capacity, config.distance, config.moves)


def checked(config: Config) -> System[Any]:
    """Return the configured system, after a search for faults if its parameters are a user's."""
    system = configured(config)
    if config.moves:
        try:
            check(system)
        except SwiftjaxError as error:
            raise SwiftjaxError(f"the system {config.system} is refused: {error}") from None
    return system


def is_our_code(config: Config) -> bool:
    return bool(config.moves) or config.system in _BUILT_IN


def settings_of(
    name: str, capacity: int | None = None, distance: int | None = None
) -> dict[str, Any]:
    """Return the settings that record a system. A user's parameters are spelled out in full."""
    if not isinstance(name, str):
        raise SwiftjaxError(f"a system's name must be a string, not {name!r}")
    if not all(size is None or isinstance(size, Integral) for size in (capacity, distance)):
        raise SwiftjaxError("the capacity and the distance must be whole numbers")
    sizes = {"capacity": capacity, "distance": distance or None}
    given = {key: int(value) for key, value in sizes.items() if value is not None}
    if name.lower().endswith(".toml"):
        path = Path(name)
        table = read_toml(path) | given
        try:
            settings = {"system": path.stem, **_parameters(table)}
            _system(**settings)
        except SwiftjaxError as error:
            raise SwiftjaxError(f"{path}: {error}") from None
        return settings
    if (aliases := _find(name)) is None:
        raise SwiftjaxError(f"unknown system {name!r}; choose from {', '.join(names())}")
    name, system = aliases[0], _SYSTEMS[aliases]
    if isinstance(system, Generalized) and name not in _BUILT_IN:
        own = {"capacity": system.active or 0, "distance": system.distance}
        return {"system": name, **own | given, "moves": system.spelled_rules}
    if isinstance(system, Generalized) and distance == system.distance:
        del given["distance"]  # One system has one spelling.
    return {"system": name, "capacity": 0, "distance": 0, "moves": ()} | given


def _system(system: str, capacity: int, distance: int, moves: tuple[str, ...]) -> System[Any]:
    if moves:
        return Generalized(moves, capacity or None, distance)
    if (aliases := _find(system)) is None:
        raise SwiftjaxError(
            f"the system {system!r} is unknown; import the file that registers it first"
        )
    named: Any = _SYSTEMS[aliases]
    if system == "easy-first":
        rules = (*_BOTTOM_UP, "shift") if capacity else _BOTTOM_UP
        return Generalized(rules, capacity or None, distance or named.distance)
    if capacity:
        raise SwiftjaxError(f"{system} takes no --capacity; easy-first does")
    if distance and system != "attardi":
        raise SwiftjaxError(f"{system} takes no --distance; easy-first and attardi do")
    return replace(named, active=distance + 1, distance=distance) if distance else named


def _parameters(table: Mapping[str, Any]) -> dict[str, Any]:
    if unknown := table.keys() - {"moves", "capacity", "distance"}:
        raise SwiftjaxError(f"{min(unknown)!r} is not one of moves, capacity and distance")
    moves = table.get("moves")
    if not (moves and isinstance(moves, list | tuple) and all(isinstance(m, str) for m in moves)):
        raise SwiftjaxError('moves must be a list like ["left-arc B", "right-arc B", "shift"]')
    numbers = {"capacity": table.get("capacity", 0), "distance": table.get("distance", 1)}
    for least, (name, number) in enumerate(numbers.items()):
        if type(number) is not int or not least <= number <= MAX_REACH:
            raise SwiftjaxError(
                f"{name} must be a whole number from {least} to {MAX_REACH:,}, not {number!r}"
            )
    return {**numbers, "moves": tuple(moves)}


def _find(name: str) -> tuple[str, ...] | None:
    return next((aliases for aliases in _SYSTEMS if name.lower() in map(str.lower, aliases)), None)
