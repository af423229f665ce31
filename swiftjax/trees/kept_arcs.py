"""Arcs that a user gives and the parser must keep, and whether a projective tree can hold them."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Int

from swiftjax.batch import KeptArcs
from swiftjax.trees.lifting import lifted_heads
from swiftjax.trees.once_only import relation, relation_key
from swiftjax.trees.sentence import find_cycle, head_number

FREE = -1
"""The head of a word that the parser may attach anywhere."""


class Kept(NamedTuple):
    """The arcs to keep as the search needs them, with an entry for each word."""

    heads: Int[np.ndarray, " words"]
    """Projective, and `FREE` where there is none."""
    has_label: Bool[np.ndarray, " words"]
    """Marks the words that keep their label, which they do only together with their head."""
    relations: Int[np.ndarray, " words"]
    """The `relation_key` of each given label."""

    @classmethod
    def of(cls, arcs: KeptArcs, lengths: Int[np.ndarray, " sentences"]) -> "Kept":
        """Prepare a user's arcs for the search. Crossing arcs, which need a whole tree, are lifted."""
        heads, labels = arcs.head.copy(), arcs.label
        for start, end in pairwise([0, *lengths.cumsum().tolist()]):
            if FREE not in (own := heads[start:end].tolist()):
                heads[start:end] = lifted_heads(own)
        is_label = np.array([name not in ("", "_") for name in labels.names], bool)
        keys = np.array([relation_key(relation(name)) for name in labels.names], np.int32)
        return cls(heads, is_label[labels.numbers] & (heads != FREE), keys[labels.numbers])


class ConflictError(ValueError):
    """No tree has all of a sentence's given arcs. `word` is the number of a word to blame."""

    def __init__(self, word: int, cause: str) -> None:
        super().__init__(cause)
        self.word = word


def checked_heads(column: Sequence[str]) -> list[int]:
    """Return a sentence's HEAD column as numbers, or raise `ConflictError` if no tree can have them.

    `_` gives `FREE`. If any word is free, the other arcs must fit in a projective tree.
    """
    heads = []
    for word, text in enumerate(column, 1):
        head = FREE if text == "_" else head_number(text, len(column))
        if head is None:
            raise ConflictError(
                word, f"HEAD is {text[:20]!r}, not _ or a number from 0 to {len(column)}"
            )
        heads.append(head)
    roots = [word for word, head in enumerate(heads, 1) if head == 0]
    if len(roots) > 1:
        raise ConflictError(
            roots[1], f"words {roots[0]} and {roots[1]} cannot both keep ROOT as head"
        )
    if cycle := find_cycle([max(head, 0) for head in heads]):
        path = " -> ".join(map(str, [*cycle, cycle[0]]))
        raise ConflictError(cycle[0], f"the heads to keep form a cycle: {path}")
    if FREE in heads:
        check_projective(heads)
    return heads


def check_projective(heads: Sequence[int]) -> None:
    """Raise `ConflictError` unless some projective tree has all the given arcs.

    Arcs must nest, and none may pass over its head's head, whose own arc would have to cross it.
    """
    arcs = [
        (min(head, word), max(head, word), head, word)
        for word, head in enumerate(heads, 1)
        if head != FREE
    ]
    around: list[tuple[int, int]] = []  # The right ends and dependents of the arcs that are open.
    for left, right, head, word in sorted(arcs, key=lambda arc: (arc[0], -arc[1])):
        while around and around[-1][0] <= left:
            around.pop()
        if around and around[-1][0] < right:
            other = around[-1][1]
        elif head and left < heads[head - 1] < right:
            other = head
        else:
            around.append((right, word))
            continue
        first, second = sorted((word, other))
        raise ConflictError(
            second,
            f"no tree without crossing arcs keeps the heads of both word {first} and word {second}",
        )
