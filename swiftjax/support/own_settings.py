"""The settings that a user's own encoder, scorer or system declares in its `settings`."""

import re
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from typing import Any

from swiftjax.config import Config, Setting
from swiftjax.errors import SwiftjaxError

_KINDS = (bool, int, float, str)
_EXAMPLE = 'such as {"heads": 4} or {"heads": (4, "attention heads")}'


def declared_by(component: Any) -> dict[str, Setting]:
    """Return a component's own settings with their defaults, or refuse a faulty declaration.

    A class gives each name a default, or a default and a line of help. A system, which is an instance,
    lists some of its dataclass's fields.
    """
    listed = getattr(component, "settings", {})
    if not isinstance(component, type) and listed:
        listed = _fields_of_system(component, listed)
    if listed and not isinstance(listed, Mapping):
        raise SwiftjaxError(f"{component.__name__}.settings must be a dict, {_EXAMPLE}")
    return {name: _setting(name, listed[name]) for name in listed}


def _fields_of_system(system: Any, names: Any) -> dict[str, Any]:
    # Compiled programs are found by a system's equality, so that must take in its settings.
    compared = [one.name for one in fields(system) if one.compare] if is_dataclass(system) else []
    if not isinstance(names, list | tuple) or not all(name in compared for name in names):
        raise SwiftjaxError(
            f"{type(system).__name__}.settings must list fields of a frozen dataclass, "
            'such as ("reach",)'
        )
    return {name: getattr(system, name) for name in names}


def _setting(name: Any, given: Any) -> Setting:
    default, about = given if isinstance(given, tuple) and len(given) == 2 else (given, "")
    if not (isinstance(name, str) and re.fullmatch(r"[a-z][a-z0-9_]*", name)):
        raise SwiftjaxError(f"a setting's name takes small letters, digits and _, not {name!r}")
    if hasattr(Config, name):
        raise SwiftjaxError(f"there is already a setting called {name!r}")
    if type(default) not in _KINDS:
        raise SwiftjaxError(f"the setting {name} needs a number, a string or a bool as its default")
    return Setting(type(default), str(about), default=default)
