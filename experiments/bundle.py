"""Measure and calibrate a trained English model, and put it in the package."""

import argparse
from dataclasses import replace
from pathlib import Path

from swiftjax.engine.confidence import CALIBRATION
from swiftjax.formats.treebank import read_trees
from swiftjax.storage.models import BUNDLED, NAMED, load_model, save_model
from swiftjax.training.trainer import dev_scores, measured


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="its folder")
    parser.add_argument("name", choices=NAMED)
    parser.add_argument("--dev", type=Path, required=True)
    arguments = parser.parse_args()
    model, dev = load_model(arguments.model), list(read_trees(arguments.dev))
    if CALIBRATION not in model.measures:  # Its weights have changed since training.
        model = measured(replace(model, measures={"dev": vars(dev_scores(model, dev))}), dev)
    # Both models split raw text alike. Lemmas go by a model's own tags, so each has its own.
    parts = load_model(BUNDLED).parts | model.parts
    NAMED[arguments.name].mkdir(exist_ok=True)
    save_model(replace(model, parts=parts), NAMED[arguments.name])
    print(f"{arguments.name}: dev LAS {model.measures['dev']['las']:.2f}")


if __name__ == "__main__":
    main()
