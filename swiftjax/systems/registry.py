"""Looking up, defining and registering transition systems, and recording them in a `Config`.

In this file `capacity` and `distance` are the generalized framework's K and D, as on the command
line. They have nothing to do with the size of a state's arrays.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from typing import Any

from swiftjax.config import MAX_REACH, Config, converted, unknown_setting
from swiftjax.errors import SwiftjaxError
from swiftjax.support.files import read_toml
from swiftjax.support.own_settings import declared_by
from swiftjax.support.registry import Registry
from swiftjax.support.user_code import importing_now
from swiftjax.systems.arc_eager import ArcEager
from swiftjax.systems.arc_hybrid import ArcHybrid
from swiftjax.systems.arc_standard import ArcStandard
from swiftjax.systems.arc_swift import ArcSwift
from swiftjax.systems.base import System
from swiftjax.systems.generalized import Generalized
from swiftjax.systems.soundness import check
from swiftjax.systems.swap import Swap

_BOTTOM_UP = ("left-arc B", "right-arc B")

_BUILT_IN: dict[str, System[Any]] = {
    "asw": ArcSwift(),
    "asd": ArcStandard(),
    "aeS": ArcEager(reduce_first=False),
    "aeR": ArcEager(reduce_first=True),
    "ah": ArcHybrid(),
    "swap": Swap(),
    "easy-first": Generalized(_BOTTOM_UP, None, 1),
    "attardi": Generalized(("left-arc B P=right", "right-arc B P=right", "shift"), 3, 2),
    "general-arc-standard": Generalized((*_BOTTOM_UP, "shift"), 2, 1),
    "general-arc-eager": Generalized(("left-arc B", "right-arc S", "reduce P=left", "shift"), 2, 1),
    "general-arc-hybrid": Generalized(
        ("left-arc B P=right", "right-arc B P=left", "shift END"), 3, 1
    ),
}
_ALIASES = {"arc-swift": "asw", "arc-standard": "asd", "arc-hybrid": "ah"}
_ALIASES |= {"arc-eager": "aeS", "arc-eager-s": "aeS", "arc-eager-r": "aeR"}
SYSTEMS = Registry[System[Any]]("system", _BUILT_IN)
for _name, _built_in in _BUILT_IN.items():
    SYSTEMS.register(_name, _built_in)  # The test suite checks their soundness.


def names() -> list[str]:
    """Return the short name of every system."""
    return SYSTEMS.names()


def get(
    name: str, *, capacity: int | None = None, distance: int | None = None, **own: Any
) -> System[Any]:
    """Return the system with this name or alias, in any letter case, or the one in a TOML file.

    `capacity` and `distance` are K and D, for the systems that take them. A capacity of 0 is unbounded.
    Other keywords are settings that a user's own system declares.
    """
    config = Config(**settings_of(name, capacity, distance))
    declared = declared_by(configured(config))
    for key in own.keys() - declared.keys():
        raise unknown_setting(key, declared)
    values = tuple((key, converted(key, own[key], declared[key].kind)) for key in own)
    return checked(replace(config, own_settings=values))


def define(moves: Sequence[str], *, capacity: int = 0, distance: int = 1) -> System[Any]:
    """Return the generalized system with these moves, once it passes the soundness check.

    Moves are written like `right-arc B P=left`. A capacity of 0 is unbounded.
    """
    system = _system(
        "", **_parameters({"moves": moves, "capacity": capacity, "distance": distance})
    )
    _check_unless_importing(system)
    return system


def register(name: str, system: System[Any]) -> None:
    """Add a system under a name that `--system` accepts, once it passes the soundness check."""
    if not isinstance(system, System):
        raise SwiftjaxError(f"only an instance of System can be registered, not {system!r}")
    declared_by(system)
    _check_unless_importing(system)
    SYSTEMS.register(_ALIASES.get(str(name).lower(), name), system)


def _check_unless_importing(system: System[Any]) -> None:
    """Run the soundness check, except while a user's `--code` file is being imported.

    The check starts JAX, which a command must first set up. `checked` runs it later in that case.
    """
    if not importing_now():
        check(system)


def configured(config: Config) -> System[Any]:
    """Return the system that a model's settings describe, without the soundness check."""
    system: Any = _system(config.system, config.capacity, config.distance, config.moves)
    own = {name: value for name, value in config.own_settings if name in declared_by(system)}
    return replace(system, **own) if own else system


def checked(config: Config) -> System[Any]:
    """Return the system that the settings describe. A user's own must pass the soundness check."""
    system = configured(config)
    if config.moves or config.system not in _BUILT_IN:
        try:
            check(system)
        except SwiftjaxError as error:
            raise SwiftjaxError(f"the system {config.system} is refused: {error}") from None
    return system


def settings_of(
    name: str, capacity: int | None = None, distance: int | None = None
) -> dict[str, Any]:
    """Return the `Config` fields that record a system, given its name or its TOML file.

    A user's generalized system is recorded with all its parameters, so a model loads without the
    file.
    """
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
    name = SYSTEMS.checked(_ALIASES.get(name.lower(), name))
    system = SYSTEMS[name]
    if type(system) is Generalized and name not in _BUILT_IN:
        own = {"capacity": system.active or 0, "distance": system.distance}
        return {"system": name, **own | given, "moves": system.spelled_rules}
    if isinstance(system, Generalized) and distance == system.distance:
        del given["distance"]  # The default is left out, so equal systems get equal settings.
    return {"system": name, "capacity": 0, "distance": 0, "moves": ()} | given


def _system(system: str, capacity: int, distance: int, moves: tuple[str, ...]) -> System[Any]:
    """Build a system from its `Config` fields. A `distance` of 0 means the system's default."""
    if moves:
        return Generalized(moves, capacity or None, distance)
    named: Any = SYSTEMS[system]
    if system == "easy-first":
        rules = (*_BOTTOM_UP, "shift") if capacity else _BOTTOM_UP
        return Generalized(rules, capacity or None, distance or named.distance)
    if capacity:
        raise SwiftjaxError(f"{system} takes no --capacity; easy-first does")
    if distance and system != "attardi":
        raise SwiftjaxError(f"{system} takes no --distance; easy-first and attardi do")
    return replace(named, active=distance + 1, distance=distance) if distance else named


def _parameters(table: Mapping[str, Any]) -> dict[str, Any]:
    """Validate a generalized system's moves, capacity and distance, and fill in the defaults."""
    if unknown := table.keys() - {"moves", "capacity", "distance"}:
        raise SwiftjaxError(f"{min(unknown)!r} is not one of moves, capacity and distance")
    moves = table.get("moves")
    if not (moves and isinstance(moves, list | tuple) and all(isinstance(m, str) for m in moves)):
        raise SwiftjaxError('moves must be a list like ["left-arc B", "right-arc B", "shift"]')
    numbers = {"capacity": table.get("capacity", 0), "distance": table.get("distance", 1)}
    for name, least in (("capacity", 0), ("distance", 1)):
        number = numbers[name]
        if type(number) is not int or not least <= number <= MAX_REACH:
            raise SwiftjaxError(
                f"{name} must be a whole number from {least} to {MAX_REACH:,}, not {number!r}"
            )
    return {**numbers, "moves": tuple(moves)}
