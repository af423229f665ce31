"""Train one set of adapters on the treebanks of every language. After a kill, the same command goes on."""

import argparse
from collections.abc import Callable
from dataclasses import replace
from operator import attrgetter
from pathlib import Path

from experiments.recipes.table import RECIPES, Treebank
from swiftjax import train
from swiftjax.storage.models import Model, load_model, save_model
from swiftjax.support.process import run_as_program

_DEV_SENTENCES = 40
"""Of each language. They only calibrate the confidence, since a pass is one epoch."""
_FLAGS = """--epochs 1 --batch-size 512 --no-splitter --no-lemmas --no-agreement --no-once-only
--devices 1 --resume""".split()
_FIRST_PASS = "--preset adapters --encoder FacebookAI/xlm-roberta-base --adapter-rank 32".split()
_SECOND_PASS = "--learning-rate 0.0015 --encoder-learning-rate 0.0006 --seed 1".split()


def _sentences(path: Path) -> list[str]:
    return [block + "\n\n" for block in path.read_text(encoding="utf-8").strip().split("\n\n")]


def _training_files(work: Path, copies: Callable[[Treebank], int]) -> list[Path]:
    """Return the files to train on, each as often as `copies` says."""
    files = []
    for language, recipe in RECIPES.items():
        for number, treebank in enumerate(recipe.treebanks):
            path = work / language / f"train-{number}.conllu"
            if treebank.share < 1:
                some = _sentences(path)[:: round(1 / treebank.share)]
                path = path.with_name(f"some-of-{path.name}")
                path.write_text("".join(some), encoding="utf-8")
            files += [path] * copies(treebank)
    return files


def averaged(first: Model, second: Model) -> Model:
    """Return the mean of two passes' weights. A label that only the second has keeps its weights.

    The second pass alone gains in the languages that it favours, but loses in the others.
    """
    weights = {name: array.copy() for name, array in second.weights.items()}
    for name, earlier in first.weights.items():
        shared = tuple(map(slice, earlier.shape))  # New labels come after the old ones.
        weights[name][shared] = (weights[name][shared] + earlier) / 2
    return replace(second, weights=weights)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="the folder that `treebanks.py` wrote")
    arguments, flags = parser.parse_known_args()
    work = arguments.work
    dev = (_sentences(work / language / "dev.conllu")[:_DEV_SENTENCES] for language in RECIPES)
    (work / "dev.conllu").write_text("".join(map("".join, dev)), encoding="utf-8")
    common = ["--dev", work / "dev.conllu", *_FLAGS, *flags]
    first, second = (_training_files(work, attrgetter(key)) for key in ("copies", "copies_again"))
    train.main(["--train", *first, "--out", work / "first-pass", *_FIRST_PASS, *common])
    start = ["--init", work / "first-pass", *_SECOND_PASS]
    train.main(["--train", *second, "--out", work / "second-pass", *start, *common])
    passes = load_model(work / "first-pass"), load_model(work / "second-pass")
    (work / "teacher").mkdir(exist_ok=True)
    save_model(averaged(*passes), work / "teacher")


if __name__ == "__main__":
    run_as_program(main)
