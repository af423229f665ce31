"""Gather openly licensed English for a teacher to label, one tokenised sentence a line.

The corpora are those of conda-forge's `nltk_data`. The bundled model's card has their licences.
"""

import argparse
import html
import random
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from swiftjax.corpus.treebank import read_trees
from swiftjax.support.files import write_bytes
from swiftjax.text.tokenizer import split_sentences, split_words

_LONGEST = 60
_GARBLED = re.compile(r"\ufffd|/ /|\b\w \. \w \.| \. com\b")
"""Bad bytes, and addresses and initials that a corpus has cut to bits."""
_SHARED_RUN = 8
"""A sentence that has this many words in a row in common with a held-out one is left out."""


def _texts(corpora: Path, pattern: str) -> Iterator[str]:
    for path in sorted(corpora.glob(pattern)):
        if not path.name.startswith("README"):
            yield path.read_text(encoding="utf-8", errors="replace")


def _matches(pattern: str, files: str) -> Callable[[Path], Iterator[str]]:
    return lambda corpora: (
        html.unescape(found)
        for text in _texts(corpora, files)
        for found in re.findall(pattern, text, re.MULTILINE)
    )


def _masc(corpora: Path) -> Iterator[str]:
    for text in _texts(corpora, "masc_tagged/*/*.txt"):
        if "enron" not in text.lower():  # EWT's email is from the same archive.
            yield from re.sub(r"_[^_\s]*(?!\S)", "", text).splitlines()


def _speeches(corpora: Path) -> Iterator[str]:
    for line in _matches(r"^.+", "state_union/*.txt")(corpora):
        yield from (line[words[0][0] : words[-1][1]] for words in split_sentences(line))


SOURCES: dict[str, tuple[Callable[[Path], Iterable[str]], int]] = {
    "MASC": (_masc, 600_000),
    "product reviews": (_matches(r"##(.+)", "product_reviews_?/*.txt"), 200_000),
    "comparative sentences": (_matches(r"^\w.+", "comparative_sentences/labeled*"), 100_000),
    "pros and cons": (_matches(r"<(?:Pros|Cons)>(.+)</", "pros_cons/Integrated*"), 60_000),
    "film reviews": (_matches(r"^.+", "movie_reviews/*/*.txt"), 200_000),
    "State of the Union": (_speeches, 100_000),
    "FrameNet": (_matches(r"<text>(.+)</text>", "framenet_v17/lu/*.xml"), 600_000),
}
"""How to read each one's sentences, and the most words to take."""


def _words(sentence: str) -> list[str]:
    """Some corpora come cut into words, as the Penn Treebank cuts them. Recut all as EWT does."""
    sentence = re.sub(r"``|''|`", '"', sentence)
    sentence = re.sub(r"(?i) (n?['’]) ?(s|m|d|t|re|ve|ll)\b", r"\1\2", sentence)
    return [sentence[start:end] for start, end in split_words(sentence, 0, len(sentence))]


def fingerprints(words: list[str]) -> set[str]:
    """Return the sentence's letters and digits, and those of each run of words."""
    bare = re.findall(r"[^\W_]+", " ".join(words).lower())
    runs = range(len(bare) - _SHARED_RUN + 1)
    return {"".join(bare), *("".join(bare[start : start + _SHARED_RUN]) for start in runs)}


def choose(sentences: Iterable[str], most: int, excluded: set[str]) -> Iterator[list[str]]:
    """Yield a random sample with no repeats, and nothing that `excluded` has a fingerprint of."""
    shuffled = list(dict.fromkeys(sentences))
    random.Random(0).shuffle(shuffled)
    for sentence in shuffled:
        words = _words(sentence)
        is_clean = 0 < len(words) <= _LONGEST and not _GARBLED.search(sentence)
        if is_clean and excluded.isdisjoint(fingerprints(words)):
            if (most := most - len(words)) < 0:
                return
            yield words


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", type=Path, help="the folder nltk_data/corpora")
    parser.add_argument("output", type=Path)
    parser.add_argument("--exclude", type=Path, nargs="+", required=True, help="dev and test trees")
    arguments = parser.parse_args()
    held_out = (tree for path in arguments.exclude for tree in read_trees(path))
    excluded = {mark for tree in held_out for mark in fingerprints(list(tree.forms))}
    lines: dict[str, None] = {}
    for name, (read, most) in SOURCES.items():
        chosen = list(choose(read(arguments.corpora), most, excluded))
        if not chosen:
            sys.exit(f"{arguments.corpora}: found no sentences of {name}")
        print(f"{name}: {sum(map(len, chosen)):,} words")
        lines |= dict.fromkeys(" ".join(words) + "\n" for words in chosen)
    write_bytes(arguments.output, "".join(random.Random(0).sample([*lines], len(lines))).encode())


if __name__ == "__main__":
    main()
