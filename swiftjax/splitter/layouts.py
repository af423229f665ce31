"""Lay a treebank's paragraphs out in lines, as people and programs do. Treebanks keep no line breaks."""

import random
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, pairwise

from swiftjax.splitter.gold_text import GoldParagraph, GoldToken, written

_HEADING_TOKENS = 14
_FULL_STOPS = frozenset(".。।։።۔")


class Layouts:
    def __init__(self, rng: random.Random, has_few_spaces: bool) -> None:
        self._rng, self._has_few_spaces = rng, has_few_spaces

    def of(
        self, paragraphs: Iterable[tuple[int, GoldParagraph]]
    ) -> Iterator[tuple[int, GoldParagraph]]:
        """Yield what stands between two blank lines, with the number of its first paragraph."""
        rng, rest = self._rng, iter(paragraphs)
        for origin, paragraph in rest:
            block, draw = [paragraph], rng.random()
            if draw < 0.2:  # One line break ends each paragraph.
                block += [more for _, more in islice(rest, rng.choice((0, 0, 1, 3, 6)))]
                block = [*chain.from_iterable(map(self._as_on_the_web, block))]
            if draw < 0.03:  # As in a list, lines may be of one length by chance.
                block.sort(key=lambda line: len(written([*chain(*line)])))
            elif 0.16 < draw < 0.6:
                width = rng.choice([rng.randint(60, 80), rng.randint(60, 80), rng.randint(36, 150)])
                block = [self._wrapped(one, width // (1 + self._has_few_spaces)) for one in block]
            elif 0.6 <= draw < 0.65:
                block = [self._ragged(paragraph[: rng.randint(1, 4)])]
            yield origin, [*chain(*map(_ending_line, block[:-1]), block[-1])]

    def _as_on_the_web(self, paragraph: GoldParagraph) -> Iterator[GoldParagraph]:
        """Make short paragraphs. Some lose their last stop, or most of their words, as headings do."""
        rng, rest = self._rng, iter(paragraph)
        for first in rest:
            *others, last = first, *islice(rest, rng.choice((0, 0, 0, 1, 2, 4)))
            if len(last) > 1 and last[-1].form in _FULL_STOPS and rng.random() < 0.35:
                is_heading = not others and len(last) > _HEADING_TOKENS and rng.random() < 0.3
                last = last[: rng.randint(1, 4)] if is_heading else last[:-1]
            yield [*others, last]

    def _wrapped(self, paragraph: GoldParagraph, width: int) -> GoldParagraph:
        """People and proportional fonts keep to a width only roughly."""
        start, ends, slack = 0, set(), self._rng.choice((0, 0, 0, width // 6))
        for place, following in pairwise(self._places(paragraph)):
            if following - start > width - self._rng.random() * slack:
                ends.add(place)
                start = place + 1
        return _ending_lines(paragraph, ends)

    def _ragged(self, paragraph: GoldParagraph) -> GoldParagraph:
        """As in verse, or in mail that was wrapped twice."""
        places, ends = self._places(paragraph)[:-1], set()
        while places := places[self._rng.randint(2, 12) :]:
            ends.add(places[0])
        return _ending_lines(paragraph, ends)

    def _places(self, paragraph: GoldParagraph) -> list[int]:
        """Where a line may end, in characters."""
        tokens = [*chain(*paragraph)]
        text, places, at = written(tokens).rstrip(" ") + " ", [], 0
        if not self._has_few_spaces:
            return [place for place, character in enumerate(text) if character == " "]
        for token in tokens:
            places.append(at + len(token.form))
            at += len(token.form) + token.space_after
        return places


def _ending_line(paragraph: GoldParagraph) -> GoldParagraph:
    *others, (*body, last) = paragraph
    return [*others, [*body, last._replace(space_after=True, ends_line=True)]]


def _ending_lines(paragraph: GoldParagraph, ends: set[int]) -> GoldParagraph:
    at = 0

    def laid_out(tokens: Sequence[GoldToken]) -> Iterator[GoldToken]:
        nonlocal at
        for token in tokens:
            start, end = at, at + len(token.form)
            at = end + token.space_after
            if " " in token.form:
                letters = enumerate(token.form, start)
                token = token._replace(
                    form="".join("\n" if c == " " and n in ends else c for n, c in letters)
                )
            yield token._replace(space_after=True, ends_line=True) if end in ends else token

    return [[*laid_out(sentence)] for sentence in paragraph]
