"""Train one set of adapters on the treebanks of every language. After a kill, the same command goes on."""

import argparse
from pathlib import Path

from experiments.recipes.table import RECIPES
from swiftjax import train
from swiftjax.support.process import run_as_program

_DEV_SENTENCES = 40
"""Of each language. They only calibrate the confidence, since there is one epoch."""
_FLAGS = """--preset adapters --encoder FacebookAI/xlm-roberta-base --adapter-rank 32
--epochs 1 --batch-size 512 --no-splitter --no-lemmas --no-agreement --no-once-only
--devices 1 --resume""".split()


def _sentences(path: Path) -> list[str]:
    return [block + "\n\n" for block in path.read_text(encoding="utf-8").strip().split("\n\n")]


def _training_files(work: Path) -> list[Path]:
    """Return the files to train on, each as often as its recipe says."""
    files = []
    for language, recipe in RECIPES.items():
        for number, treebank in enumerate(recipe.treebanks):
            path = work / language / f"train-{number}.conllu"
            if treebank.share < 1:
                some = _sentences(path)[:: round(1 / treebank.share)]
                path = path.with_name(f"some-of-{path.name}")
                path.write_text("".join(some), encoding="utf-8")
            files += [path] * treebank.copies
    return files


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="the folder that `treebanks.py` wrote")
    arguments, flags = parser.parse_known_args()
    work = arguments.work
    dev = (_sentences(work / language / "dev.conllu")[:_DEV_SENTENCES] for language in RECIPES)
    (work / "dev.conllu").write_text("".join(map("".join, dev)), encoding="utf-8")
    data = ["--train", *_training_files(work), "--dev", work / "dev.conllu"]
    train.main([*data, "--out", work / "teacher", *_FLAGS, *flags])


if __name__ == "__main__":
    run_as_program(main)
