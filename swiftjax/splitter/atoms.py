"""Cut text into atoms, the pieces that a learnt splitter joins into tokens.

An atom is a run of letters or of digits, an address, or any other character with its marks. Saved
splitters depend on these rules and on the numbers of the kinds.
"""

from enum import IntEnum, auto
from typing import NamedTuple

import numpy as np
import regex
from jaxtyping import Bool, Int

from swiftjax.formats.cleaning import CleanText
from swiftjax.support.characters import CharacterTable, one_of
from swiftjax.support.spans import Spans, as_text, ranges, rolled
from swiftjax.support.typography import plain_codes, plain_inside_words


class Kind(IntEnum):
    SPACE = auto()
    MARK = auto()
    LETTER = auto()
    DIGIT = auto()
    SUPERSCRIPT = auto()
    # From here on, each character is an atom.
    HIRAGANA = auto()
    KATAKANA = auto()
    UNSPACED = auto()
    FLAG = auto()
    EMOJI = auto()
    STOP = auto()
    DASH = auto()
    OPENING = auto()
    CLOSING = auto()
    QUOTE = auto()
    PUNCTUATION = auto()
    CURRENCY = auto()
    SYMBOL = auto()
    ADDRESS = auto()


_UNSPACED = (
    r"\p{Ideographic}\p{Line_Break=Complex_Context}\p{Tibetan}\p{Yi}\p{Javanese}\p{Balinese}"
)
_KINDS = {
    Kind.SPACE: " ",
    Kind.MARK: r"[\p{M}\p{Emoji_Modifier}\u200c\u200d\u180e\U000e0020-\U000e007f]",
    Kind.DIGIT: r"\p{Nd}",
    Kind.SUPERSCRIPT: "[⁰¹²³⁴-⁹]",
    Kind.FLAG: r"\p{Regional_Indicator}",
    Kind.EMOJI: r"\p{Extended_Pictographic}",
    Kind.HIRAGANA: r"\p{Hiragana}",
    Kind.KATAKANA: r"[\p{Katakana}ー]",
    Kind.UNSPACED: rf"(?=[\p{{L}}\p{{N}}])[{_UNSPACED}]",
    Kind.LETTER: r"\p{L}",
    Kind.STOP: r"[\p{Sentence_Terminal}…]",
    Kind.DASH: r"\p{Pd}",
    Kind.OPENING: r"[\p{Ps}\p{Pi}]",
    Kind.CLOSING: r"[\p{Pe}\p{Pf}]",
    Kind.QUOTE: "['\"]",
    Kind.PUNCTUATION: r"\p{P}",
    Kind.CURRENCY: r"\p{Sc}",
    Kind.SYMBOL: "(?s:.)",
}
_KIND = regex.compile("|".join(f"(?P<{kind.name}>{pattern})" for kind, pattern in _KINDS.items()))

_WORD = rf"[\w--[{_UNSPACED}\p{{Hiragana}}\p{{Katakana}}]]"
_IN_PATH = rf"[{_WORD}[!#-'*-;=?@^`|~]]"
_PATH = rf"(?:{_IN_PATH}|\({_IN_PATH}*+\))*(?<=[\w/=#)])"
_ENDINGS = (
    "com|org|net|edu|gov|mil|info|biz|io|uk|eu|de|fr|ru|cn|jp|br|au|nl|tv"
    "|docx?|xlsx?|pptx?|pdf|txt|rtf|csv|tsv|json|xml|html?|php|py|js|zip|gz|exe"
    "|jpe?g|png|gif|svg|mp3|mp4|wav|avi"
)
_ADDRESS = regex.compile(
    rf"(?<!{_WORD})(?:(?i:[a-z]{{2,9}}://|www\.|mailto:){_PATH}"
    rf"|{_WORD}[{_WORD}.%+\-]{{0,99}}@{_WORD}++(?:[.\-]{_WORD}++)*+"
    rf"|[@#]\d*+[\p{{L}}_&&{_WORD}]{_WORD}*+"
    rf"|{_WORD}++(?:[.\-]{_WORD}++){{0,12}}\.(?:{_ENDINGS}|{_ENDINGS.upper()})(?!{_WORD})"
    rf"(?:/{_PATH})?)",
    regex.V1,
)
_hints_at_address = one_of(".@#/")
_LONGEST_PIECE = 500
"""A longer run with no space, in a script that has spaces, is no prose."""
_JOINER = 0x200D

_kinds = CharacterTable(lambda character: Kind[_KIND.match(character).lastgroup])


class Atoms(NamedTuple):
    spans: Spans
    """Of the text, with one shape of each sign."""
    kinds: Int[np.ndarray, " atoms"]
    space_after: Bool[np.ndarray, " atoms"]


