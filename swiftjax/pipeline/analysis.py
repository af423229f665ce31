"""`analyse`: from raw text or words to tags, lemmas and trees."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from swiftjax.batch import Arcs, Batch, Labels, Ranking, Strings, Words, as_labels, as_spans
from swiftjax.engine.confidence import confidence_of
from swiftjax.engine.device import Device
from swiftjax.engine.k_best import best_trees
from swiftjax.engine.predictor import GIVEN_LABEL, ModelInput, Parses, Predictor
from swiftjax.features.language import ForeignText
from swiftjax.formats.cleaning import clean_words, with_code_as_names
from swiftjax.formats.objects import token_list_column
from swiftjax.formats.segmentation import RawText
from swiftjax.lemmatizer.auxiliaries import ParsedWords
from swiftjax.lemmatizer.lemmas import Lemmas
from swiftjax.pipeline.kept_tags import numbered_tags, tags_to_keep, with_kept
from swiftjax.pipeline.markup import HiddenMarkup
from swiftjax.pipeline.task import LEMMA, Task
from swiftjax.splitter.model import Splitter
from swiftjax.storage.models import NAMED, Model, load_model
from swiftjax.support.spans import Spans
from swiftjax.trees.enhanced import enhanced


class Components:
    """The pieces of a model that run on the host, each built when it is first needed."""

    def __init__(self, model: Model, routes: bool = False, is_routed_to: bool = False) -> None:
        self._warns = not (routes or is_routed_to)
        self.routes = routes
        """Whether it is English's, and documents of other languages go to their own models."""
        self._others: dict[str, Components] = {}
        self.model = replace(model, weights={}, written=None)
        """The model's settings and vocabularies. Only the engine needs its weights."""

    def __reduce__(self) -> tuple[Any, ...]:
        return Components, (self.model, self.routes)

    def of_language(self, language: str) -> "Components":
        """Return the components of a language's fast model, with this one's special cases."""
        if language not in self._others:
            own = self.model.components
            shared = {name: own[name] for name in own.keys() & {"special_cases"}}
            self._others[language] = Components(
                load_model(NAMED[language]).adding(shared), is_routed_to=True
            )
        return self._others[language]

    @cached_property
    def splitter(self) -> Splitter:
        return Splitter(self.model)

    @cached_property
    def predictor(self) -> Predictor:
        return Predictor(self.model)

    @cached_property
    def lemmatizer(self) -> Lemmas:
        return Lemmas(self.model)

    @cached_property
    def foreign_text(self) -> ForeignText | None:
        language = self.model.vocabulary.language
        return ForeignText(language) if language and self._warns else None


def analyse(
    given: RawText | Batch, task: Task | None, components: Components, device: Device
) -> Batch:
    """Return what a reader gave, with all the columns that the task asks for.

    With no task, only the sentences and the words are found. For a k-best list, the result repeats a
    sentence for each of its trees.
    """
    batch = components.splitter.split(given, device) if isinstance(given, RawText) else given
    if task is None:
        return batch
    if not task.skips:
        batch = _up_to_first_problem(batch)
    model = components.model

    sentences = model_input(batch, model)
    if components.foreign_text and components.foreign_text(sentences.forms):
        batch = replace(batch, is_foreign=True)
    kept = tags_to_keep(batch, model.vocabulary) if task.search.keeps_tags else {}
    if kept:
        sentences = sentences._replace(kept_tags=numbered_tags(kept, model.vocabulary))
    all_forms = sentences.forms
    is_markup = batch.words.is_markup
    markup = HiddenMarkup(batch, is_markup) if is_markup is not None and is_markup.any() else None
    if markup:
        sentences = markup.without(sentences)
    parses, rivals = _search(sentences, task, components, device)

    predicted = {
        name: Labels(model.vocabulary.tags[name], tags) for name, tags in parses.tags.items()
    }
    if LEMMA in task.tags or (task.enhanced and "lemmas" in model.components):
        predicted[LEMMA] = _lemmas(batch.words, sentences, parses, components.lemmatizer)
    confidence = confidence_of(parses, rivals, model, sentences.lengths) if rivals else None
    if kept:
        predicted = with_kept(predicted, kept)
    if markup:
        predicted, parses = markup.in_columns(predicted), markup.in_trees(parses, model.vocabulary)
        confidence = None if confidence is None else markup.filled(confidence, 1)

    tagged = batch.with_words(_with_tags(batch.words, predicted, task))
    parsed, origins = _with_trees(tagged, parses, confidence, model)
    if task.enhanced:
        evidence = _evidence_for_graph(batch, all_forms, predicted, task)
        graph = _enhanced_graph(parsed, evidence, origins, model)
        parsed = parsed.with_words(parsed.words._replace(deps=graph))
    return parsed


def _up_to_first_problem(batch: Batch) -> Batch:
    """Drop the chunk with the first problem and all after it, so that the refusal comes quickly.

    A sentence that has the problem stays, since it has no words, and is needed to report it.
    """
    if not (problems := batch.placed_problems()):
        return batch
    chunk, sentence, _ = problems[0]
    before = np.arange(batch.chunk_bounds[chunk])
    return batch.take(np.append(before, sentence) if sentence in batch.problems else before)


