"""Non-projective arcs, and the pseudo-projective transform of Nivre and Nilsson (2005).

To lift a word is to attach it to its head's head. Lifting until no arcs cross gives a tree that a
projective system can learn. A lifted word's label gains a mark that names its true head's label, as
in their Head scheme. Lowering uses the marks in a parse to move such words back down.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
from jaxtyping import Bool, Int

from swiftjax.trees.once_only import relation
from swiftjax.trees.sentence import LIFT_MARK, Sentence, base_label, plain

_WORDS_PER_LIFT = 50_000
"""A marked label is learnt only if it occurs once in this many words, since labels slow parsing."""


def non_projective(heads: Sequence[int]) -> list[int]:
    """Return the words whose arc spans a word that their head does not dominate."""
    children = _children(heads)
    # In depth-first order, a word's descendants are the run that starts with it.
    order: list[int] = []
    rank = [0] * len(children)
    waiting = [0]
    while waiting:
        rank[waiting[-1]] = len(order)
        order.append(waiting.pop())
        waiting += children[order[-1]]
    sizes = [1] * len(children)
    for word in reversed(order[1:]):
        sizes[heads[word - 1]] += sizes[word]
    found = []
    for word, head in enumerate(heads, 1):
        spanned = rank[min(word, head) + 1 : max(word, head)]
        if spanned and not rank[head] < min(spanned) <= max(spanned) < rank[head] + sizes[head]:
            found.append(word)
    return found


def lift(trees: Sequence[Sentence]) -> list[Sentence]:
    """Return a treebank's trees made projective, with the rare marks dropped from their labels."""
    projective = list(map(lifted, trees))
    kept = without_rare_marks(Counter(label for tree in projective for label in tree.deprels))
    return [
        new if new is old else replace(new, deprels=[kept[label] for label in new.deprels])
        for old, new in zip(trees, projective, strict=True)
    ]


def without_rare_marks(counts: Counter[str]) -> dict[str, str]:
    """Map each label of the lifted trees to itself or, if it is rare, to its unmarked form."""
    least = counts.total() / _WORDS_PER_LIFT
    return {label: label if count >= least else plain(label) for label, count in counts.items()}


def lifted_heads(heads: Sequence[int]) -> Sequence[int]:
    """Return the heads after lifting until no arc is non-projective. If none was, return `heads`."""
    while words := set(non_projective(heads)):
        heads = [heads[head - 1] if word in words else head for word, head in enumerate(heads, 1)]
    return heads


def lifted(tree: Sentence) -> Sentence:
    """Return a tree made projective, with a mark on the label of each lifted word.

    The tree must have a single root. That word dominates all the others, so nothing is lifted past
    it.
    """
    heads = lifted_heads(tree.heads)
    if heads is tree.heads:
        return tree
    labels = [
        label if new == old else label + LIFT_MARK + base_label(tree.deprels[old - 1])
        for label, old, new in zip(tree.deprels, tree.heads, heads, strict=True)
    ]
    return replace(tree, heads=heads, deprels=labels)


class Lowering:
    """The inverse of lifting, for a model's parses.

    `labels` must hold the unmarked form of each marked label. No word is lowered onto a head that
    has its relation already, if that is among `once_only`.
    """

    def __init__(self, labels: Sequence[str], once_only: Collection[str] = ()) -> None:
        numbers = {label: number for number, label in enumerate(labels)}
        self._plain = np.array([numbers[plain(label)] for label in labels])
        self._own = [base_label(plain(label)) for label in labels]
        self._wanted = [label.partition(LIFT_MARK)[2] for label in labels]
        self._once = [name if name in once_only else None for name in map(relation, labels)]

    def __call__(
        self,
        heads: Int[np.ndarray, " words"],
        labels: Int[np.ndarray, " words"],
        lengths: Int[np.ndarray, " sentences"],
        stays: Bool[np.ndarray, " words"] | None = None,
    ) -> None:
        """Lower the marked words and remove all marks, in place. Sentences lie end to end.

        A sentence with no tree keeps its heads, and so does a word that `stays`.
        """
        if not any(self._wanted):
            return
        plain_labels = self._plain[labels]
        ends = np.cumsum(lengths)
        if stays is not None:
            labels[stays] = plain_labels[stays]
        lifted_words = np.flatnonzero(plain_labels != labels)
        for sentence in np.unique(np.searchsorted(ends, lifted_words, side="right")):
            words = slice(ends[sentence] - lengths[sentence], ends[sentence])
            if heads[words].min() >= 0:
                heads[words] = self._lowered(heads[words].tolist(), labels[words].tolist())
        labels[:] = plain_labels

    def _lowered(self, heads: list[int], labels: list[int]) -> list[int]:
        """Return one sentence's heads with its marked words lowered, from the top of the tree down.

        Each goes to the first word beneath its head, breadth first, that has the label in its mark.
        """
        children = _children(heads)
        for word in _breadth_first(children, 0, excluded=0):
            if wanted := self._wanted[labels[word - 1]]:
                head = heads[word - 1]
                once = self._once[labels[word - 1]]
                fitting = (
                    host
                    for host in _breadth_first(children, head, excluded=word)
                    if self._own[labels[host - 1]] == wanted
                    if not once or all(self._once[labels[at - 1]] != once for at in children[host])
                )
                found = next(fitting, head)
                children[head].remove(word)
                children[found] = sorted([*children[found], word])
                heads[word - 1] = found
        return heads


def _children(heads: Sequence[int]) -> list[list[int]]:
    """Return the dependents of ROOT and of each word, in order."""
    children: list[list[int]] = [[] for _ in range(len(heads) + 1)]
    for word, head in enumerate(heads, 1):
        children[head].append(word)
    return children


def _breadth_first(children: list[list[int]], top: int, excluded: int) -> list[int]:
    """List the descendants of `top` breadth first, without `excluded` and its subtree."""
    found = [top]
    for word in found:
        found += (child for child in children[word] if child != excluded)
    return found[1:]
