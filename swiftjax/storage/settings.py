"""Read the settings of older files: fill in missing ones, and give the presets as they then were."""

from collections.abc import Mapping
from typing import Any

from swiftjax.config import FINE_TUNING, FINE_TUNING_FEW, Config, Presets, current_presets

BASELINE: dict[str, Any] = {
    "system": "asw",
    "capacity": 0,
    "distance": 0,
    "moves": (),
    "pseudo_projective": False,
    "once_only": False,
    "agreement": False,
    "encoder": "",
    "adapter_rank": 0,
    "encoder_layers": 0,
    "features": (
        "lower",
        "prefix1",
        "prefix3",
        "suffix1",
        "suffix2",
        "suffix3",
        "suffix4",
        "shape",
    ),
    "min_count": 2,
    "embedding_size": 96,
    "architecture": "lstm",
    "hidden_size": 48,
    "tagger_layers": 1,
    "parser_layers": 2,
    "tag_columns": ("upos", "xpos"),
    "scorer": "additive",
    "dense_size": 64,
    "pair_size": 32,
    "splitter": False,
    "lemmas": False,
    "objective": "local",
    "train_beam": 8,
    "local_weight": 1.0,
    "explore": False,
    "explore_rate": 0.9,
    "epochs": 20,
    "epoch_updates": 0,
    "patience": 0,
    "seed": 0,
    "batch_size": 1024,
    "batch_unit": "words",
    "learning_rate": 6e-3,
    "beta2": 0.98,
    "weight_decay": 0.05,
    "clip_norm": 0.0,
    "schedule": "linear",
    "halve_after": 15,
    "halve_every": 3,
    "dropout": 0.25,
    "word_dropout": 0.2,
    "average_decay": 0.0,
    "sparse_updates": False,
    "bfloat16": False,
    "float16_weights": False,
    "int8_embeddings": False,
    "encoder_learning_rate": 1e-4,
    "encoder_warm_up": 0.1,
    "encoder_dropout": 0.1,
    "own_settings": (),
}
"""What each setting is in a file that does not mention it.

These values are part of the saved formats, and never change. A new setting goes here with the value
that turns it off, whatever its default in `Config`.
"""


def read_config(written: Mapping[str, Any]) -> Config:
    """Return the settings that a saved file means."""
    return Config(**{**BASELINE, **written})


def beyond_baseline(config: Config) -> dict[str, Any]:
    """Return the settings that differ from BASELINE.

    A sweep names its results by these, so the names outlast new settings and new defaults.
    """
    return {name: value for name, value in vars(config).items() if value != BASELINE[name]}


def read_presets(written: Presets) -> Presets:
    """Return the presets that a run or a sweep recorded, with today's for any that came later."""
    return current_presets() | {
        name: settings if name in (FINE_TUNING, FINE_TUNING_FEW) else vars(read_config(settings))
        for name, settings in written.items()
    }


def presets_of_release(record: Mapping[str, Any]) -> Presets:
    """Return the presets of a run or a sweep from before they were recorded.

    From format 4, such a record lists under `unset` the settings that each preset did not yet have.
    """
    version = record["format_version"]
    lacking = record["unset"] if version >= 4 else _lacking_in(version)
    presets = current_presets()
    presets[FINE_TUNING_FEW] = {}
    presets[FINE_TUNING]["epoch_updates"] = 0
    del presets[FINE_TUNING]["min_count"]
    presets["fast"]["patience"] = 6
    for preset, names in lacking.items():
        presets[preset] |= {name: BASELINE[name] for name in names}
    return presets


def _lacking_in(version: int) -> dict[str, list[str]]:
    """Runs and sweeps number their first three formats alike."""
    of_all, of_fast = ["agreement"], ["architecture"]
    if version < 3:
        of_all += ["splitter", "lemmas", "once_only"]
        of_fast += ["scorer", "tag_columns", "epoch_updates", "patience", "sparse_updates"]
    if version < 2:
        of_all.append("pseudo_projective")
    return {
        "fast": of_all + of_fast,
        "accurate": of_all,
        "adapters": ["agreement"],
        FINE_TUNING: ["lemmas"],
    }
