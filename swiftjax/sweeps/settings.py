"""What a sweep can be told, and reading it from a TOML file."""

from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from swiftjax.config import FLAGS
from swiftjax.errors import SwiftjaxError
from swiftjax.formats.downloads import is_ud_name
from swiftjax.support.files import read_toml


@dataclass(frozen=True)
class Setting:
    kind: type
    """Of one value. `tuple` is a list of names."""
    about: str
    takes_many: bool = True


DATA = {
    "treebank": Setting(
        Path, "a folder with *train*, *dev* and *test* files, or a UD name", takes_many=False
    ),
    "train": Setting(Path, "training trees (default: a tiny bundled sample)"),
    "dev": Setting(Path, "trees that choose the best epoch (default: held out)", takes_many=False),
    "test": Setting(Path, "test trees", takes_many=False),
    "splits": Setting(str, "what to score: dev, test or both (default: dev, and test if --test)"),
}
TRAINING = {
    "preset": Setting(str, "the settings to start from (default: fast)"),
    **{one.name: Setting(type(one.default), one.metadata["about"]) for one in FLAGS},
    "vectors": Setting(Path, "GloVe or word2vec text vectors, or none"),
    "init": Setting(Path, "a model to start from, or none"),
}
DECODING = {
    "beam": Setting(int, "beam widths (default: 1, greedy)"),
    "length_normalize": Setting(bool, "rank the beam by score per move: true or false"),
    "precision": Setting(str, "of matrix products: float32 (the default) or bfloat16"),
    "batch_words": Setting(int, "words in a decoding batch"),
}
SETTINGS = DATA | TRAINING | DECODING
NO_FILE = Path("none")

_KIND_NAMES = {
    int: "a whole number",
    float: "a number",
    bool: "true or false",
    tuple: "a list of names",
}


def read_settings(path: Path) -> dict[str, Any]:
    """Return a list for each setting that takes many values, and `grid`, `slurm` and `published`."""
    table = read_toml(path)
    try:
        return _all_checked(table, path.parent)
    except ValueError as error:
        raise SwiftjaxError(f"{path}: {error}") from None


def _all_checked(table: dict[str, Any], folder: Path) -> dict[str, Any]:
    named = {key.replace("-", "_"): value for key, value in table.items()}
    return {name: _checked(name, value, folder) for name, value in named.items()}


def _checked(name: str, value: Any, folder: Path) -> Any:
    if name == "published":
        return _published(value)
    if name == "grid":
        if not (isinstance(value, list) and all(isinstance(one, dict) for one in value)):
            raise SwiftjaxError("each grid must start with a line [[grid]]")
        grids = [_all_checked(one, folder) for one in value]
        if misplaced := {name for grid in grids for name in grid} - TRAINING.keys():
            raise SwiftjaxError(f"{min(misplaced)} belongs above [[grid]]")
        return grids
    if name == "slurm":
        if not isinstance(value, dict):
            raise SwiftjaxError("slurm must be a table")
        if misplaced := value.keys() & SETTINGS:
            raise SwiftjaxError(f"{min(misplaced)} belongs above [slurm]")
        return value
    if name not in SETTINGS:
        hints = "".join(f"; did you mean {one}?" for one in get_close_matches(name, SETTINGS, 1))
        raise SwiftjaxError(f"{name!r} is not a setting{hints}")
    setting = SETTINGS[name]
    if not setting.takes_many:
        return _one(name, value, folder)
    if value == []:
        raise SwiftjaxError(f"{name} has no values")
    is_many = isinstance(value, list) and (setting.kind is not tuple or isinstance(value[0], list))
    return [_one(name, one, folder) for one in (value if is_many else [value])]


def _one(name: str, value: Any, folder: Path) -> Any:
    kind: Any = SETTINGS[name].kind
    if name == "treebank" and isinstance(value, str) and not (folder / value).exists():
        return Path(value) if is_ud_name(value) else folder / value
    if kind is Path and isinstance(value, str):
        return NO_FILE if name in TRAINING and Path(value) == NO_FILE else folder / value
    if name == "system" and isinstance(value, str) and value.lower().endswith(".toml"):
        return str(folder / value)
    if name == "encoder" and value and isinstance(value, str) and (folder / value).is_dir():
        return str(folder / value)
    if kind is tuple and isinstance(value, list) and all(isinstance(one, str) for one in value):
        return tuple(value)
    if type(value) is kind or (kind is float and type(value) is int):
        return kind(value)
    raise SwiftjaxError(f"{name} must be {_KIND_NAMES.get(kind, 'a string')}, not {value!r}")


def _published(value: Any) -> dict[str, dict[str, dict[str, float]]]:
    try:
        return {
            split: {
                name: {measure: float(scores[measure]) for measure in ("uas", "las")}
                for name, scores in rows.items()
            }
            for split, rows in value.items()
        }
    except (AttributeError, LookupError, TypeError, ValueError):
        raise SwiftjaxError(
            "expected lines like asw = { uas = 86.1, las = 82.2 } under [published.test]"
        ) from None