def is_unspaced(kinds: Int[np.ndarray, " n"]) -> Bool[np.ndarray, " n"]:
    return (kinds >= Kind.HIRAGANA) & (kinds <= Kind.UNSPACED)


def find_atoms(text: CleanText, cuts_letters: bool = False, plain_quotes: bool = True) -> Atoms:
    """`cuts_letters` is for a language that leaves out spaces in a script that usually has them."""
    codes = (plain_codes if plain_quotes else plain_inside_words)(text.pieces.codes)
    kinds = bases = _kinds(codes)
    _keep_directions(text.pieces.codes, codes, kinds)
    is_mark = kinds == Kind.MARK
    is_mark[text.pieces.starts] = False
    if is_mark.any():
        bases = kinds[np.maximum.accumulate(np.where(is_mark, 0, np.arange(len(kinds))))]
    opens = (bases != rolled(bases, 1)) | (bases >= Kind.HIRAGANA)
    if cuts_letters:
        opens |= bases == Kind.LETTER
    opens[text.word_breaks] = True
    opens &= ~is_mark & (kinds != Kind.SPACE)
    _join_emoji(codes, kinds, opens)
    for start, end in _addresses(text, kinds, cuts_letters):
        opens[start:end] = False
        opens[start], kinds[start] = True, Kind.ADDRESS
        opens[end] = kinds[end] > Kind.MARK
    if text.code is not None:  # Not even an address runs over markup.
        opens[text.word_breaks] = kinds[text.word_breaks] != Kind.SPACE
        opens[ranges(text.code.starts + 1, text.code.ends - text.code.starts - 1)] = False
        kinds[text.code.starts[kinds[text.code.starts] != Kind.SPACE]] = Kind.ADDRESS
    starts = np.flatnonzero(opens)
    ends = np.append(starts, len(codes))[1:]
    space_after = codes[ends - 1] == ord(" ")
    return Atoms(Spans(codes, starts, ends - space_after), kinds[starts], space_after)


def _keep_directions(shapes: np.ndarray, codes: np.ndarray, kinds: np.ndarray) -> None:
    """Where no space tells whether a quote opens or closes, as in `« oui »` or `。”他`, its shape does."""
    quotes = np.flatnonzero(codes == ord('"'))
    if not len(quotes):
        return
    before, after = kinds[quotes - 1], kinds[quotes + 1]
    stands_alone = (before == Kind.SPACE) & (after == Kind.SPACE)
    unclear = quotes[stands_alone | (before == Kind.STOP) & is_unspaced(after)]
    kinds[unclear] = _kinds(shapes[unclear])


def _join_emoji(codes: np.ndarray, kinds: np.ndarray, opens: np.ndarray) -> None:
    """A joiner binds two emoji into one, and a flag is a pair of letters."""
    emoji = np.flatnonzero(kinds == Kind.EMOJI)
    opens[emoji[codes[emoji - 1] == _JOINER]] = False
    letters = np.flatnonzero(kinds == Kind.FLAG)
    if not len(letters):
        return
    run_starts = np.maximum.accumulate(np.where(np.diff(letters, prepend=-2) > 1, letters, 0))
    opens[letters[(letters - run_starts) % 2 == 1]] = False


def _addresses(text: CleanText, kinds: np.ndarray, cuts_letters: bool) -> list[tuple[int, int]]:
    """Find web and mail addresses, handles, tags and names of files, in the pieces that hint at one."""
    pieces = text.pieces
    codes, sizes = pieces.codes, pieces.ends - pieces.starts
    signs = np.flatnonzero((kinds == Kind.STOP) | (kinds == Kind.PUNCTUATION))
    signs = signs[_hints_at_address(codes[signs]) & (codes[signs + 1] != ord(" "))]
    if not len(signs) and len(codes) <= _LONGEST_PIECE:
        return []
    hinting, found = np.unique(text.piece_at(signs)), []
    long = np.flatnonzero(sizes > _LONGEST_PIECE)
    for piece in np.setdiff1d(long, text.piece_at(text.word_breaks)).tolist():
        inside = kinds[pieces.starts[piece] : pieces.ends[piece]]
        if not (cuts_letters or is_unspaced(inside).any()):
            found.append((pieces.starts[piece], pieces.ends[piece]))
            hinting = hinting[hinting != piece]
    places = ranges(pieces.starts[hinting], sizes[hinting] + 1)
    matches = _ADDRESS.finditer(as_text(codes[places]))
    return found + [(places[match.start()], places[match.end()]) for match in matches]
