"""Every setting of a model and its training. The command line makes a flag of each."""

import math
import re
from dataclasses import Field, dataclass, field, fields
from typing import Any

from swiftjax.errors import SwiftjaxError

_FEATURE = re.compile(r"form|lower|shape|(prefix|suffix)[1-9]")


def _setting(
    default: Any,
    about: str,
    least: float = 0,
    below: float = math.inf,
    choices: tuple[str, ...] = (),
) -> Any:
    return field(
        default=default,
        metadata={"about": about, "least": least, "below": below, "choices": choices},
    )


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


@dataclass(frozen=True)
class Config:
    """The defaults are the `fast` preset.

    A saved model lacks the settings that came after it. So a new setting's default must keep the
    old behaviour, and a preset turns it on.
    """

    system: str = _setting("asw", "transition system: asw, asd, aeS, aeR or ah")

    features: tuple[str, ...] = _setting(
        ("lower", "prefix1", "prefix3", "suffix1", "suffix2", "suffix3", "suffix4", "shape"),
        "word features: form or lower, then any of shape, prefixN and suffixN",
    )
    min_count: int = _setting(2, "occurrences that a feature needs for its own embedding", 1)
    embedding_size: int = _setting(96, "size of the summed feature embeddings", 1)
    architecture: str = _setting("lstm", "kind of encoder", choices=("lstm", "sru", "cnn", "paper"))
    hidden_size: int = _setting(48, "encoder units in each direction", 1)
    tagger_layers: int = _setting(1, "encoder layers below the tagger", 1)
    parser_layers: int = _setting(2, "encoder layers above the tagger", 1)
    tag_columns: tuple[str, ...] = _setting(
        ("upos", "xpos"), "tags to learn: upos, and xpos as a side task"
    )
    scorer: str = _setting("additive", "kind of move scorer", choices=("additive", "biaffine"))
    dense_size: int = _setting(64, "units in the scorer's ReLU layers", 1)
    pair_size: int = _setting(32, "size of the paper's 32-dimensional vectors", 1)

    epochs: int = _setting(20, "passes over the training trees", 1)
    seed: int = _setting(0, "seed for weights, order and dropout", below=2**31)
    batch_size: int = _setting(1024, "size of a training batch", 1)
    batch_unit: str = _setting(
        "words", "what the batch size counts", choices=("words", "sentences")
    )
    learning_rate: float = _setting(6e-3, "Adam's peak learning rate")
    beta2: float = _setting(0.98, "Adam's second-moment decay", below=1)
    weight_decay: float = _setting(0.05, "decoupled weight decay")
    clip_norm: float = _setting(0.0, "largest gradient norm, or 0 for no clipping")
    schedule: str = _setting("linear", "how the learning rate falls", choices=("linear", "halving"))
    halve_after: int = _setting(15, "halving schedule: epochs at the full rate")
    halve_every: int = _setting(3, "halving schedule: epochs between halvings", 1)
    dropout: float = _setting(0.25, "share of units dropped", below=1)
    word_dropout: float = _setting(0.2, "share of words made unknown", below=1)
    average_decay: float = _setting(
        0.0, "decay of a moving average of the weights, or 0 for none", below=1
    )

    def __post_init__(self) -> None:
        for setting in fields(self):
            value = getattr(self, setting.name)
            if isinstance(value, list):  # As JSON gives it.
                object.__setattr__(self, setting.name, tuple(value))
            _check(setting, value)
        if (
            self.features[:1] not in (("form",), ("lower",))
            or not all(map(_FEATURE.fullmatch, self.features))
            or len(set(self.features)) < len(self.features)
        ):
            raise SwiftjaxError(
                "--features takes form or lower, then any of shape, prefixN and suffixN, once each"
            )
        if self.tag_columns not in (("upos",), ("upos", "xpos")):
            raise SwiftjaxError("--tag-columns takes upos, or upos and xpos")


def _check(setting: Field[Any], value: Any) -> None:
    least, below, choices = (setting.metadata[key] for key in ("least", "below", "choices"))
    if choices and value not in choices:
        raise SwiftjaxError(
            f"{flag(setting.name)} must be one of {', '.join(choices)}, not {value!r}"
        )
    if setting.type in (int, float) and not least <= value < below:
        limit = f" and below {below}" if below < math.inf else ""
        raise SwiftjaxError(f"{flag(setting.name)} must be at least {least}{limit}, not {value}")


# Appendix A of Qi and Manning (2017), with its schedule for Universal Dependencies.
_PAPER: dict[str, Any] = {
    "features": ("form",),
    "min_count": 3,
    "embedding_size": 100,
    "architecture": "paper",
    "hidden_size": 400,
    "tagger_layers": 2,
    "parser_layers": 2,
    "tag_columns": ("upos",),
    "scorer": "biaffine",
    "dense_size": 100,
    "pair_size": 32,
    "epochs": 30,
    "batch_size": 32,
    "batch_unit": "sentences",
    "learning_rate": 1e-3,
    "beta2": 0.9,
    "weight_decay": 0.0,
    "clip_norm": 0.0,
    "schedule": "halving",
    "halve_after": 15,
    "halve_every": 3,
    "dropout": 0.05,
    "word_dropout": 0.1,
    "average_decay": 0.0,
}

PRESETS: dict[str, dict[str, Any]] = {
    "fast": {},
    "paper": _PAPER,
    "paper-ptb": _PAPER | {"epochs": 10, "halve_after": 5, "halve_every": 1},
}
