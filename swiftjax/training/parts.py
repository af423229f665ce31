"""What a run learns after its parser: lemmas, and how to split raw text."""

import logging
from collections.abc import Callable, Iterable, Sequence
from itertools import groupby
from typing import Any

import jax

from swiftjax.errors import SwiftjaxError
from swiftjax.formats.cleaning import clean_strings
from swiftjax.formats.objects import as_input
from swiftjax.lemmatizer.learning import learn_lemmas
from swiftjax.lemmatizer.lemmas import users_lexicon
from swiftjax.metrics.f1 import F1Counts
from swiftjax.parser import Parser
from swiftjax.splitter.gold_text import gold_text, has_text, paragraphs_of, written
from swiftjax.splitter.learning import learn_splitter
from swiftjax.splitter.variants import short_paragraphs
from swiftjax.storage.models import Model, Parts, save_model
from swiftjax.storage.runs import Run
from swiftjax.support.waiting import waiting
from swiftjax.trees.sentence import MultiwordToken, Sentence

log = logging.getLogger(__name__)


def with_parts(
    model: Model, run: Run, train: Callable[[], Iterable[Sentence]], dev: Sequence[Sentence]
) -> Model:
    """Learn what the model lacks. Each part is saved at once, so that a kill costs at most one."""

    @waiting("Saving the model")
    def saved(parts: Parts) -> Model:
        save_model(extended := model.adding(parts), run.folder)
        return extended

    if run.config.lemmas and ("lemmas" not in model.parts or run.data.init):
        with waiting("Learning the lemmas"):
            model = saved(learn_lemmas(train, model))
    if run.data.lexicon and "lemmas" in model.parts:
        model = saved(users_lexicon(run.data.lexicon, model))
    elif run.data.lexicon:
        log.warning(f"The treebank has no lemmas, so the model does not use {run.data.lexicon}.")
    if run.config.splitter and "splitter" not in model.parts:
        with waiting("Reading the treebank's text"):
            paragraphs = gold_text(train)
        if paragraphs:
            log.info("Learning to split raw text.")
            model = saved(learn_splitter(paragraphs, run.config.seed))
        else:
            log.info(
                "The treebank has no `# text` or SpaceAfter to learn from, "
                "so raw text will be split as English, by the bundled model's splitter."
            )
    with waiting("Loading the best model"):
        parser = Parser(model, precision="float32", devices=jax.local_devices()[:1])
    if "lemmas" in model.parts:
        _report_lemmas(parser, dev)
    if "splitter" in model.parts and any(map(has_text, dev)):
        try:
            _report_splitting(parser, dev)
        except SwiftjaxError as error:  # An odd dev file must not keep a run from finishing.
            log.warning(f"The splitter has no dev scores: {error}")
    return model


@waiting("Scoring the lemmas")
def _report_lemmas(parser: Parser, dev: Sequence[Sentence]) -> None:
    parses = parser.parse(
        [as_input(tree, parser.model.config.given_columns) for tree in dev], tags="lemma"
    )
    gold, found = (
        clean_strings([lemma for tree in trees for lemma in tree.lemmas or ()])
        for trees in (dev, parses)
    )
    if set(gold) != {"_"}:
        right = sum(wanted in ("_", lemma) for wanted, lemma in zip(gold, found, strict=True))
        log.info(f"Lemmatiser: dev accuracy {100 * right / len(gold):.2f}.")


@waiting("Scoring the splitter")
def _report_splitting(parser: Parser, dev: Sequence[Sentence]) -> None:
    texts = ["".join(map(written, part)) for part in short_paragraphs(paragraphs_of(dev))]
    split = zip(texts, parser.pipe_text(texts), strict=True)
    counts = F1Counts(punctuation=True, names=("the dev set", "its split text"))
    counts.add(dev, [_as_split(text, tree) for text, trees in split for tree in trees])
    scores = counts.scores()
    log.info(
        "Splitter: dev F1 of words {words_f1:.2f}, sentences {sentences:.2f}.".format(**scores)
    )


def _as_split(text: str, tree: Any) -> Sentence:
    """The words of a token that they do not add up to all have its span."""
    tokens, numbers = [], range(1, len(tree.words) + 1)
    for (start, end), group in groupby(numbers, lambda number: tree.spans[number - 1]):
        first, *others = group
        tokens += [MultiwordToken(first, last, text[start:end]) for last in others[-1:]]
    columns = tree.words, tree.upos, tree.upos, tree.heads, tree.deprels
    return Sentence("the split text", numbers, *columns, multiword_tokens=tokens)
