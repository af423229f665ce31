"""A model and its folder: `model.json` and `weights.safetensors`. Loading runs no code from it."""

import hashlib
import json
import zlib
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from swiftjax.config import Config
from swiftjax.errors import SwiftjaxError
from swiftjax.features.vocabulary import Vocabulary
from swiftjax.support.files import check_format, reading, write_bytes

FORMAT_VERSION = 4
DESCRIPTION, WEIGHTS = "model.json", "weights.safetensors"
BUNDLED = Path(__file__).parents[1] / "data" / "en_ewt"
NAMED = {"en-fast": BUNDLED, "en-accurate": BUNDLED.with_name("en_accurate")}

Parts = dict[str, dict[str, np.ndarray]]
"""The arrays of what is learnt apart from the network: `splitter`, `expansions` and `lemmas`."""


@dataclass(frozen=True)
class Model:
    """Plain data, so that parsing with a cached program need not wait for Flax to import."""

    config: Config
    vocabulary: Vocabulary
    weights: dict[str, np.ndarray]
    measures: dict[str, Any] = field(default_factory=dict)
    """What training measured for these weights, such as their dev scores."""
    parts: Parts = field(default_factory=dict)

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        """All that the weights file holds."""
        return self.weights | {
            f"{part}/{name}": array
            for part, arrays in self.parts.items()
            for name, array in arrays.items()
        }

    @property
    def description(self) -> dict[str, Any]:
        return {
            "format_version": self.config.format_version,
            "config": self.config.saved,
            "vocabulary": self.vocabulary.saved,
        }

    @cached_property
    def structure(self) -> str:
        """A digest of all that shapes the network. Models of different seeds share it."""
        shaping = replace(self, config=replace(self.config, seed=0)).description
        return hashlib.sha256(json.dumps(shaping).encode()).hexdigest()


def save_model(model: Model, folder: Path) -> None:
    """Write a model. Within a run only the weights change, so each save is one atomic step."""
    if model.config.float16_weights:
        model = replace(model, weights=_as(np.float16, model.weights))
    description, weights = model.description, model.arrays
    notes = {"checksum": checksum(description, weights), "measures": model.measures}
    write_bytes(folder / DESCRIPTION, json.dumps(description, ensure_ascii=False).encode() + b"\n")
    write_bytes(folder / WEIGHTS, safetensors.numpy.save(weights, {"swiftjax": json.dumps(notes)}))


def as_saved(model: Model) -> Model:
    """Round the weights as saving would, so that what is measured is what is kept."""
    if not model.config.float16_weights:
        return model
    return replace(model, weights=_as(np.float32, _as(np.float16, model.weights)))


def _as(dtype: type, weights: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {name: array.astype(dtype, copy=False) for name, array in weights.items()}


def load_model(folder: Path) -> Model:
    """Read a model into host memory."""
    with reading(folder):
        description = json.loads(_existing(folder, DESCRIPTION).read_bytes())
        check_format(description, folder, FORMAT_VERSION)
        saved = _read_weights(folder, description)
        config, vocabulary = (
            Config(**description["config"]),
            Vocabulary(**description["vocabulary"]),
        )
    return Model(config, vocabulary, **saved)


def load_weights(model: Model, folder: Path) -> Model:
    """Give a model a folder's weights, which must have been saved with the same description."""
    return replace(model, **_read_weights(folder, model.description))


def _existing(folder: Path, name: str) -> Path:
    if not (folder / name).is_file():
        raise SwiftjaxError(f"{folder}: not a model folder: {name} is missing")
    return folder / name


def _read_weights(folder: Path, description: dict[str, Any]) -> dict[str, Any]:
    with reading(folder, safetensors.SafetensorError):
        with safetensors.safe_open(_existing(folder, WEIGHTS), "numpy") as file:
            names, notes = file.keys(), json.loads(file.metadata()["swiftjax"])
            weights = {name: file.get_tensor(name) for name in names}
        if notes["checksum"] != checksum(description, weights):
            raise SwiftjaxError(f"{folder}: it is damaged (the checksum does not match)")
        parts: Parts = {}
        for name in [name for name in weights if "/" in name]:
            part, _, inner = name.partition("/")
            parts.setdefault(part, {})[inner] = weights.pop(name)
        return {"weights": _as(np.float32, weights), "measures": notes["measures"], "parts": parts}


def fingerprint(model: Model) -> int:
    """Return a number that tells models apart."""
    return checksum(model.description, model.arrays)


def checksum(description: dict[str, Any], weights: dict[str, np.ndarray]) -> int:
    """Cover the description's content and not its bytes, which line endings may change."""
    total = zlib.crc32(json.dumps(description).encode())
    for name in sorted(weights):
        total = zlib.crc32(np.ascontiguousarray(weights[name]).data, total)
    return total
