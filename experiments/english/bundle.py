"""Measure and calibrate a trained English model, and put it in the package."""

import argparse
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from pathlib import Path

import numpy as np

from experiments.english.grammar import ENGLISH
from swiftjax.errors import SwiftjaxError
from swiftjax.features.vectors import read_vectors
from swiftjax.features.vocabulary import build_vocabulary
from swiftjax.formats.treebank import read_trees
from swiftjax.storage.models import BUNDLED, NAMED, Model, load_model, save_model
from swiftjax.training.trainer import dev_scores, measured

_TABLE = "embedding.table"
_MOST_WORDS = 35_000
"""The most words that keep an embedding. With the splitter and lemmas, `en-fast` is then under 15 MB."""


def with_english_constraints(model: Model, train: Path) -> Model:
    """Return a model with tag agreement, a language profile and the rules for enhanced graphs.

    The first two are learnt from the gold trees alone, since a student's trees hold errors.
    """
    config = replace(model.config, agreement=True)
    gold = build_vocabulary(config, read_trees(train))
    if gold.tags != model.vocabulary.tags:  # The shared lemmas go by the tags' numbers.
        raise SwiftjaxError(f"the model's tags are not those of {train}")
    vocabulary = replace(
        model.vocabulary,
        agreement=gold.agreement,
        language=gold.language,
        plain_quotes=True,
        enhanced_rules=ENGLISH,
    )
    return replace(model, config=config, vocabulary=vocabulary)


def with_fewer_words(model: Model, by_frequency: Sequence[str]) -> Model:
    """Drop the embeddings of the rarest words, and of those that training never saw."""
    features = model.vocabulary.features
    dropped = set(by_frequency[_MOST_WORDS:])
    is_kept = [word not in dropped for word in features["lower"]]
    features = features | {"lower": list(compress(features["lower"], is_kept))}
    weights = {
        name: array for name, array in model.weights.items() if name != "embedding.pretrained"
    }
    dropped_rows = 1 + np.flatnonzero(~np.array(is_kept))  # Row 0 is for unknown words.
    weights[_TABLE] = np.delete(weights[_TABLE], dropped_rows, axis=0)
    vocabulary = replace(model.vocabulary, features=features, pretrained=None)
    return replace(model, vocabulary=vocabulary, weights=weights)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="its folder")
    parser.add_argument("name", choices=NAMED)
    parser.add_argument("--train", type=Path, required=True)
    parser.add_argument("--dev", type=Path, required=True)
    parser.add_argument("--words", type=Path, help="a student's vectors, with the rarest last")
    arguments = parser.parse_args()
    model = with_english_constraints(load_model(arguments.model), arguments.train)
    if arguments.words:
        vectors = read_vectors(arguments.words, model.config.embedding_size)
        model = with_fewer_words(model, list(vectors.rows))
    dev = list(read_trees(arguments.dev))
    folder = NAMED[arguments.name]
    model = measured(replace(model, measures={"dev": vars(dev_scores(model, dev))}), dev)
    folder.mkdir(exist_ok=True)
    save_model(model, folder, borrows_components=folder != BUNDLED)
    print(f"{arguments.name}: dev LAS {model.measures['dev']['las']:.2f}")


if __name__ == "__main__":
    main()
