"""A model and its folder: `model.json` and `weights.safetensors`. Loading runs no code from it."""

import json
import zlib
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy
from flax import nnx

from swiftjax.config import Config
from swiftjax.corpus.vocabulary import Vocabulary
from swiftjax.errors import SwiftjaxError
from swiftjax.files import check_format, reading, write_bytes
from swiftjax.model.network import Network

FORMAT_VERSION = 1
DESCRIPTION, WEIGHTS = "model.json", "weights.safetensors"
BUNDLED = Path(__file__).parents[1] / "data" / "en_ewt"


@dataclass(frozen=True)
class Model:
    config: Config
    vocabulary: Vocabulary
    network: Network
    measures: dict[str, Any] = field(default_factory=dict)
    """What training measured for these weights, such as their dev scores."""


def save_model(model: Model, folder: Path) -> None:
    """Write a model. Within a run only the weights change, so each save is one atomic step."""
    description, weights = _contents(model)
    notes = {"checksum": _checksum(description, weights), "measures": model.measures}
    write_bytes(folder / DESCRIPTION, json.dumps(description, ensure_ascii=False).encode() + b"\n")
    write_bytes(folder / WEIGHTS, safetensors.numpy.save(weights, {"swiftjax": json.dumps(notes)}))


def load_model(folder: Path) -> Model:
    """Read a model into host memory."""
    for name in (DESCRIPTION, WEIGHTS):
        if not (folder / name).is_file():
            raise SwiftjaxError(f"{folder}: not a model folder: {name} is missing")
    with reading(folder, safetensors.SafetensorError):
        description = json.loads((folder / DESCRIPTION).read_bytes())
        check_format(description, folder, FORMAT_VERSION)
        with safetensors.safe_open(folder / WEIGHTS, "numpy") as file:
            names, notes = file.keys(), json.loads(file.metadata()["swiftjax"])
            weights = {name: file.get_tensor(name) for name in names}
        if notes["checksum"] != _checksum(description, weights):
            raise SwiftjaxError(f"{folder}: it is damaged (the checksum does not match)")
        config, vocabulary = (
            Config(**description["config"]),
            Vocabulary(**description["vocabulary"]),
        )
        network = nnx.eval_shape(lambda: Network(config, vocabulary, nnx.Rngs(0)))
        for name, variable in _variables(network).items():
            variable.set_value(weights[name].reshape(variable.shape))
    return Model(config, vocabulary, network, notes["measures"])


def fingerprint(model: Model) -> int:
    """Return a number that tells models apart."""
    return _checksum(*_contents(model))


def _contents(model: Model) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    description = {
        "format_version": FORMAT_VERSION,
        "config": asdict(model.config),
        "vocabulary": vars(model.vocabulary),
    }
    return description, {
        name: np.asarray(variable.get_value())
        for name, variable in _variables(model.network).items()
    }


def _variables(network: Network) -> dict[str, nnx.Variable[Any]]:
    return {
        ".".join(map(str, path)): node
        for path, node in nnx.iter_graph(network)
        if isinstance(node, nnx.Variable)
    }


def _checksum(description: dict[str, Any], weights: dict[str, np.ndarray]) -> int:
    """Cover the description's content and not its bytes, which line endings may change."""
    checksum = zlib.crc32(json.dumps(description).encode())
    for name in sorted(weights):
        checksum = zlib.crc32(np.ascontiguousarray(weights[name]).data, checksum)
    return checksum
