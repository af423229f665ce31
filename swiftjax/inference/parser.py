"""The Python interface: words in, trees out."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate, chain, pairwise
from pathlib import Path

import numpy as np

from swiftjax.corpus.reader import MAX_WORDS, too_long
from swiftjax.corpus.spans import Spans, offsets
from swiftjax.corpus.vocabulary import Vocabulary
from swiftjax.corpus.writer import Predictions
from swiftjax.errors import SwiftjaxError
from swiftjax.inference.engine import Engine
from swiftjax.inference.search import Search
from swiftjax.model.storage import BUNDLED, load_model
from swiftjax.runtime import use_every_core

_BATCHES_PER_WINDOW = 16


@dataclass(frozen=True)
class Tree:
    """One entry per word. Heads count from 1, and 0 is ROOT."""

    words: list[str]
    upos: list[str]
    heads: list[int]
    deprels: list[str]


class Parser:
    """A trained tagger and parser. `load` makes one."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def parse(
        self, sentences: Iterable[Sequence[str]], beam: int = 1, *, length_normalize: bool = False
    ) -> list[Tree]:
        """Parse sentences, each a list of words. Many in one call are far faster than one a call."""
        engine = self._engine
        search = engine.search(beam, length_normalize)
        checked = [_checked(number, sentence) for number, sentence in enumerate(sentences, 1)]
        windows = _windows(checked, engine.tuning.batch_words, engine.streams)
        return list(
            chain.from_iterable(
                engine.map(lambda window: self._parse_window(window, search), windows)
            )
        )

    def _parse_window(self, sentences: list[list[str]], search: Search) -> list[Tree]:
        lengths = np.array([len(sentence) for sentence in sentences], np.intp)
        try:
            words = Spans.of(list(chain.from_iterable(sentences)))
        except TypeError:
            raise SwiftjaxError("every word must be a string") from None
        found = self._engine.predict(words, lengths, search)
        return as_trees(sentences, found, self._engine.model.vocabulary)


def as_trees(sentences: list[list[str]], found: Predictions, vocabulary: Vocabulary) -> list[Tree]:
    upos = np.array(vocabulary.tags["upos"], object)[found.tags].tolist()
    deprels = np.array(vocabulary.labels, object)[found.labels].tolist()
    heads = found.heads.tolist()
    spans = zip(sentences, pairwise(accumulate(map(len, sentences), initial=0)), strict=True)
    return [Tree(sentence, upos[a:b], heads[a:b], deprels[a:b]) for sentence, (a, b) in spans]


def _windows(sentences: list[list[str]], batch_words: int, streams: int) -> list[list[list[str]]]:
    """Cut into equal runs of sentences that each fill some batches, as many for each stream."""
    lengths = np.array([len(sentence) for sentence in sentences], np.intp)
    batches = int(lengths.sum()) // batch_words
    rounds = batches // (streams * _BATCHES_PER_WINDOW) + 1
    count = max(1, min(rounds * streams, batches // 2))
    _, starts = np.unique(offsets(lengths) * count // (lengths.sum() + 1), return_index=True)
    return [sentences[start:end] for start, end in pairwise([*starts, len(sentences)])]


def _checked(number: int, sentence: Sequence[str]) -> list[str]:
    if isinstance(sentence, str) or not isinstance(sentence, Iterable):
        raise SwiftjaxError(f"sentence {number} is not a list of words")
    words = list(sentence)
    if len(words) > MAX_WORDS:
        raise SwiftjaxError(f"sentence {number}: {too_long(len(words), MAX_WORDS)}")
    return words


def load(
    model: str | os.PathLike[str] | None = None,
    *,
    batch_words: int | None = None,
    precision: str = "auto",
) -> Parser:
    """Load a model folder, by default the bundled English one.

    `batch_words` overrides the batch size that suits the back end. `precision` is `float32`,
    `bfloat16` or `auto`: bfloat16 on an accelerator if it cost this model under 0.05 LAS on its dev set.
    """
    use_every_core()
    return Parser(
        Engine(load_model(BUNDLED if model is None else Path(model)), batch_words, precision)
    )
