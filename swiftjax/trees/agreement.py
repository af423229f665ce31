"""Which tags go with each other and with a word's label, as a treebank shows them."""

from collections import Counter
from collections.abc import Sequence
from typing import TypedDict

from swiftjax.trees.sentence import UNKNOWN_TAG, Sentence, base_label, plain

_LEAST_EXPECTED = 10
"""Features that would have come so often with a label by chance, and never did, do not go with it."""
JOINING = ("fixed", "goeswith")
"""The word before one of these is tagged as a part of a whole, as `of` is in `of course`."""


class Agreement(TypedDict):
    labels: list[list[str]]
    """Each `role` with each UPOS that has it."""
    tags: list[list[str]]
    """Those that one word has had, in all the columns that the model learns."""
    never: list[list[str]]
    """A role, a UPOS and FEATS."""


def role(label: str, following: str = "") -> str:
    """Return a word's label without its subtype, and the next word's if that joins the two."""
    own, other = (base_label(plain(one)) for one in (label, following))
    return f"{own} {other}" if other in JOINING else own


class Companions:
    """Counts the labels and tags that words have together."""

    def __init__(self, columns: Sequence[str]) -> None:
        self._columns, self._words = columns, Counter[tuple[str, ...]]()

    def add(self, tree: Sentence) -> None:
        tags = (getattr(tree, column) for column in self._columns)
        roles = map(role, tree.deprels, [*tree.deprels[1:], ""])
        self._words.update(zip(roles, *tags, strict=True))

    def agreement(self, earlier: Agreement | None = None) -> Agreement:
        """What an `earlier` model allowed stays allowed."""
        labels, feats, upos = Counter[tuple[str, ...]](), Counter[tuple[str, ...]](), Counter[str]()
        tags, seen = set(), set()
        for (label, *own), count in self._words.items():
            if UNKNOWN_TAG not in own:
                tags.add(tuple(own))
            if own[0] == UNKNOWN_TAG or not label.partition(" ")[0]:
                continue
            labels[label, own[0]] += count
            upos[own[0]] += count
            if own[-1] != UNKNOWN_TAG:
                feats[own[0], own[-1]] += count
            seen.add((label, own[0], own[-1]))
        never: set[tuple[str, ...]] = {
            (label, tag, values)
            for (label, tag), count in labels.items()
            for (other, values), with_tag in feats.items()
            if other == tag and (" " in label or count * with_tag >= _LEAST_EXPECTED * upos[tag])
        }
        if earlier:
            labels.update(map(tuple, earlier["labels"]))
            tags.update(map(tuple, earlier["tags"]))
            never = set(map(tuple, earlier["never"]))
        return {
            "labels": sorted(map(list, labels)),
            "tags": sorted(map(list, tags)),
            "never": sorted(map(list, never - seen)) if "feats" in self._columns else [],
        }