def model_input(batch: Batch, model: Model) -> ModelInput:
    """Return a batch's words as the model reads them, normalised as they were in training."""
    words = batch.words
    forms = clean_words(as_spans(words.form), model.vocabulary.normal_form)
    if words.is_code is not None:
        forms = with_code_as_names(forms, words.is_code)
    given = {
        name: clean_words(as_spans(getattr(words, name))) for name in model.config.given_columns
    }
    return ModelInput(batch.lengths, forms, given, words.kept)


def _search(
    sentences: ModelInput, task: Task, components: Components, device: Device
) -> tuple[Parses, Parses | None]:
    """Run the network and the search. Return the parses, and the rival trees that confidence needs."""
    predictor = components.predictor
    searches = task.searches(components.model)
    if sentences.kept is None and task.search.keeps_arcs:  # Only some inputs may have arcs.
        searches = [replace(search, keeps_arcs=False) for search in searches]
    if sentences.kept_tags is None and task.search.keeps_tags:
        searches = [replace(search, keeps_tags=False) for search in searches]
    if task.k_best is None:
        found = predictor.predict(sentences, device, *searches)
    else:
        found = [best_trees(predictor, sentences, device, searches[0], task.k_best)]
        found += [predictor.predict(sentences, device, search)[0] for search in searches[1:]]
    return found[0], found[1] if task.confidence else None


def _lemmas(words: Words, sentences: ModelInput, parses: Parses, lemmatizer: Lemmas) -> Labels:
    """Return the lemmas that go with the best trees. Inline code is its own lemma."""
    heads, labels = parses.heads[0], parses.labels[0]
    lemmas = lemmatizer(ParsedWords(sentences.forms, parses.tags, heads, labels, sentences.lengths))
    if words.is_code is None:
        return lemmas
    code = np.flatnonzero(words.is_code)
    return lemmas.replaced(code, as_spans(words.form).take(code).packed().strings())


def _with_tags(words: Words, predicted: Mapping[str, Labels], task: Task) -> Words:
    """Add the predicted columns that the task asks for, and UPOS if the input has none of its own."""
    shown: dict[str, Any] = {}
    for name, column in predicted.items():
        is_wanted = name in task.tags or (name == "upos" and words.upos is None)
        # A column that the treebank lacked has only `_`, which must not replace the input's.
        is_learnt = name == LEMMA or column.names != ["_"]
        if is_wanted and is_learnt:
            shown[name] = column
    return words._replace(**shown)


def _with_trees(
    batch: Batch, parses: Parses, confidence: np.ndarray | None, model: Model
) -> tuple[Batch, np.ndarray | None]:
    """Add the heads, the labels and any confidence.

    If the whole beam was kept, each sentence is repeated for each of its trees. The second result then
    has the index that each word had before.
    """
    names, labels = model.vocabulary.labels, parses.labels
    if kept := batch.words.kept:
        labels = np.where(labels == GIVEN_LABEL, len(names) + kept.label.numbers, labels)
        names = [*names, *kept.label.names]

    chosen: Any = 0  # An index into arrays of [trees, words].
    origins = None
    if parses.scores is not None:
        sentences, ranks = np.isfinite(parses.scores.T).nonzero()
        origins = batch.words_of(sentences)
        chosen = ranks.repeat(batch.lengths[sentences]), origins
        batch = batch.take(sentences)
        ranking = Ranking(ranks + 1, parses.scores[ranks, sentences])
        batch = batch.with_sentences(batch.sentences._replace(ranking=ranking))
    words = batch.words._replace(
        head=parses.heads[chosen],
        deprel=Labels(names, labels[chosen]),
        confidence=None if confidence is None else confidence[chosen],
    )
    return batch.with_words(words), origins


def _evidence_for_graph(
    batch: Batch, forms: Spans, predicted: Mapping[str, Labels], task: Task
) -> list[Strings]:
    """Return the forms, lemmas, UPOS and features that the rules of enhanced dependencies read.

    They agree with the output: where a column is not predicted for it, the input's own comes first.
    """
    columns: list[Strings] = [forms]
    for name in (LEMMA, "upos", "feats"):
        column = predicted.get(name, Labels.blank(len(forms)))
        if name not in task.tags or name not in predicted:
            given = getattr(batch.words, name) or token_list_column(batch, name)
            if given:
                column = _filled_in(batch, as_labels(given), column)
        columns.append(column)
    return columns


def _filled_in(batch: Batch, given: Labels, predicted: Labels) -> Labels:
    """Return the given column, with the predicted one in the sentences where it is all blank."""
    sentences = batch.word_sentences()
    is_filled = np.array([name != "_" for name in given.names], bool)[given.numbers]
    is_given = np.bincount(sentences, is_filled)[sentences] > 0
    numbers = np.where(is_given, given.numbers, len(given.names) + predicted.numbers)
    return Labels([*given.names, *predicted.names], numbers)


def _enhanced_graph(
    parsed: Batch, evidence: list[Strings], origins: np.ndarray | None, model: Model
) -> Arcs:
    if origins is not None:
        evidence = [column.take(origins) for column in evidence]
    forms, lemmas, upos, feats = evidence
    assert parsed.words.head is not None
    assert isinstance(parsed.words.deprel, Labels)
    return enhanced(
        lengths=parsed.lengths,
        heads=parsed.words.head,
        labels=parsed.words.deprel,
        forms=forms,
        lemmas=lemmas,
        upos=upos,
        feats=feats,
        rules=model.vocabulary.enhanced_rules,
    )
