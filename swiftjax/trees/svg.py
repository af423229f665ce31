"""Draw a tree as SVG: its words in a row, its arcs above, and below them any that are missed or added."""

import html
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate

from swiftjax.trees.sentence import Parse, base_label

# Sizes are in pixels.
_WORD_SIZE = 15
_SMALL_SIZE = 11
"""The font size of tags and labels."""
_LEVEL_HEIGHT = 22
"""Between an arc and the next one over it."""
_GAP = 14
"""Between two words."""
_MARGIN = 14
_TEXT_HEIGHT = 40
"""Of the row of words and their tags."""
_RED, _GREEN, _BLUE = "#d1361f", "#188a4b", "#2f74d0"
_COLOURS = {"arc": "currentColor", "arc wrong": _RED, "missed": _GREEN, "added": _BLUE}
_UP, _DOWN = -1, 1
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def escape(text: str) -> str:
    """Escape text for HTML or XML. A character that XML forbids becomes U+FFFD."""
    return html.escape(_NOT_IN_XML.sub("\ufffd", text))


@dataclass(frozen=True)
class _Arc:
    """An arc to draw. Words count from 1, and a head of 0 is ROOT."""

    head: int
    word: int
    label: str
    kind: str = "arc"
    """`arc`, `arc wrong`, `missed` or `added`, which are also its classes in the SVG."""

    @property
    def ends(self) -> tuple[int, int]:
        """The first and last word that it spans, from 0. ROOT's arc comes straight down."""
        first, last = sorted((self.head or self.word, self.word))
        return first - 1, last - 1


def wrong_words(parse: Parse, gold: Parse) -> list[int]:
    """Return the words whose arcs LAS counts as wrong."""
    arcs = zip(parse.heads, parse.deprels, gold.heads, gold.deprels, strict=True)
    return [
        word
        for word, (head, label, gold_head, gold_label) in enumerate(arcs, 1)
        if (head, base_label(label)) != (gold_head, base_label(gold_label))
    ]


def draw(
    words: Sequence[str],
    parse: Parse,
    gold: Parse | None = None,
    graph: Sequence[Sequence[tuple[int, str]]] = (),
) -> str:
    """Return the SVG of a tree. With `gold`, wrong arcs and tags are marked, and the right ones added.

    `graph` has each word's enhanced heads and labels. Those that the tree lacks are drawn too.
    """
    wrong = set(wrong_words(parse, gold)) if gold else set()
    above = [
        _Arc(head, word, label, "arc wrong" if word in wrong else "arc")
        for word, (head, label) in enumerate(zip(parse.heads, parse.deprels, strict=True), 1)
    ]
    below = []
    if gold:
        for word in sorted(wrong):
            below.append(_Arc(gold.heads[word - 1], word, gold.deprels[word - 1], "missed"))
    below += _added_arcs(parse, graph)
    tags = [
        (tag.strip("_"), other if other not in (tag, "_") else "")
        for tag, other in zip(parse.upos, (gold or parse).upos, strict=True)
    ]
    widths = [
        max(_width(word, _WORD_SIZE), _width(" ".join(pair), _SMALL_SIZE) * 1.2) + _GAP
        for word, pair in zip(words, tags, strict=True)
    ]
    centres, width = _centres(widths, [*above, *below])
    up, down = _levels(above, len(words)), _levels(below, len(words))
    top = _MARGIN + _LEVEL_HEIGHT * max(up, default=0) + 4
    bottom = top + _TEXT_HEIGHT
    height = bottom + _LEVEL_HEIGHT * max(down, default=0) + _MARGIN
    shapes = [
        *(_word(*column, top) for column in zip(words, tags, centres, strict=True)),
        *_arcs(above, up, centres, top, _UP),
        *_arcs(below, down, centres, bottom, _DOWN),
    ]
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width:.0f}" height="{height}" '
        f'viewBox="0 0 {width:.0f} {height}" font-family="sans-serif" font-size="{_SMALL_SIZE}" '
        f'text-anchor="middle" fill="currentColor" role="img" aria-label="{escape(" ".join(words))}">'
        f"{''.join(shapes)}</svg>"
    )


