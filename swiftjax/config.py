"""Every setting of a model and its training. The command line makes a flag of each."""

import sys
from collections.abc import Collection
from dataclasses import dataclass, field, fields
from difflib import get_close_matches
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple, get_args, get_origin

import msgspec
from msgspec import Meta

from swiftjax.errors import SwiftjaxError

TAG_COLUMNS = ("upos", "xpos", "feats")
GIVEN_COLUMNS = (*TAG_COLUMNS, "lemma")
"""The columns that can be features, and are then read from the input."""
ARCHITECTURES = ("clipped", "lstm", "sru", "cnn", "paper", "dense")
SCORER_NAMES = ("factored", "additive", "biaffine")
MAX_REACH = 2002
"""The largest K or D. It takes in ROOT, the longest sentence and an END marker."""


Count = Annotated[int, Meta(ge=0)]
Size = Annotated[int, Meta(ge=1)]
Reach = Annotated[int, Meta(ge=0, lt=MAX_REACH + 1)]
Amount = Annotated[float, Meta(ge=0, le=sys.float_info.max)]
Share = Annotated[float, Meta(ge=0, lt=1)]
_KINDS = {int: "a whole number", float: "a number", bool: "true or false", tuple: "a list of names"}


class Setting(NamedTuple):
    """The description of a flag, or of a key in a sweep's file."""

    kind: Any
    """The type of one value, or a function that reads it. `tuple` is a list of names."""
    about: str
    choices: tuple[str, ...] | None = None
    default: Any = None
    metavar: str | None = None
    nargs: str | None = None


def _setting(default: Any, about: str) -> Any:
    return field(default=default, metadata={"about": about})


def converted(name: str, value: Any, kind: Any) -> Any:
    """Return a value from a flag, JSON or TOML as its type, or say in a line what it must be."""
    try:
        return msgspec.convert(value, tuple[str, ...] if kind is tuple else kind)
    except msgspec.ValidationError:
        wanted = _KINDS.get(get_origin(kind) or kind, "a string")
    if get_origin(kind) is Literal:
        wanted = f"one of {', '.join(get_args(kind))}"
    elif get_origin(kind) is Annotated:
        limits = get_args(kind)[1]
        wanted = f"at least {limits.ge}"
        if limits.lt:
            wanted += f" and below {limits.lt}"
    raise SwiftjaxError(f"{name} must be {wanted}, not {value!r}")


def unknown_setting(name: str, known: Collection[str]) -> SwiftjaxError:
    """Return the error for a keyword or a key that is not a setting."""
    hints = "".join(f"; did you mean {near}?" for near in get_close_matches(name, known, 1))
    return SwiftjaxError(f"{name!r} is not a setting{hints}")


def in_order(columns: Collection[str]) -> tuple[str, ...]:
    """Return the tag columns among these, in the order of CoNLL-U."""
    return tuple(column for column in TAG_COLUMNS if column in columns)


def flag(name: str) -> str:
    """Return a setting's flag, such as `--hidden-size` for `hidden_size`."""
    return "--" + name.replace("_", "-")


