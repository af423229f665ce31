"""Make more training trees from a treebank alone: swap some words, and let a larger model parse."""

import argparse
import random
from collections import defaultdict
from pathlib import Path

import swiftjax
from swiftjax.corpus.treebank import read_trees
from swiftjax.files import atomic_write


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("teacher", type=Path, help="a model folder")
    parser.add_argument("train", type=Path, help="training trees; never dev or test")
    parser.add_argument("output", type=Path)
    parser.add_argument(
        "--copies", type=int, default=2, help="new sentences made from each old one"
    )
    parser.add_argument(
        "--swap", type=float, default=0.35, help="share of words swapped for one with their tag"
    )
    arguments = parser.parse_args()

    trees, rng = list(read_trees(arguments.train)), random.Random(0)
    with_tag = defaultdict(list)
    for tree in trees:
        for form, tag in zip(tree.forms, tree.xpos, strict=True):
            with_tag[tag].append(form)
    sources = trees * arguments.copies
    sentences = [
        [
            rng.choice(with_tag[tag]) if rng.random() < arguments.swap else form
            for form, tag in zip(tree.forms, tree.xpos, strict=True)
        ]
        for tree in sources
    ]
    with atomic_write(arguments.output) as stream:
        for source, new in zip(
            sources, swiftjax.load(arguments.teacher).parse(sentences), strict=True
        ):
            rows = zip(new.words, new.upos, source.xpos, new.heads, new.deprels, strict=True)
            for number, (form, upos, xpos, head, label) in enumerate(rows, 1):
                stream.write(
                    f"{number}\t{form}\t_\t{upos}\t{xpos}\t_\t{head}\t{label}\t_\t_\n".encode()
                )
            stream.write(b"\n")


if __name__ == "__main__":
    main()
