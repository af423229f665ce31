"""Give an English model the bundled one's splitter and lemmas."""

import argparse
from dataclasses import replace
from pathlib import Path

from experiments.written_english import edited
from swiftjax.formats.treebank import read_trees
from swiftjax.lemmatizer.learning import learn_lemmas
from swiftjax.splitter.gold_text import gold_text
from swiftjax.splitter.learning import SplitterRecipe, learn_splitter
from swiftjax.storage.models import load_model, save_model

RECIPE = SplitterRecipe(copies=10, most_updates=8000, smoothing=0, edit=edited)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="its folder")
    parser.add_argument("train", type=Path, help="EWT's training file")
    arguments = parser.parse_args()
    model = load_model(arguments.model)
    parts = learn_lemmas(read_trees(arguments.train), model.vocabulary)
    parts |= learn_splitter(gold_text(lambda: read_trees(arguments.train)), recipe=RECIPE)
    save_model(replace(model, parts=parts), arguments.model)


if __name__ == "__main__":
    main()
