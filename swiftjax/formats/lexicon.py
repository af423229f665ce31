"""Read a user's lexicon: lines of a form, a UPOS and a lemma."""

import re
from collections.abc import Collection, Iterator
from pathlib import Path

from swiftjax.errors import InputError, SwiftjaxError
from swiftjax.formats.lines import NOT_UTF8, check_start, whole_lines
from swiftjax.formats.streams import name_of, read_blocks

ANY_UPOS = "_"
_UNIVERSAL = (
    "ADJ ADP ADV AUX CCONJ DET INTJ NOUN NUM PART PRON PROPN PUNCT SCONJ SYM VERB X".split()
)
_QUOTED = re.compile(r'"((?:[^"]|"")+)"')
"""A cell as a spreadsheet saves it. The `csv` module would take the word `"` for an open quote."""
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1f\x7f]")


def read_lexicon(path: Path, tags: Collection[str]) -> list[tuple[str, str, str]]:
    """Return each line's form, UPOS and lemma. A UPOS is one of UD's, or of a model's own `tags`."""
    source = name_of(path)
    known = {*_UNIVERSAL, *tags, ANY_UPOS}
    entries = []
    for line, fields in cells_by_line(path, splits_at_spaces=True):
        if len(fields) != 3 or not all(fields):
            cause = "expected a form, a UPOS and a lemma, with tabs between them"
            raise InputError(source, line, cause)
        form, upos, lemma = fields
        if upos not in known:
            cause = f"{upos[:20]!r} is not a UPOS, such as NOUN, or {ANY_UPOS} for any"
            raise InputError(source, line, cause)
        entries.append((form, upos, lemma))
    if not entries:
        raise SwiftjaxError(f"{source}: the lexicon is empty")
    return entries


def cells_by_line(path: Path, splits_at_spaces: bool) -> Iterator[tuple[int, list[str]]]:
    """Yield the number and the tab-separated cells of each line that has any.

    With `splits_at_spaces`, a line with no tab is split at its spaces.
    """
    for line, text in _lines(path):
        if _CONTROL.search(text):
            raise InputError(name_of(path), line, "the line holds a control character")
        separator = None if splits_at_spaces and "\t" not in text else "\t"
        cells = [_unquoted(cell.strip()) for cell in text.strip().split(separator)]
        if any(cells):
            yield line, cells


def _unquoted(cell: str) -> str:
    quoted = _QUOTED.fullmatch(cell)
    return quoted[1].replace('""', '"').strip() if quoted else cell


def _lines(path: Path) -> Iterator[tuple[int, str]]:
    """Yield each line's number and text."""
    source = name_of(path)
    for data, first_line in whole_lines(read_blocks(path), source, at_any_line=True):
        check_start(data, source)
        for line, text in enumerate(data.splitlines(), first_line):
            try:
                yield line, text.decode("utf-8-sig")
            except UnicodeDecodeError:
                raise InputError(source, line, NOT_UTF8) from None
