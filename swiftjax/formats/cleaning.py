"""Normalise raw text and given words as CoNLL-U requires, and keep each character's origin.

Clean text is a row of pieces: the runs of visible characters between white space.
"""

import html
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import lru_cache
from typing import Any, Literal

import numpy as np
import regex
from jaxtyping import Bool, Int, UInt32

from swiftjax.batch import Chunk
from swiftjax.formats import masks
from swiftjax.support.characters import CharacterTable
from swiftjax.support.spans import Spans, as_text, code_points, offsets


class Gap(IntEnum):
    """The kind of white space before a piece of text, from the weakest break to the strongest."""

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
ENTITY = re.compile(r"&(?:#[0-9]{1,7}|#[xX][0-9a-fA-F]{1,6}|[A-Za-z][A-Za-z0-9]{1,31});")
VARIANT_LETTERS = re.compile("[Ĳĳﬀ-ﬆﬓ-ﬗ０-９Ａ-Ｚａ-ｚｦ-ﾟ]+")
"""Matches ligatures, full-width letters and digits, and half-width katakana."""
_CLUSTER = regex.compile(r"\X")
_CODE_READS_AS = "Python"
"""The networks see this in place of inline code, which plays the part of a name whatever it holds."""
_FIRST_COMBINING = 0x300
_SOFT_HYPHEN = 0xAD
"""The first printable character that is invisible. None below it changes in a normal form either."""


def _kind(character: str) -> int:
    """Return `_VISIBLE`, `_DROPPED` or, for white space, its `Gap`."""
    if character.isspace():
        return _GAPS.get(character, Gap.SPACE)
    return _DROPPED if _INVISIBLE.match(character) else _VISIBLE


_kinds = CharacterTable(_kind)
_MARKDOWN_GAPS = {"\n": Gap.PARAGRAPH, masks.OUTSIDE: Gap.PARAGRAPH}
_MARKDOWN_GAPS |= {masks.SOFT_BREAK: Gap.SPACE, masks.HARD_BREAK: Gap.LINE}
_REMNANT_GAPS = {masks.OUTSIDE: Gap.PARAGRAPH, masks.HARD_BREAK: Gap.LINE}
Masking = Literal["", "document", "remnants"]
"""What has been masked in a text: nothing, a document's markup, or markup that was left in plain text."""
_KINDS = {
    "": _kinds,
    "document": CharacterTable(lambda sign: _MARKDOWN_GAPS.get(sign) or _kind(sign)),
    "remnants": CharacterTable(lambda sign: _REMNANT_GAPS.get(sign) or _kind(sign)),
}


@dataclass(frozen=True)
class CleanText:
    """Text in NFC, with no invisible characters, and one space after each piece."""

    pieces: Spans
    gaps: Int[np.ndarray, " pieces"]
    """The `Gap` before each piece."""
    chunk: Int[np.ndarray, " pieces"]
    """The index of each piece's chunk."""
    firsts: Int[np.ndarray, " characters"]
    lasts: Int[np.ndarray, " characters"]
    """For each clean character, the first and the last original one that it stands for.

    Those are counted through all the chunks, with one character between two chunks.
    """
    chunk_starts: Int[np.ndarray, " chunks"]
    """Where each chunk starts, counted in the same way."""
    word_breaks: Int[np.ndarray, " breaks"]
    """The clean characters at which a word must begin: after a zero-width space, or after markup."""
    code: Spans | None = None
    """In Markdown, the inline code."""

    def piece_at(self, places: Int[np.ndarray, " n"]) -> Int[np.ndarray, " n"]:
        """Return the index of the piece that holds each of some clean characters."""
        return self.pieces.starts.searchsorted(places, "right") - 1


def joined(chunks: Sequence[Chunk]) -> str:
    """Return the text of some chunks, each followed by a space that no search for markup crosses."""
    return "\x1c".join([*(chunk.content for chunk in chunks), ""])


def clean(
    chunks: Sequence[Chunk], text: str = "", masking: Masking = "", keeps_words: bool = False
) -> CleanText:
    """Return the text of some chunks, cleaned. With `keeps_words`, only white space and BOMs change.

    `text` may be what `joined` gave, with some characters masked.
    """
    text = text or joined(chunks)
    codes = code_points(text)
    kinds = _KINDS[masking](codes)
    if "\r" in text:  # CRLF is one line end.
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

    # Keep the visible characters, and the first space after each run of them.
    firsts = (kinds != _DROPPED).nonzero()[0]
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
    owners = bounds.searchsorted(places, "right") - 1
    gaps = _gaps(kinds, places)
    opening = (owners != np.concatenate([[-1], owners[:-1]])).nonzero()[0]
    opens = np.array([chunk.opens_paragraph for chunk in chunks], bool)[owners[opening]]
    gaps[opening] = np.where(opens, Gap.PARAGRAPH, Gap.CUT)
    breaks = firsts.searchsorted((codes == 0x200B).nonzero()[0] if "\u200b" in text else [])
    breaks = breaks[breaks < len(firsts)]
    found = CleanText(Spans(cleaned, starts, ends), gaps, owners, firsts, lasts, bounds, breaks)
    return _with_code_and_entities(found, codes) if masking else found


