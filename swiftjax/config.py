"""Every setting of a model and its training. The command line makes a flag of each."""

import math
import re
from collections.abc import Collection
from dataclasses import Field, dataclass, field, fields
from typing import Any

from swiftjax.errors import SwiftjaxError

_FEATURE = re.compile(r"form|lower|shape|(prefix|suffix)[1-9]")
TAG_COLUMNS = ("upos", "xpos", "feats")
MAX_REACH = 2002
"""The largest K or D. It takes in ROOT, the longest sentence and an END marker."""


def _setting(
    default: Any,
    about: str,
    least: float = 0,
    below: float = math.inf,
    choices: tuple[str, ...] = (),
) -> Any:
    limits = {"least": least, "below": below, "choices": choices}
    return field(default=default, metadata={"about": about, **limits})


def in_order(columns: Collection[str]) -> tuple[str, ...]:
    return tuple(column for column in TAG_COLUMNS if column in columns)


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


@dataclass(frozen=True)
class Config:
    """The defaults are the `fast` preset, except where `PRESETS` says otherwise.

    A saved file lacks the settings that came after it, and a sweep's names leave out the defaults.
    So a default never changes: a new setting is off by default, and a preset turns it on.
    """

    system: str = _setting(
        "asw", "transition system: asw, asd, aeS, aeR, ah, easy-first, attardi, or a .toml file"
    )
    capacity: int = _setting(0, "easy-first: active words K, or 0 for all", below=MAX_REACH + 1)
    distance: int = _setting(
        0, "longest arc D, or 0 for easy-first's 1 and attardi's 2", below=MAX_REACH + 1
    )
    moves: tuple[str, ...] = _setting((), "a user's own system, which has no flag")
    pseudo_projective: bool = _setting(
        False, "with a projective system, lift crossing arcs and restore them in parses"
    )
    once_only: bool = _setting(
        False, "learn which relations a head takes at most once, and hold parses to that"
    )

    encoder: str = _setting("", "a BERT, RoBERTa or XLM-R to fine-tune, as a Hub id or a folder")
    adapter_rank: int = _setting(
        0, "train and save only adapters of this rank, or 0 for the whole encoder", 0, 257
    )
    encoder_layers: int = _setting(
        0, "use only so many of the encoder's lower layers, or 0 for all"
    )
    features: tuple[str, ...] = _setting(
        ("lower", "prefix1", "prefix3", "suffix1", "suffix2", "suffix3", "suffix4", "shape"),
        "word features: form or lower, then any of shape, prefixN and suffixN",
    )
    min_count: int = _setting(2, "occurrences that a feature needs for its own embedding", 1)
    embedding_size: int = _setting(96, "size of the summed feature embeddings", 1)
    architecture: str = _setting(
        "lstm", "the layers above the input", choices=("lstm", "sru", "cnn", "paper", "dense")
    )
    hidden_size: int = _setting(48, "encoder units in each direction", 1)
    tagger_layers: int = _setting(1, "encoder layers below the tagger", 1)
    parser_layers: int = _setting(2, "encoder layers above the tagger", 1)
    tag_columns: tuple[str, ...] = _setting(
        ("upos", "xpos"), "tags to learn: upos, then any of xpos and feats"
    )
    scorer: str = _setting(
        "additive", "kind of move scorer", choices=("factored", "additive", "biaffine")
    )
    dense_size: int = _setting(64, "units in the scorer's ReLU layers", 1)
    pair_size: int = _setting(32, "size of the paper's 32-dimensional vectors", 1)

    splitter: bool = _setting(False, "learn to split raw text, and to expand multiword tokens")
    lemmas: bool = _setting(False, "learn lemmas")

    objective: str = _setting(
        "local", "what training minimises", choices=("local", "perceptron", "global")
    )
    train_beam: int = _setting(8, "perceptron and global: beam width in training", 1, below=257)
    local_weight: float = _setting(
        1.0, "perceptron and global: weight of the local loss that is added"
    )
    explore: bool = _setting(False, "local: follow the model's mistakes, with a dynamic oracle")
    explore_rate: float = _setting(0.9, "share of moves left to the model when exploring", below=1)

    epochs: int = _setting(20, "passes over the training trees", 1)
    epoch_updates: int = _setting(
        0, "updates that an epoch needs, for which a small treebank is read again"
    )
    patience: int = _setting(0, "stop after so many epochs with no better dev LAS, or 0 for never")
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
    sparse_updates: bool = _setting(
        False, "update only the embeddings that a batch uses; not with an average"
    )
    bfloat16: bool = _setting(False, "train with matrix products in bfloat16")
    float16_weights: bool = _setting(False, "save the weights at half the size")
    encoder_learning_rate: float = _setting(1e-4, "the pretrained encoder's peak rate")
    encoder_warm_up: float = _setting(0.1, "share of the steps in which that rate rises", below=1)
    encoder_dropout: float = _setting(
        0.1, "share of the pretrained encoder's units dropped", below=1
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
        if self.tag_columns[:1] != ("upos",) or self.tag_columns != in_order(self.tag_columns):
            raise SwiftjaxError(
                "--tag-columns takes upos, then any of xpos and feats, in that order"
            )
        if self.architecture == "dense" and not self.encoder:
            raise SwiftjaxError("--architecture dense sees no context, so it needs --encoder")
        for name in ("adapter_rank", "encoder_layers"):
            if getattr(self, name) and not self.encoder:
                raise SwiftjaxError(f"{flag(name)} needs --encoder")
        if self.explore and self.objective != "local":
            raise SwiftjaxError("--explore goes only with --objective local")

    @property
    def share_of_local_loss(self) -> float:
        return 1.0 if self.objective == "local" else self.local_weight

    @property
    def own_beam(self) -> int:
        """The width that the model is trained for."""
        return 1 if self.objective == "local" else self.train_beam


FLAGS = [setting for setting in fields(Config) if setting.name != "moves"]
SYSTEM_SETTINGS = ("system", "capacity", "distance", "moves")
NETWORK_SETTINGS = (
    *SYSTEM_SETTINGS,
    *("features", "min_count", "embedding_size", "architecture", "hidden_size", "tagger_layers"),
    *("parser_layers", "tag_columns", "scorer", "dense_size", "pair_size", "encoder"),
    *("adapter_rank", "encoder_layers"),
)
"""Those that trained weights depend on."""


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

_ACCURATE: dict[str, Any] = {
    "pseudo_projective": True,
    "encoder": "FacebookAI/roberta-base",
    "architecture": "dense",
    "hidden_size": 256,
    "dense_size": 384,
    "tag_columns": TAG_COLUMNS,
    "epochs": 4,
    "learning_rate": 2e-3,
    "weight_decay": 0.01,
    "clip_norm": 1.0,
    "dropout": 0.1,
    "word_dropout": 0.0,
    "bfloat16": True,
}

_FAST: dict[str, Any] = {
    "pseudo_projective": True,
    "scorer": "factored",
    "tag_columns": TAG_COLUMNS,
    "epoch_updates": 150,
    "patience": 6,
    "sparse_updates": True,
}
_FOR_USE = {"splitter": True, "lemmas": True, "once_only": True}

_ADAPTERS: dict[str, Any] = {
    "adapter_rank": 16,
    "encoder_layers": 8,
    "epochs": 5,
    "epoch_updates": 150,
    "encoder_learning_rate": 1e-3,
    "hidden_size": 192,
    "dense_size": 256,
    "scorer": "factored",
    "float16_weights": True,
}

PRESETS: dict[str, dict[str, Any]] = {
    "fast": _FAST | _FOR_USE,
    "accurate": _ACCURATE | _FOR_USE,
    "adapters": _ACCURATE | _FOR_USE | _ADAPTERS,
    "paper": _PAPER,
    "paper-ptb": _PAPER | {"epochs": 10, "halve_after": 5, "halve_every": 1},
}
