"""Read a BERT, RoBERTa or XLM-R encoder from the files that Hugging Face's library saves."""

import json
import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors
import safetensors.numpy

from swiftjax.errors import SwiftjaxError
from swiftjax.features.subwords import MAX_WINDOW, read_tokenizer, tokenizer_class
from swiftjax.storage.hub import ModelFiles
from swiftjax.support.files import reading, sha256
from swiftjax.support.waiting import waiting

_CONFIG, _TOKENIZER, _WEIGHTS = "config.json", "tokenizer.json", "model.safetensors"
_FAMILIES = ("bert", "roberta", "xlm-roberta", "camembert")
_SUPPORTED = {"hidden_act": "gelu", "position_embedding_type": "absolute", "is_decoder": False}
_DENSE_LAYERS = {
    "query": "attention.self.query",
    "key": "attention.self.key",
    "value": "attention.self.value",
    "mix": "attention.output.dense",
    "widen": "intermediate.dense",
    "narrow": "output.dense",
}
"""Our name for each dense layer of a transformer layer, and Hugging Face's."""
_NORMS = {"attention_norm": "attention.output.LayerNorm", "output_norm": "output.LayerNorm"}


class Pretrained(NamedTuple):
    """A pretrained encoder, as read from its files."""

    description: dict[str, Any]
    """Its sizes, special token ids, tokenizer and any Hub commit, as a model saves them."""
    weights: dict[str, np.ndarray]
    """Its arrays, by their names in `Transformer`."""
    paths: dict[str, Path]
    """Where each of its files lies, by the file's name."""


def read_pretrained(name: str, layers: int = 0, pin: dict[str, Any] | None = None) -> Pretrained:
    """Read a pretrained encoder from a folder, or from the Hugging Face Hub by its id.

    `layers`, unless it is 0, is the most layers to keep. `pin` is the description that a model
    saved: only files with its commit and checksums are then accepted. Each file is checked before
    the next, larger one is fetched.
    """
    tokenizer_class()  # Fail before any download if the `tokenizers` library is missing.
    needs = f"and an encoder needs {_CONFIG}, {_TOKENIZER} and {_WEIGHTS}"
    files = ModelFiles(name, needs, pin.get("commit") if pin else None)
    paths = {}

    def find(file: str) -> Path:
        path = files.find(file)
        if not path.is_file():
            message = f"{name}: {file} is missing"
            if pin is None:
                message += (
                    "; give an encoder's folder, or a Hub id with its owner, "
                    "like FacebookAI/roberta-base"
                )
            raise SwiftjaxError(message)
        with waiting(f"Checking {file}"):
            if pin and sha256(path) != pin["sha256"][file]:
                raise SwiftjaxError(f"{path}: it is not the file that the model was trained over")
        paths[file] = path
        return path

    path = find(_CONFIG)
    with reading(path, AttributeError):
        settings = json.loads(path.read_bytes())
        _check_family(name, settings)
        # RoBERTa's positions count from just after its padding subword's number.
        skipped = 0 if settings["model_type"] == "bert" else settings["pad_token_id"] + 1
        positions = settings["max_position_embeddings"] - skipped
        description = {
            "subwords": settings["vocab_size"],
            "width": settings["hidden_size"],
            "inner_width": settings["intermediate_size"],
            "layers": min(settings["num_hidden_layers"], layers or math.inf),
            "heads": settings["num_attention_heads"],
            "epsilon": settings.get("layer_norm_eps", 1e-12),
            # A power of two, so that windows tile the rows of a batch.
            "window": min(MAX_WINDOW, 2 ** (positions.bit_length() - 1)),
        }
    description |= _tokenizer(find(_TOKENIZER), description["subwords"])
    if files.commit:
        description["commit"] = files.commit
    path = find(_WEIGHTS)
    with reading(path, safetensors.SafetensorError), waiting("Reading the encoder"):
        weights = dict(_renamed(_tensors(path), description, skipped))
    return Pretrained(description, weights, paths)


def _check_family(name: str, settings: dict[str, Any]) -> None:
    """Refuse an architecture or an option that `Transformer` does not implement."""
    if (family := settings.get("model_type")) not in _FAMILIES:
        raise SwiftjaxError(f"{name}: its model_type is {family}, and not {', '.join(_FAMILIES)}")
    for key, supported in _SUPPORTED.items():
        if settings.get(key, supported) != supported:
            raise SwiftjaxError(f"{name}: its {key} is {settings[key]}, and not {supported}")


@waiting("Reading the tokenizer")
def _tokenizer(path: Path, subwords: int) -> dict[str, Any]:
    """Return the tokenizer's JSON, and the ids of its first, last and unknown tokens."""
    with reading(path, Exception):  # The library may raise nothing narrower.
        settings = json.loads(path.read_bytes()) | {"padding": None, "truncation": None}
        text = json.dumps(settings, ensure_ascii=False)
        tokenizer, _ = read_tokenizer(text)
        first, last = tokenizer.encode("").ids
        unknown = tokenizer.token_to_id("[UNK]")
        if unknown is None:
            unknown = tokenizer.token_to_id("<unk>")
    if unknown is None or tokenizer.get_vocab_size() > subwords:
        raise SwiftjaxError(
            f"{path}: it lacks [UNK] or <unk>, or has subwords that the model lacks"
        )
    return {"first": first, "last": last, "unknown": unknown, "tokenizer": text}


def _tensors(path: Path) -> dict[str, np.ndarray]:
    """Load a checkpoint's arrays as float32, under the names of a bare encoder.

    A model with a task head prefixes its names, and the oldest models say `gamma` and `beta`.
    """
    return {
        re.sub(r"^(bert|roberta)\.", "", name)
        .replace(".gamma", ".weight")
        .replace(".beta", ".bias"): array.astype(np.float32, copy=False)
        for name, array in safetensors.numpy.load_file(path).items()
    }


def _renamed(
    tensors: dict[str, np.ndarray], description: dict[str, Any], skipped: int
) -> Iterator[tuple[str, np.ndarray]]:
    """Yield each weight under its name in `Transformer`, and in the layout that it has there.

    `skipped` is the number of unused rows at the start of the position embeddings.
    """
    yield "subwords", tensors["embeddings.word_embeddings.weight"]
    positions = tensors["embeddings.position_embeddings.weight"][skipped:][: description["window"]]
    # Every subword is of the first segment, so that vector can join the positions.
    yield "positions", positions + tensors["embeddings.token_type_embeddings.weight"][0]
    norms = {"norm": "embeddings.LayerNorm"}
    for number in range(description["layers"]):
        ours, theirs = f"layers.{number}.", f"encoder.layer.{number}."
        norms |= {ours + new: theirs + old for new, old in _NORMS.items()}
        for new, old in _DENSE_LAYERS.items():
            yield f"{ours}{new}.kernel", tensors.pop(f"{theirs}{old}.weight").T.copy()
            yield f"{ours}{new}.bias", tensors[f"{theirs}{old}.bias"]
    for new, old in norms.items():
        yield f"{new}.scale", tensors[f"{old}.weight"]
        yield f"{new}.bias", tensors[f"{old}.bias"]
