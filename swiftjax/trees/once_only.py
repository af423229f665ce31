"""The relations that a head takes at most once, as a treebank shows them."""

import zlib
from collections import Counter
from collections.abc import Collection, Iterable
from functools import lru_cache

from swiftjax.trees.sentence import Sentence, plain

NO_RELATION = ""
_SUBJECTS = ("nsubj", "csubj", "nsubjpass", "csubjpass")
_LEAST_HEADS = 50
_MOST_REPEATS = 0.005
"""A share of the heads. It allows for a treebank's slips."""
_MOST_RELATIONS = 31
"""A set of them fits in one integer on the device."""


@lru_cache(4096)
def relation(label: str) -> str:
    """All subjects are one relation, but for UD's `:outer` ones, which come on top of another."""
    base, *subtypes = plain(label).split(":")
    return NO_RELATION if "outer" in subtypes else "subject" if base in _SUBJECTS else base


def relation_key(name: str) -> int:
    """Number a relation without a model at hand. NO_RELATION is 0."""
    return zlib.crc32(name.encode(errors="replace")) >> 1


class Repeats:
    """Counts the heads that take each relation, and those that take it more than once."""

    def __init__(self) -> None:
        self._heads: Counter[str] = Counter()
        self._repeating: Counter[str] = Counter()

    def add(self, tree: Sentence) -> None:
        arcs = Counter(zip(tree.heads, map(relation, tree.deprels), strict=True))
        self._heads.update(name for head, name in arcs if head)
        self._repeating.update(name for (head, name), count in arcs.items() if head and count > 1)

    def once_only(self, word_labels: Iterable[str], earlier: Collection[str] = ()) -> list[str]:
        """Those of an `earlier` model hold unless these trees are enough to speak against them."""
        judged = [name for name, count in self._heads.most_common() if count >= _LEAST_HEADS]
        found = [
            name
            for name in dict.fromkeys([*judged, *earlier])
            if name not in judged or self._repeating[name] <= _MOST_REPEATS * self._heads[name]
            if name != NO_RELATION
        ][:_MOST_RELATIONS]
        # A head can always take one more dependent, so some label has to stay free.
        is_all = set(map(relation, word_labels)) <= set(found)
        return sorted(found[:-1] if is_all else found)