def _added_arcs(parse: Parse, graph: Sequence[Sequence[tuple[int, str]]]) -> Iterator[_Arc]:
    """Yield the enhanced arcs that can be drawn, and that the tree lacks even without subtypes."""
    for word, arcs in enumerate(graph, 1):
        in_tree = parse.heads[word - 1], base_label(parse.deprels[word - 1])
        for head, label in arcs:
            if head != word and head <= len(parse.heads) and (head, base_label(label)) != in_tree:
                yield _Arc(head, word, label, "added")


def _width(text: str, size: int) -> float:
    """Estimate a text's width in pixels. It errs on the wide side, since the font is the reader's."""
    return size * sum(_ems(letter) for letter in text if not unicodedata.combining(letter))


def _ems(letter: str) -> float:
    """Estimate a letter's width as a share of the font size."""
    if unicodedata.east_asian_width(letter) in "WF":
        return 1.1
    return 0.8 if letter.isupper() or letter in "mw@" else 0.6


def _centres(widths: Sequence[float], arcs: Sequence[_Arc]) -> tuple[list[float], float]:
    """Return each word's centre and the whole width, with room for labels between neighbours."""
    steps = [(a + b) / 2 for a, b in zip([0, *widths], [*widths, 0], strict=True)]
    for arc in arcs:
        first, last = arc.ends
        if last == first + 1:
            steps[last] = max(steps[last], _width(arc.label, _SMALL_SIZE) + _GAP + 6)
    *centres, end = (_MARGIN + place for place in accumulate(steps))
    return centres, end + _MARGIN


def _levels(arcs: Sequence[_Arc], length: int) -> list[int]:
    """Return each arc's height in levels: just over the shorter arcs that it spans, or all for ROOT's."""
    used = [0] * length  # The highest level so far over the gap after each word.
    levels = {}
    for arc in sorted(arcs, key=lambda arc: (arc.head == 0, arc.ends[1] - arc.ends[0])):
        first, last = arc.ends
        levels[arc] = 1 + max(used[first:last] if arc.head else used)
        used[first:last] = [levels[arc]] * (last - first)
    return [levels[arc] for arc in arcs]


def _word(word: str, tags: tuple[str, str], x: float, top: int) -> str:
    """Return the SVG of a word and its tag. `tags` also has the gold tag, if that differs."""
    tag = f'<tspan opacity="0.7">{escape(tags[0])}</tspan>'
    if tags[1]:
        tag = f'<tspan fill="{_RED}" text-decoration="line-through">{escape(tags[0])}</tspan>'
        tag += f' <tspan fill="{_GREEN}">{escape(tags[1])}</tspan>'
    return (
        f'<g class="word"><text x="{x:.0f}" y="{top + 17}" font-size="{_WORD_SIZE}">{escape(word)}</text>'
        f'<text x="{x:.0f}" y="{top + 33}">{tag}</text></g>'
    )


def _arcs(
    arcs: Sequence[_Arc], levels: Sequence[int], centres: Sequence[float], base: int, direction: int
) -> Iterator[str]:
    """Yield the SVG of each arc, which starts at the height `base` and goes `_UP` or `_DOWN`."""
    for arc, level in zip(arcs, levels, strict=True):
        end = round(centres[arc.word - 1])
        y = base + direction * _LEVEL_HEIGHT * level
        if not arc.head:
            start = end
            path = f"M{end} {y}V{base + direction * 5}"
        else:
            side = 1 if arc.word > arc.head else -1
            # Arcs leave beside a word's middle, where its own arc arrives, the lowest furthest out.
            start = round(centres[arc.head - 1]) + side * max(12 - 2 * level, 4)
            path = (
                f"M{start} {base}V{y - direction * 7}q0 {direction * 7} {side * 7} {direction * 7}"
                f"H{end - side * 7}q{side * 7} 0 {side * 7} {-direction * 7}V{base + direction * 5}"
            )
        label_y = y - 4 if direction == _UP else y + 12
        colour = _COLOURS[arc.kind]
        dashes = ' stroke-dasharray="4 3"' if arc.kind == "missed" else ""
        yield (
            f'<g class="{arc.kind}" data-word="{arc.word}" data-head="{arc.head}" fill="{colour}">'
            f'<path d="{path}" fill="none" stroke="{colour}"{dashes}/>'
            f'<path d="M{end} {base}l-3.5 {direction * 7}h7z"/>'
            f'<text x="{(start + end) // 2}" y="{label_y}">{escape(arc.label)}</text></g>'
        )
