"""Store weights in fewer bits than float32. Parsing and training always widen them again."""

import numpy as np
from jaxtyping import Float16, Float32, Int8

from swiftjax.config import Config

Weights = dict[str, np.ndarray]

_TABLES = ("embedding.table", "embedding.pretrained")
_SCALES = ".scales"
"""Ends the name of the array that has the scale of each row of an int8 table."""


def narrowed(weights: Weights, config: Config) -> Weights:
    """Return the arrays to save. Narrowing what `widened` gave changes nothing more."""
    saved = {}
    for name, array in weights.items():
        if config.int8_embeddings and name in _TABLES:
            saved[name], saved[name + _SCALES] = _quantized(array)
        else:
            saved[name] = array.astype(np.float16, copy=False) if config.float16_weights else array
    return saved


def widened(saved: Weights) -> Weights:
    """Return saved arrays as float32 weights."""
    weights = {name: array.astype(np.float32, copy=False) for name, array in saved.items()}
    for name in _TABLES:
        if name + _SCALES in weights:
            weights[name] *= weights.pop(name + _SCALES)
    return weights


def _quantized(
    table: Float32[np.ndarray, "rows width"],
) -> tuple[Int8[np.ndarray, "rows width"], Float16[np.ndarray, "rows 1"]]:
    """Return a table as whole numbers up to 127, and what to multiply each row by."""
    largest = np.abs(table).max(axis=1, keepdims=True)
    scales = np.maximum(largest / 127, np.finfo(np.float16).tiny).astype(np.float16)
    return np.rint(table / scales).clip(-127, 127).astype(np.int8), scales
