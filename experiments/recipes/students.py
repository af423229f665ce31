"""Distil the students of some languages. After a kill, the same command goes on."""

import argparse
import shutil
from dataclasses import replace
from functools import partial
from pathlib import Path

from experiments.english.edited_trees import with_edits
from experiments.recipes.table import RECIPES
from swiftjax.formats.treebank import find_splits
from swiftjax.support.allocator import keep_all_freed_memory
from swiftjax.support.process import run_as_program
from swiftjax.support.reporting import library_call
from swiftjax.training.distilling.steps import Distillation


def distillation(data: Path, work: Path, language: str, kind: str) -> Distillation:
    """Return the distillation of one student, such as the `fast` one of `de`."""
    recipe, folder = RECIPES[language], work / language
    common = Distillation(
        folder / kind,
        train=sorted(folder.glob("train-*.conllu")),
        text=[data / "languages" / language / "text.lines.xz"],
        dev=folder / "dev.conllu",
        teacher=f"{language}-accurate",
        student=recipe.students[kind],
    )
    if language != "en":
        return replace(common, teacher=None if recipe.has_own_teacher else str(work / "teacher"))
    train, dev = find_splits(data / recipe.treebanks[0].folder)
    edit = partial(with_edits, gold=train[0], words=folder / "corpora" / "wordnet")
    text = [folder / "text.tok"]
    return replace(common, train=train, dev=dev, text=text, init=f"en-{kind}", edit=edit)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that the recipes' paths start from")
    parser.add_argument("work", type=Path, help="the folder that `treebanks.py` wrote")
    parser.add_argument("languages", nargs="+", choices=RECIPES)
    arguments = parser.parse_args()
    keep_all_freed_memory()
    for language in arguments.languages:
        earlier = None
        for kind in RECIPES[language].students:
            one = distillation(arguments.data, arguments.work, language, kind)
            if earlier and not one.work.exists():  # The text is labelled once.
                shutil.copytree(earlier.work, one.work, ignore=shutil.ignore_patterns("student"))
            one.out.mkdir(exist_ok=True)
            with library_call():
                for name, scores in one.run().items():
                    print(f"{language}-{kind}: the {name}'s dev LAS is {scores['las']:.2f}")
            earlier = one


if __name__ == "__main__":
    run_as_program(main)
