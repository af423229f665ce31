"""Which tags occur with each other, and with which labels, in a treebank."""

from collections import Counter
from collections.abc import Sequence
from typing import TypedDict

from swiftjax.trees.sentence import UNKNOWN_TAG, Sentence, base_label, plain

_LEAST_EXPECTED = 10
"""FEATS that never occur with a label are ruled out if chance would have given so many cases."""
JOINING = ("fixed", "goeswith")
"""Labels that join a word to the one before, whose tags then suit the phrase: `of` in `of course`."""
ANY = ""
"""Stands for a label or a tag that the treebank leaves blank. It matches every value."""


class Agreement(TypedDict):
    """The combinations of labels and tags that a parse may have."""

    labels: list[list[str]]
    """Each pair of a `role` and a UPOS that was seen. Either may be ANY."""
    tags: list[list[str]]
    """Each word's tags, in all the columns that the model learns. Some may be ANY."""
    never: list[list[str]]
    """The triples of a role, a UPOS and FEATS that are ruled out."""


def role(label: str, following: str = "") -> str:
    """Return a word's label without its subtype, and the next word's if that joins the two."""
    own, other = (base_label(plain(one)) for one in (label, following))
    return f"{own} {other}" if own and other in JOINING else own


class AgreementCounts:
    """Counts the roles and tags that words have together."""

    def __init__(self, columns: Sequence[str]) -> None:
        self._columns = columns
        self._words = Counter[tuple[str, ...]]()

    def add(self, tree: Sentence) -> None:
        tags = (getattr(tree, column) for column in self._columns)
        roles = map(role, tree.deprels, [*tree.deprels[1:], ""])
        self._words.update(zip(roles, *tags, strict=True))

    def agreement(self, earlier: Agreement | None = None) -> Agreement:
        """Return what the counted words allow, with all that an `earlier` model allowed."""
        words = {
            tuple(ANY if value == UNKNOWN_TAG else value for value in word): count
            for word, count in self._words.items()
        }
        labels = {word[:2] for word in words} - {(ANY, ANY)}
        tags = {word[1:] for word in words if any(word[1:])}
        if earlier:
            labels.update(map(tuple, earlier["labels"]))
            tags.update(map(tuple, earlier["tags"]))
        return {
            "labels": sorted(map(list, labels)),
            "tags": sorted(map(list, tags)),
            "never": _never(words, earlier) if "feats" in self._columns else [],
        }


def _never(words: dict[tuple[str, ...], int], earlier: Agreement | None) -> list[list[str]]:
    """Return the triples of a role, a UPOS and FEATS that no word has or may have."""
    seen = Counter[tuple[str, str, str]]()
    for (label, upos, *_, feats), count in words.items():
        seen[label, upos, feats] += count
    suspects = earlier["never"] if earlier else _expected(seen)

    def may_occur(label: str, upos: str, feats: str) -> bool:
        return any((one, tag, feats) in seen for one in (label, ANY) for tag in (upos, ANY))

    return sorted(triple for triple in suspects if not may_occur(*triple))


def _expected(seen: Counter[tuple[str, str, str]]) -> list[list[str]]:
    """Return the triples that would be common if, for each UPOS, role and FEATS were independent.

    A word that is joined to the next counts with any FEATS, however rare.
    """
    by_upos = Counter[str]()
    by_role = Counter[tuple[str, str]]()
    by_feats = Counter[tuple[str, str]]()
    for (label, upos, feats), count in seen.items():
        if ANY not in (label, upos, feats):
            by_upos[upos] += count
            by_role[upos, label] += count
            by_feats[upos, feats] += count
    return [
        [label, upos, feats]
        for (upos, label), with_role in by_role.items()
        for (other, feats), with_feats in by_feats.items()
        if other == upos
        and (" " in label or with_role * with_feats >= _LEAST_EXPECTED * by_upos[upos])
    ]
