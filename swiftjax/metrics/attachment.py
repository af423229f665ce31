"""UAS, LAS and UPOS accuracy as the CoNLL 2018 shared task defines them, on gold words."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from typing import Protocol

from swiftjax.corpus.treebank import Sentence, read_trees
from swiftjax.errors import InputError, SwiftjaxError

PUNCTUATION_TAGS = frozenset({"PUNCT", "``", "''", ",", ".", ":", "-LRB-", "-RRB-", "(", ")"})


class Parse(Protocol):
    @property
    def upos(self) -> Sequence[str]: ...
    @property
    def heads(self) -> Sequence[int]: ...
    @property
    def deprels(self) -> Sequence[str]: ...


@dataclass(frozen=True)
class Scores:
    """The number of words scored, and three percentages."""

    words: int
    uas: float
    las: float
    upos: float


def score(pairs: Iterable[tuple[Sentence, Parse]], punctuation: bool = True) -> Scores:
    """Score (gold, predicted) pairs. Label subtypes are ignored."""
    words = heads = labels = tags = 0
    for gold, predicted in pairs:
        for word in range(len(gold)):
            if not punctuation and _is_punctuation(gold, word):
                continue
            words += 1
            tags += gold.upos[word] == predicted.upos[word]
            if gold.heads[word] == predicted.heads[word]:
                heads += 1
                labels += (
                    gold.deprels[word].partition(":")[0]
                    == predicted.deprels[word].partition(":")[0]
                )
    if not words:
        raise SwiftjaxError("there are no words to score")
    return Scores(words, 100 * heads / words, 100 * labels / words, 100 * tags / words)


def score_files(gold: Path, predicted: Path, punctuation: bool = True) -> Scores:
    return score(_aligned(gold, predicted), punctuation)


def _is_punctuation(gold: Sentence, word: int) -> bool:
    # Some Penn conversions fill only the fine-grained column.
    return (gold.xpos[word] if gold.upos[word] == "_" else gold.upos[word]) in PUNCTUATION_TAGS


def _aligned(gold_path: Path, predicted_path: Path) -> Iterator[tuple[Sentence, Sentence]]:
    for gold, predicted in zip_longest(read_trees(gold_path), read_trees(predicted_path)):
        if gold is None or predicted is None:
            extra, shorter = (gold, predicted_path) if gold else (predicted, gold_path)
            raise InputError(extra.source, extra.lines[0], f"{shorter} ends before this sentence")
        if gold.forms != predicted.forms:
            word = next(
                n for n, (a, b) in enumerate(zip_longest(gold.forms, predicted.forms)) if a != b
            )
            (gold_line, expected), (line, found) = (
                _word_or_end(gold, word),
                _word_or_end(predicted, word),
            )
            raise InputError(
                predicted.source,
                line,
                f"found {found} where {gold_path}:{gold_line} has {expected}",
            )
        yield gold, predicted


def _word_or_end(sentence: Sentence, word: int) -> tuple[int, str]:
    if word < len(sentence):
        return sentence.lines[word], repr(sentence.forms[word])
    return sentence.lines[-1] + 1, "the end of the sentence"
