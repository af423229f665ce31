"""A sweep's folder: `sweep.json` lists the grid, and `results/` has a file for each model."""

import base64
import json
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from swiftjax.metrics.attachment import Outcomes
from swiftjax.support.files import check_format, reading, write_json

FORMAT_VERSION = 3
MANIFEST = "sweep.json"
Record = dict[str, Any]


def result_path(folder: Path, name: str) -> Path:
    return folder / "results" / f"{name}.json"


def read_record(path: Path) -> Record | None:
    if not path.exists():
        return None
    with reading(path):
        record: Record = json.loads(path.read_bytes())
        check_format(record, path, FORMAT_VERSION)
    return record


def format_of(folder: Path) -> int:
    """A sweep keeps its format, so that `fast` goes on meaning what it did when the sweep began."""
    manifest = read_record(folder / MANIFEST)
    return FORMAT_VERSION if manifest is None else int(manifest["format_version"])


def write_record(path: Path, record: Record) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    write_json(path, {"format_version": FORMAT_VERSION} | record)


def pack(outcomes: Outcomes) -> str:
    return base64.b64encode(zlib.compress(outcomes.tobytes(), 9)).decode()


def unpack(text: str) -> Outcomes:
    return np.frombuffer(zlib.decompress(base64.b64decode(text)), np.uint8)
