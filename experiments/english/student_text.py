"""Gather openly licensed English for a teacher to label, one tokenised sentence a line.

The corpora are those of conda-forge's `nltk_data`, and six files of other text. The card of `en-fast`
has their licences.
"""

import argparse
import html
import json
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
from swiftjax.training.distilling.text import fingerprints
from swiftjax.trees.sentence import MAX_WORDS
from swiftjax.trees.tree import Tree, trees_of

_LONGEST = 60
"""The most words in a sentence that is kept."""
_HELD_OUT = 250
"""The number of each source's sentences that are set aside."""
_GARBLED = re.compile(r"\ufffd|/ /|\b\w \. \w \.| \. com\b")
"""Matches undecodable bytes, and addresses and initials that a corpus's tokenizer broke up."""
_NOVELS = "austen", "bryant", "burgess", "carroll", "chesterton", "edgeworth", "melville"
_GIVING = re.compile(
    r"(?i)\b(g[ia]ve[ns]?|giving|(offer|award|grant|hand|show|ask|allow|cost|afford|mail|earn|wish)(s|ed|ing)?"
    r"|(owe|promise|charge|save|serve|fine|spare)[sd]?|sen[dt]s?|len[dt]s?|teach(es)?|taught|tells?|told"
    r"|pays?|paid|sells?|sold|buys?|bought|brings?|brought|feeds?|fed|den(y|ies|ied)) "
    r"(?!(to|that|by|in|on|for|of|as|with|at|up|out|from|about|if|how|what|and|away|off|back)\b)"
    r"(?:(?!(?:to|that|by|in|on|for|of|as|with|at|from|about|and|or|is|was)\b)[\w'-]+ ){1,3}"
    r"(an?|the|some|his|her|their|its|no|more|any|\$?\d+) "
)
"""Matches a verb of giving that is probably followed by two objects."""
TRAINING_DECISIONS = 20
_WHOLE_SENTENCE = re.compile(r"[A-Z].{25,}[a-z)]{3}[.?][\"”]?")
_LONG_COORDINATION = re.compile(r"(,[^,]{2,40}){2} (and|or) ")


def _texts(corpora: Path, pattern: str) -> Iterator[str]:
    """Yield the text of each file that matches a glob pattern, except READMEs."""
    for path in sorted(corpora.glob(pattern)):
        if not path.name.startswith("README"):
            yield path.read_text(encoding="utf-8", errors="replace")


def _masc(corpora: Path) -> Iterator[str]:
    """Yield the lines of the MASC corpus without their tags."""
    for text in _texts(corpora, "masc_tagged/*/*.txt"):
        if "enron" not in text.lower():  # EWT's email is from the same archive.
            yield from re.sub(r"_[^_\s]*(?!\S)", "", text).splitlines()


_parser = cache(lambda: swiftjax.load("en-fast"))


def _split(texts: Iterable[str], format: str) -> Iterator[list[Tree]]:
    """Yield each text's sentences as the bundled model tokenizes them, without parsing them."""
    chunks = (Chunk(format, " ".join(text.split())) for text in texts)
    for batch in _parser().stream(chunks, task=None):
        trees = trees_of(batch)
        yield from (trees[start:end] for start, end in pairwise(batch.chunk_bounds))


def _sentences(paragraphs: Iterable[str]) -> Iterator[str]:
    """Yield the text of each sentence of these paragraphs, without underscores."""
    plain = (paragraph.replace("_", "") for paragraph in paragraphs)
    return (tree.text for trees in _split(plain, "text") for tree in trees)


def _articles(genres: Path) -> Iterator[str]:
    """Return the sentences of CRAFT's training articles."""
    trees = read_trees(genres / "craft-train.conllu.xz", partial=True)
    return (" ".join(tree.forms) for tree in trees)


def _decisions(genres: Path) -> Iterator[str]:
    """Return the whole sentences of the first court decisions. The others are for benchmarks."""
    records = lzma.decompress((genres / "decisions.jsonl.xz").read_bytes()).splitlines()
    texts = (json.loads(record)["text"] for record in records[:TRAINING_DECISIONS])
    sentences = _sentences(line for text in texts for line in text.splitlines())
    return filter(_WHOLE_SENTENCE.fullmatch, sentences)


