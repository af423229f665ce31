"""Precision and recall for each relation, and which relations are taken for which."""

from collections import Counter
from typing import Any

MOST_CONFUSIONS = 10


class RelationCounts:
    """Labels come without their subtypes."""

    def __init__(self) -> None:
        self.gold, self.predicted = Counter[str](), Counter[str]()
        self._right, self._confused = Counter[str](), Counter[tuple[str, str]]()

    def add_aligned(self, gold: str, predicted: str, right_head: bool) -> None:
        if gold == predicted:
            self._right[gold] += right_head
        else:
            self._confused[gold, predicted] += 1

    def scores(self) -> dict[str, dict[str, Any]]:
        """An arc is right if its head is too. A share of no arcs is None."""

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
        """List the commonest wrong labels, whatever the head."""
        ranked = sorted(self._confused.items(), key=lambda item: (-item[1], item[0]))
        return [{"gold": a, "predicted": b, "count": count} for (a, b), count in ranked[:most]]
