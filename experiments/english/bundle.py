"""Measure and calibrate a trained English model, and put it in the package."""

import argparse
from dataclasses import replace
from pathlib import Path

from swiftjax.errors import SwiftjaxError
from swiftjax.features.vocabulary import build_vocabulary
from swiftjax.formats.treebank import read_trees
from swiftjax.storage.models import BUNDLED, NAMED, Model, load_model, save_model
from swiftjax.training.trainer import dev_scores, measured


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
        pretrained=model.vocabulary.pretrained or None,  # An empty list costs each word a lookup.
    )
    return replace(model, config=config, vocabulary=vocabulary)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="its folder")
    parser.add_argument("name", choices=NAMED)
    parser.add_argument("--train", type=Path, required=True)
    parser.add_argument("--dev", type=Path, required=True)
    arguments = parser.parse_args()
    model = held_to(load_model(arguments.model), arguments.train)
    dev, folder = list(read_trees(arguments.dev)), NAMED[arguments.name]
    model = measured(replace(model, measures={"dev": vars(dev_scores(model, dev))}), dev)
    folder.mkdir(exist_ok=True)
    save_model(model, folder, borrows_parts=folder != BUNDLED)
    print(f"{arguments.name}: dev LAS {model.measures['dev']['las']:.2f}")


if __name__ == "__main__":
    main()
