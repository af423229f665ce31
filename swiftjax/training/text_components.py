"""Learn the components that follow the parser: the lemmatizer, and the splitter of raw text."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import replace
from typing import Any

from swiftjax.errors import SwiftjaxError
from swiftjax.features.vocabulary import learnt_columns
from swiftjax.formats.cleaning import clean_strings
from swiftjax.lemmatizer.learning import learn_lemmas
from swiftjax.lemmatizer.lemmas import users_lexicon
from swiftjax.splitter.gold_text import gold_text, has_text, paragraphs_of, written
from swiftjax.splitter.learning import learn_splitter
from swiftjax.splitter.special_cases import users_special_cases
from swiftjax.splitter.variants import short_paragraphs
from swiftjax.storage.models import Model, SavedComponents, save_model
from swiftjax.storage.runs import Run
from swiftjax.support.allocator import release_freed_memory
from swiftjax.support.waiting import waiting
from swiftjax.training.data.examples import in_chunks
from swiftjax.training.scoring import local_parser, parse_gold_words, raw_text_scores
from swiftjax.trees.partial import Coverage
from swiftjax.trees.sentence import MAX_WORDS, UNKNOWN_TAG, Sentence
from swiftjax.trees.tree import Tree

log = logging.getLogger(__name__)


def new_splitter(
    model: Model, run: Run, train: Callable[[], Iterable[Sentence]]
) -> SavedComponents:
    """Learn and return the splitter, if the run asks for one that the model lacks."""
    if not run.config.splitter or "splitter" in model.components:
        return {}
    with waiting("Reading the treebank's text"):
        paragraphs = gold_text(train)
    if not paragraphs:
        log.info(
            "The treebank has no `# text` or SpaceAfter to learn from, "
            "so raw text will be split as English, by the bundled model's splitter."
        )
        return {}
    log.info("Learning to split raw text.")
    return learn_splitter(paragraphs, run.config.seed)


def with_text_components(
    model: Model,
    run: Run,
    train: Callable[[], Iterable[Sentence]],
    dev: Sequence[Sentence],
    splitter: Future[SavedComponents],
) -> Model:
    """Return the model with the lemmatizer and lexicon that the run asks for, and the `new_splitter`.

    Each is saved as soon as it is learnt, so that a kill does not cost it.
    """

    @waiting("Saving the model")
    def saved(components: SavedComponents) -> Model:
        extended = model.adding(components)
        save_model(extended, run.folder)
        return extended

    if run.config.lemmas and ("lemmas" not in model.components or run.data.init):
        with waiting("Learning the lemmas"):
            model = saved(learn_lemmas(with_predicted_tags(train, model), model))
        release_freed_memory()  # The splitter's thread cannot reuse what this one has freed.
    if run.data.lexicon and "lemmas" in model.components:
        model = saved(users_lexicon(run.data.lexicon, model))
    elif run.data.lexicon:
        log.warning(f"The treebank has no lemmas, so the model does not use {run.data.lexicon}.")
    if components := splitter.result():
        model = saved(components)
    if run.data.special_cases:
        model = saved(users_special_cases(run.data.special_cases, model))
    if "splitter" in model.components and any(map(has_text, dev)):
        try:
            _report_splitting(model, dev)
        except SwiftjaxError as error:  # An odd dev file must not keep a run from finishing.
            log.warning(f"The splitter has no dev scores: {error}")
    return model


def with_predicted_tags(
    trees: Callable[[], Iterable[Sentence]], model: Model
) -> Callable[[], Iterator[Sentence]]:
    """Return a reader of the trees in which the model has filled in the unknown tags.

    The lemmatizer goes by a word's form and tags. In a parse every word has all its tags, so what
    it learnt under a blank would never be found.
    """
    coverage = Coverage(trees())
    coverage.expect(learnt := learnt_columns(model.vocabulary))
    # A column that the model reads, or has no values for, keeps its blanks in a parse too.
    columns = model.vocabulary.tags.keys() & {*learnt} - {*model.config.given_columns}

    def needs_tags(tree: Sentence) -> bool:
        if len(tree) > MAX_WORDS or set(tree.lemmas) <= {"_"}:
            return False
        marked = coverage.with_unknowns(tree)
        return any(UNKNOWN_TAG in getattr(marked, name) for name in columns)

    def filled(tree: Sentence, parse: Tree) -> Sentence:
        marked = coverage.with_unknowns(tree)
        tags: dict[str, Any] = {}
        for name in columns:
            pairs = zip(getattr(marked, name), getattr(parse, name), strict=True)
            tags[name] = [predicted if gold == UNKNOWN_TAG else gold for gold, predicted in pairs]
        return replace(tree, **tags)

    def read() -> Iterator[Sentence]:
        for chunk in in_chunks(trees()):
            if places := [place for place, tree in enumerate(chunk) if needs_tags(tree)]:
                parses = parse_gold_words(model, [chunk[place] for place in places])
                for place, parse in zip(places, parses, strict=True):
                    chunk[place] = filled(chunk[place], parse)
            yield from chunk

    return read


@waiting("Scoring the splitter")
def _report_splitting(model: Model, dev: Sequence[Sentence]) -> None:
    scores = splitter_scores(model, dev)
    log.info(
        "Splitter: dev F1 of words {words_f1:.2f}, sentences {sentences:.2f}.".format(**scores)
    )


def splitter_scores(model: Model, dev: Sequence[Sentence]) -> dict[str, Any]:
    """Return a model's scores on the raw text of some trees."""
    paragraphs = short_paragraphs(paragraphs_of(dev))
    texts = ["".join(map(written, paragraph)) for paragraph in paragraphs]
    # The text has plain letters for entities and ligatures, so the gold words must too.
    gold = [replace(tree, forms=clean_strings(tree.forms)) for tree in dev]
    return raw_text_scores(local_parser(model), gold, texts)
