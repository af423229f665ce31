"""A model and its folder: `model.json` and `weights.safetensors`. Loading runs no code from it."""

import hashlib
import json
import zlib
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import safetensors
import safetensors.numpy
from jaxtyping import UInt32

from swiftjax.config import NETWORK_SETTINGS, Config
from swiftjax.errors import SwiftjaxError
from swiftjax.storage.compact import narrowed, widened
from swiftjax.storage.settings import read_config
from swiftjax.storage.vocabulary import Vocabulary, prevailing_form
from swiftjax.support.files import atomic_write, check_format, reading, write_bytes
from swiftjax.support.spans import Spans

FORMAT_VERSION = 6
DESCRIPTION, WEIGHTS = "model.json", "weights.safetensors"
BUNDLED = Path(__file__).parents[1] / "data" / "en_ewt"
MULTILINGUAL = BUNDLED.with_name("multilingual")
"""The adapters that all the accurate models but the English one share."""
LANGUAGES = ("en", "de", "es", "fr", "it", "ja", "ko", "nl", "pt", "ru", "zh")
NAMED = {
    f"{language}-{kind}": BUNDLED.with_name(f"{language}_{kind}")
    for language in LANGUAGES
    for kind in ("fast", "accurate")
}
NAMED |= {"en-fast": BUNDLED, "en-balanced": BUNDLED.with_name("en_balanced")}
NAMED |= {language: NAMED[f"{language}-fast"] for language in LANGUAGES}

SavedComponents = dict[str, dict[str, np.ndarray]]
"""The arrays of a model's components other than its network: `splitter`, `expansions` and a
user's `special_cases` for raw text, and `lemmas`, `auxiliaries` and a user's `lexicon`."""
_SEEN = "seen"
"""The name under which the weights file holds `SeenSentences`, as if they were a component."""


class SeenSentences(NamedTuple):
    """Hashes of the sentences that a model has met, in its own run and in those it started from.

    They let a run that starts from the model hold out trees that are new to it.
    """

    trained: UInt32[np.ndarray, " trained"]
    held_out: UInt32[np.ndarray, " held_out"]
    """The sentences that were set aside for want of a dev file, and never trained on."""

    @classmethod
    def none(cls) -> Self:
        return cls(np.empty(0, np.uint32), np.empty(0, np.uint32))


@dataclass(frozen=True)
class Model:
    """A model's settings, vocabulary and weights.

    It is plain data, so that parsing with a cached program need not wait for Flax to import.
    """

    config: Config
    vocabulary: Vocabulary
    weights: dict[str, np.ndarray]
    measures: dict[str, Any] = field(default_factory=dict)
    """What training measured for these weights, such as their dev scores."""
    components: SavedComponents = field(default_factory=dict)
    written: tuple[dict[str, Any], SavedComponents] | None = field(default=None, repr=False)
    """The description and the components as an old file has them, for its fingerprint."""
    seen: SeenSentences | None = field(default=None, repr=False)
    """None if the model does not record them."""
    language: str | None = None
    """The ISO 639 code of one of the package's models. It is not saved."""

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        """Every array of the weights file, by its name there."""
        components = dict(self.components)
        if self.seen:
            components[_SEEN] = self.seen._asdict()
        return self.weights | {
            f"{component}/{name}": array
            for component, arrays in components.items()
            for name, array in arrays.items()
        }

    @property
    def description(self) -> dict[str, Any]:
        """The contents of `model.json`."""
        return {
            "format_version": FORMAT_VERSION,
            "config": vars(self.config),
            "vocabulary": vars(self.vocabulary),
        }

    def adding(self, components: SavedComponents) -> "Model":
        """Return the model with some components added or replaced."""
        written = self.written and (self.written[0], self.written[1] | components)
        return replace(self, components=self.components | components, written=written)

    @cached_property
    def structure(self) -> str:
        """A hash of everything that a compiled parse depends on, apart from the weights' values."""
        config, words = self.config, self.vocabulary
        unseen = ("encoder", "features")  # They show only in the arrays' shapes.
        settings = [getattr(config, name) for name in NETWORK_SETTINGS if name not in unseen]
        shapes = sorted((name, array.shape) for name, array in self.weights.items())
        sizes = [len(words.features.get(name, ())) for name in config.features]
        encoder = [(words.encoder or {}).get(name) for name in ("heads", "epsilon", "window")]
        labels = words.labels, words.root_labels, words.word_labels, words.once_only
        agreement = words.agreement and (words.agreement, words.tags)
        facts = settings, config.objective == "local", shapes, sizes, encoder, labels, agreement
        return hashlib.sha256(json.dumps(facts).encode()).hexdigest()


def save_model(model: Model, folder: Path, sibling: str | None = None) -> None:
    """Write a model to a folder.

    Within a run only the weights change, so each save is one atomic step. So that the package holds
    one copy of each array, a model of its own may leave out the components of a fast `sibling`, and the
    weights that it shares with the multilingual adapters.
    """
    shared = load_model(MULTILINGUAL).weights if sibling and _is_multilingual(model) else {}
    own = {
        name: array
        for name, array in model.weights.items()
        if not np.array_equal(array, shared.get(name, ()))
    }
    model = replace(model, weights=narrowed(own, model.config))
    description = model.description
    weights = model.weights if sibling else model.arrays
    notes = {"checksum": checksum(description, weights), "measures": model.measures}
    if sibling:
        notes |= {"borrows_parts": sibling, "borrows_weights": bool(shared)}
    # The description goes in place last, since a run can write that again but not its weights.
    with atomic_write(folder / DESCRIPTION) as stream:
        stream.write(json.dumps(description, ensure_ascii=False).encode() + b"\n")
        stream.flush()
        data = safetensors.numpy.save(weights, {"swiftjax": json.dumps(notes)})
        write_bytes(folder / WEIGHTS, data)


