"""Precision and recall for each dependency relation, and the commonest confusions between them."""

from collections import Counter
from typing import Any

MOST_CONFUSIONS = 10


class RelationCounts:
    """Running counts for each relation. Labels must be given without their subtypes.

    The caller counts every scored word in `gold` or `predicted`, and every pair in `add_aligned`.
    """

    def __init__(self) -> None:
        self.gold = Counter[str]()
        self.predicted = Counter[str]()
        self._right = Counter[str]()
        self._confused = Counter[tuple[str, str]]()

    def add_aligned(self, gold: str, predicted: str, right_head: bool) -> None:
        """Record the labels of a gold word and its predicted partner."""
        if gold != predicted:
            self._confused[gold, predicted] += 1
        elif right_head:
            self._right[gold] += 1

    def scores(self) -> dict[str, dict[str, Any]]:
        """Return each relation's counts, precision, recall and F1, commonest relation first.

        An arc is right if both its label and its head are. A percentage of no arcs is None.
        """

        def share(right: int, total: int) -> float | None:
            return 100 * right / total if total else None

        names = sorted(self.gold | self.predicted, key=lambda name: (-self.gold[name], name))
        return {
            name: {
                "gold": self.gold[name],
                "predicted": self.predicted[name],
                "precision": share(self._right[name], self.predicted[name]),
                "recall": share(self._right[name], self.gold[name]),
                "f1": share(2 * self._right[name], self.gold[name] + self.predicted[name]),
            }
            for name in names
        }

    def confusions(self, most: int = MOST_CONFUSIONS) -> list[dict[str, Any]]:
        """Return the commonest pairs of a gold label and a wrong one, whatever the head."""
        ranked = sorted(self._confused.items(), key=lambda item: (-item[1], item[0]))
        return [{"gold": a, "predicted": b, "count": count} for (a, b), count in ranked[:most]]