@dataclass(frozen=True)
class Config:
    """The settings of a model and its training. The defaults are the `fast` preset.

    A new setting also needs a line in `storage.settings.BASELINE`, for the files saved before it.
    """

    system: str = _setting(
        "asw", "asw, asd, aeS, aeR, ah, swap, easy-first, attardi, a .toml file, or your own"
    )
    capacity: Reach = _setting(0, "easy-first: active words K, or 0 for all")
    distance: Reach = _setting(0, "longest arc D, or 0 for easy-first's 1 and attardi's 2")
    moves: tuple[str, ...] = _setting((), "a user's own system, which has no flag")
    pseudo_projective: bool = _setting(
        True, "with a projective system, lift crossing arcs and restore them in parses"
    )
    once_only: bool = _setting(
        True, "learn which relations a head takes at most once, and hold parses to that"
    )
    agreement: bool = _setting(
        True, "learn which tags and labels go together, and hold parses to that"
    )

    encoder: str = _setting("", "a BERT, RoBERTa or XLM-R to fine-tune, as a Hub id or a folder")
    adapter_rank: Annotated[int, Meta(ge=0, lt=257)] = _setting(
        0, "train and save only adapters of this rank, or 0 for the whole encoder"
    )
    encoder_layers: Count = _setting(
        0, "use only so many of the encoder's lower layers, or 0 for all"
    )
    features: tuple[str, ...] = _setting(
        ("lower", "prefix1", "prefix3", "suffix1", "suffix2", "suffix3", "suffix4", "shape"),
        "form or lower, then any of shape, prefixN, suffixN, the input's upos, xpos, feats and "
        "lemma, and your own",
    )
    min_count: Size = _setting(2, "occurrences that a feature needs for its own embedding")
    embedding_size: Size = _setting(96, "size of the summed feature embeddings")
    architecture: str = _setting(
        "clipped", f"the encoder above the input: {', '.join(ARCHITECTURES)} or your own"
    )
    hidden_size: Size = _setting(48, "encoder units in each direction")
    tagger_layers: Size = _setting(1, "encoder layers below the tagger")
    parser_layers: Size = _setting(2, "encoder layers above the tagger")
    tag_columns: tuple[str, ...] = _setting(
        TAG_COLUMNS, "tags to learn: upos, then any of xpos and feats"
    )
    scorer: str = _setting("factored", f"of moves: {', '.join(SCORER_NAMES)} or your own")
    dense_size: Size = _setting(64, "units in the scorer's ReLU layers")
    pair_size: Size = _setting(32, "size of the paper's 32-dimensional vectors")

    splitter: bool = _setting(True, "learn to split raw text, and to expand multiword tokens")
    lemmas: bool = _setting(True, "learn lemmas")

    objective: Literal["local", "perceptron", "global"] = _setting(
        "local", "what training minimises"
    )
    train_beam: Annotated[int, Meta(ge=1, lt=257)] = _setting(
        8, "perceptron and global: beam width in training"
    )
    local_weight: Amount = _setting(
        1.0, "perceptron and global: weight of the local loss that is added"
    )
    explore: bool = _setting(False, "local: follow the model's mistakes, with a dynamic oracle")
    explore_rate: Share = _setting(0.9, "share of moves left to the model when exploring")

    epochs: Size = _setting(20, "passes over the training trees")
    epoch_updates: Count = _setting(
        150, "updates that an epoch needs, for which a small treebank is read again"
    )
    patience: Count = _setting(
        0, "stop after so many epochs with no better dev LAS, or 0 to finish the schedule"
    )
    seed: Annotated[int, Meta(ge=0, lt=2**31)] = _setting(0, "seed for weights, order and dropout")
    batch_size: Size = _setting(1024, "size of a training batch")
    batch_unit: Literal["words", "sentences"] = _setting("words", "what the batch size counts")
    learning_rate: Amount = _setting(6e-3, "Adam's peak learning rate")
    beta2: Share = _setting(0.98, "Adam's second-moment decay")
    weight_decay: Amount = _setting(0.05, "decoupled weight decay")
    clip_norm: Amount = _setting(0.0, "largest gradient norm, or 0 for no clipping")
    schedule: Literal["linear", "halving"] = _setting("linear", "how the learning rate falls")
    halve_after: Count = _setting(15, "halving schedule: epochs at the full rate")
    halve_every: Size = _setting(3, "halving schedule: epochs between halvings")
    dropout: Share = _setting(0.25, "share of units dropped")
    word_dropout: Share = _setting(0.2, "share of words made unknown")
    average_decay: Share = _setting(0.0, "decay of a moving average of the weights, or 0 for none")
    sparse_updates: bool = _setting(
        True, "update only the embeddings that a batch uses; not with an average"
    )
    bfloat16: bool = _setting(False, "train with matrix products in bfloat16")
    float16_weights: bool = _setting(False, "save the weights at half the size")
    int8_embeddings: bool = _setting(False, "save the embedding tables at a quarter of the size")
    encoder_learning_rate: Amount = _setting(1e-4, "the pretrained encoder's peak rate")
    encoder_warm_up: Share = _setting(0.1, "share of the steps in which that rate rises")
    encoder_dropout: Share = _setting(0.1, "share of the pretrained encoder's units dropped")
    own_settings: tuple[tuple[str, bool | int | float | str], ...] = _setting(
        (), "the name and value of each setting that a user's own code declares"
    )

    def __post_init__(self) -> None:
        for setting in fields(self):
            value = converted(flag(setting.name), getattr(self, setting.name), setting.type)
            object.__setattr__(self, setting.name, value)
        has_repeats = len(set(self.features)) < len(self.features)
        if self.features[:1] not in (("form",), ("lower",)) or has_repeats:
            raise SwiftjaxError("--features takes form or lower, then any others, once each")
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

    if not TYPE_CHECKING:  # Or the type checker would accept any misspelt setting.

        def __getattr__(self, name: str) -> Any:
            """Return one of the `own_settings`."""
            try:
                return dict(self.own_settings)[name]
            except KeyError:
                raise AttributeError(f"there is no setting called {name!r}") from None

    def by_name(self) -> dict[str, Any]:
        """Return the value of every setting, with a user's own beside the built-in ones."""
        values = vars(self) | dict(self.own_settings)
        del values["own_settings"]
        return values

    @property
    def given_columns(self) -> tuple[str, ...]:
        """The columns of the input that the model reads as features."""
        return tuple(name for name in self.features if name in GIVEN_COLUMNS)

    @property
    def share_of_local_loss(self) -> float:
        """The weight of the local loss in the objective."""
        return 1.0 if self.objective == "local" else self.local_weight

    @property
    def own_beam(self) -> int:
        """The beam width that the model is trained for."""
        return 1 if self.objective == "local" else self.train_beam


