"""What a run learns after its parser: lemmas, and how to split raw text."""

import logging
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from swiftjax.formats.treebank import read_trees
from swiftjax.lemmatizer.learning import learn_lemmatizer
from swiftjax.splitter.gold_text import read_gold_text
from swiftjax.splitter.learning import learn_splitter
from swiftjax.storage.models import Model, Parts, save_model
from swiftjax.storage.runs import Run
from swiftjax.storage.vocabulary import Vocabulary
from swiftjax.trees.sentence import Sentence

log = logging.getLogger(__name__)


def with_parts(model: Model, run: Run) -> Model:
    """Learn what the model lacks. Each part is saved at once, so that a kill costs at most one."""

    def saved(parts: Parts) -> Model:
        save_model(extended := replace(model, parts=model.parts | parts), run.folder)
        return extended

    if run.config.lemmas and "lemmas" not in model.parts:
        trees = (tree for path in run.data.train for tree in read_trees(path))
        model = saved(learn_lemmas(trees, model.vocabulary))
    if run.config.splitter and "splitter" not in model.parts:
        if paragraphs := read_gold_text(run.data.train):
            log.info("Learning to split raw text.")
            model = saved(learn_splitter(paragraphs, run.config.seed))
        else:
            log.info(
                "The treebank has no `# text` or SpaceAfter to learn from, "
                "so raw text will be split by rules for English."
            )
    return model


def learn_lemmas(trees: Iterable[Sentence], vocabulary: Vocabulary) -> Parts:
    """A treebank with no lemmas gives nothing."""
    columns = ("forms", "lemmas", *vocabulary.tags)
    words = Counter(
        word
        for tree in trees
        for word in zip(*(getattr(tree, column) for column in columns), strict=True)
        if word[1] not in ("_", "") or word[0] == "_"
    )
    if all(word[1] == "_" for word in words):
        return {}
    forms, lemmas, *tags = zip(*words, strict=True)
    numbers = dict(
        zip(vocabulary.tags, map(_numbered, tags, vocabulary.tags.values()), strict=True)
    )
    return {"lemmas": learn_lemmatizer(forms, numbers, lemmas, list(words.values()))}


def _numbered(tags: Sequence[str], known: Sequence[str]) -> np.ndarray:
    """A tree that the parser could not use may have a tag that it does not know."""
    numbers = {tag: number for number, tag in enumerate(known)}
    return np.array([numbers.get(tag, len(known)) for tag in tags])
