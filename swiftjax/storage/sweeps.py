"""A sweep's folder: `sweep.json` lists the grid, and `results/` has a file for each model."""

import base64
import json
import re
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import UInt8

from swiftjax.config import Presets
from swiftjax.storage.settings import BASELINE, presets_of_release, read_presets
from swiftjax.support.files import check_format, reading, write_json

FORMAT_VERSION = 6
MANIFEST = "sweep.json"
Json = dict[str, Any]


def result_path(folder: Path, name: str) -> Path:
    return folder / "results" / f"{name}.json"


def read_record(path: Path) -> Json | None:
    """Return the manifest or a result, in today's format, or None if there is no such file."""
    if not path.exists():
        return None
    with reading(path):
        record: Json = json.loads(path.read_bytes())
        check_format(record, path, FORMAT_VERSION)
        return upgrade(record)


def upgrade(record: Json) -> Json:
    """Bring the manifest or a result to today's format, and drop its version."""
    version = record["format_version"]
    is_result = "config" in record
    if is_result and version < 5:
        for result in record["decodings"].values():
            result.setdefault("non_projective", {})
            result.setdefault("confusions", None)
    if is_result and version < 6:
        record["config"] = BASELINE | record["config"]
    if not is_result and version < 6:
        record["presets"] = presets_of_release(record)
        record["decodings"] = {"": record.get("decodings", [])}  # They are listed by treebank.
        _fill_in_from_variants(record)
    return {key: value for key, value in record.items() if key not in ("format_version", "unset")}


def _fill_in_from_variants(manifest: Json) -> None:
    """Add what an old manifest said only in its variants' names, such as `asw preset=paper`."""
    axes: set[str] = set()
    for model in manifest.get("models", ()):
        shown = dict(re.findall(r" (\w+)=(.*?)(?= \w+=|$)", model["variant"]))
        axes.update(shown)
        given = {name: shown[name] for name in ("preset", "vectors", "init") if name in shown}
        given |= {name: None for name in given if given[name] == "none"}
        model |= {"treebank": "", "given": given, "code": ""}
    manifest["axes"] = sorted(axes)


def presets_of(folder: Path) -> Presets:
    """Return the presets as they were when a sweep began, so that its command finds its results."""
    with reading(folder / MANIFEST):
        manifest = read_record(folder / MANIFEST)
        return read_presets(manifest["presets"] if manifest else {})


def write_record(path: Path, record: Json) -> None:
    """Write the manifest or a result."""
    path.parent.mkdir(parents=True, exist_ok=True)
    write_json(path, {"format_version": FORMAT_VERSION} | record)


def pack(outcomes: UInt8[np.ndarray, " words"]) -> str:
    """Compress the words' outcomes into a string for JSON."""
    return base64.b64encode(zlib.compress(outcomes.tobytes(), 9)).decode()


def unpack(text: str) -> UInt8[np.ndarray, " words"]:
    """Undo `pack`."""
    return np.frombuffer(zlib.decompress(base64.b64decode(text)), np.uint8)
