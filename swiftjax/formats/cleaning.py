"""Put text in the form that CoNLL-U requires, and remember where each character came from."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import lru_cache
from typing import Any

import numpy as np
import regex
from jaxtyping import Bool, Int, UInt32

from swiftjax.batch import Chunk
from swiftjax.formats import markdown
from swiftjax.support.characters import CharacterTable
from swiftjax.support.spans import Spans, as_text, code_points, offsets


class Gap(IntEnum):
    """What stands before a piece of text, from the least to the most."""

    SPACE = 3
    NO_BREAK = 4
    TAB = 5
    LINE = 6
    CUT = 7
    """Where a paragraph was cut for its length."""
    PARAGRAPH = 8


_VISIBLE, _DROPPED = 1, 2
_GAPS = {"\t": Gap.TAB, "\n": Gap.LINE, "\r": Gap.LINE}
NO_BREAK_SPACES = "\xa0\u2009\u202f"
_GAPS |= dict.fromkeys(NO_BREAK_SPACES, Gap.NO_BREAK)
# Spelling and emoji need the joiners, the Mongolian separator and the tags of flags.
_INVISIBLE = regex.compile(
    r"[\p{Cc}[\p{Cf}&&\p{Default_Ignorable_Code_Point}--[\u200c\u200d\u180e\U000e0020-\U000e007f]]]",
    regex.V1,
)
_LONE_JOINERS = re.compile(r"[\u200c\u200d](?<!\S.)[\u200c\u200d]*+(?!\S)")
_TERMINAL_CODE = re.compile(r"\x1b\[[0-9;:?]*[A-Za-z]")
_CLUSTER = regex.compile(r"\X")
_FIRST_COMBINING = 0x300
_SOFT_HYPHEN = 0xAD
"""No printable character below it is invisible, or changes in a normal form."""


def _kind(character: str) -> int:
    if character.isspace():
        return _GAPS.get(character, Gap.SPACE)
    return _DROPPED if _INVISIBLE.match(character) else _VISIBLE


_kinds = CharacterTable(_kind)
_MARKDOWN_GAPS = {"\n": Gap.PARAGRAPH, markdown.OUTSIDE: Gap.PARAGRAPH}
_MARKDOWN_GAPS |= {markdown.SOFT_BREAK: Gap.SPACE, markdown.HARD_BREAK: Gap.LINE}
_markdown_kinds = CharacterTable(lambda sign: _MARKDOWN_GAPS.get(sign) or _kind(sign))


@dataclass(frozen=True)
class CleanText:
    """Text in NFC, with no invisible characters, and one space after each piece."""

    pieces: Spans
    gaps: Int[np.ndarray, " pieces"]
    chunk: Int[np.ndarray, " pieces"]
    firsts: Int[np.ndarray, " characters"]
    lasts: Int[np.ndarray, " characters"]
    """The first and the last character, of the chunks laid end to end, that each stands for."""
    chunk_starts: Int[np.ndarray, " chunks"]
    """Counted in the same way."""
    word_breaks: Int[np.ndarray, " breaks"]
    """The characters that came after a zero-width space, or after markup."""
    code: Spans | None = None
    """In Markdown, the inline code."""

    def piece_at(self, places: Int[np.ndarray, " n"]) -> Int[np.ndarray, " n"]:
        return np.searchsorted(self.pieces.starts, places, "right") - 1


def clean(chunks: Sequence[Chunk], keeps_words: bool = False) -> CleanText:
    """With `keeps_words`, only white space and byte-order marks change."""
    text = " ".join([*(chunk.content for chunk in chunks), ""])
    codes = code_points(text)
    is_markdown = bool(chunks) and chunks[0].format == "markdown"
    kinds = (_markdown_kinds if is_markdown else _kinds)(codes)
    if "\r" in text:
        kinds[:-1][(codes[:-1] == ord("\r")) & (codes[1:] == ord("\n"))] = Gap.SPACE
    if "\x1b" in text and not keeps_words:
        for colour in _TERMINAL_CODE.finditer(text):
            kinds[colour.start() : colour.end()] = _DROPPED
    if keeps_words:
        kinds[(kinds == _DROPPED) & (codes != 0xFEFF)] = _VISIBLE
    elif "\u200c" in text or "\u200d" in text:
        # What is dropped must not count as something that they join.
        for joiners in _LONE_JOINERS.finditer(as_text(np.where(kinds == _DROPPED, 0x200D, codes))):
            kinds[joiners.start() : joiners.end()] = _DROPPED
    firsts = np.flatnonzero(kinds != _DROPPED)
    is_visible = (kinds if len(firsts) == len(kinds) else kinds[firsts]) == _VISIBLE
    stays = is_visible.copy()
    stays[1:] |= is_visible[:-1]
    firsts, is_space = firsts[stays], ~is_visible[stays]
    cleaned, lasts = codes[firsts], firsts
    cleaned[is_space] = ord(" ")
    may_compose = not keeps_words and cleaned.max(initial=0) >= _FIRST_COMBINING
    if may_compose and not unicodedata.is_normalized("NFC", decomposed := as_text(cleaned)):
        cleaned, first, last = _composed(decomposed)
        firsts, lasts = firsts[first], firsts[last]
    ends = np.flatnonzero(cleaned == ord(" "))
    starts = np.concatenate([[0], ends + 1])[:-1]
    places = firsts[starts]

    bounds = offsets(np.fromiter((len(chunk.content) + 1 for chunk in chunks), np.intp))
    owners = np.searchsorted(bounds, places, "right") - 1
    gaps = _gaps(kinds, places)
    opening = (owners != np.concatenate([[-1], owners[:-1]])).nonzero()[0]
    opens = np.array([chunk.opens_paragraph for chunk in chunks], bool)[owners[opening]]
    gaps[opening] = np.where(opens, Gap.PARAGRAPH, Gap.CUT)
    breaks = firsts.searchsorted(np.flatnonzero(codes == 0x200B) if "\u200b" in text else [])
    breaks = breaks[breaks < len(firsts)]
    found = CleanText(Spans(cleaned, starts, ends), gaps, owners, firsts, lasts, bounds, breaks)
    return _with_code_and_entities(found, codes) if is_markdown else found


def _with_code_and_entities(text: CleanText, codes: UInt32[np.ndarray, " characters"]) -> CleanText:
    marks = np.flatnonzero(
        (codes == ord(markdown.OPENS_CODE)) | (codes == ord(markdown.CLOSES_CODE))
    )
    opens = codes[marks] == ord(markdown.OPENS_CODE)
    pairs = np.flatnonzero(opens[:-1] & ~opens[1:])  # A very long paragraph may be cut inside one.
    starts, ends = (text.firsts.searchsorted(marks[pairs + side]) for side in (0, 1))
    code = Spans(text.pieces.codes, starts, ends).take(np.flatnonzero(starts < ends))
    lasts = text.lasts
    if (is_rest := codes == ord(markdown.REST_OF_ENTITY)).any():
        others = np.append(np.flatnonzero(~is_rest), len(codes))
        lasts = others[others.searchsorted(lasts, "right")] - 1
    breaks = np.concatenate([text.word_breaks, code.starts, code.ends])
    return replace(text, lasts=lasts, word_breaks=np.unique(breaks), code=code)


def with_code_as_names(words: Spans, is_code: Bool[np.ndarray, " words"]) -> Spans:
    places = np.flatnonzero(is_code)
    return words.replaced(places, Spans.of([markdown.CODE_READS_AS]).take(0 * places))


def clean_words(words: Spans, normal_form: Any = "NFC") -> Spans:
    """Return given words as a model looks them up, which is as raw text would have them."""
    codes = words.codes
    if codes.max(initial=0) < _SOFT_HYPHEN:
        return words
    unusual = np.concatenate([[0], np.cumsum(codes >= _SOFT_HYPHEN)])
    places = np.flatnonzero(unusual[words.ends] > unusual[words.starts])
    distinct, which = words.take(places).packed().distinct()
    old = distinct.strings()
    new = [unicodedata.normalize(normal_form, _INVISIBLE.sub("", word) or word) for word in old]
    return words if new == old else words.replaced(places, Spans.of(new).take(which))


def clean_strings(words: Sequence[str]) -> list[str]:
    return clean_words(Spans.of(words)).strings()


def _gaps(
    kinds: Int[np.ndarray, " characters"], pieces: Int[np.ndarray, " pieces"]
) -> Int[np.ndarray, " pieces"]:
    """Take the greatest of the characters before each piece. Two line ends make a blank line."""
    gaps, unusual = np.full(len(pieces) + 1, Gap.SPACE, np.uint8), np.flatnonzero(kinds > Gap.SPACE)
    before = np.searchsorted(pieces, unusual)
    np.maximum.at(gaps, before, kinds[unusual])
    lines = before[kinds[unusual] == Gap.LINE]
    gaps[lines[1:][lines[1:] == lines[:-1]]] = Gap.PARAGRAPH
    return gaps[:-1]


def _composed(
    text: str,
) -> tuple[UInt32[np.ndarray, " new"], Int[np.ndarray, " new"], Int[np.ndarray, " new"]]:
    """Return the text in NFC, and the first and the last old character behind each new one."""
    pieces, steps = zip(*map(_composed_piece, text[:-1].split(" ")), strict=True)
    sizes = np.concatenate(steps)
    ends = sizes.cumsum()
    return code_points(" ".join([*pieces, ""])), np.minimum(ends - sizes, ends - 1), ends - 1


@lru_cache(2**12)
def _composed_piece(piece: str) -> tuple[str, Int[np.ndarray, " new"]]:
    """Also say how many old characters each new one takes, and the space after the last."""
    whole, sizes = unicodedata.normalize("NFC", piece), []
    if whole == piece:
        return piece, np.ones(len(piece) + 1, np.intp)
    for cluster in _CLUSTER.findall(piece):
        old, new = len(cluster), len(unicodedata.normalize("NFC", cluster))
        sizes += [max(1, old - new + 1), *[1] * (min(old, new) - 1), *[0] * (new - old)]
    if len(sizes) != len(whole):  # Python and `regex` may know different releases of Unicode.
        sizes = [len(piece), *[0] * (len(whole) - 1)]
    return whole, np.array([*sizes, 1])
