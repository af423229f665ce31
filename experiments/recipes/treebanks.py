"""Write each language's training and dev files, in the conventions of its first treebank."""

import argparse
from collections import Counter
from pathlib import Path

from xopen import xopen

from experiments.recipes.table import RECIPES, Recipe, Treebank
from swiftjax.trees.sentence import base_label

_COLUMNS = {"xpos": 4, "feats": 5, "deprel": 7, "deps": 8}
_LEAST_XPOS_COUNT = 3
"""A rarer XPOS is left unknown. Korean has 600 such tags, which would only slow the tagger."""

Rows = list[list[str]]
"""The cells of each line of one sentence. A comment has one cell."""


def read_split(folder: Path, split: str) -> list[Rows]:
    """Return the sentences of a treebank's split, or none if it has no such file."""
    for path in folder.glob(f"*-ud-{split}.conllu*"):
        with xopen(path, encoding="utf-8") as file:
            blocks = file.read().strip().split("\n\n")
        return [[line.split("\t") for line in block.split("\n")] for block in blocks]
    return []


def write_sentences(path: Path, sentences: list[Rows]) -> None:
    text = "".join("".join("\t".join(row) + "\n" for row in rows) + "\n" for rows in sentences)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")


def _splits(data: Path, treebank: Treebank) -> tuple[list[Rows], list[Rows]]:
    """Return the training and dev sentences. Without a training file, every tenth dev one is kept back."""
    folder = data / treebank.folder
    train, dev = read_split(folder, treebank.train), read_split(folder, "dev")
    if train:
        return train, dev
    return [rows for number, rows in enumerate(dev) if number % 10 != 9], dev[9::10]


def _words(sentences: list[Rows]) -> Rows:
    return [row for rows in sentences for row in rows if row[0].isdecimal()]


def _harmonise(sentences: list[Rows], treebank: Treebank, labels: set[str]) -> None:
    """Blank the columns to ignore, and drop the subtypes that are not among `labels`, in place."""
    if not treebank.teaches_splitter:  # It learns from comments and from SpaceAfter.
        for rows in sentences:
            rows[:] = [[*row[:-1], "_"] for row in rows if len(row) > 1]
    for row in _words(sentences):
        for name in treebank.without:
            row[_COLUMNS[name]] = "_"
        if row[_COLUMNS["deprel"]] not in labels:
            row[_COLUMNS["deprel"]] = base_label(row[_COLUMNS["deprel"]])


def prepare(data: Path, recipe: Recipe, folder: Path) -> None:
    """Write `train-N.conllu` for each of a language's treebanks, and `dev.conllu` for the first."""
    splits = [_splits(data, treebank) for treebank in recipe.treebanks]
    (first, dev), *_ = splits
    labels = {row[_COLUMNS["deprel"]] for row in _words(first)}
    for treebank, (train, _) in zip(recipe.treebanks, splits, strict=True):
        _harmonise(train, treebank, labels)
    _harmonise(dev, recipe.treebanks[0], labels)
    words = [row for train, _ in splits for row in _words(train)]
    counts = Counter(row[_COLUMNS["xpos"]] for row in words)
    for row in words:
        if counts[row[_COLUMNS["xpos"]]] < _LEAST_XPOS_COUNT:
            row[_COLUMNS["xpos"]] = "_"
    for number, (train, _) in enumerate(splits):
        write_sentences(folder / f"train-{number}.conllu", train)
    write_sentences(folder / "dev.conllu", dev)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that the recipes' paths start from")
    parser.add_argument("work", type=Path, help="gets a folder for each language")
    arguments = parser.parse_args()
    for language, recipe in RECIPES.items():
        prepare(arguments.data, recipe, arguments.work / language)


if __name__ == "__main__":
    main()
