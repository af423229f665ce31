"""Models that hold only adapters and heads, and take the rest from a pretrained encoder.

Each dense layer of the encoder gains the product of two thin matrices (Hu et al. 2021).
"""

import os
from dataclasses import replace

import numpy as np

from swiftjax.errors import SwiftjaxError
from swiftjax.features.subwords import tokenizer_class
from swiftjax.model.pretrained import read_pretrained
from swiftjax.model.registry import check_needs
from swiftjax.storage.hub import find_model
from swiftjax.storage.models import Model, load_model
from swiftjax.support.waiting import waiting

FOLDER_VARIABLE = "SWIFTJAX_ENCODER"
_OF_ENCODER = "embedding."


@waiting("Loading the model")
def ready_model(
    name: str | os.PathLike[str] | None, encoder: str | os.PathLike[str] | None
) -> Model:
    """Find and load all that a parse needs."""
    model = load_model(find_model(name))
    check_needs(model.config, name)
    if encoder and not model.config.adapter_rank:
        raise SwiftjaxError(
            f"{name or 'en-fast'}: it has no adapters, so it takes no encoder folder"
        )
    return merged(model, encoder)


def with_base(model: Model, folder: str | os.PathLike[str] | None = None) -> Model:
    """Add the pretrained weights and the tokenizer, from the very files that training read."""
    encoder, name = model.vocabulary.encoder or {}, model.config.encoder
    if not model.config.adapter_rank or "tokenizer" in encoder:
        return model
    folder = folder or os.getenv(FOLDER_VARIABLE) or encoder.get("folder")
    tokenizer_class()  # Its message needs no more advice.
    try:
        source = os.path.abspath(folder) if folder else name
        base = read_pretrained(source, encoder["layers"], pin=encoder)
    except SwiftjaxError as error:
        raise SwiftjaxError(
            f"{error}. This model needs {', '.join(encoder['sha256'])} of {name}: "
            f"get them once with a network, or name their folder with --encoder or {FOLDER_VARIABLE}"
        ) from None
    encoder = encoder | {"tokenizer": base.description["tokenizer"]}
    weights = {_OF_ENCODER + name: array for name, array in base.weights.items()} | model.weights
    return replace(model, vocabulary=replace(model.vocabulary, encoder=encoder), weights=weights)


def without_base(model: Model) -> Model:
    """Return what is saved of a model."""
    if not model.config.adapter_rank:
        return model
    encoder = dict(model.vocabulary.encoder or {})
    encoder.pop("tokenizer", None)
    own = {
        name: array
        for name, array in model.weights.items()
        if not name.startswith(_OF_ENCODER) or name.endswith((".down", ".up"))
    }
    return replace(model, vocabulary=replace(model.vocabulary, encoder=encoder), weights=own)


def merged(model: Model, folder: str | os.PathLike[str] | None = None) -> Model:
    """Return a model without adapters that parses alike, so that they cost nothing."""
    if not model.config.adapter_rank:
        return model
    model = with_base(without_base(model), folder)
    weights = dict(model.weights)
    with waiting("Merging the adapters into the encoder"):
        for layer in [name.removesuffix("down") for name in weights if name.endswith(".down")]:
            down, up = (weights.pop(layer + name).astype(np.float64) for name in ("down", "up"))
            # Such wide sums do not depend on their order, so a job can go on on another machine.
            weights[layer + "kernel"] += (down @ up).astype(np.float32)
    config = replace(model.config, adapter_rank=0, float16_weights=False)
    return replace(model, config=config, weights=weights)
