"""Let a Python function take a command's flags as keywords."""

import os
from argparse import ArgumentTypeError, BooleanOptionalAction, Namespace
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from swiftjax.cli import Flags
from swiftjax.config import Setting, converted, unknown_setting
from swiftjax.errors import SwiftjaxError


def as_arguments(keywords: Mapping[str, Any], flags: Flags) -> Namespace:
    """Check some keywords, and return what the command line would give for the same flags.

    None stands for a flag that is not given.
    """
    for name in keywords.keys() - flags.keys():
        raise unknown_setting(name, flags)
    values = {}
    for name, setting in flags.items():
        value = as_plain_data(keywords.get(name))
        if value is None:
            values[name] = False if setting.kind is bool else setting.default
        elif setting.nargs == "+" or name == "code":
            listed = value if isinstance(value, list) else [value]
            values[name] = [_checked(name, one, setting) for one in listed]
        else:
            values[name] = _checked(name, value, setting)
    return Namespace(**values)


def as_plain_data(value: Any) -> Any:
    """Return a value as a TOML file would hold it: paths as strings, and collections as lists."""
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if hasattr(value, "tolist"):  # NumPy's arrays and numbers.
        return value.tolist()
    if isinstance(value, Mapping):
        return {key: as_plain_data(one) for key, one in value.items()}
    if isinstance(value, list | tuple | range):
        return [as_plain_data(one) for one in value]
    return value


def _checked(name: str, value: Any, setting: Setting) -> Any:
    kind = bool if setting.kind is BooleanOptionalAction else setting.kind
    if kind is Path:
        if not isinstance(value, str):
            raise SwiftjaxError(f"{name} must be a path, not {type(value).__name__}")
        return Path(value)
    if kind in (bool, int, float, str):
        value = converted(name, value, kind)
    else:
        try:
            value = kind(str(value))
        except ArgumentTypeError as error:
            raise SwiftjaxError(f"{name}: {error}") from None
    if setting.choices and value not in setting.choices:
        raise SwiftjaxError(f"{name} must be one of {', '.join(setting.choices)}, not {value!r}")
    return value
