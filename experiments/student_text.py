"""Gather openly licensed English for a teacher to label, one tokenised sentence a line.

The corpora are those of conda-forge's `nltk_data`, and sentences from Wikipedia. The bundled model's
card has their licences.
"""

import argparse
import html
import lzma
import random
import re
import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import pairwise
from pathlib import Path

import swiftjax
from swiftjax.batch import Chunk
from swiftjax.formats.treebank import read_trees
from swiftjax.support.files import write_bytes
from swiftjax.trees.sentence import MAX_WORDS
from swiftjax.trees.tree import Tree, trees_of

_LONGEST, _HELD_OUT = 60, 250
_GARBLED = re.compile(r"\ufffd|/ /|\b\w \. \w \.| \. com\b")
"""Bad bytes, and addresses and initials that a corpus has cut to bits."""
_SHARED_RUN = 8
"""A sentence that has this many words in a row in common with a held-out one is left out."""
_NOVELS = "austen", "bryant", "burgess", "carroll", "chesterton", "edgeworth", "melville"
_LEFT_OUT_OF_HEADLINES = re.compile(r"(?i)\b(an?|the|is|are|was|were|ha(s|ve) been) | ?\.$")
_NOT_IN_HEADLINES = re.compile(
    r"(?i)\b(i|you|he|she|it|we|they|there|this|that|these|my|your|him|her|them|but|had)\b|[`\"()]"
)


def _texts(corpora: Path, pattern: str) -> Iterator[str]:
    for path in sorted(corpora.glob(pattern)):
        if not path.name.startswith("README"):
            yield path.read_text(encoding="utf-8", errors="replace")


def _masc(corpora: Path) -> Iterator[str]:
    for text in _texts(corpora, "masc_tagged/*/*.txt"):
        if "enron" not in text.lower():  # EWT's email is from the same archive.
            yield from re.sub(r"_[^_\s]*(?!\S)", "", text).splitlines()


_parser = cache(swiftjax.load)


def _split(texts: Iterable[str], format: str) -> Iterator[list[Tree]]:
    """Yield each text's sentences, as the bundled model cuts them. They have words and no arcs."""
    chunks = (Chunk(format, " ".join(text.split())) for text in texts)
    for batch in _parser().stream(chunks, task=None):
        trees = trees_of(batch)
        yield from (trees[start:end] for start, end in pairwise(batch.chunk_bounds))


def _sentences(paragraphs: Iterable[str]) -> Iterator[str]:
    plain = (paragraph.replace("_", "") for paragraph in paragraphs)
    return (tree.text for trees in _split(plain, "text") for tree in trees)


def headlines(sentences: Iterable[str]) -> Iterator[str]:
    """Write short, impersonal sentences as a newspaper would, half of them with capitals."""
    for number, sentence in enumerate(sentences):
        if 6 <= sentence.count(" ") <= 16 and not _NOT_IN_HEADLINES.search(sentence):
            words = (
                _LEFT_OUT_OF_HEADLINES.sub("", sentence.strip()).replace(" will ", " to ").split()
            )
            yield " ".join(
                word[0].upper() + word[1:] if not place or (number % 2 and len(word) > 3) else word
                for place, word in enumerate(words)
            )


def long_coordinations(sentences: Iterable[str]) -> Iterator[str]:
    return filter(re.compile(r"(,[^,]{2,40}){2} (and|or) ").search, sentences)


