"""A tree as the `conllu` library holds it."""

import re
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from conllu import TokenList

    from swiftjax.trees.tree import Tree

CONFIDENCE = "Confidence"
ONLY_ONCE = r"(newdoc|newpar|parallel_id|global\.)"
"""Matches the start of the comments that a sentence's lesser trees must not repeat."""


def as_probability(value: float) -> str:
    return f"{value:.3f}"


def rank_suffix(rank: int) -> str:
    """What a lesser tree adds to its sentence's id."""
    return f"-rank{rank}"


def word_tokens(tokens: Iterable[Any]) -> list[Any]:
    """Leave out multiword ranges and empty nodes."""
    return [token for token in tokens if not isinstance(token.get("id"), tuple)]


def as_token_list(tree: "Tree") -> "TokenList":
    from conllu.parser import parse_dict_value, parse_nullable_value

    given = tree.of_sentence("token_list")
    tokens = _new(tree) if given is None else _without_old_tree(given, tree)
    for word, token in zip(tree, word_tokens(tokens), strict=True):
        token.update(upos=word.upos, head=tree.heads[word.index], deprel=word.deprel)
        if tree.lemmas:
            token["lemma"] = word.lemma
        if tree.xpos:
            token["xpos"] = parse_nullable_value(word.xpos)
        if tree.feats:
            token["feats"] = parse_dict_value(word.feats)
        if tree.deps:
            token["deps"] = [(label, head) for head, label in tree.deps[word.index]]
        if tree.confidence:
            token["misc"] = (token.get("misc") or {}) | {
                CONFIDENCE: as_probability(word.confidence)
            }
    if tree.score is not None:
        tokens.metadata["score"] = f"{tree.score:.4f}"
    if (rank := tree.of_sentence("rank") or 1) > 1:
        for key in [key for key in tokens.metadata if re.match(ONLY_ONCE, key)]:
            del tokens.metadata[key]
        if tokens.metadata.get("sent_id"):
            tokens.metadata["sent_id"] += rank_suffix(rank)
    return tokens


def _new(tree: "Tree") -> "TokenList":
    from conllu import Metadata, Token, TokenList
    from conllu.parser import DEFAULT_FIELDS

    blank = dict.fromkeys(DEFAULT_FIELDS)
    words = [Token(blank, id=number, form=form) for number, form in enumerate(tree.words, 1)]
    if tree.spans is None:
        return TokenList(words)
    forms, sizes, spaces = (
        tree.of_words(name) or [] for name in ("token", "token_size", "space_after")
    )
    lines, first = [], 0
    while first < len(words):
        end = first + max(1, sizes[first])
        token = [Token(blank, id=(first + 1, "-", end), form=forms[first])] * bool(sizes[first])
        token += words[first:end]
        token[0]["misc"] = None if spaces[end - 1] else {"SpaceAfter": "No"}
        lines += token
        first = end
    opening = {"newpar": None} if tree.of_sentence("opens_paragraph") else {}
    number = str(tree.of_sentence("number"))
    return TokenList(lines, Metadata(opening, sent_id=number, text=tree.text))


def _without_old_tree(given: "TokenList", tree: "Tree") -> "TokenList":
    """Copy all but what the reader of CoNLL-U files leaves behind."""
    from conllu import Metadata, Token, TokenList

    is_kept = (
        not tree.deps
        and "_" not in (tree.of_words("kept_label") or "_")
        and min(tree.of_words("kept_head") or [-1]) >= 0
    )
    tokens = []
    for token in map(Token, given):
        if isinstance(token.get("deps"), str) and token["deps"].isdecimal():
            token.update(deps=None, misc=None)
        if isinstance(misc := token.get("misc"), dict) and CONFIDENCE in misc:
            token["misc"] = {key: value for key, value in misc.items() if key != CONFIDENCE} or None
        if not is_kept and "deps" in token:
            token["deps"] = None
        if is_kept or not (isinstance(token.get("id"), tuple) and "." in token["id"]):
            tokens.append(token)
    metadata = Metadata(given.metadata)
    if {"rank", "score"} <= metadata.keys():
        del metadata["rank"], metadata["score"]
    return TokenList(tokens, metadata)
