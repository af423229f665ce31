"""Data augmentation that adds line breaks to a treebank's paragraphs, since treebanks keep none."""

import random
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, pairwise

from swiftjax.splitter.gold_text import GoldParagraph, GoldToken, written

_HEADING_TOKENS = 14
"""A sentence with more tokens may be cut short to make a heading."""
_FULL_STOPS = frozenset(".。।։።۔")


class Layouts:
    """Breaks paragraphs into lines at random: wrapped, ragged, or one paragraph to a line.

    `has_few_spaces` is for a language such as Chinese, whose lines may end after any token.
    """

    def __init__(self, rng: random.Random, has_few_spaces: bool) -> None:
        self._rng, self._has_few_spaces = rng, has_few_spaces

    def of(
        self, paragraphs: Iterable[tuple[int, GoldParagraph]]
    ) -> Iterator[tuple[int, GoldParagraph]]:
        """Lay out numbered paragraphs, and yield each block of text between two blank lines.

        A block may hold several paragraphs, and comes with the number of its first.
        """
        rng = self._rng
        rest = iter(paragraphs)
        for origin, paragraph in rest:
            block = [paragraph]
            draw = rng.random()
            if draw < 0.2:  # One line break ends each paragraph.
                block += [more for _, more in islice(rest, rng.choice((0, 0, 1, 3, 6)))]
                block = [*chain.from_iterable(map(self._as_on_the_web, block))]
            elif draw < 0.36:  # The same, and they are wrapped, as in text from a PDF.
                block += [more for _, more in islice(rest, rng.randint(2, 8))]
            if draw < 0.03:  # As in a list, lines may be of one length by chance.
                block.sort(key=lambda line: len(written([*chain(*line)])))
            elif 0.16 < draw < 0.65:
                width = rng.choice([rng.randint(60, 80), rng.randint(60, 80), rng.randint(36, 150)])
                if self._has_few_spaces:
                    width //= 2
                block = [self._wrapped(one, width) for one in block]
            elif 0.65 <= draw < 0.7:
                block = [self._ragged(paragraph[: rng.randint(1, 4)])]
            yield origin, [*chain(*map(_with_final_break, block[:-1]), block[-1])]

    def _as_on_the_web(self, paragraph: GoldParagraph) -> Iterator[GoldParagraph]:
        """Cut a paragraph into short ones.

        Some lose their last full stop, or most of their words, as headings do.
        """
        rng = self._rng
        rest = iter(paragraph)
        for first in rest:
            *others, last = first, *islice(rest, rng.choice((0, 0, 0, 1, 2, 4)))
            if len(last) > 1 and last[-1].form in _FULL_STOPS and rng.random() < 0.35:
                is_heading = not others and len(last) > _HEADING_TOKENS and rng.random() < 0.3
                last = last[: rng.randint(1, 4)] if is_heading else last[:-1]
            yield [*others, last]

    def _wrapped(self, paragraph: GoldParagraph, width: int) -> GoldParagraph:
        """Wrap a paragraph at `width` characters.

        Sometimes lines end a little early, as with people and proportional fonts.
        """
        slack = self._rng.choice((0, 0, 0, width // 6))
        start = 0
        ends = set()
        for place, following in pairwise(self._places(paragraph)):
            if following - start > width - self._rng.random() * slack:
                ends.add(place)
                start = place + 1
        return _with_breaks_at(paragraph, ends)

    def _ragged(self, paragraph: GoldParagraph) -> GoldParagraph:
        """Break a paragraph every few words, as in verse or in mail that was wrapped twice."""
        places = self._places(paragraph)[:-1]
        ends = set()
        while places := places[self._rng.randint(2, 12) :]:
            ends.add(places[0])
        return _with_breaks_at(paragraph, ends)

    def _places(self, paragraph: GoldParagraph) -> list[int]:
        """Return the character offsets at which a line may end."""
        tokens = [*chain(*paragraph)]
        if not self._has_few_spaces:
            text = written(tokens).rstrip(" ") + " "
            return [place for place, character in enumerate(text) if character == " "]
        places = []
        at = 0
        for token in tokens:
            places.append(at + len(token.form))
            at += token.width
        return places


def _with_final_break(paragraph: GoldParagraph) -> GoldParagraph:
    """Return the paragraph with a line break after its last token."""
    *others, (*body, last) = paragraph
    return [*others, [*body, last._replace(space_after=True, ends_line=True)]]


def _with_breaks_at(paragraph: GoldParagraph, ends: set[int]) -> GoldParagraph:
    """Return the paragraph with a line break at each of these character offsets."""
    at = 0

    def laid_out(tokens: Sequence[GoldToken]) -> Iterator[GoldToken]:
        nonlocal at
        for token in tokens:
            start, end = at, at + len(token.form)
            at += token.width
            if " " in token.form:
                letters = enumerate(token.form, start)
                token = token._replace(
                    form="".join("\n" if c == " " and n in ends else c for n, c in letters)
                )
            yield token._replace(space_after=True, ends_line=True) if end in ends else token

    return [[*laid_out(sentence)] for sentence in paragraph]
