"""Trees that are only partly annotated. In training, `_` means unknown."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from swiftjax.trees.kept_arcs import FREE, ConflictError, check_projective
from swiftjax.trees.sentence import LIFT_MARK, UNKNOWN_TAG, Sentence, plain

UNKNOWN_LABEL = ""
_LEAST_CHANCE = 1e-4
"""A sentence with no FEATS is taken as unannotated if that is less likely than this by chance."""


class Coverage:
    """What a set of trees annotates, which tells where a `_` means unknown.

    In a column that is blank everywhere, `_` is the one value. In FEATS it may also mean that a
    word has no features.
    """

    def __init__(self, trees: Iterable[Sentence] = ()) -> None:
        self._filled: set[str] = set()
        self._files_with_feats: set[str] = set()
        # Words by their file and UPOS, in the sentences that have some FEATS.
        self._words = Counter[tuple[str, str]]()
        self._without_feats = Counter[tuple[str, str]]()
        for tree in trees:
            self.add(tree)

    def expect(self, columns: Iterable[str]) -> None:
        """Take a blank as unknown in these columns, even if the trees have nothing else there."""
        self._filled.update(columns)

    def add(self, tree: Sentence) -> None:
        for name in ("upos", "xpos", "deprels"):
            if name not in self._filled and set(getattr(tree, name)) - {"_"}:
                self._filled.add(name)
        if set(tree.feats) - {"_"}:
            self._filled.add("feats")
            self._files_with_feats.add(tree.source)
            keys = [(tree.source, upos) for upos in tree.upos]
            self._words.update(keys)
            self._without_feats.update(
                key for key, feats in zip(keys, tree.feats, strict=True) if feats == "_"
            )

    def with_unknowns(self, tree: Sentence) -> Sentence:
        """Return a tree with UNKNOWN_TAG and UNKNOWN_LABEL where its annotation is missing."""
        columns: dict[str, Any] = {}
        for name in self._filled & {"upos", "xpos"}:
            columns[name] = [UNKNOWN_TAG if tag == "_" else tag for tag in getattr(tree, name)]
        if "feats" in self._filled:
            lacks_feats = self._lacks_feats(tree)
            columns["feats"] = [
                UNKNOWN_TAG if feats == "_" and (lacks_feats or upos == UNKNOWN_TAG) else feats
                for feats, upos in zip(tree.feats, columns.get("upos", tree.upos), strict=True)
            ]
        return replace(tree, deprels=list(map(self._label, tree.heads, tree.deprels)), **columns)

    def _label(self, head: int, label: str) -> str:
        if head == FREE:
            return UNKNOWN_LABEL
        if "deprels" not in self._filled:
            return label
        if plain(label) == "_":
            return UNKNOWN_LABEL
        return label.removesuffix(f"{LIFT_MARK}_")  # Lifted past a head whose label is unknown.

    def _lacks_feats(self, tree: Sentence) -> bool:
        """Tell whether a sentence was not annotated with FEATS, as opposed to having none."""
        if tree.source not in self._files_with_feats:
            return True
        if set(tree.feats) - {"_"}:
            return False
        keys = ((tree.source, upos) for upos in tree.upos)
        chance = math.prod((self._without_feats[key] + 1) / (self._words[key] + 1) for key in keys)
        return chance < _LEAST_CHANCE


def without_crossings(tree: Sentence) -> Sentence:
    """Blank heads until a projective tree can hold the other arcs.

    This is for partial trees, since only a whole tree can be lifted.
    """
    heads = list(tree.heads)
    while True:
        try:
            check_projective(heads)
        except ConflictError as error:
            heads[error.word - 1] = FREE
        else:
            return replace(tree, heads=heads)
