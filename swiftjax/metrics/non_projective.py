"""Precision and recall on non-projective arcs."""

from collections import Counter
from collections.abc import Iterable

from swiftjax.metrics.attachment import PUNCTUATION, WRONG_ARC, WRONG_HEAD, judge
from swiftjax.trees.lifting import non_projective
from swiftjax.trees.sentence import Parse, Sentence


def non_projective_scores(
    pairs: Iterable[tuple[Sentence, Parse]], punctuation: bool = True
) -> dict[str, float | None]:
    """Return the counts of non-projective arcs, with precision and recall as percentages.

    Precision is over the arcs that are non-projective in the parse, and recall over those in the
    gold trees. Either is None if there are no such arcs.
    """
    outcomes: dict[str, Counter[int]] = {"gold": Counter(), "predicted": Counter()}
    for gold, predicted in pairs:
        judged = list(judge(gold, predicted))
        for name, tree in (("gold", gold), ("predicted", predicted)):
            found = (judged[word - 1] for word in non_projective(tree.heads))
            outcomes[name].update(bits for bits in found if punctuation or not bits & PUNCTUATION)

    def share(name: str, wrong: int) -> float | None:
        right = sum(count for outcome, count in outcomes[name].items() if not outcome & wrong)
        return 100 * right / outcomes[name].total() if outcomes[name] else None

    return {
        "gold": outcomes["gold"].total(),
        "predicted": outcomes["predicted"].total(),
        "precision": share("predicted", WRONG_HEAD),
        "recall": share("gold", WRONG_HEAD),
        "labelled_precision": share("predicted", WRONG_ARC),
        "labelled_recall": share("gold", WRONG_ARC),
    }