def _is_multilingual(model: Model) -> bool:
    return "xlm" in model.config.encoder


def as_saved(model: Model) -> Model:
    """Round the weights as saving would, so that what is measured is what is kept."""
    return replace(model, weights=widened(narrowed(model.weights, model.config)))


def load_model(folder: Path) -> Model:
    """Read a model into host memory."""
    with reading(folder):
        description = json.loads(_existing(folder, DESCRIPTION).read_bytes())
        check_format(description, folder, FORMAT_VERSION)
        saved = _read_weights(folder, description)
        config = read_config(description["config"])
        vocabulary = Vocabulary(**description["vocabulary"])
        language = next((name[:2] for name, own in NAMED.items() if own == folder), None)
        return upgrade(Model(config, vocabulary, **saved, language=language), description)


def upgrade(model: Model, description: dict[str, Any]) -> Model:
    """Bring a model that was just read to today's form. `description` is its `model.json`."""
    components = {
        name: _upgraded_component(name, arrays) for name, arrays in model.components.items()
    }
    version, vocabulary = description["format_version"], model.vocabulary
    if version == FORMAT_VERSION:
        return replace(model, components=components)
    if version == 5:  # Its release took the fingerprint with this optional field filled in.
        filled = description["vocabulary"] | {"always_filled": vocabulary.always_filled}
        description = description | {"vocabulary": filled}
    else:  # Training took words as they came, so a decomposed treebank left decomposed words.
        vocabulary = replace(vocabulary, normal_form=prevailing_form(vocabulary.features))
    return replace(
        model, vocabulary=vocabulary, components=components, written=(description, model.components)
    )


def _upgraded_component(name: str, arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Fill in what an old component lacks.

    An old splitter has no word lists. An older one is also an LSTM and sees no line ends. An old
    lemmatizer respells no signs.
    """
    if name in ("lemmas", "expansions"):
        return {"signs": np.empty((0, 2), np.uint32)} | arrays
    about = json.loads(arrays["description"].tobytes()) if name == "splitter" else None
    if about is None or "joins_stops" in about:
        return arrays
    if "sees_lines" not in about:
        about |= {"sees_lines": False, "plain_quotes": False}
        arrays = arrays | {"sizes": np.append(arrays["sizes"][:3], True)}
    description = np.frombuffer(json.dumps(about | {"joins_stops": False}).encode(), np.uint8)
    lists = dict.fromkeys(
        ("abbreviations", "prefixes", "starters", "multiword"), np.zeros(1, np.uint32)
    )
    words = np.unique(np.append(np.uint32(0), Spans.of(about["features"]["lower"]).short_keys()))
    return arrays | lists | {"words": words, "description": description}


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
            notes = json.loads(file.metadata()["swiftjax"])
            names = file.keys()
            weights = {name: file.get_tensor(name) for name in names}
        if notes["checksum"] != checksum(description, weights):
            raise SwiftjaxError(f"{folder}: it is damaged (the checksum does not match)")
        components: SavedComponents = {}
        for name in [name for name in weights if "/" in name]:
            component, _, inner = name.partition("/")
            components.setdefault(component, {})[inner] = weights.pop(name)
        seen = SeenSentences(**components.pop(_SEEN)) if _SEEN in components else None
        if sibling := notes.get("borrows_parts"):  # Up to format 5, it was true, and meant English.
            components = load_model(BUNDLED if sibling is True else NAMED[sibling]).components
        if notes.get("borrows_weights"):
            weights = load_model(MULTILINGUAL).weights | weights
        return {
            "weights": widened(weights),
            "measures": notes["measures"],
            "components": components,
            "seen": seen,
        }


def fingerprint(model: Model) -> int:
    """Return a number that tells saved models apart.

    Jobs and sweeps record it, so a file's number is the same in every release.
    """
    description, components = model.written or (model.description, model.components)
    if description["config"].get("adapter_rank", 0) != model.config.adapter_rank:
        description = _after_merging(description, model)
    # These lists belong with the code of the enhanced rules, and change no tag, lemma or tree.
    vocabulary = dict(description["vocabulary"])
    vocabulary.pop("enhanced_rules", None)
    description = description | {"vocabulary": vocabulary}
    return checksum(description, replace(model, components=components).arrays)


def _after_merging(description: dict[str, Any], model: Model) -> dict[str, Any]:
    """Return the description that an old model's release gave it once its adapters were merged."""
    vocabulary = description["vocabulary"] | {"encoder": model.vocabulary.encoder}
    config = dict(description["config"])
    if description["format_version"] == 5:
        config |= {"adapter_rank": 0, "float16_weights": False}
        return {"format_version": 5, "config": config, "vocabulary": vocabulary}
    del config["adapter_rank"]
    config.pop("float16_weights", None)
    later = "once_only encoder_layers splitter lemmas epoch_updates patience sparse_updates".split()
    version = 4 if config.keys() & later or config["scorer"] == "factored" else 3
    return {"format_version": version, "config": config, "vocabulary": vocabulary}


def checksum(description: dict[str, Any], weights: dict[str, np.ndarray]) -> int:
    """Return the CRC-32 of a description and some arrays.

    It covers the description's content and not its bytes, which line endings may change.
    """
    total = zlib.crc32(json.dumps(description).encode())
    for name in sorted(weights):
        total = zlib.crc32(np.ascontiguousarray(weights[name]).data, total)
    return total
