"""Rebuild a treebank's raw text, as the CoNLL 2018 shared task gave it: only paragraphs are marked."""

import argparse
import sys
from pathlib import Path


def paragraphs(treebank: Path) -> list[str]:
    found: list[list[str]] = [[]]
    for line in treebank.read_text(encoding="utf-8").split("\n"):
        if line.startswith(("# newdoc", "# newpar")):
            found.append([])
        elif line.startswith("# text ="):
            found[-1] += line.removeprefix("# text =").split()
    return [" ".join(words) for words in found if words]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("treebank", type=Path, help="a CoNLL-U file")
    sys.stdout.buffer.write("\n\n".join(paragraphs(parser.parse_args().treebank)).encode() + b"\n")
