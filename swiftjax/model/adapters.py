"""Low-rank adapters (LoRA, Hu et al. 2021): saving, loading and merging the models that have them.

Each dense layer of a frozen pretrained encoder, the base, gains the product of two thin matrices,
`down` and `up`. Such a model is saved without its base, which is read again when it is loaded.
"""

import os
from dataclasses import replace

import numpy as np

from swiftjax.errors import SwiftjaxError
from swiftjax.features.subwords import tokenizer_class
from swiftjax.model.pretrained import read_pretrained
from swiftjax.model.registry import check_code_is_unchanged, check_needs
from swiftjax.storage.hub import find_model
from swiftjax.storage.models import Model, load_model
from swiftjax.support.waiting import waiting

FOLDER_VARIABLE = "SWIFTJAX_ENCODER"
"""The environment variable that names a local folder with the base encoder."""
_ENCODER_PREFIX = "embedding."
"""How the names of the pretrained encoder's weights begin."""


@waiting("Loading the model")
def ready_model(
    name: str | os.PathLike[str] | None, encoder: str | os.PathLike[str] | None
) -> Model:
    """Load a model by its name or path, ready to parse, with any adapters merged.

    `encoder` is a folder with the base encoder, for a model that has adapters.
    """
    model = load_model(find_model(name))
    check_needs(model.config, name)
    check_code_is_unchanged(model.config, model.measures, name)
    if encoder and not model.config.adapter_rank:
        raise SwiftjaxError(
            f"{name or 'en-fast'}: it has no adapters, so it takes no encoder folder"
        )
    return merged(model, encoder)


def with_base(model: Model, folder: str | os.PathLike[str] | None = None) -> Model:
    """Return an adapter model with its base's weights and tokenizer. Others are unchanged.

    The base's files must have the checksums of those that training read.
    """
    encoder = model.vocabulary.encoder or {}
    name = model.config.encoder
    if not model.config.adapter_rank or "tokenizer" in encoder:
        return model
    folder = folder or os.getenv(FOLDER_VARIABLE) or encoder.get("folder")
    tokenizer_class()  # Fail here if the library is missing, without the advice below.
    try:
        source = os.path.abspath(folder) if folder else name
        base = read_pretrained(source, encoder["layers"], pin=encoder)
    except SwiftjaxError as error:
        raise SwiftjaxError(
            f"{error}. This model needs {', '.join(encoder['sha256'])} of {name}: "
            f"get them once with a network, or name their folder with --encoder or {FOLDER_VARIABLE}"
        ) from None
    encoder = encoder | {"tokenizer": base.description["tokenizer"]}
    weights = {
        _ENCODER_PREFIX + name: array for name, array in base.weights.items()
    } | model.weights
    return replace(model, vocabulary=replace(model.vocabulary, encoder=encoder), weights=weights)


def without_base(model: Model) -> Model:
    """Return an adapter model as it is saved, without its base's weights and tokenizer."""
    if not model.config.adapter_rank:
        return model
    encoder = dict(model.vocabulary.encoder or {})
    encoder.pop("tokenizer", None)
    own = {
        name: array
        for name, array in model.weights.items()
        if not name.startswith(_ENCODER_PREFIX) or name.endswith((".down", ".up"))
    }
    return replace(model, vocabulary=replace(model.vocabulary, encoder=encoder), weights=own)


def merged(model: Model, folder: str | os.PathLike[str] | None = None) -> Model:
    """Return an equivalent model with the adapters added into the base's weights.

    The adapters then take no time in a parse.
    """
    if not model.config.adapter_rank:
        return model
    model = with_base(without_base(model), folder)
    weights = dict(model.weights)
    with waiting("Merging the adapters into the encoder"):
        for layer in [name.removesuffix("down") for name in weights if name.endswith(".down")]:
            down, up = (weights.pop(layer + name).astype(np.float64) for name in ("down", "up"))
            # Summed in float64, the product rounds to the same float32 in any order of addition.
            # So a job can resume on another machine.
            weights[layer + "kernel"] += (down @ up).astype(np.float32)
    config = replace(model.config, adapter_rank=0, float16_weights=False)
    return replace(model, config=config, weights=weights)
