"""Compare `distill` with `train` on a few trees of a language that has no ready model.

The treebank's other training sentences are the text. Both models are scored on the raw test set.
"""

import argparse
import random
from pathlib import Path

from experiments.official import official_scores
from experiments.raw_text import paragraphs
from swiftjax import distill, parse, train
from swiftjax.formats.treebank import find_splits
from swiftjax.support.process import run_as_program


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("treebank", type=Path, help="a folder such as UD_Turkish-IMST")
    parser.add_argument("work", type=Path, help="a folder for the models")
    parser.add_argument("--trees", type=int, default=600)
    arguments = parser.parse_args()
    work = arguments.work
    work.mkdir(parents=True, exist_ok=True)
    (training_file,), dev = find_splits(arguments.treebank)
    (test,) = arguments.treebank.glob("*-test.conllu")

    blocks = training_file.read_text(encoding="utf-8").strip().split("\n\n")
    random.Random(0).shuffle(blocks)
    few, others = work / "few.conllu", work / "others.conllu"
    few.write_text("\n\n".join(blocks[: arguments.trees]) + "\n\n", "utf-8")
    others.write_text("\n\n".join(blocks[arguments.trees :]) + "\n\n", "utf-8")
    text, test_text = work / "text.txt", work / "test.txt"
    text.write_text("\n\n".join(paragraphs(others)), "utf-8")
    test_text.write_text("\n\n".join(paragraphs(test)), "utf-8")

    train.main(["--train", few, "--dev", dev, "--out", work / "train", "--resume"])
    distill.main(["--train", few, "--dev", dev, "--out", work / "distill", "--text", text])
    for name in ("train", "distill"):
        parsed = work / f"{name}.conllu"
        parse.main([test_text, "--model", work / name, "-o", parsed])
        print(name, official_scores(test, parsed, ("Words", "Sentences", "UPOS", "Lemmas", "LAS")))


if __name__ == "__main__":
    run_as_program(main)
