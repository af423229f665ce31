"""A table as plain text, Markdown, LaTeX or CSV. Whatever a cell holds stays text in each."""

import csv
import io
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from tabulate import tabulate

_NUMBER = re.compile(r"[+-][\d.]+(e[+-]\d+)?")


@dataclass(frozen=True)
class Table:
    """A header and rows of cells, which are already formatted as strings."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    name_columns: int = 1
    """How many columns hold names. The rest hold numbers, and are aligned to the right."""

    def text(self) -> str:
        return self._laid_out("simple", str)

    def markdown(self) -> str:
        return self._laid_out("pipe", markdown_text)

    def latex(self) -> str:
        # A row that began with [ or * would be read as an option of the line break before it.
        rows = self._laid_out("latex_booktabs", str)
        return re.sub(r"^ *([\[*])", r" {}\1", rows, flags=re.MULTILINE) + "\n"

    def csv(self) -> str:
        stream = io.StringIO()
        csv.writer(stream, lineterminator="\n").writerows(
            map(_not_a_formula, row) for row in [self.header, *self.rows]
        )
        return stream.getvalue()

    def _laid_out(self, style: str, escape: Callable[[str], str]) -> str:
        def on_one_line(row: Sequence[str]) -> list[str]:
            return [escape(" ".join(cell.split())) for cell in row]

        header = on_one_line(self.header)
        rows = [on_one_line(row) for row in self.rows]
        sides = ["left" if place < self.name_columns else "right" for place in range(len(header))]
        return tabulate(rows, header, style, disable_numparse=True, colalign=sides)


def markdown_text(text: str) -> str:
    """Return text on one line, with the characters that Markdown would interpret escaped."""
    return re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", " ".join(text.split()))


def _not_a_formula(cell: str) -> str:
    """Put an apostrophe before a cell that a spreadsheet would evaluate."""
    is_formula = cell.lstrip().startswith(("=", "+", "-", "@")) and not _NUMBER.fullmatch(cell)
    return f"'{cell}" if is_formula else cell


def fixed(number: float | None, style: str = ".2f") -> str:
    """Format a number, by default to two decimals. None gives an empty cell."""
    return "" if number is None else format(number, style)
