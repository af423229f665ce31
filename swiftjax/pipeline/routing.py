"""Send each document of a piece to the fast model of its language, and put the results back in order."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from swiftjax.batch import MISSING, Batch, Chunk, Labels
from swiftjax.config import in_order
from swiftjax.engine.device import Device
from swiftjax.formats.readers import sample_text, with_contents_read
from swiftjax.interleaving import interleaved
from swiftjax.pipeline.analysis import Components
from swiftjax.pipeline.identification import ENGLISH, identify
from swiftjax.pipeline.task import LEMMA, Task
from swiftjax.storage.models import LANGUAGES

Analyse = Callable[[Components, Device, Sequence[Chunk], Task | None], Batch]


def routed(
    analyse: Analyse,
    english: Components,
    device: Device,
    chunks: Sequence[Chunk],
    task: Task | None,
) -> Batch:
    """Return the analysis of some chunks, each by its language's model, with a column of languages."""
    chunks = with_contents_read(chunks)

    def knows(words: Sequence[str]) -> Any:
        return english.splitter.lists.knows(words)

    languages = Labels.of([identify(sample_text(chunk), knows) for chunk in chunks])
    places = [np.flatnonzero(languages.numbers == n) for n in range(len(languages.names))]
    batches = []
    for language, own in zip(languages.names, places, strict=True):
        some = chunks if len(places) == 1 else [chunks[place] for place in own.tolist()]
        batch = _in_language(analyse, english, device, some, task, language)
        column = Labels([language], np.zeros(len(batch.lengths), np.int32))
        batches.append(batch.with_sentences(batch.sentences._replace(language=column)))
    return batches[0] if len(batches) == 1 else interleaved(batches, places)


def _in_language(
    analyse: Analyse,
    english: Components,
    device: Device,
    chunks: Sequence[Chunk],
    task: Task | None,
    language: str,
) -> Batch:
    # Whoever gives arcs or tags to keep wants them back, whatever the language.
    keeps_annotation = task is not None and task.search.kept_columns > 0
    if language == ENGLISH or (language not in LANGUAGES and keeps_annotation):
        return analyse(english, device, chunks, task)
    if language not in LANGUAGES:
        batch = analyse(english, device, chunks, None)
        return _unparsed(batch, task) if task else batch
    components = english.of_language(language)
    device = device._replace(language=language)
    return analyse(components, device, chunks, task and _for_model(task, components))


def _for_model(task: Task, components: Components) -> Task:
    """Return a task that was checked against the English model, as another model can do it."""
    model = components.model
    learnt = {name for name, tags in model.vocabulary.tags.items() if tags != ["_"]}
    needed = (
        model.vocabulary.tags
        if LEMMA in task.tags or task.enhanced
        else learnt & {*task.search.tags}
    )
    search = replace(task.search, tags=in_order(needed))
    return replace(
        task, search=search, tags=tuple(name for name in task.tags if name in {*learnt, LEMMA})
    )


def _unparsed(batch: Batch, task: Task) -> Batch:
    """Return a batch of words with no tags and no trees, and so with none of its input's either."""
    count = int(batch.lengths.sum())
    missing = Labels([MISSING], np.zeros(count, np.int32))
    replaced: dict[str, Any] = dict.fromkeys(("deprel", *task.tags), missing)
    words = batch.words._replace(head=np.full(count, -1, np.int32), deps=None, **replaced)
    return batch.with_words(words)
