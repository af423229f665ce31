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

_TABLE, _MOST_WORDS = "embedding.table", 35_000
"""With so many, `en-fast` and the shared parts take just under 15 MB."""


def held_to(model: Model, train: Path) -> Model:
    """What may go together, and what is English, are learnt from the gold trees alone."""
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


def with_fewer_words(model: Model, falling: Sequence[str]) -> Model:
    """Drop the rarest words, and those that training never saw."""
    features, dropped = model.vocabulary.features, set(falling[_MOST_WORDS:])
    is_kept = [word not in dropped for word in features["lower"]]
    features = features | {"lower": list(compress(features["lower"], is_kept))}
    weights = {
        name: array for name, array in model.weights.items() if name != "embedding.pretrained"
    }
    weights[_TABLE] = np.delete(weights[_TABLE], 1 + np.flatnonzero(~np.array(is_kept)), axis=0)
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
    model = held_to(load_model(arguments.model), arguments.train)
    if arguments.words:
        model = with_fewer_words(
            model, [*read_vectors(arguments.words, model.config.embedding_size).rows]
        )
    dev, folder = list(read_trees(arguments.dev)), NAMED[arguments.name]
    model = measured(replace(model, measures={"dev": vars(dev_scores(model, dev))}), dev)
    folder.mkdir(exist_ok=True)
    save_model(model, folder, borrows_parts=folder != BUNDLED)
    print(f"{arguments.name}: dev LAS {model.measures['dev']['las']:.2f}")


if __name__ == "__main__":
    main()
