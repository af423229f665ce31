"""Join the words that a typesetter broke at the end of a line, as in text from a PDF."""

import re
from io import StringIO

from swiftjax.formats.masks import DROPPED
from swiftjax.splitter.word_lists import WordLists

_SOFT_HYPHEN = "\xad"
_BREAKS = {
    hyphen: re.compile(rf"{hyphen}(?<=[^\W_]{hyphen})[ \t]*(?:\r\n?|\n)[ \t]*(?=([^\W_]{{1,40}}))")
    for hyphen in ("-", "\u2010", _SOFT_HYPHEN)
}
"""One pattern for each hyphen, since a search is far quicker if it starts with a fixed character."""
_LONGEST_HALF = 40
_FIRST_HALF = re.compile(r"[^\W_]+\Z")


def with_broken_words_joined(text: str, lists: WordLists) -> str:
    """Return the text, at the same length, with each line break inside a word masked.

    The hyphen is masked too, unless it belongs to the word. The break moves to the space before the
    word, so that the lines still look wrapped.
    """
    for hyphen, pattern in _BREAKS.items():
        if hyphen in text and (breaks := list(pattern.finditer(text))):
            text = _joined(text, breaks, lists)
    return text


def _joined(text: str, breaks: list[re.Match[str]], lists: WordLists) -> str:
    firsts = [_first_half(text, found.start()) for found in breaks]
    seconds = [found[1] for found in breaks]
    wholes = [first + second for first, second in zip(firsts, seconds, strict=True)]
    is_known = lists.knows([*firsts, *seconds, *wholes]).reshape(3, -1).T.tolist()
    output = StringIO(text, newline="")
    done = 0
    for found, first, second, known in zip(breaks, firsts, seconds, is_known, strict=True):
        space = text.rfind(" ", max(done, found.start() - 2 * _LONGEST_HALF), found.start())
        if (
            space > 0
            and not text[space - 1].isspace()
            and text[space + 1 : found.start()].isprintable()
        ):
            output.seek(space)
            output.write("\n")
        stays = found[0][0] != _SOFT_HYPHEN and _hyphen_belongs(first, second, *known)
        output.seek(found.start() + stays)
        output.write(DROPPED * (len(found[0]) - stays))
        done = found.end()
    return output.getvalue()


def _first_half(text: str, end: int) -> str:
    found = _FIRST_HALF.search(text, max(0, end - _LONGEST_HALF), end)
    assert found
    return found[0]


def _hyphen_belongs(
    first: str, second: str, knows_first: bool, knows_second: bool, knows_whole: bool
) -> bool:
    """Tell whether a hyphen is part of the spelling, as in `well-known`, `x-ray` and `COVID-19`."""
    if len(first) == 1 or not (first + second).isalpha():
        return True
    if knows_whole:
        return False
    if second[0].isupper() != (first.isupper() and len(first) > 1):
        return True  # The case changes, as in `Anglo-Saxon` and `DNA-binding`.
    return knows_first and knows_second and len(first) > 2
