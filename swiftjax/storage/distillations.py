"""A distillation's folder: `distill.json` says what was asked, and `work/` has each step's result."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import safetensors
import safetensors.numpy

from swiftjax.errors import SwiftjaxError
from swiftjax.storage.models import SavedComponents
from swiftjax.storage.runs import holds_files
from swiftjax.support.files import check_format, reading, write_bytes, write_json
from swiftjax.support.locks import locked
from swiftjax.support.temporaries import remove_partial_files

FORMAT_VERSION = 1
RECORD, WORK = "distill.json", "work"


@contextmanager
def claimed(folder: Path, request: dict[str, Any]) -> Iterator[None]:
    """Lock a new or empty folder, or one that holds the same request. Refuse any other."""
    folder.mkdir(parents=True, exist_ok=True)
    with locked(folder / ".lock", f"{folder}: another process is distilling there"):
        request = json.loads(json.dumps(request))
        if (path := folder / RECORD).exists():
            with reading(path):
                record = json.loads(path.read_bytes())
                check_format(record, path, FORMAT_VERSION)
                for name in request | record["request"]:
                    if request.get(name) != record["request"].get(name):
                        raise SwiftjaxError(
                            f"{folder}: it began with another --{name}; choose another --out"
                        )
        elif holds_files(folder):
            raise SwiftjaxError(f"{folder}: it is not empty; choose another --out")
        else:
            write_json(path, {"format_version": FORMAT_VERSION, "request": request})
        remove_partial_files(folder / WORK)
        yield


def write_components(path: Path, components: SavedComponents) -> None:
    arrays = {
        f"{name}/{key}": array for name, own in components.items() for key, array in own.items()
    }
    write_bytes(path, safetensors.numpy.save(arrays))


def read_components(path: Path) -> SavedComponents:
    components: SavedComponents = {}
    with reading(path, safetensors.SafetensorError):
        for key, array in safetensors.numpy.load_file(path).items():
            name, _, inner = key.partition("/")
            components.setdefault(name, {})[inner] = array
    return components
