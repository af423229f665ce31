"""The settings of a sweep, and reading them from a TOML file."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypedDict

import msgspec

from swiftjax.config import FLAGS, Setting, converted, unknown_setting
from swiftjax.errors import SwiftjaxError
from swiftjax.formats.downloads import is_ud_name
from swiftjax.support.files import read_toml

PATHS = {
    "dev": Setting(Path, "trees that choose the best epoch (default: held out)"),
    "test": Setting(Path, "test trees"),
}
"""The settings that take one value. All the others take a list."""
CODE = {"code": Setting(Path, "your own .py files")}
DATA = {
    "treebank": Setting(Path, "folders with *train*, *dev* and *test* files, or UD names: an axis"),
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
OFF_IN_SWEEPS = ("splitter", "lemmas", "once_only", "agreement")
"""Off unless a sweep sets them. No result needs the first two, and the others would blur a comparison
of searches."""

Declared = Mapping[str, Setting]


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


def read_settings(path: Path, own: Declared) -> dict[str, Any]:
    """Read a sweep's TOML file, as `checked_settings` says."""
    return _checked_file(read_toml(path), path, own)


def code_named_in(path: Path) -> list[Path]:
    """Return the files under `code` in a sweep's TOML file. They declare some of its other keys."""
    table = {key: value for key, value in read_toml(path).items() if key == "code"}
    return list(_checked_file(table, path, {}).get("code", ()))


def _checked_file(table: dict[str, Any], path: Path, own: Declared) -> dict[str, Any]:
    try:
        return checked_settings(table, path.parent, own)
    except ValueError as error:
        raise SwiftjaxError(f"{path}: {error}") from None


def checked_settings(table: Mapping[str, Any], folder: Path, own: Declared) -> dict[str, Any]:
    """Return the keys of a TOML file, or a call's keywords, in their types.

    The result has a list for each setting that takes many values, and any of the tables `grid`,
    `slurm` and `published`. Paths are relative to `folder`. `own` has a user's own settings.
    """
    checked = {}
    for key, value in table.items():
        name = key.replace("-", "_")
        read = _table if name in _TABLES else _values
        checked[name] = read(name, value, folder, own)
    return checked


def overridden(saved: Mapping[str, Any], flags: Mapping[str, Any]) -> dict[str, Any]:
    """Return the settings of a TOML file, overridden by the flags."""
    # The two ways to name the data exclude each other, so either flag replaces the other's keys.
    for name, replaced in (("treebank", ("train", "dev", "test")), ("train", ("treebank",))):
        if name in flags:
            saved = {key: value for key, value in saved.items() if key not in replaced}
    grids = [
        {name: values for name, values in grid.items() if name not in flags}
        for grid in saved.get("grid", [])
    ]
    return {**saved, **({"grid": grids} if grids else {}), **flags}


def _table(name: str, value: Any, folder: Path, own: Declared) -> Any:
    """Return one of the file's tables, checked."""
    kind, advice = _TABLES[name]
    try:
        table = msgspec.convert(value, kind)
    except msgspec.ValidationError:
        raise SwiftjaxError(advice) from None
    if name == "slurm" and (misplaced := table.keys() & SETTINGS):
        raise SwiftjaxError(f"{min(misplaced)} belongs above [slurm]")
    if name == "grid":
        table = [checked_settings(grid, folder, own) for grid in table]
        if misplaced := {key for grid in table for key in grid} - {*TRAINING, *own}:
            raise SwiftjaxError(f"{min(misplaced)} belongs above [[grid]]")
    return table


def _values(name: str, value: Any, folder: Path, own: Declared) -> Any:
    """Return a setting's values as a list, or its one value if it is among PATHS."""
    known = {**SETTINGS, **own}
    if name not in known:
        raise unknown_setting(name, known)
    kind = known[name].kind
    if name in PATHS:
        return _value(name, kind, value, folder)
    if value == []:
        raise SwiftjaxError(f"{name} has no values")
    is_many = isinstance(value, list) and (kind is not tuple or isinstance(value[0], list))
    return [_value(name, kind, choice, folder) for choice in (value if is_many else [value])]


def _value(name: str, kind: Any, value: Any, folder: Path) -> Any:
    """Return one value as its setting's type. A path is relative to the file's folder."""
    if value is None and name in ("vectors", "init"):
        return NO_FILE
    value = converted(name, value, str if kind is Path else kind)
    if name == "treebank" and is_ud_name(value) and not (folder / value).exists():
        return Path(value)
    if kind is Path:
        return NO_FILE if name in TRAINING and Path(value) == NO_FILE else folder / value
    is_system_file = name == "system" and value.lower().endswith(".toml")
    is_encoder_folder = name == "encoder" and value and (folder / value).is_dir()
    return str(folder / value) if is_system_file or is_encoder_folder else value
