"""Trees that are only partly annotated. In training, `_` means unknown."""

from collections.abc import Collection
from dataclasses import replace

from swiftjax.trees.kept_arcs import FREE, ConflictError, check_projective
from swiftjax.trees.sentence import LIFT_MARK, UNKNOWN_TAG, Sentence, plain

UNKNOWN_LABEL = ""


def filled_columns(tree: Sentence) -> set[str]:
    names = ("upos", "xpos", "feats", "deprels")
    return {name for name in names if set(getattr(tree, name)) - {"_"}}


def with_unknowns(tree: Sentence, filled: Collection[str], file_has_feats: bool) -> Sentence:
    """Mark the blanks, in those columns that the treebank has `filled` anywhere.

    In FEATS, `_` also means that a word has none. It is unknown only if its UPOS or its file is blank.
    """
    new = {
        name: [UNKNOWN_TAG if tag == "_" else tag for tag in getattr(tree, name)]
        for name in ("upos", "xpos")
        if name in filled
    }
    if "feats" in filled:
        new["feats"] = [
            UNKNOWN_TAG if feats == "_" and (upos == UNKNOWN_TAG or not file_has_feats) else feats
            for feats, upos in zip(tree.feats, new.get("upos", tree.upos), strict=True)
        ]
    new["deprels"] = [
        UNKNOWN_LABEL
        if head == FREE or (plain(label) == "_" and "deprels" in filled)
        else label.removesuffix(f"{LIFT_MARK}_" * ("deprels" in filled))
        for head, label in zip(tree.heads, tree.deprels, strict=True)
    ]
    return replace(tree, **new)  # type: ignore[arg-type]


def without_crossings(tree: Sentence) -> Sentence:
    """Free words until a projective tree can hold the other arcs. Only a whole tree can be lifted."""
    heads = list(tree.heads)
    while True:
        try:
            check_projective(heads)
        except ConflictError as error:
            heads[error.word - 1] = FREE
        else:
            return replace(tree, heads=heads)
