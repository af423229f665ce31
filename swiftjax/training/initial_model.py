"""What training starts from: random or pretrained weights, or a model with room for new labels."""

import os
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import jax
from flax import nnx

from swiftjax.config import Config
from swiftjax.errors import SwiftjaxError
from swiftjax.features.vectors import Vectors
from swiftjax.features.vocabulary import build_vocabulary
from swiftjax.model.embedding import Embedding
from swiftjax.model.network import Network, weights_of
from swiftjax.model.pretrained import Pretrained, read_pretrained
from swiftjax.storage.models import Model
from swiftjax.storage.vocabulary import Vocabulary
from swiftjax.trees.sentence import Sentence, plain


def new_model(
    config: Config,
    trees: Iterable[Sentence],
    vectors: Vectors | None = None,
    verbatim: bool = False,
) -> Model:
    if config.encoder:
        return _pretrained_model(config, trees)
    if vectors is not None:
        vectors = (vectors if verbatim else vectors.cleaned()).keyed_by(config.features[0])
    vocabulary = build_vocabulary(config, trees, vectors, verbatim=verbatim)
    network = _random_network(config, vocabulary)
    if vectors is not None:
        assert isinstance(network.embedding, Embedding)
        network.embedding.set_vectors(
            vectors, vocabulary.features[config.features[0]], vocabulary.pretrained or []
        )
    return Model(config, vocabulary, weights_of(network))


def _pretrained_model(config: Config, trees: Iterable[Sentence]) -> Model:
    pretrained = read_pretrained(config.encoder, config.encoder_layers)
    vocabulary = replace(
        build_vocabulary(config, trees),
        encoder=pretrained.description | (_pins(config, pretrained) if config.adapter_rank else {}),
    )
    weights = weights_of(_random_network(config, vocabulary))
    for name, array in pretrained.weights.items():
        if weights[f"embedding.{name}"].shape != array.shape:
            raise SwiftjaxError(
                f"{config.encoder}: its weights do not have the sizes in config.json"
            )
        weights[f"embedding.{name}"] = array
    return Model(config, vocabulary, weights)


def _pins(config: Config, pretrained: Pretrained) -> dict[str, Any]:
    """What finds the encoder again, from any working folder, and tells it from all others."""
    is_local = "commit" not in pretrained.description
    folder = {"folder": os.path.abspath(config.encoder)} if is_local else {}
    return {"sha256": pretrained.checksums()} | folder


def continued_model(config: Config, trees: Iterable[Sentence], old: Model) -> Model:
    """New labels and tags go after the old ones, so each old array is a corner of its new one."""
    known = old.vocabulary
    relearnt = {"splitter": config.splitter, "expansions": config.splitter, "lemmas": config.lemmas}
    parts = {name: part for name, part in old.parts.items() if not relearnt[name]}
    seen = build_vocabulary(config, trees, once_only=known.once_only)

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
    )
    has_nothing_new = replace(vocabulary, once_only=known.once_only) == known
    if has_nothing_new and config.scorer == old.config.scorer:
        return Model(config, vocabulary, old.weights, parts=parts)
    weights = weights_of(_random_network(config, vocabulary))
    for name, array in old.weights.items():
        if weights[name].shape != array.shape:
            weights[name] *= 0.01  # Small, so that what is new does not upset what was learnt.
        weights[name][tuple(map(slice, array.shape))] = array
    return Model(config, vocabulary, weights, parts=parts)


def with_random_weights(model: Model) -> Model:
    """Fill in the weights that a model lacks."""
    random = weights_of(_random_network(model.config, model.vocabulary))
    return replace(model, weights=random | model.weights)


def _random_network(config: Config, vocabulary: Vocabulary) -> Network:
    # One compile is quicker than one for each initializer, and code that runs once needs no tuning.
    initialize = jax.jit(
        lambda key: Network(config, vocabulary, nnx.Rngs(key)),
        compiler_options={"xla_backend_optimization_level": 0},
    )
    return initialize(jax.random.key(config.seed))