def sources(corpora: Path, more_text: Path, genres: Path) -> dict[str, tuple[Iterable[str], int]]:
    """Return each source's sentences, and the most words to take from it, by its name."""

    def matches(pattern: str, files: str) -> Iterator[str]:
        for text in _texts(corpora, files):
            yield from map(html.unescape, re.findall(pattern, text, re.MULTILINE))

    def lines(name: str) -> list[str]:
        return lzma.decompress((more_text / name).read_bytes()).decode().splitlines()

    framenet = sorted(set(matches(r"<text>(.+)</text>", "framenet_v17/lu/*.xml")))
    novels = (text for author in _NOVELS for text in _texts(corpora, f"gutenberg/{author}-*"))
    films = list(matches(r"^.+", "movie_reviews/*/*.txt"))
    return {
        "MASC": (_masc(corpora), 600_000),
        "Wikipedia": (lines("wikipedia.tok.xz"), 450_000),
        "news": (_sentences(lines("news.txt.xz")), 280_000),
        "questions": (lines("questions.lines.xz"), 170_000),
        "instructions": (lines("instructions.lines.xz"), 130_000),
        "FrameNet": (framenet, 700_000),
        "long coordinations": (filter(_LONG_COORDINATION.search, framenet), 110_000),
        "verbs of giving": (filter(_GIVING.search, framenet + films), 130_000),
        "fiction": (_sentences(block for text in novels for block in text.split("\n\n")), 230_000),
        "product reviews": (matches(r"##(.+)", "product_reviews_?/*.txt"), 200_000),
        "comparative sentences": (matches(r"^\w.+", "comparative_sentences/labeled*"), 150_000),
        "pros and cons": (matches(r"<(?:Pros|Cons)>(.+)</", "pros_cons/Integrated*"), 100_000),
        "film reviews": (films, 280_000),
        "State of the Union": (_sentences(matches(r"^.+", "state_union/*.txt")), 100_000),
        "WordNet": (matches(r'; "([^"]+)"', "wordnet/data.*"), 200_000),
        "science": (_articles(genres), 220_000),
        "law": (_decisions(genres), 120_000),
    }


def _rejoined(sentence: str) -> str:
    """Undo the Penn Treebank's tokenization of quotes and contractions, which some corpora have."""
    sentence = re.sub(r"``|''|`|[“”]", '"', re.sub("[‘’]", "'", sentence))
    return re.sub(r"(?i) (n?') ?(s|m|d|t|re|ve|ll)\b", r"\1\2", sentence)


def choose(sentences: Iterable[str], most: int, excluded: set[str]) -> Iterator[list[str]]:
    """Yield random distinct sentences, tokenized, up to `most` words in all.

    A sentence that is long or garbled, or has a fingerprint in `excluded`, is left out.
    """
    shuffled = [line for line in dict.fromkeys(sentences) if len(line) < MAX_WORDS]
    random.Random(0).shuffle(shuffled)
    for sentence, trees in zip(shuffled, _split(map(_rejoined, shuffled), "lines"), strict=True):
        words = [word for tree in trees for word in tree.words]
        is_clean = 0 < len(words) <= _LONGEST and not _GARBLED.search(sentence)
        if is_clean and excluded.isdisjoint(fingerprints(words)):
            most -= len(words)
            if most < 0:
                return
            yield words


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", type=Path, help="the folder nltk_data/corpora")
    parser.add_argument("output", type=Path)
    parser.add_argument("--exclude", type=Path, nargs="+", required=True, help="dev and test trees")
    parser.add_argument("--text", type=Path, required=True, help="the folder of the other files")
    parser.add_argument(
        "--genres", type=Path, required=True, help="that of CRAFT and the decisions"
    )
    parser.add_argument("--held-out", type=Path, help="a folder for other sentences of each source")
    parser.add_argument(
        "--share", type=float, default=1, help="how much to take of all but science and law"
    )
    arguments = parser.parse_args()
    held_out = (tree for path in arguments.exclude for tree in read_trees(path))
    excluded = {mark for tree in held_out for mark in fingerprints(list(tree.forms))}
    origins: dict[str, str] = {}
    for name, (sentences, most) in sources(
        arguments.corpora, arguments.text, arguments.genres
    ).items():
        share = 1 if name in ("science", "law") else arguments.share
        chosen = list(choose(sentences, round(most * share), excluded))
        if not chosen:
            sys.exit(f"{arguments.corpora}: found no sentences of {name}")
        origins |= dict.fromkeys((" ".join(words) + "\n" for words in chosen), name)
    lines = []
    counts = Counter[str]()
    spare = defaultdict[str, list[str]](list)
    for line in random.Random(0).sample([*origins], len(origins)):
        if len(spare[origins[line]]) < _HELD_OUT:
            spare[origins[line]].append(line)
        else:
            lines.append(line)
            counts[origins[line]] += len(line.split())
    write_bytes(arguments.output, "".join(lines).encode())
    if arguments.held_out:
        arguments.held_out.mkdir(exist_ok=True)
        for name, others in spare.items():
            path = arguments.held_out / f"{name.replace(' ', '-')}.tok"
            write_bytes(path, "".join(others).encode())
    for name, count in [*counts.most_common(), ("In all", counts.total())]:
        print(f"{name}: {count:,} words")


if __name__ == "__main__":
    main()
