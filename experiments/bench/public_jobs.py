"""Timed work through the public interface alone, so that an earlier release can do it too.

Each function prepares a job. A job gives the work for a round, on text that is new to the process.
"""

import os
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import swiftjax
from experiments.bench import peers
from experiments.raw_text import paragraphs

Rounds = Callable[[Path], Callable[[], object]]


def sentences_of(path: Path) -> list[list[str]]:
    return [[columns[1] for columns in peers.words(one)] for one in peers.read(path)]


def _read(
    parse: Callable[..., list[Any]], *arguments: Any, tags: str = "upos", **options: Any
) -> object:
    """A tree makes its lists only when they are asked for, and that is part of the work."""
    trees = parse(*arguments, tags=tags, **options)
    return [(tree.words, tree.upos, tree.heads, tree.deprels, tree.lemmas) for tree in trees]


def parse(
    model: Path | None, beam: int = 1, precision: str = "auto", confidence: bool = False
) -> Rounds:
    parser = swiftjax.load(model, precision=precision)
    return lambda path: partial(
        _read, parser.parse, sentences_of(path), beam, confidence=confidence
    )


def warm_up(
    path: Path, model: Path | None, beam: int = 1, precision: str = "auto", confidence: bool = False
) -> None:
    parser = swiftjax.load(model, precision=precision)
    for more in ([["a"] * 150], [["a"] * 300]):
        _read(parser.parse, [*sentences_of(path), *more], beam, confidence=confidence)


def raw_text(model: Path | None, tags: str = "upos") -> Rounds:
    parser = swiftjax.load(model)
    return lambda path: partial(_read, parser.parse_text, "\n\n".join(paragraphs(path)), tags=tags)


def text_to_table(model: str | None, precision: str) -> Rounds:
    """Sentences, words, tags, features, lemmas and trees for each paragraph."""
    parser = swiftjax.load(model, precision=precision)
    return lambda path: partial(parser.table, paragraphs(path))


def warm_up_long_text() -> None:
    swiftjax.load().parse_text("a " * 150, tags="upos")


def warm_up_for_text(tags: str) -> None:
    swiftjax.load().warm_up(longest=512, tags=tags)


def documents(is_joined: bool) -> Rounds:
    """Texts of two sentences each, one by one or as the paragraphs of one string."""
    parser = swiftjax.load()

    def work(path: Path) -> Callable[[], object]:
        each = [*map(peers.written, peers.read(path))]
        texts = [" ".join(each[at : at + 2]) for at in range(0, len(each), 2)]
        if is_joined:
            return partial(parser.parse_text, "\n\n".join(texts), tags="upos")
        return lambda: list(parser.pipe_text(texts, tags="upos"))

    return work


def one_at_a_time(model: Path | None) -> Rounds:
    return partial(peers.call_on_each, partial(_read, swiftjax.load(model).parse_text))


def first_calls(texts: Sequence[str]) -> list[float]:
    """Return how much longer each call takes with an empty cache than again. Call this once a process."""

    def seconds(text: str) -> float:
        started = time.perf_counter()
        parser.parse_text(text, tags="upos")
        return time.perf_counter() - started

    with TemporaryDirectory() as os.environ["XDG_CACHE_HOME"]:
        parser = swiftjax.load()
        return [round(seconds(text) - seconds(text), 2) for text in texts]


def long_sentences(model: Path | None, length: int, count: int) -> Rounds:
    """A file's words, cut into `count` long sentences."""
    parser = swiftjax.load(model)

    def work(path: Path) -> Callable[[], object]:
        words = [word for sentence in sentences_of(path) for word in sentence]
        return partial(
            _read, parser.parse, [words[n * length : (n + 1) * length] for n in range(count)]
        )

    return work