def sources(corpora: Path, wikipedia: Path) -> dict[str, tuple[Iterable[str], int]]:
    """Return each one's sentences, and the most words to take."""

    def matches(pattern: str, files: str) -> Iterator[str]:
        for text in _texts(corpora, files):
            yield from map(html.unescape, re.findall(pattern, text, re.MULTILINE))

    framenet = sorted(set(matches(r"<text>(.+)</text>", "framenet_v17/lu/*.xml")))
    novels = (text for author in _NOVELS for text in _texts(corpora, f"gutenberg/{author}-*"))
    return {
        "MASC": (_masc(corpora), 600_000),
        "Wikipedia": (lzma.decompress(wikipedia.read_bytes()).decode().splitlines(), 500_000),
        "FrameNet": (framenet, 600_000),
        "long coordinations": (long_coordinations(framenet), 120_000),
        "headlines": (headlines(framenet), 90_000),
        "fiction": (_sentences(part for text in novels for part in text.split("\n\n")), 250_000),
        "product reviews": (matches(r"##(.+)", "product_reviews_?/*.txt"), 200_000),
        "comparative sentences": (matches(r"^\w.+", "comparative_sentences/labeled*"), 150_000),
        "pros and cons": (matches(r"<(?:Pros|Cons)>(.+)</", "pros_cons/Integrated*"), 60_000),
        "film reviews": (matches(r"^.+", "movie_reviews/*/*.txt"), 150_000),
        "State of the Union": (_sentences(matches(r"^.+", "state_union/*.txt")), 80_000),
        "WordNet": (matches(r'; "([^"]+)"', "wordnet/data.*"), 100_000),
    }


def _rejoined(sentence: str) -> str:
    """Some corpora come cut into words, as the Penn Treebank cuts them."""
    sentence = re.sub(r"``|''|`", '"', sentence)
    return re.sub(r"(?i) (n?['’]) ?(s|m|d|t|re|ve|ll)\b", r"\1\2", sentence)


def fingerprints(words: list[str]) -> set[str]:
    """Return the sentence's letters and digits, and those of each run of words."""
    bare = re.findall(r"[^\W_]+", " ".join(words).lower())
    runs = range(len(bare) - _SHARED_RUN + 1)
    return {"".join(bare), *("".join(bare[start : start + _SHARED_RUN]) for start in runs)}


def choose(sentences: Iterable[str], most: int, excluded: set[str]) -> Iterator[list[str]]:
    """Yield a random sample with no repeats, and nothing that `excluded` has a fingerprint of."""
    shuffled = [line for line in dict.fromkeys(sentences) if len(line) < MAX_WORDS]
    random.Random(0).shuffle(shuffled)
    for sentence, trees in zip(shuffled, _split(map(_rejoined, shuffled), "lines"), strict=True):
        words = [word for tree in trees for word in tree.words]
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
    parser.add_argument("--wikipedia", type=Path, required=True, help="a sentence a line, in .xz")
    parser.add_argument("--words", type=int, required=True, help="the size of the sample to write")
    parser.add_argument("--held-out", type=Path, help="a folder for other sentences of each source")
    arguments = parser.parse_args()
    held_out = (tree for path in arguments.exclude for tree in read_trees(path))
    excluded = {mark for tree in held_out for mark in fingerprints(list(tree.forms))}
    origins: dict[str, str] = {}
    for name, (sentences, most) in sources(arguments.corpora, arguments.wikipedia).items():
        if not (chosen := list(choose(sentences, most, excluded))):
            sys.exit(f"{arguments.corpora}: found no sentences of {name}")
        origins |= dict.fromkeys((" ".join(words) + "\n" for words in chosen), name)
    lines, counts, spare = [], Counter[str](), defaultdict[str, list[str]](list)
    for line in random.Random(0).sample([*origins], len(origins)):
        if counts.total() < arguments.words:
            lines.append(line)
            counts[origins[line]] += len(line.split())
        else:
            spare[origins[line]].append(line)
    write_bytes(arguments.output, "".join(lines).encode())
    if arguments.held_out:
        arguments.held_out.mkdir(exist_ok=True)
        for name, others in spare.items():
            path = arguments.held_out / f"{name.replace(' ', '-')}.tok"
            write_bytes(path, "".join(others[-_HELD_OUT:]).encode())
    for name, count in [*counts.most_common(), ("In all", counts.total())]:
        print(f"{name}: {count:,} words")


if __name__ == "__main__":
    main()
