"""A table as plain text, Markdown, LaTeX or CSV. Whatever a cell holds stays text in each."""

import csv
import io
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from tabulate import tabulate

_NUMBER = re.compile(r"[+-][\d.]+")


@dataclass(frozen=True)
class Table:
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
        header, *rows = (
            [escape(" ".join(cell.split())) for cell in row] for row in [self.header, *self.rows]
        )
        sides = ["left" if place < self.name_columns else "right" for place in range(len(header))]
        return tabulate(rows, header, style, disable_numparse=True, colalign=sides)


def markdown_text(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", " ".join(text.split()))


def _not_a_formula(cell: str) -> str:
    is_formula = cell.lstrip().startswith(("=", "+", "-", "@")) and not _NUMBER.fullmatch(cell)
    return "'" * is_formula + cell


def fixed(number: float | None, style: str = ".2f") -> str:
    return "" if number is None else format(number, style)
