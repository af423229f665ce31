"""The settings of a sweep, and reading them from a TOML file."""

from difflib import get_close_matches
from pathlib import Path
from typing import Any, TypedDict

import msgspec

from swiftjax.config import FLAGS, Setting, converted
from swiftjax.errors import SwiftjaxError
from swiftjax.formats.downloads import is_ud_name
from swiftjax.support.files import read_toml

PATHS = {
    "treebank": Setting(Path, "a folder with *train*, *dev* and *test* files, or a UD name"),
    "dev": Setting(Path, "trees that choose the best epoch (default: held out)"),
    "test": Setting(Path, "test trees"),
}
"""The settings that take one value. All the others take a list."""
CODE = {"code": Setting(Path, "your own .py files")}
DATA = {
    "train": Setting(Path, "training trees (default: a tiny bundled sample)"),
    "splits": Setting(str, "what to score: dev, test or both (default: dev, and test if --test)"),
}
TRAINING = {
    "preset": Setting(str, "the settings to start from (default: fast)"),
    **FLAGS,
    "vectors": Setting(Path, "GloVe or word2vec text vectors, or none"),
    "init": Setting(Path, "a model to start from, or none"),
}
DECODING = {
    "beam": Setting(int, "beam widths (default: 1, greedy)"),
    "length_normalize": Setting(bool, "rank the beam by score per move: true or false"),
    "precision": Setting(str, "of matrix products: float32 (the default) or bfloat16"),
    "batch_words": Setting(int, "words in a decoding batch"),
}
SETTINGS = PATHS | CODE | DATA | TRAINING | DECODING
NO_FILE = Path("none")
"""The value of `vectors` or `init` that means going without."""


class Published(TypedDict):
    """Scores from a paper, for the report to show beside a variant's own."""

    uas: float
    las: float


_TABLES: dict[str, tuple[Any, str]] = {
    "grid": (list[dict[str, Any]], "each grid must start with a line [[grid]]"),
    "slurm": (dict[str, Any], "slurm must be a table"),
    "published": (
        dict[str, dict[str, Published]],
        "expected lines like asw = { uas = 86.1, las = 82.2 } under [published.test]",
    ),
}


def read_settings(path: Path) -> dict[str, Any]:
    """Read a sweep's TOML file.

    The result has a list for each setting that takes many values, and any of the tables `grid`,
    `slurm` and `published`.
    """
    table = read_toml(path)
    try:
        return _all_checked(table, path.parent)
    except ValueError as error:
        raise SwiftjaxError(f"{path}: {error}") from None


def _all_checked(table: dict[str, Any], folder: Path) -> dict[str, Any]:
    checked = {}
    for key, value in table.items():
        name = key.replace("-", "_")
        read = _table if name in _TABLES else _values
        checked[name] = read(name, value, folder)
    return checked


def _table(name: str, value: Any, folder: Path) -> Any:
    """Return one of the file's tables, checked."""
    kind, advice = _TABLES[name]
    try:
        table = msgspec.convert(value, kind)
    except msgspec.ValidationError:
        raise SwiftjaxError(advice) from None
    if name == "slurm" and (misplaced := table.keys() & SETTINGS):
        raise SwiftjaxError(f"{min(misplaced)} belongs above [slurm]")
    if name == "grid":
        table = [_all_checked(grid, folder) for grid in table]
        if misplaced := {key for grid in table for key in grid} - TRAINING.keys():
            raise SwiftjaxError(f"{min(misplaced)} belongs above [[grid]]")
    return table


def _values(name: str, value: Any, folder: Path) -> Any:
    """Return a setting's values as a list, or its one value if it is among PATHS."""
    if name not in SETTINGS:
        hints = "".join(f"; did you mean {near}?" for near in get_close_matches(name, SETTINGS, 1))
        raise SwiftjaxError(f"{name!r} is not a setting{hints}")
    if name in PATHS:
        return _value(name, value, folder)
    if value == []:
        raise SwiftjaxError(f"{name} has no values")
    is_many = isinstance(value, list) and (
        SETTINGS[name].kind is not tuple or isinstance(value[0], list)
    )
    return [_value(name, choice, folder) for choice in (value if is_many else [value])]


def _value(name: str, value: Any, folder: Path) -> Any:
    """Return one value as its setting's type. A path is relative to the file's folder."""
    kind = SETTINGS[name].kind
    value = converted(name, value, str if kind is Path else kind)
    if name == "treebank" and is_ud_name(value) and not (folder / value).exists():
        return Path(value)
    if kind is Path:
        return NO_FILE if name in TRAINING and Path(value) == NO_FILE else folder / value
    is_system_file = name == "system" and value.lower().endswith(".toml")
    is_encoder_folder = name == "encoder" and value and (folder / value).is_dir()
    return str(folder / value) if is_system_file or is_encoder_folder else value
