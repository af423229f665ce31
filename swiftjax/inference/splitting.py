"""Turn excerpts of text into a batch of words, with a model's own splitter or else by rules."""

from collections.abc import Sequence
from itertools import islice

from swiftjax.engine.dispatch import Engine
from swiftjax.formats.cleaning import clean
from swiftjax.formats.excerpts import cut_string
from swiftjax.support.ordered_map import gathered
from swiftjax.support.spans import offsets
from swiftjax.text.cuts import cut_at_gaps, text_batch
from swiftjax.text.rules import cut_by_rules
from swiftjax.text.workers import Workers
from swiftjax.trees.text_batch import Document, Excerpt, TextBatch

_LETTERS_PER_WORD = 5
_COST_OF_AN_EXCERPT = 16
"""In characters. An endless run of empty documents must fill a batch too."""


def characters_at_once(engine: Engine) -> int:
    return engine.tuning.window_words * _LETTERS_PER_WORD


def weight_of(excerpt: Excerpt) -> int:
    return len(excerpt.text) + _COST_OF_AN_EXCERPT


def split_text(
    excerpts: Sequence[Excerpt],
    engine: Engine | None,
    format: str = "text",
    workers: Workers | None = None,
) -> TextBatch:
    """The format is `tokens`, `lines`, or any other for raw text."""
    text, by_line = clean(excerpts), format in ("lines", "tokens")
    if format == "tokens":
        cuts = cut_at_gaps(text)
    elif engine and engine.splitter:
        cuts = engine.splitter.cut(text, by_line, engine.mark)
    else:
        cuts = cut_by_rules(text, by_line, workers or Workers(cores=1))
    return text_batch(text, cuts, has_paragraphs=not by_line)


def sentence_starts(texts: Sequence[str], engine: Engine) -> list[set[int]]:
    """Return the places in each text where a sentence begins."""
    starts: list[set[int]] = [set() for _ in texts]
    wholes = (Excerpt(text, Document(place)) for place, text in enumerate(texts) if text)
    excerpts = (excerpt for whole in wholes for excerpt in cut_string(whole))
    for some in gathered(excerpts, characters_at_once(engine), weight_of):
        batch = split_text(some, engine)
        places = iter(batch.spans[offsets(batch.words.lengths), 0].tolist())
        for excerpt, count in zip(some, batch.counts.tolist(), strict=True):
            starts[int(excerpt.document.id)].update(islice(places, count))
    return starts
