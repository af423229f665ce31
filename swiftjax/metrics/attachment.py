"""UAS, LAS and UPOS accuracy as the CoNLL 2018 shared task defines them, on gold words.

UAS, the unlabelled attachment score, is the percentage of words with the right head. LAS also needs
the right label, whose subtype is ignored.
"""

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

# The bits of a word's outcome. WRONG_ARC means a wrong head or label, and FIRST_WORD opens a
# sentence. Sweep results hold these bits, so their values must not change.
WRONG_HEAD, WRONG_ARC, WRONG_TAG, PUNCTUATION, FIRST_WORD = 1, 2, 4, 8, 16
Outcomes = UInt8[np.ndarray, " words"]
"""The outcome of each word of a parsed file, which is all that scores and tests need."""


@dataclass(frozen=True)
class Scores:
    """The number of words scored, with UAS, LAS and UPOS accuracy as percentages."""

    words: int
    uas: float
    las: float
    upos: float


def is_punctuation(sentence: Sentence, word: int) -> bool:
    """Tell whether the word at this index, from 0, has a UD or Penn punctuation tag."""
    # Some Penn conversions fill only the fine-grained column.
    tag = sentence.xpos[word] if sentence.upos[word] == "_" else sentence.upos[word]
    return tag in PUNCTUATION_TAGS


def judge(gold: Sentence, predicted: Parse) -> Iterator[int]:
    """Yield each word's outcome, as a mask of the bits WRONG_HEAD to FIRST_WORD."""
    for word in range(len(gold)):
        outcome = FIRST_WORD if word == 0 else 0
        if gold.heads[word] != predicted.heads[word]:
            outcome |= WRONG_HEAD | WRONG_ARC
        elif base_label(gold.deprels[word]) != base_label(predicted.deprels[word]):
            outcome |= WRONG_ARC
        if gold.upos[word] != predicted.upos[word]:
            outcome |= WRONG_TAG
        if is_punctuation(gold, word):
            outcome |= PUNCTUATION
        yield outcome


def outcomes_of(pairs: Iterable[tuple[Sentence, Parse]]) -> Outcomes:
    """Return the outcomes of all the words of (gold, predicted) pairs of sentences."""
    return np.fromiter(chain.from_iterable(starmap(judge, pairs)), np.uint8)


def is_scored(outcomes: Outcomes, punctuation: bool) -> Bool[np.ndarray, " words"]:
    """Mark the words that count: all, or all but punctuation. Raise an error if there are none."""
    scored = punctuation | (outcomes & PUNCTUATION == 0)
    if not scored.any():
        raise SwiftjaxError("there are no words to score")
    return scored


def summarize(outcomes: Outcomes, punctuation: bool = True) -> Scores:
    """Return the scores for a file's outcomes. `punctuation` says whether punctuation counts."""
    scored = outcomes[is_scored(outcomes, punctuation)]
    right = (int(np.count_nonzero(scored & bit == 0)) for bit in (WRONG_HEAD, WRONG_ARC, WRONG_TAG))
    return Scores(len(scored), *(100 * count / len(scored) for count in right))


def score(pairs: Iterable[tuple[Sentence, Parse]], punctuation: bool = True) -> Scores:
    """Return the scores of (gold, predicted) pairs of sentences."""
    return summarize(outcomes_of(pairs), punctuation)


def score_known(pairs: Iterable[tuple[Sentence, Parse]]) -> Scores:
    """Return scores against partly annotated trees, each over the words with its gold values.

    If no word has both a head and a label, LAS is reported as UAS.
    """
    pairs = list(pairs)
    outcomes = outcomes_of(pairs)
    golds = [gold for gold, _ in pairs]
    has_head = np.array([head >= 0 for gold in golds for head in gold.heads])
    has_label = np.array([label != "_" for gold in golds for label in gold.deprels])
    has_tag = np.array([tag != "_" for gold in golds for tag in gold.upos])

    def share(wrong: int, known: Bool[np.ndarray, " words"]) -> float:
        scored = outcomes[known] if known.any() else outcomes
        return 100 * int(np.count_nonzero(scored & wrong == 0)) / len(scored)

    uas = share(WRONG_HEAD, has_head)
    has_arc = has_head & has_label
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
    """Return a word's line and quoted form for an error message, or those of the sentence's end."""
    if word < len(sentence):
        return sentence.lines[word], repr(sentence.forms[word])
    return sentence.lines[-1] + 1, "the end of the sentence"
