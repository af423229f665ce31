"""Turn excerpts of text into a batch of words, with a model's own splitter or else by rules."""

from collections.abc import Sequence

from swiftjax.inference.engine.dispatch import Engine
from swiftjax.text.cleaning import clean
from swiftjax.text.cuts import cut_at_gaps, text_batch
from swiftjax.text.rules import cut_by_rules
from swiftjax.text.workers import Workers
from swiftjax.trees.text_batch import Excerpt, TextBatch

_COST_OF_AN_EXCERPT = 16
"""In characters. An endless run of empty documents must fill a batch too."""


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
