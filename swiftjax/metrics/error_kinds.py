"""Error analysis by the gold arc's length, by construction and by label, without punctuation."""

from bisect import bisect_left
from collections.abc import Iterable
from typing import Any

from swiftjax.metrics.attachment import PUNCTUATION, WRONG_ARC, WRONG_HEAD, judge
from swiftjax.metrics.relations import RelationCounts
from swiftjax.trees.sentence import Parse, Sentence, base_label

LENGTHS = ("1", "2", "3", "4-5", "6-7", "8-10", "11+", "root")
_LONGEST_IN_BIN = (1, 2, 3, 5, 7, 10)
CONSTRUCTIONS = ("prepositional", "noun or adjective", "conjunction", "adverbial", "other")


def errors_by_length(pairs: Iterable[tuple[Sentence, Parse]]) -> dict[str, dict[str, int]]:
    """Count the words, and those with a wrong head, in each bin of LENGTHS."""
    counts = {name: {"words": 0, "errors": 0} for name in LENGTHS}
    for gold, predicted in pairs:
        for word, outcome in enumerate(judge(gold, predicted), 1):
            if not outcome & PUNCTUATION:
                head = gold.heads[word - 1]
                name = LENGTHS[bisect_left(_LONGEST_IN_BIN, abs(head - word))] if head else "root"
                counts[name]["words"] += 1
                if outcome & WRONG_HEAD:
                    counts[name]["errors"] += 1
    return counts


def errors_by_construction(pairs: Iterable[tuple[Sentence, Parse]]) -> dict[str, int]:
    """Count each labelled attachment error under one of CONSTRUCTIONS."""
    counts = dict.fromkeys(CONSTRUCTIONS, 0)
    for gold, predicted in pairs:
        for word, outcome in enumerate(judge(gold, predicted)):
            if outcome & WRONG_ARC and not outcome & PUNCTUATION:
                counts[_construction(gold, predicted, word)] += 1
    return counts


def confusions(pairs: Iterable[tuple[Sentence, Parse]], most: int) -> list[dict[str, Any]]:
    """Return the `most` commonest pairs of a gold label and a wrong one, with their counts."""
    counts = RelationCounts()
    for gold, predicted in pairs:
        for word, outcome in enumerate(judge(gold, predicted)):
            if not outcome & PUNCTUATION:
                wanted, found = base_label(gold.deprels[word]), base_label(predicted.deprels[word])
                counts.add_aligned(wanted, found, not outcome & WRONG_HEAD)
    return counts.confusions(most)


def _construction(gold: Sentence, predicted: Parse, word: int) -> str:
    """Return the one of CONSTRUCTIONS that a word's error falls under.

    One set of rules serves UD 1, UD 2 and Stanford labels, since none of them clash.
    """
    label = base_label(gold.deprels[word])
    if {label, base_label(predicted.deprels[word])} in ({"amod", "compound"}, {"amod", "nn"}):
        return "noun or adjective"
    if gold.heads[word] == predicted.heads[word]:
        return "other"
    if label == "prep" or (label in ("nmod", "obl") and _has_preposition(gold, word)):
        return "prepositional"
    if label in ("conj", "cc", "preconj"):
        return "conjunction"
    return "adverbial" if label in ("advmod", "advcl", "npadvmod") else "other"


def _has_preposition(gold: Sentence, word: int) -> bool:
    """Tell whether a word has a `case` dependent, as the noun of a prepositional phrase has in UD.

    The possessive 's is a `case` too, but no preposition, so `nmod:poss` does not count.
    """
    return gold.deprels[word] != "nmod:poss" and any(
        head == word + 1 and base_label(label) == "case"
        for head, label in zip(gold.heads, gold.deprels, strict=True)
    )
