"""What training starts from: random or pretrained weights, or a model with room for new labels."""

from collections.abc import Sequence
from dataclasses import replace

import jax
from flax import nnx

from swiftjax.config import Config
from swiftjax.errors import SwiftjaxError
from swiftjax.features.vectors import Vectors
from swiftjax.features.vocabulary import Vocabulary, build_vocabulary
from swiftjax.model.embedding import Embedding
from swiftjax.model.network import Network, weights_of
from swiftjax.model.pretrained import read_pretrained
from swiftjax.model.storage import Model
from swiftjax.trees.lifting import plain
from swiftjax.trees.sentence import Sentence


def new_model(config: Config, trees: Sequence[Sentence], vectors: Vectors | None = None) -> Model:
    if config.encoder:
        return _pretrained_model(config, trees)
    if vectors is not None:
        vectors = vectors.keyed_by(config.features[0])
    vocabulary = build_vocabulary(
        trees, config.features, config.tag_columns, config.min_count, vectors
    )
    network = _random_network(config, vocabulary)
    if vectors is not None:
        assert isinstance(network.embedding, Embedding)
        network.embedding.set_vectors(
            vectors, vocabulary.features[config.features[0]], vocabulary.pretrained or []
        )
    return Model(config, vocabulary, weights_of(network))


def _pretrained_model(config: Config, trees: Sequence[Sentence]) -> Model:
    pretrained = read_pretrained(config.encoder)
    vocabulary = replace(
        build_vocabulary(trees, (), config.tag_columns, config.min_count),
        encoder=pretrained.description,
    )
    weights = weights_of(_random_network(config, vocabulary))
    for name, array in pretrained.weights.items():
        if weights[f"embedding.{name}"].shape != array.shape:
            raise SwiftjaxError(
                f"{config.encoder}: its weights do not have the sizes in config.json"
            )
        weights[f"embedding.{name}"] = array
    return Model(config, vocabulary, weights)


def continued_model(config: Config, trees: Sequence[Sentence], old: Model) -> Model:
    """New labels and tags go after the old ones, so each old array is a corner of its new one."""
    known = old.vocabulary
    relearnt = {"splitter": config.splitter, "expansions": config.splitter, "lemmas": config.lemmas}
    parts = {name: part for name, part in old.parts.items() if not relearnt[name]}
    seen = build_vocabulary(trees, config.features[:1], config.tag_columns, config.min_count)

    def joined(first: list[str], second: list[str]) -> list[str]:
        return list(dict.fromkeys(first + second))

    allowed = [one for one in known.word_labels if config.pseudo_projective or one == plain(one)]
    vocabulary = replace(
        known,
        tags={column: joined(tags, seen.tags[column]) for column, tags in known.tags.items()},
        labels=joined(known.labels, seen.labels),
        root_labels=joined(known.root_labels, seen.root_labels),
        word_labels=joined(allowed, seen.word_labels),
    )
    if vocabulary == known and config.scorer == old.config.scorer:
        return Model(config, known, old.weights, parts=parts)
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
