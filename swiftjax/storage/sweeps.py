"""A sweep's folder: `sweep.json` lists the grid, and `results/` has a file for each model."""

import base64
import json
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import UInt8

from swiftjax.config import Config
from swiftjax.storage.runs import Unset, unset_in
from swiftjax.support.files import check_format, reading, write_json

FORMAT_VERSION = 5
MANIFEST = "sweep.json"
Json = dict[str, Any]


def result_path(folder: Path, name: str) -> Path:
    return folder / "results" / f"{name}.json"


def read_record(path: Path) -> Json | None:
    if not path.exists():
        return None
    with reading(path):
        record: Json = json.loads(path.read_bytes())
        check_format(record, path, FORMAT_VERSION)
        return upgrade(record)


def upgrade(record: Json) -> Json:
    """Bring the manifest or a result to today's form."""
    if (version := record.pop("format_version")) == FORMAT_VERSION:
        return record
    if "config" in record:
        for result in record["decodings"].values():
            result.setdefault("non_projective", {})
            result.setdefault("confusions", None)
        return record | {"config": vars(Config()) | record["config"]} if version < 3 else record
    return record | {"unset": unset_in(version)} if version < 4 else record


def unset_of(folder: Path) -> Unset:
    """A sweep's presets go on meaning what they did when it began, so that it finds its results."""
    with reading(folder / MANIFEST):
        return (read_record(folder / MANIFEST) or {"unset": {}})["unset"]


def write_record(path: Path, record: Json) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    write_json(path, {"format_version": FORMAT_VERSION} | record)


def pack(outcomes: UInt8[np.ndarray, " words"]) -> str:
    return base64.b64encode(zlib.compress(outcomes.tobytes(), 9)).decode()


def unpack(text: str) -> UInt8[np.ndarray, " words"]:
    return np.frombuffer(zlib.decompress(base64.b64decode(text)), np.uint8)
