"""Cutting text into atoms, the smallest units that the splitter joins into tokens.

An atom is a run of letters, a run of digits, an address (such as a URL or a file name), or any
other character with its combining marks. A piece is a run of the cleaned text between two spaces.
Saved splitters depend on these rules and on the numbers of the kinds.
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
    """The class of a character, and of an atom that starts with it.

    MARK is a combining character. UNSPACED is a letter of a script that is written without spaces,
    such as Chinese or Thai. FLAG is half of a flag emoji, and STOP a sign that can end a sentence.
    """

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
    Kind.EMOJI: r"(?![©®™])\p{Extended_Pictographic}",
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
"""A longer piece, in a script that has spaces, is not prose and becomes one ADDRESS atom."""
_JOINER = 0x200D  # The zero-width joiner.

_kinds = CharacterTable(lambda character: Kind[_KIND.match(character).lastgroup])


class Atoms(NamedTuple):
    """The atoms of a text, in order."""

    spans: Spans
    """The atoms as slices of the text, in which typographic variants have their ASCII form."""
    kinds: Int[np.ndarray, " atoms"]
    space_after: Bool[np.ndarray, " atoms"]


def is_unspaced(kinds: Int[np.ndarray, " n"]) -> Bool[np.ndarray, " n"]:
    """Mark the kinds that belong to scripts written without spaces."""
    return (kinds >= Kind.HIRAGANA) & (kinds <= Kind.UNSPACED)


def find_atoms(text: CleanText, cuts_letters: bool = False, plain_quotes: bool = True) -> Atoms:
    """Cut cleaned text into atoms.

    `cuts_letters` makes every letter an atom, for a language that leaves out spaces in a script
    that usually has them. `plain_quotes` gives quotation marks their ASCII form, as apostrophes and
    hyphens always get.
    """
    codes = (plain_codes if plain_quotes else plain_inside_words)(text.pieces.codes)
    kinds = bases = _kinds(codes)
    _orient_quotes(text.pieces.codes, codes, kinds)
    is_mark = kinds == Kind.MARK
    is_mark[text.pieces.starts] = False
    if np.count_nonzero(is_mark):  # A combining mark takes the kind of the character that it is on.
        bases = kinds[np.maximum.accumulate(np.where(is_mark, 0, np.arange(len(kinds))))]
    opens = (bases != rolled(bases, 1)) | (bases >= Kind.HIRAGANA)
    if cuts_letters:
        opens |= bases == Kind.LETTER
    opens[text.word_breaks] = True
    opens &= ~is_mark & (kinds != Kind.SPACE)
    _join_emoji(codes, kinds, opens)
    for start, end in _addresses(text, kinds, cuts_letters):
        opens[start:end] = False
        opens[start] = True
        kinds[start] = Kind.ADDRESS
        opens[end] = kinds[end] > Kind.MARK
    if len(text.word_breaks):  # Not even an address runs over markup.
        opens[text.word_breaks] = ((kinds != Kind.SPACE) & ~is_mark)[text.word_breaks]
    if text.code:
        opens[ranges(text.code.starts + 1, text.code.ends - text.code.starts - 1)] = False
        kinds[text.code.starts[kinds[text.code.starts] != Kind.SPACE]] = Kind.ADDRESS
    starts = opens.nonzero()[0]
    ends = np.concatenate([starts, [len(codes)]])[1:]
    space_after = codes[ends - 1] == ord(" ")
    return Atoms(Spans(codes, starts, ends - space_after), kinds[starts], space_after)


def _orient_quotes(original_codes: np.ndarray, codes: np.ndarray, kinds: np.ndarray) -> None:
    """Give a quote the kind of its original character where spaces do not show its direction.

    Examples are `« oui »` and `。”他`. It changes `kinds` in place.
    """
    quotes = (codes == ord('"')).nonzero()[0]
    if not len(quotes):
        return
    before, after = kinds[quotes - 1], kinds[quotes + 1]
    stands_alone = (before == Kind.SPACE) & (after == Kind.SPACE)
    unclear = quotes[stands_alone | (before == Kind.STOP) & is_unspaced(after)]
    kinds[unclear] = _kinds(original_codes[unclear])


def _join_emoji(codes: np.ndarray, kinds: np.ndarray, opens: np.ndarray) -> None:
    """Clear `opens`, which marks where atoms start, inside emoji of several characters.

    A zero-width joiner binds two emoji into one, and a flag is a pair of regional indicators.
    """
    emoji = (kinds == Kind.EMOJI).nonzero()[0]
    opens[emoji[codes[emoji - 1] == _JOINER]] = False
    letters = (kinds == Kind.FLAG).nonzero()[0]
    if not len(letters):
        return
    run_starts = np.maximum.accumulate(np.where(np.diff(letters, prepend=-2) > 1, letters, 0))
    opens[letters[(letters - run_starts) % 2 == 1]] = False


def _addresses(text: CleanText, kinds: np.ndarray, cuts_letters: bool) -> list[tuple[int, int]]:
    """Return the start and end of each URL, email address, handle, hashtag and file name.

    Overlong pieces count too. To save time, the pattern is tried only in pieces with one of `.@#/`
    before their end.
    """
    pieces = text.pieces
    codes = pieces.codes
    sizes = pieces.ends - pieces.starts
    signs = ((kinds == Kind.STOP) | (kinds == Kind.PUNCTUATION)).nonzero()[0]
    signs = signs[_hints_at_address(codes[signs]) & (codes[signs + 1] != ord(" "))]
    if not len(signs) and len(codes) <= _LONGEST_PIECE:
        return []
    hinting = np.bincount(text.piece_at(signs)).nonzero()[0]
    found = []
    is_long = sizes > _LONGEST_PIECE
    is_long[text.piece_at(text.word_breaks)] = False
    for piece in is_long.nonzero()[0].tolist():
        inside = kinds[pieces.starts[piece] : pieces.ends[piece]]
        if not (cuts_letters or is_unspaced(inside).any()):
            found.append((pieces.starts[piece], pieces.ends[piece]))
            hinting = hinting[hinting != piece]
    places = ranges(pieces.starts[hinting], sizes[hinting] + 1)
    matches = _ADDRESS.finditer(as_text(codes[places]))
    return found + [(places[match.start()], places[match.end()]) for match in matches]
