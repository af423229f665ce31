"""Choose a student's trees from a teacher's k-best lists, as `swiftjax parse --k-best` writes them."""

import argparse
import math
import random
from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path

from swiftjax.support.files import atomic_write

_LEAST_SURE = 0.95
"""For each word, as a geometric mean, of the best tree's probability."""

Rivals = list[tuple[float, list[str]]]
"""The log-probability and the lines of each tree of a sentence."""


def k_best_lists(lines: Iterable[str]) -> Iterator[Rivals]:
    rivals: Rivals = []
    for is_blank, block in groupby(lines, str.isspace):
        if is_blank:
            continue
        tree = list(block)
        if "# rank = 1\n" in tree and rivals:
            yield rivals
            rivals = []
        (score,) = (line.removeprefix("# score = ") for line in tree if line.startswith("# score"))
        rivals.append((float(score), [line for line in tree if not line.startswith("#")]))
    if rivals:
        yield rivals


def chosen(lists: Iterable[Rivals], targets: str, chance: random.Random) -> Iterator[list[str]]:
    for rivals in lists:
        score, best = rivals[0]
        if targets == "drawn":
            shares = [math.exp(other - score) for other, _ in rivals]
            yield chance.choices(rivals, shares)[0][1]
        elif targets == "best" or math.exp(score / len(best)) >= _LEAST_SURE:
            yield best


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("lists", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument(
        "--targets",
        choices=("best", "sure", "drawn"),
        required=True,
        help="each best tree, only the likely ones of those, or trees drawn by their probability",
    )
    parser.add_argument("--copies", type=int, default=1, help="each has draws of its own")
    arguments = parser.parse_args()
    chance = random.Random(0)
    with atomic_write(arguments.output) as output:
        for _ in range(arguments.copies):
            with arguments.lists.open(encoding="utf-8") as lines:
                for tree in chosen(k_best_lists(lines), arguments.targets, chance):
                    output.write("".join([*tree, "\n"]).encode())


if __name__ == "__main__":
    main()
