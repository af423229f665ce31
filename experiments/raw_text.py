"""Rebuild a treebank's raw text, as the CoNLL 2018 shared task gave it: only paragraphs are marked."""

import argparse
import sys
import textwrap
from collections.abc import Callable
from pathlib import Path

from xopen import xopen


def paragraphs(treebank: Path, gap: str = " ") -> list[str]:
    """Return the text of each paragraph of a CoNLL-U file: its `# text` comments, with `gap` between."""
    found: list[list[str]] = [[]]
    with xopen(treebank, encoding="utf-8") as file:
        lines = file.read().split("\n")
    for line in lines:
        if line.startswith(("# newdoc", "# newpar")):
            found.append([])
        elif line.startswith("# text ="):
            found[-1].append(" ".join(line.removeprefix("# text =").split()))
    return [gap.join(sentences) for sentences in found if sentences]


def wrapped(paragraph: str) -> str:
    """Return a paragraph wrapped at 72 columns, breaking only at spaces."""
    return textwrap.fill(paragraph, 72, break_long_words=False, break_on_hyphens=False)


LAYOUTS: dict[str, Callable[[list[str]], str]] = {
    "blank-lines": "\n\n".join,
    "line-breaks": "\n".join,
    "wrapped": lambda found: "\n\n".join(map(wrapped, found)),
    "wrapped-line-breaks": lambda found: "\n".join(map(wrapped, found)),
}
"""The ways to join paragraphs into one text, by their names for `--layout`."""

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("treebank", type=Path, help="a CoNLL-U file")
    parser.add_argument("--layout", choices=LAYOUTS, default="blank-lines", help="of paragraphs")
    arguments = parser.parse_args()
    sys.stdout.buffer.write(
        LAYOUTS[arguments.layout](paragraphs(arguments.treebank)).encode() + b"\n"
    )
