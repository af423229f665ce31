"""Markup that is left in plain text: HTML tags, entities, and the underscores of `_italics_`.

The splitter reads the text as a browser would show it. Its tokens are then found again in the text as
it was written, and each piece of markup between them becomes a word that the parser does not see.
"""

import html
import re
from io import StringIO
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Int

from swiftjax.formats import masks
from swiftjax.formats.cleaning import ENTITY, CleanText, Gap
from swiftjax.formats.html_elements import ELEMENTS, masked_tag
from swiftjax.formats.segmentation import Expansions, Segmentation

# Only real names, and attributes with values, so that `a <b and c> d` and `<jo@x.org>` are prose.
_TAG = re.compile(
    r"""</?([a-zA-Z][a-zA-Z0-9]{0,9})"""
    r"""(?: {1,9}[\w:-]{1,40}=(?:"[^"<>\0-\x1f]{0,2000}"|'[^'<>\0-\x1f]{0,2000}'|[^\s"'<>]{1,2000}))"""
    r"""{0,40} {0,9}/?>"""
)
_ITALICS = re.compile(
    r"_(?<![\w/@.=#-]_)(?=[^\W\d_])(?:[^_\n\x1c<>&]|\n(?![ \t\r]*\n)){1,300}(?<!\s)_(?![\w/@]|\.\w)"
)


class Remnants(NamedTuple):
    """A text with its markup masked, and where the markup that is to be words of its own lies."""

    masked: str
    starts: Int[np.ndarray, " remnants"]
    ends: Int[np.ndarray, " remnants"]
    opens: Bool[np.ndarray, " remnants"]
    """Whether it goes with the words after it, as `<b>` does, and not with those before."""


def find_remnants(text: str, has_sentence_per_line: bool) -> Remnants | None:
    """Return the markup in a text, or None if it has none."""
    found: list[tuple[int, int, str, bool]] = []  # The start, the end, the mask, and `opens`.
    for tag in _TAG.finditer(text) if "<" in text else ():
        if (name := tag[1].lower()) in ELEMENTS:
            mask = masked_tag(tag[0], name)
            if has_sentence_per_line and not mask.startswith(masks.MARKUP):
                mask = " " * len(mask)
            found.append((*tag.span(), mask, not tag[0].startswith("</") and name != "br"))
    for entity in ENTITY.finditer(text) if "&" in text else ():
        if len(decoded := html.unescape(entity[0])) == 1:
            is_visible = decoded.isprintable() and decoded != " "
            mask = masks.masked_entity(entity[0], decoded) if is_visible else " " * len(entity[0])
            found.append((*entity.span(), mask, False))
    for italics in _ITALICS.finditer(text) if "_" in text else ():
        start, end = italics.span()
        found += (start, start + 1, masks.MARKUP, True), (end - 1, end, masks.MARKUP, False)
    if not found:
        return None

    output = StringIO(masks.without_reserved(text), newline="")
    words = []
    for start, end, mask, opens in sorted(found):
        if start >= output.tell():  # An entity may lie inside a tag.
            output.seek(start)
            output.write(mask)
            if not mask.endswith(masks.REST_OF_ENTITY):
                words.append((start, end, opens))
    starts, ends, sides = np.array(words, np.intp).reshape(-1, 3).T
    return Remnants(output.getvalue(), starts, ends, sides > 0)


class _Alignment(NamedTuple):
    """Two cleanings of one source: as it is shown, and as it is written."""

    shown: CleanText
    written: CleanText

    def starts(self, shown: Int[np.ndarray, " n"]) -> Int[np.ndarray, " n"]:
        return self.written.firsts.searchsorted(self.shown.firsts[shown])

    def ends(self, shown: Int[np.ndarray, " n"]) -> Int[np.ndarray, " n"]:
        return self.written.lasts.searchsorted(self.shown.lasts[shown - 1], "right")


def as_written(
    found: Segmentation, shown: CleanText, written: CleanText, remnants: Remnants, breaks: Gap
) -> Segmentation:
    """Move a segmentation of the `shown` text to the `written` one, and add the markup as words.

    No sentence crosses a gap that is at least as strong as `breaks`.
    """
    alignment = _Alignment(shown, written)
    starts, ends = alignment.starts(found.starts), alignment.ends(found.ends)
    own_starts = written.firsts.searchsorted(remnants.starts)
    own_ends = written.lasts.searchsorted(remnants.ends - 1, "right")
    # A token that holds a space, as in Vietnamese, may hold markup too.
    is_outside = np.append(0, ends)[starts.searchsorted(own_starts)] <= own_starts

    all_starts = np.append(starts, own_starts[is_outside])
    order = all_starts.argsort(kind="stable")
    is_markup = order >= len(starts)
    opens = np.append(found.opens_sentence, remnants.opens[is_outside])[order]
    opens_passage = np.isin(all_starts[order], written.pieces.starts[written.gaps >= breaks])
    expansions = found.expansions and _respelt(found, alignment, ends - starts)
    return Segmentation(
        all_starts[order],
        np.append(ends, own_ends[is_outside])[order],
        _sentence_starts(opens, is_markup, opens_passage),
        expansions and expansions._replace(tokens=(~is_markup).nonzero()[0][expansions.tokens]),
        is_markup,
    )


def _sentence_starts(
    opens: Bool[np.ndarray, " tokens"],
    is_markup: Bool[np.ndarray, " tokens"],
    opens_passage: Bool[np.ndarray, " tokens"],
) -> Bool[np.ndarray, " tokens"]:
    """Give each run of markup to the sentence before it or after it.

    `opens` marks each word that opens a sentence, and the markup that goes with the next word.
    """
    starts = (opens & ~is_markup) | opens_passage
    places = is_markup.nonzero()[0].tolist()
    for _, run in groupby(enumerate(places), lambda pair: pair[1] - pair[0]):
        own = [place for _, place in run]
        word = own[-1] + 1
        if word == len(starts) or opens_passage[word] or not starts[word]:
            continue
        first = next((place for place in own if opens[place]), word)
        starts[word] = False
        if not opens_passage[own].any():
            starts[first] = True
    return starts


def _respelt(
    found: Segmentation, alignment: _Alignment, sizes: Int[np.ndarray, " tokens"]
) -> Expansions:
    """Return the expansions, with the words of a token such as `didn&#39;t` spelt as it is."""
    assert found.expansions
    tokens, readings, words, is_concatenation = found.expansions
    readings, words, is_concatenation = readings.copy(), [*words], [*is_concatenation]
    for place in np.flatnonzero((sizes != found.ends - found.starts)[tokens]).tolist():
        if is_concatenation[readings[place]]:
            start = found.starts[tokens[place : place + 1]]
            ends = start + np.cumsum([*map(len, words[readings[place]])])
            bounds = np.append(alignment.starts(start), alignment.ends(ends))
            codes = alignment.written.pieces.codes
            readings[place] = len(words)
            words.append(["".join(map(chr, codes[a:b])) for a, b in pairwise(bounds)])
            is_concatenation.append(True)
    return Expansions(tokens, readings, words, is_concatenation)
