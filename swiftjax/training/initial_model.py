"""What training starts from: random or pretrained weights, or a model with room for new labels."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from swiftjax.config import ARCHITECTURES, Config
from swiftjax.engine.initializing import initialized
from swiftjax.errors import SwiftjaxError
from swiftjax.features.language import both
from swiftjax.features.lookup import UNKNOWN, feature_values
from swiftjax.features.vectors import Vectors
from swiftjax.features.vocabulary import as_looked_up, build_vocabulary
from swiftjax.model.network import Network, build_network, weights_of
from swiftjax.model.pretrained import read_pretrained
from swiftjax.model.soundness import check_encoder
from swiftjax.storage.models import Model
from swiftjax.storage.vocabulary import Vocabulary
from swiftjax.support.files import sha256
from swiftjax.trees.sentence import Sentence, plain

_TABLE, _PRETRAINED = "embedding.table", "embedding.pretrained"


def new_model(config: Config, trees: Iterable[Sentence], vectors: Vectors | None = None) -> Model:
    """Return an untrained model for some trees, with any pretrained vectors or encoder."""
    if config.encoder:
        return _pretrained_model(config, trees)
    first = config.features[0]
    if vectors:
        vectors = vectors.keyed_by(as_looked_up)
        vectors = vectors.keyed_by(partial(feature_values, first))
    vocabulary = build_vocabulary(config, trees, vectors)
    weights = random_weights(config, vocabulary)
    if vectors:
        for place, word in enumerate(vocabulary.features[first], UNKNOWN + 1):
            if (row := vectors.row(word)) is not None:
                weights[_TABLE][place] = vectors.table[row]
        if unseen := [vectors.rows[word] for word in vocabulary.pretrained or ()]:
            weights[_PRETRAINED][:] = vectors.table[unseen]
    return Model(config, vocabulary, weights)


def _pretrained_model(config: Config, trees: Iterable[Sentence]) -> Model:
    """Return a model with a pretrained encoder under random layers."""
    pretrained = read_pretrained(config.encoder, config.encoder_layers)
    encoder = dict(pretrained.description)
    if config.adapter_rank:  # These tell the encoder from all others, and find it from anywhere.
        encoder["sha256"] = {file: sha256(path) for file, path in pretrained.paths.items()}
        if "commit" not in encoder:
            encoder["folder"] = os.path.abspath(config.encoder)
    vocabulary = replace(build_vocabulary(config, trees), encoder=encoder)
    weights = random_weights(config, vocabulary)
    for name, array in pretrained.weights.items():
        if weights[f"embedding.{name}"].shape != array.shape:
            raise SwiftjaxError(
                f"{config.encoder}: its weights do not have the sizes in config.json"
            )
        weights[f"embedding.{name}"] = array
    return Model(config, vocabulary, weights)


def continued_model(config: Config, trees: Iterable[Sentence], old: Model) -> Model:
    """Return an `old` model, extended with any new words, labels and tags in the trees.

    Labels and tags go after the old ones, so each old array is a corner of its new one.
    """
    relearnt = ("splitter", "expansions") if config.splitter else ()
    components = {name: arrays for name, arrays in old.components.items() if name not in relearnt}
    seen = build_vocabulary(config, trees, earlier=old.vocabulary)
    old = with_new_words(old, seen.features)
    known = old.vocabulary

    def joined(first: list[str], second: list[str]) -> list[str]:
        return list(dict.fromkeys(first + second))

    allowed = [
        label for label in known.word_labels if config.pseudo_projective or label == plain(label)
    ]
    vocabulary = replace(
        known,
        tags={column: joined(tags, seen.tags[column]) for column, tags in known.tags.items()},
        labels=joined(known.labels, seen.labels),
        root_labels=joined(known.root_labels, seen.root_labels),
        word_labels=joined(allowed, seen.word_labels),
        once_only=seen.once_only,
        agreement=seen.agreement,
        language=known.language and seen.language and both(known.language, seen.language),
    )
    has_nothing_new = (vocabulary.tags, vocabulary.labels) == (known.tags, known.labels)
    if has_nothing_new and config.scorer == old.config.scorer:
        return Model(config, vocabulary, old.weights, components=components)
    weights = random_weights(config, vocabulary)
    for name, array in old.weights.items():
        if weights[name].shape != array.shape:
            weights[name] *= 0.01  # Small, so that what is new does not upset what was learnt.
        weights[name][tuple(map(slice, array.shape))] = array
    return Model(config, vocabulary, weights, components=components)


def with_new_words(model: Model, values: Mapping[str, Sequence[str]]) -> Model:
    """Return a model that also has an embedding for these values of each feature.

    A new one starts as the vector that the model used for it until now, so no parse changes.
    """
    vocabulary = model.vocabulary
    if vocabulary.encoder:
        return model
    old_table = model.weights[_TABLE]
    unseen = {word: row for row, word in enumerate(vocabulary.pretrained or ())}
    features: dict[str, list[str]] = {}
    tables, first_row = [], 0
    for name in model.config.features:
        known = vocabulary.features[name]
        rows = {value: first_row + row for row, value in enumerate(known, UNKNOWN + 1)}
        new = [value for value in values[name] if value not in rows]
        own = old_table[first_row : first_row + 1 + len(known)]
        added = np.tile(own[UNKNOWN], (len(new), 1))
        if not features and vocabulary.pretrained is not None:
            # With vectors, an unknown word is looked for among them, and then in lower case.
            lower_case = feature_values("lower", new) if new else []
            for place, spellings in enumerate(zip(new, lower_case, strict=True)):
                for word in reversed(spellings):
                    if word in rows:
                        added[place] = old_table[rows[word]]
                    elif word in unseen:
                        added[place] = model.weights[_PRETRAINED][unseen[word]]
        features[name] = [*known, *new]
        tables += [own, added]
        first_row += len(own)

    weights = model.weights | {_TABLE: np.concatenate(tables)}
    for word in features[model.config.features[0]]:
        unseen.pop(word, None)
    if _PRETRAINED in weights:
        vectors = weights.pop(_PRETRAINED)[list(unseen.values())]
        weights |= {_PRETRAINED: vectors} if unseen else {}
    pretrained = None if vocabulary.pretrained is None else list(unseen)
    vocabulary = replace(vocabulary, features=features, pretrained=pretrained)
    return replace(model, vocabulary=vocabulary, weights=weights)


def random_weights(config: Config, vocabulary: Vocabulary) -> dict[str, np.ndarray]:
    """Return the initial weights of a network, from the config's seed."""
    weights = weights_of(initialized(partial(Network, config, vocabulary), config.seed))
    if config.architecture not in ARCHITECTURES:
        check_encoder(build_network(config, vocabulary, weights), config)
    return weights
