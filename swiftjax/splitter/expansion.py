"""Expand the multiword tokens that the splitter found, such as `didn't` and `du`, into words."""

from collections.abc import Mapping, Sequence
from itertools import accumulate, pairwise

import numpy as np
from jaxtyping import Bool

from swiftjax.batch import Labels
from swiftjax.formats.segmentation import Expansions
from swiftjax.lemmatizer.model import Lemmatizer
from swiftjax.splitter.features import lowered
from swiftjax.support.spans import Spans
from swiftjax.support.typography import plain_inside_words
from swiftjax.support.word_cache import WordCache

_Reading = tuple[list[str], bool]
"""The words of a token, and whether it is their concatenation."""


class Expander:
    """Expands tokens by a model's saved `expansions`, if it has any."""

    def __init__(self, saved: Mapping[str, np.ndarray] | None) -> None:
        self._expand = Lemmatizer(saved) if saved else None
        self._readings = WordCache[_Reading](lambda reading: 2 * sum(map(len, reading[0])))

    def __call__(
        self, tokens: Spans, expands: Bool[np.ndarray, " tokens"], cuts: Mapping[int, Sequence[int]]
    ) -> Expansions | None:
        """Return the words of the multiword tokens, if there are any.

        Those are the tokens that the network marked, and those whose words' sizes a user gave in `cuts`.
        """
        which = numbers = (expands & (self._expand is not None)).nonzero()[0]
        readings: list[_Reading] = []
        if len(which):
            distinct = Labels.of(tokens.take(which).packed().strings())
            numbers, readings = distinct.numbers, self._read(distinct.names)
        if cuts:
            given = np.array(list(cuts))
            numbers = np.append(numbers, len(readings) + np.arange(len(given)))
            forms = tokens.take(given).packed().strings()
            readings = [*readings, *map(_cut, forms, cuts.values())]
            which = np.append(which, given)
            order = which.argsort()
            which, numbers = which[order], numbers[order]
        return Expansions(which, numbers, *zip(*readings, strict=True)) if readings else None

    def _read(self, tokens: Sequence[str]) -> list[_Reading]:
        def read(missing: list[int]) -> list[_Reading]:
            assert self._expand
            written = [tokens[index] for index in missing]
            plain = plainly(Spans.of(written))
            return list(map(_reading, written, plain.strings(), self._expand(plain, {}).strings()))

        return self._readings(tokens, read)


def _cut(token: str, sizes: Sequence[int]) -> _Reading:
    return [token[start:end] for start, end in pairwise(accumulate(sizes, initial=0))], True


def plainly(spans: Spans) -> Spans:
    """Return tokens as their expansions are learnt: in lower case, with one shape of apostrophe."""
    return lowered(Spans(plain_inside_words(spans.codes), spans.starts, spans.ends))


def _reading(token: str, plain: str, expansion: str) -> _Reading:
    """Return a token's words, spelt and capitalised as it is, and whether it is their concatenation."""
    words = [word for word in map(str.strip, expansion.split("\t")) if word]
    if len(words) < 2 or " " in token:
        return [token], True
    if "".join(words) == plain:
        return _cut(token, [*map(len, words)])
    if token.isupper() and len(token) > 1:
        return [word.upper() for word in words], False
    if token[0].isupper():
        words[0] = (token[0] if words[0][0] == plain[0] else words[0][0].upper()) + words[0][1:]
    return words, False