FLAGS = {
    setting.name: Setting(
        type(setting.default),
        setting.metadata["about"],
        get_args(setting.type) if get_origin(setting.type) is Literal else None,
    )
    for setting in fields(Config)
    if setting.name not in ("moves", "own_settings")
}
"""The settings that a user can give, by name."""
SYSTEM_SETTINGS = ("system", "capacity", "distance", "moves")
NETWORK_SETTINGS = (
    *SYSTEM_SETTINGS,
    *("features", "embedding_size", "architecture", "hidden_size", "tagger_layers"),
    *("parser_layers", "tag_columns", "scorer", "dense_size", "pair_size", "encoder"),
    *("adapter_rank", "encoder_layers", "own_settings"),
)
"""The settings that trained weights depend on."""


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
    "epoch_updates": 0,
    "sparse_updates": False,
    "pseudo_projective": False,
    "once_only": False,
    "agreement": False,
    "splitter": False,
    "lemmas": False,
}

_ACCURATE: dict[str, Any] = {
    "encoder": "FacebookAI/roberta-base",
    "architecture": "dense",
    "hidden_size": 256,
    "dense_size": 384,
    "scorer": "additive",
    "epochs": 4,
    "epoch_updates": 0,
    "sparse_updates": False,
    "learning_rate": 2e-3,
    "weight_decay": 0.01,
    "clip_norm": 1.0,
    "dropout": 0.1,
    "word_dropout": 0.0,
    "bfloat16": True,
}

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

Presets = dict[str, dict[str, Any]]

PRESETS: Presets = {
    "fast": {},
    "accurate": _ACCURATE,
    "adapters": _ACCURATE | _ADAPTERS,
    "paper": _PAPER,
    "paper-ptb": _PAPER | {"epochs": 10, "halve_after": 5, "halve_every": 1},
}
"""Named sets of settings. Each lists only those that matter to it, over the defaults."""

FINE_TUNING = "init"
"""Among the `current_presets`, the name of the settings that `--init` puts over a model's own."""
_FINE_TUNING: dict[str, Any] = {
    "splitter": False,  # The model keeps its own, which a little new data could not replace.
    "lemmas": True,
    "min_count": Config.min_count,
    "epochs": 5,
    "epoch_updates": Config.epoch_updates,
    "patience": 0,
    "learning_rate": 1e-3,
    "schedule": "linear",
    "seed": 0,
    "explore": False,
}


FINE_TUNING_FEW = "init-few"
"""The name of the settings that go over those, for a model that was trained on `FEW_TREES` or fewer."""
FEW_TREES = 1000
# Such a model knows its trees by heart. It learns more from them only if more of each is hidden.
_FINE_TUNING_FEW: dict[str, Any] = {"learning_rate": 4e-3, "dropout": 0.45, "word_dropout": 0.35}


def current_presets() -> Presets:
    """Return every preset spelled out in full, and the settings for fine-tuning.

    A run or a sweep records these, so that its command means the same after an upgrade.
    """
    presets = {name: vars(Config(**settings)) for name, settings in PRESETS.items()}
    return presets | {FINE_TUNING: dict(_FINE_TUNING), FINE_TUNING_FEW: dict(_FINE_TUNING_FEW)}
