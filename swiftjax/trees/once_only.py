"""Finding a treebank's once-only relations: those, like the subject, that no head takes twice.

`decoding/once_only.py` makes the parser obey them.
"""

import zlib
from collections import Counter
from collections.abc import Collection, Iterable
from functools import lru_cache

from swiftjax.trees.sentence import Sentence, plain

NO_RELATION = ""
_SUBJECTS = ("nsubj", "csubj", "nsubjpass", "csubjpass")
_LEAST_HEADS = 50
"""How many heads must take a relation before the treebank is evidence about it."""
_MOST_REPEATS = 0.005
"""The share of those heads that may repeat a once-only relation, as annotation errors."""
_MOST_RELATIONS = 31
"""The most once-only relations, so that a set of them fits in one integer on the device."""


@lru_cache(4096)
def relation(label: str) -> str:
    """Return the relation that a label counts as: usually the label without its subtype.

    All kinds of subject count as "subject". UD's `:outer` subjects come on top of another, so they
    count as NO_RELATION.
    """
    base, *subtypes = plain(label).split(":")
    if "outer" in subtypes:
        return NO_RELATION
    return "subject" if base in _SUBJECTS else base


def relation_key(name: str) -> int:
    """Return a 31-bit hash that identifies a relation without a model. NO_RELATION gives 0."""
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
        """Return the relations that the trees added so far show to be once-only, sorted.

        Those of an `earlier` model are kept unless these trees have enough evidence against them.
        `word_labels` are all the labels of arcs between words.
        """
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
