"""UAS, LAS and UPOS accuracy as the CoNLL 2018 shared task defines them, on gold words."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, starmap, zip_longest
from pathlib import Path

import numpy as np
from jaxtyping import Bool, UInt8

from swiftjax.errors import InputError, SwiftjaxError
from swiftjax.formats.treebank import read_trees
from swiftjax.trees.sentence import Parse, Sentence, base_label

PUNCTUATION_TAGS = frozenset({"PUNCT", "``", "''", ",", ".", ":", "-LRB-", "-RRB-", "(", ")"})

# Sweep results hold these bits, so their values are part of that format.
WRONG_HEAD, WRONG_ARC, WRONG_TAG, PUNCTUATION, FIRST_WORD = 1, 2, 4, 8, 16
Outcomes = UInt8[np.ndarray, " words"]
"""All that scores and significance tests need to know of a parsed file."""


@dataclass(frozen=True)
class Scores:
    """The number of words scored, and three percentages."""

    words: int
    uas: float
    las: float
    upos: float


def is_punctuation(sentence: Sentence, word: int) -> bool:
    # Some Penn conversions fill only the fine-grained column.
    tag = sentence.xpos[word] if sentence.upos[word] == "_" else sentence.upos[word]
    return tag in PUNCTUATION_TAGS


def judge(gold: Sentence, predicted: Parse) -> Iterator[int]:
    """Yield each word's outcome: a sum of the bits above."""
    for word in range(len(gold)):
        wrong_head = gold.heads[word] != predicted.heads[word]
        wrong_label = base_label(gold.deprels[word]) != base_label(predicted.deprels[word])
        yield (
            WRONG_HEAD * wrong_head
            + WRONG_ARC * (wrong_head or wrong_label)
            + WRONG_TAG * (gold.upos[word] != predicted.upos[word])
            + PUNCTUATION * is_punctuation(gold, word)
            + FIRST_WORD * (word == 0)
        )


def outcomes_of(pairs: Iterable[tuple[Sentence, Parse]]) -> Outcomes:
    """Judge (gold, predicted) pairs."""
    return np.fromiter(chain.from_iterable(starmap(judge, pairs)), np.uint8)


def is_scored(outcomes: Outcomes, punctuation: bool) -> Bool[np.ndarray, " words"]:
    scored = punctuation | (outcomes & PUNCTUATION == 0)
    if not scored.any():
        raise SwiftjaxError("there are no words to score")
    return scored


def summarize(outcomes: Outcomes, punctuation: bool = True) -> Scores:
    scored = outcomes[is_scored(outcomes, punctuation)]
    right = (int(np.count_nonzero(scored & bit == 0)) for bit in (WRONG_HEAD, WRONG_ARC, WRONG_TAG))
    return Scores(len(scored), *(100 * count / len(scored) for count in right))


def score(pairs: Iterable[tuple[Sentence, Parse]], punctuation: bool = True) -> Scores:
    return summarize(outcomes_of(pairs), punctuation)


def score_known(pairs: Iterable[tuple[Sentence, Parse]]) -> Scores:
    """Score against partial trees: each measure counts the words that have what it needs."""
    pairs = list(pairs)
    outcomes, golds = outcomes_of(pairs), [gold for gold, _ in pairs]
    has_head = np.array([head >= 0 for gold in golds for head in gold.heads])
    has_label, has_tag = (
        np.array([value != "_" for gold in golds for value in getattr(gold, name)])
        for name in ("deprels", "upos")
    )

    def share(wrong: int, known: Bool[np.ndarray, " words"]) -> float:
        scored = outcomes[known] if known.any() else outcomes
        return 100 * int(np.count_nonzero(scored & wrong == 0)) / len(scored)

    uas, has_arc = share(WRONG_HEAD, has_head), has_head & has_label
    las = share(WRONG_ARC, has_arc) if has_arc.any() else uas
    return Scores(int(has_head.sum()), uas, las, share(WRONG_TAG, has_tag))


def aligned(
    gold_trees: Iterable[Sentence], gold_path: Path, predicted_path: Path
) -> Iterator[tuple[Sentence, Sentence]]:
    """Pair the trees of a gold file with those of a parsed one, which must have the same words."""
    for gold, predicted in zip_longest(gold_trees, read_trees(predicted_path)):
        if gold is None or predicted is None:
            extra, shorter = (gold, predicted_path) if gold else (predicted, gold_path)
            raise InputError(extra.source, extra.lines[0], f"{shorter} ends before this sentence")
        if gold.forms != predicted.forms:
            word = next(
                n for n, (a, b) in enumerate(zip_longest(gold.forms, predicted.forms)) if a != b
            )
            gold_line, expected = _word_or_end(gold, word)
            line, found = _word_or_end(predicted, word)
            cause = f"found {found} where {gold_path}:{gold_line} has {expected}"
            raise InputError(predicted.source, line, cause)
        yield gold, predicted


def _word_or_end(sentence: Sentence, word: int) -> tuple[int, str]:
    if word < len(sentence):
        return sentence.lines[word], repr(sentence.forms[word])
    return sentence.lines[-1] + 1, "the end of the sentence"