def _with_code_and_entities(text: CleanText, codes: UInt32[np.ndarray, " characters"]) -> CleanText:
    """Add what the characters of `masks` say: where inline code lies, and where entities end."""
    marks = np.flatnonzero((codes == ord(masks.OPENS_CODE)) | (codes == ord(masks.CLOSES_CODE)))
    opens = codes[marks] == ord(masks.OPENS_CODE)
    pairs = (opens[:-1] & ~opens[1:]).nonzero()[0]  # A very long paragraph may be cut inside one.
    starts, ends = (text.firsts.searchsorted(marks[pairs + side]) for side in (0, 1))
    code = Spans(text.pieces.codes, starts, ends).take((starts < ends).nonzero()[0])
    lasts = text.lasts
    if (is_rest := codes == ord(masks.REST_OF_ENTITY)).any():
        others = np.append((~is_rest).nonzero()[0], len(codes))
        lasts = others[others.searchsorted(lasts, "right")] - 1
    breaks = np.concatenate([text.word_breaks, code.starts, code.ends])
    return replace(text, lasts=lasts, word_breaks=np.unique(breaks), code=code)


def with_code_as_names(words: Spans, is_code: Bool[np.ndarray, " words"]) -> Spans:
    """Return the words with a proper noun in place of inline code, which is how a model reads it."""
    places = is_code.nonzero()[0]
    return words.replaced(places, Spans.of([_CODE_READS_AS]).take(np.zeros_like(places)))


def clean_words(words: Spans, normal_form: Any = "NFC") -> Spans:
    """Return words as a model looks them up: in a normal form, with no invisible characters.

    Ligatures, full-width letters and HTML entities become the plain characters that they stand for.
    """
    is_unusual = (words.codes >= _SOFT_HYPHEN) | (words.codes == ord("&"))
    if not np.count_nonzero(is_unusual):
        return words
    unusual = np.concatenate([[0], np.cumsum(is_unusual)])
    places = (unusual[words.ends] > unusual[words.starts]).nonzero()[0]
    distinct, which = words.take(places).packed().distinct()
    old = distinct.strings()
    new = [unicodedata.normalize(normal_form, _plainly_spelt(word)) for word in old]
    return words if new == old else words.replaced(places, Spans.of(new).take(which))


def _plainly_spelt(word: str) -> str:
    if "&" in word:
        word = ENTITY.sub(_decoded, word)
    if word.isprintable() and not VARIANT_LETTERS.search(word):  # The usual case, and a quick one.
        return word
    return with_plain_letters(_INVISIBLE.sub("", word) or word)


def _decoded(entity: re.Match[str]) -> str:
    decoded = html.unescape(entity[0])
    return decoded if len(decoded) == 1 and decoded.isprintable() and decoded != " " else entity[0]


def with_plain_letters(text: str) -> str:
    """Return a text with plain letters and digits in place of ligatures and full-width ones."""
    return VARIANT_LETTERS.sub(lambda found: unicodedata.normalize("NFKC", found[0]), text)


def as_cleaned(text: str) -> str:
    """Return a short text as `clean` leaves it."""
    return clean([Chunk("text", text)]).pieces.text().rstrip(" ")


def clean_strings(words: Sequence[str]) -> list[str]:
    """Return `clean_words` of a list of strings."""
    return clean_words(Spans.of(words)).strings()


def _gaps(
    kinds: Int[np.ndarray, " characters"], pieces: Int[np.ndarray, " pieces"]
) -> Int[np.ndarray, " pieces"]:
    """Return the strongest gap before each piece. Two line ends in one gap open a paragraph."""
    gaps = np.full(len(pieces) + 1, Gap.SPACE, np.uint8)
    unusual = (kinds > Gap.SPACE).nonzero()[0]
    if not len(unusual):
        return gaps[:-1]
    before = pieces.searchsorted(unusual)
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
    """Return a piece in NFC, and how many old characters each new one takes, with 1 for its space."""
    whole, sizes = unicodedata.normalize("NFC", piece), []
    if whole == piece:
        return piece, np.ones(len(piece) + 1, np.intp)
    for cluster in _CLUSTER.findall(piece):
        old, new = len(cluster), len(unicodedata.normalize("NFC", cluster))
        sizes += [max(1, old - new + 1), *[1] * (min(old, new) - 1), *[0] * (new - old)]
    if len(sizes) != len(whole):  # Python and `regex` may know different releases of Unicode.
        sizes = [len(piece), *[0] * (len(whole) - 1)]
    return whole, np.array([*sizes, 1])
