"""Read records from CSV or TSV, as spreadsheets and scripts save them."""

import csv
import re
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice

from swiftjax.errors import InputError
from swiftjax.formats.lines import MAX_ITEM_BYTES, NOT_UTF8
from swiftjax.formats.records import LONG_RECORD, Fields, Record

_SEPARATORS = ",;\t|"
_NO_SEPARATOR = "\x1f"
"""For a file of one column, in which a spreadsheet may leave commas unquoted."""
_MOST_LINES_ABOVE = 30
"""How far down the header may stand, under a title and empty rows."""
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
_STRAY_BYTE = re.compile("[\udc80-\udcff]")


def read_csv(texts: Iterable[str], source: str, fields: Fields) -> Iterator[Record]:
    """Yield the rows under the header, each with the line that it starts on. `texts` are whole lines."""
    # The limit is the process's, and 128 KiB by default.
    csv.field_size_limit(max(csv.field_size_limit(), MAX_ITEM_BYTES))
    lines = chain.from_iterable(map(_LINE.findall, texts))
    top = list(islice(lines, _MOST_LINES_ABOVE))
    if not "".join(top).strip():
        return
    above, separator, names = _header(top, source, fields)
    wanted = {name: names.index(name) for name in (fields.text, fields.id_name) if name in names}
    for line, row in _rows(chain(top[above + 1 :], lines), separator, first_line=above + 2):
        if isinstance(row, str):
            yield line, row
        elif any(map(str.strip, row[len(names) :])):
            yield line, f"the row has {len(row)} cells and the header {len(names)}; quote its text"
        elif any(map(str.strip, row)):
            record = {
                name: row[place] if place < len(row) else "" for name, place in wanted.items()
            }
            if fields.id is None and not record.get("id"):
                record.pop("id", None)
            is_damaged = any(
                not one.isascii() and _STRAY_BYTE.search(one) for one in record.values()
            )
            yield line, NOT_UTF8 if is_damaged else record


def _header(lines: list[str], source: str, fields: Fields) -> tuple[int, str, list[str]]:
    """Return the index of the first line that names the text's column, its separator, and its names."""
    widest: list[str] = []
    for number, line in enumerate(lines):
        separator, names = _NO_SEPARATOR, []
        with suppress(csv.Error):
            separator = csv.Sniffer().sniff(line[:10_000], _SEPARATORS).delimiter
        with suppress(csv.Error):
            names = [name.strip() for name in next(csv.reader([line], delimiter=separator))]
        absent = {name.casefold(): name for name in {fields.text, fields.id_name} - {*names}}
        names = [absent.get(name.casefold(), name) for name in names]
        if fields.text in names:
            if fields.id is not None and fields.id not in names:
                raise InputError(source, number + 1, _lacks(fields.id, "--id-field", names))
            for name in {fields.text, fields.id_name}:
                if names.count(name) > 1:
                    raise InputError(source, number + 1, f"it has two columns named {name!r}")
            return number, separator, names
        widest = max(widest, [*filter(None, names)], key=len) if len(widest) < 2 else widest
    raise InputError(source, 1, _lacks(fields.text, "--text-field", widest))


def _lacks(name: str, flag: str, names: list[str]) -> str:
    listed = ", ".join(repr(one[:30]) for one in names[:12])
    return f"it has no column {name!r}; name one with {flag} (the header seems to be {listed})"


def _rows(
    lines: Iterator[str], separator: str, first_line: int
) -> Iterator[tuple[int, list[str] | str]]:
    """Yield each row's first line, with its cells or else what is wrong with it.

    After a bad quote, reading goes on at the next line, so that an open quote cannot hide later rows.
    """
    taken: list[str] = []
    put_back = deque[str]()

    def feed() -> Iterator[str]:
        while line := put_back.popleft() if put_back else next(lines, ""):
            taken.append(line)
            yield line

    reader = csv.reader(feed(), delimiter=separator, strict=True)
    while True:
        row: list[str] | str | None
        try:
            row = next(reader, None)
        except csv.Error:
            row = _with_bad_quote(taken, separator)
            put_back.extendleft(reversed(taken[1:]))
            del taken[1:]
            reader = csv.reader(feed(), delimiter=separator, strict=True)
        if row is None:
            return
        yield first_line, row
        first_line += len(taken)
        taken.clear()


def _with_bad_quote(lines: list[str], separator: str) -> list[str] | str:
    """Return the first line's cells if its quotes may be text, as in most TSV, or else the fault."""
    if separator in ("\t", _NO_SEPARATOR):
        return lines[0].rstrip("\r\n").split(separator)
    if sum(map(len, lines)) > MAX_ITEM_BYTES:
        return f"{LONG_RECORD}, or has a quote that is never closed"
    return "a quoted cell is never closed, or has a quote inside it that is not doubled"
