"""Draw a tree as SVG: its words in a row, its arcs above, and below them any that are missed or added."""

import html
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate

from swiftjax.trees.sentence import Parse, base_label

_WORD_SIZE, _SMALL_SIZE = 15, 11
_LEVEL, _GAP, _MARGIN, _TEXT_HEIGHT = 22, 14, 14, 40
_WRONG, _MISSED, _ADDED = "#d1361f", "#188a4b", "#2f74d0"
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def escape(text: str) -> str:
    return html.escape(_NOT_IN_XML.sub("\ufffd", text))


@dataclass(frozen=True)
class _Arc:
    head: int
    word: int
    label: str
    kind: str = "arc"
    """`arc`, `arc wrong`, `missed` or `added`, which are also its classes in the SVG."""

    @property
    def ends(self) -> tuple[int, int]:
        """The places that it spans, counted from 0. ROOT's arc comes straight down."""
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
    """`graph` has each word's enhanced arcs. Those that the tree lacks are drawn."""
    wrong = set(wrong_words(parse, gold)) if gold else set()
    above = [
        _Arc(head, word, label, "arc wrong" if word in wrong else "arc")
        for word, (head, label) in enumerate(zip(parse.heads, parse.deprels, strict=True), 1)
    ]
    below = [
        _Arc(gold.heads[word - 1], word, gold.deprels[word - 1], "missed")
        for word in sorted(wrong)
        if gold
    ]
    below += [
        _Arc(head, word, label, "added")
        for word, arcs in enumerate(graph, 1)
        for head, label in arcs
        if head != word and head <= len(words)
        if (head, base_label(label)) != (parse.heads[word - 1], base_label(parse.deprels[word - 1]))
    ]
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
    top = _MARGIN + _LEVEL * max(up, default=0) + 4
    bottom = top + _TEXT_HEIGHT
    height = bottom + _LEVEL * max(down, default=0) + _MARGIN
    shapes = [
        *(_word(*column, top) for column in zip(words, tags, centres, strict=True)),
        *_arcs(above, up, centres, top, -1),
        *_arcs(below, down, centres, bottom, 1),
    ]
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width:.0f}" height="{height}" '
        f'viewBox="0 0 {width:.0f} {height}" font-family="sans-serif" font-size="{_SMALL_SIZE}" '
        f'text-anchor="middle" fill="currentColor" role="img" aria-label="{escape(" ".join(words))}">'
        f"{''.join(shapes)}</svg>"
    )


def _width(text: str, size: int) -> float:
    """Guess generously, since the font is the reader's."""
    return size * sum(_ems(letter) for letter in text if not unicodedata.combining(letter))


def _ems(letter: str) -> float:
    if unicodedata.east_asian_width(letter) in "WF":
        return 1.1
    return 0.8 if letter.isupper() or letter in "mw@" else 0.6


def _centres(widths: Sequence[float], arcs: Sequence[_Arc]) -> tuple[list[float], float]:
    """Space the words so that the labels of the shortest arcs fit. Return the whole width too."""
    steps = [(a + b) / 2 for a, b in zip([0, *widths], [*widths, 0], strict=True)]
    for arc in arcs:
        first, last = arc.ends
        if last == first + 1:
            steps[last] = max(steps[last], _width(arc.label, _SMALL_SIZE) + _GAP + 6)
    *centres, end = (_MARGIN + place for place in accumulate(steps))
    return centres, end + _MARGIN


def _levels(arcs: Sequence[_Arc], length: int) -> list[int]:
    """Put each arc just beyond the shorter ones that share a gap with it, and ROOT's beyond all."""
    used, levels = [0] * length, {}
    for arc in sorted(arcs, key=lambda arc: (arc.head == 0, arc.ends[1] - arc.ends[0])):
        first, last = arc.ends
        levels[arc] = 1 + max(used[first:last] if arc.head else used)
        used[first:last] = [levels[arc]] * (last - first)
    return [levels[arc] for arc in arcs]


def _word(word: str, tags: tuple[str, str], x: float, top: int) -> str:
    tag = f'<tspan opacity="0.7">{escape(tags[0])}</tspan>'
    if tags[1]:
        tag = f'<tspan fill="{_WRONG}" text-decoration="line-through">{escape(tags[0])}</tspan>'
        tag += f' <tspan fill="{_MISSED}">{escape(tags[1])}</tspan>'
    return (
        f'<g class="word"><text x="{x:.0f}" y="{top + 17}" font-size="{_WORD_SIZE}">{escape(word)}</text>'
        f'<text x="{x:.0f}" y="{top + 33}">{tag}</text></g>'
    )


def _arcs(
    arcs: Sequence[_Arc], levels: Sequence[int], centres: Sequence[float], base: int, way: int
) -> Iterator[str]:
    """`way` is -1 for arcs above the words, and 1 for those below."""
    for arc, level in zip(arcs, levels, strict=True):
        end, y = round(centres[arc.word - 1]), base + way * _LEVEL * level
        start, path = end, f"M{end} {y}V{base + way * 5}"
        if arc.head:
            side = 1 if arc.word > arc.head else -1
            # Arcs leave beside a word's middle, where its own arc arrives, the lowest furthest out.
            start = round(centres[arc.head - 1]) + side * max(12 - 2 * level, 4)
            path = (
                f"M{start} {base}V{y - way * 7}q0 {way * 7} {side * 7} {way * 7}"
                f"H{end - side * 7}q{side * 7} 0 {side * 7} {-way * 7}V{base + way * 5}"
            )
        colour = {"arc wrong": _WRONG, "missed": _MISSED, "added": _ADDED}.get(
            arc.kind, "currentColor"
        )
        dashes = ' stroke-dasharray="4 3"' * (arc.kind == "missed")
        yield (
            f'<g class="{arc.kind}" data-word="{arc.word}" data-head="{arc.head}" fill="{colour}">'
            f'<path d="{path}" fill="none" stroke="{colour}"{dashes}/>'
            f'<path d="M{end} {base}l-3.5 {way * 7}h7z"/>'
            f'<text x="{(start + end) // 2}" y="{y + (-4 if way < 0 else 12)}">{escape(arc.label)}</text></g>'
        )
