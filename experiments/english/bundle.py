"""Measure and calibrate a trained English model, and put it in the package."""

import argparse
from dataclasses import replace
from pathlib import Path

from experiments.english.grammar import ENGLISH
from swiftjax.errors import SwiftjaxError
from swiftjax.features.vocabulary import build_vocabulary
from swiftjax.formats.treebank import read_trees
from swiftjax.storage.models import BUNDLED, NAMED, Model, as_saved, load_model, save_model
from swiftjax.training.trainer import dev_scores, measured

_TABLE = "embedding.table"
_NEW_SHARE = 0.5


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


def averaged(model: Model, earlier: Model, share: float = _NEW_SHARE) -> Model:
    """Return the mean of a model's weights and those that its training started from.

    The earlier ones learnt from more text, and the mean is better than either (Wortsman et al. 2022).
    """
    start = earlier.weights | {_TABLE: model.weights[_TABLE].copy()}
    old_row = new_row = 0
    for name in model.config.features:  # Each feature's new values come after its old ones.
        count = 1 + len(earlier.vocabulary.features[name])
        start[_TABLE][new_row : new_row + count] = earlier.weights[_TABLE][
            old_row : old_row + count
        ]
        old_row += count
        new_row += 1 + len(model.vocabulary.features[name])
    weights = {
        name: share * array + (1 - share) * start[name] for name, array in model.weights.items()
    }
    return as_saved(replace(model, weights=weights))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="its folder")
    parser.add_argument("name", choices=("en-fast", "en-balanced", "en-accurate"))
    parser.add_argument("--train", type=Path, required=True)
    parser.add_argument("--dev", type=Path, required=True)
    arguments = parser.parse_args()
    model = with_english_constraints(load_model(arguments.model), arguments.train)
    folder = NAMED[arguments.name]
    if not model.config.encoder:
        model = replace(averaged(model, load_model(folder)), seen=None)
    dev = list(read_trees(arguments.dev))
    model = measured(replace(model, measures={"dev": vars(dev_scores(model, dev))}), dev)
    folder.mkdir(exist_ok=True)
    save_model(model, folder, sibling=None if folder == BUNDLED else "en-fast")
    print(f"{arguments.name}: dev LAS {model.measures['dev']['las']:.2f}")


if __name__ == "__main__":
    main()
