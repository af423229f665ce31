"""Put the multilingual adapters, and some languages' fast and accurate models, in the package."""

import argparse
import re
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
import spacy

from experiments.recipes.table import RECIPES
from swiftjax.engine.confidence import CALIBRATION
from swiftjax.formats.treebank import read_trees
from swiftjax.model.adapters import merged
from swiftjax.splitter.word_lists import learn_word_lists
from swiftjax.storage.models import (
    LANGUAGES,
    MULTILINGUAL,
    NAMED,
    Model,
    as_saved,
    load_model,
    save_model,
)
from swiftjax.support.process import run_as_program
from swiftjax.training.distilling.held_to import held_to
from swiftjax.training.distilling.text import texts_of
from swiftjax.training.trainer import calibration

_UNCASED = ("ja", "ko", "zh")
_DEV_SENTENCES = 150
"""The most that calibrate an accurate model's confidence."""


def shared_adapters(teacher: Model) -> Model:
    """Return the teacher without its XPOS and FEATS, of which each language keeps its own."""
    known = teacher.vocabulary
    tags = {column: names if column == "upos" else ["_"] for column, names in known.tags.items()}
    return replace(held_to(teacher, replace(known, tags=tags, language=None)), seen=None)


def with_listed_abbreviations(fast: Model, language: str, text: Path) -> Model:
    """Add the abbreviations that spaCy's tokenizer and the recipe list. The students' text has few."""
    rules = spacy.util.get_lang_class(language).Defaults.tokenizer_exceptions
    listed = {
        rule[:-1] for rule in rules if re.fullmatch(r"[^\W\d_]{2,}\.", rule) and not rule.isupper()
    }
    listed.update(RECIPES[language].abbreviations)
    splitter = fast.components["splitter"]
    lists = learn_word_lists(texts_of([text]), listed, earlier=splitter)
    return fast.adding({"splitter": splitter | lists})


def with_coarser_embeddings(fast: Model, levels: int) -> Model:
    """Round each embedding to so many steps on either side of zero.

    At 7, the table compresses to half the size, and dev LAS moves by under 0.1.
    """
    table = fast.weights["embedding.table"]
    steps = np.abs(table).max(axis=1, keepdims=True).clip(1e-9) / levels
    rounded = {"embedding.table": np.rint(table / steps) * steps}
    return as_saved(replace(fast, weights=fast.weights | rounded))


def accurate(teacher: Model, fast: Model, dev_file: Path) -> Model:
    """Return the teacher, held to a fast model's tags and labels, and calibrated in its language."""
    model = replace(held_to(teacher, fast.vocabulary), components=fast.components, seen=fast.seen)
    ready = merged(model)
    dev = list(islice(read_trees(dev_file), _DEV_SENTENCES))
    # What bfloat16 costs was measured on all the languages, whose own dev sets are too small to tell.
    measures = {
        "bfloat16_las_cost": teacher.measures["bfloat16_las_cost"],
        CALIBRATION: calibration(ready, dev),
    }
    return replace(model, measures=measures)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that the recipes' paths start from")
    parser.add_argument("work", type=Path, help="the folder of the teacher and the students")
    parser.add_argument("languages", nargs="*", metavar="language", help=" ".join(LANGUAGES[1:]))
    arguments = parser.parse_args()
    teacher = as_saved(load_model(arguments.work / "teacher"))
    MULTILINGUAL.mkdir(exist_ok=True)
    save_model(shared_adapters(teacher), MULTILINGUAL)
    for language in arguments.languages:
        fast = load_model(arguments.work / language / "fast")
        if language not in _UNCASED:
            text = arguments.data / "languages" / language / "text.lines.xz"
            fast = with_listed_abbreviations(fast, language, text)
        if levels := RECIPES[language].embedding_levels:
            fast = with_coarser_embeddings(fast, levels)
        for name, model, sibling in (
            ("fast", fast, None),
            (
                "accurate",
                accurate(teacher, fast, arguments.work / language / "dev.conllu"),
                language,
            ),
        ):
            folder = NAMED[f"{language}-{name}"]
            folder.mkdir(exist_ok=True)
            save_model(model, folder, sibling)


if __name__ == "__main__":
    run_as_program(main)
