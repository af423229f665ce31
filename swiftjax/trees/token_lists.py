"""Converting a parsed sentence to a `conllu.TokenList`, with the conventions of CoNLL-U output."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

if TYPE_CHECKING:
    from conllu import Token, TokenList

CONFIDENCE = "Confidence"
"""The key in MISC for an arc's confidence."""
ONLY_ONCE = r"(newdoc|newpar|parallel_id|global\.)"
"""Matches the start of the comments that, in a k-best list, only the best tree carries."""


class ParsedSentence(Protocol):
    """The members of a `Tree` that the conversion reads."""

    words: list[str]
    upos: list[str]
    heads: list[int]
    deprels: list[str]
    lemmas: list[str] | None
    xpos: list[str] | None
    feats: list[str] | None
    confidence: list[float] | None
    deps: list[list[tuple[int, str]]] | None
    score: float | None

    @property
    def text(self) -> str: ...


class Origin(NamedTuple):
    """What a TokenList needs to know of a sentence besides its parse."""

    token_list: "TokenList | None"
    """The TokenList that it was given as, if it was."""
    tokens: tuple[list[bool], list[str], list[int]] | None
    """For raw text, its share of the batch's `Tokens`."""
    number: int
    """Its number in its document."""
    opens_paragraph: bool
    rank: int
    """The tree's rank in a k-best list, or 1."""
    keeps_whole_tree: bool
    """Whether every head and label was given, and kept."""


def as_probability(value: float) -> str:
    """Format a confidence as it is written in MISC."""
    return f"{value:.3f}"


def rank_suffix(rank: int) -> str:
    """Return what is added to the `sent_id` of a k-best list's trees after the first."""
    return f"-rank{rank}"


def word_tokens(tokens: Iterable[Any]) -> list[Any]:
    """Return the tokens that are words, without multiword ranges and empty nodes."""
    return [token for token in tokens if not isinstance(token.get("id"), tuple)]


def as_token_list(tree: ParsedSentence, origin: Origin) -> "TokenList":
    """Return a parse as a new TokenList. If the input was one, its other annotations are kept."""
    if origin.token_list is None:
        tokens, words = _unannotated(tree, origin)
    else:
        tokens = _without_old_tree(origin.token_list, origin.keeps_whole_tree and not tree.deps)
        words = word_tokens(tokens)
    for field, values in _fields(tree).items():
        for word, value in zip(words, values, strict=True):
            word[field] = value
    if tree.confidence:
        for word, confidence in zip(words, tree.confidence, strict=True):
            word["misc"] = (word.get("misc") or {}) | {CONFIDENCE: as_probability(confidence)}
    if tree.score is not None:
        tokens.metadata["score"] = f"{tree.score:.4f}"
    if origin.rank > 1:
        for key in [key for key in tokens.metadata if re.match(ONLY_ONCE, key)]:
            del tokens.metadata[key]
        if tokens.metadata.get("sent_id"):
            tokens.metadata["sent_id"] += rank_suffix(origin.rank)
    return tokens


def _fields(tree: ParsedSentence) -> dict[str, list[Any]]:
    """Return the columns that a tree has, with the names and the values that `conllu` gives them."""
    usual = {"lemma": tree.lemmas, "upos": tree.upos, "head": tree.heads, "deprel": tree.deprels}
    fields: dict[str, list[Any]] = {name: values for name, values in usual.items() if values}
    if tree.xpos:
        fields["xpos"] = [None if tag in ("_", "") else tag for tag in tree.xpos]
    if tree.feats:
        fields["feats"] = [
            None if feats is None else feats.copy() for feats in map(_features, tree.feats)
        ]
    if tree.deps:
        fields["deps"] = [[(label, head) for head, label in arcs] for arcs in tree.deps]
    return fields


@lru_cache(4096)
def _features(feats: str) -> dict[str, str | None] | None:
    """Return a FEATS value as a dictionary, which is shared and so must be copied."""
    from conllu.parser import parse_dict_value

    return parse_dict_value(feats)


def _unannotated(tree: ParsedSentence, origin: Origin) -> "tuple[TokenList, list[Token]]":
    """Return a new TokenList, and its words. Raw text also gets its ranges, spacing and comments."""
    from conllu import Metadata, Token, TokenList
    from conllu.parser import DEFAULT_FIELDS

    blank = dict.fromkeys(DEFAULT_FIELDS)
    words = []
    for number, form in enumerate(tree.words, 1):
        word = Token(blank)
        word["id"] = number
        word["form"] = form
        words.append(word)
    if origin.tokens is None:
        return TokenList(words), words
    spaces, forms, sizes = origin.tokens
    lines = []
    first = 0
    while first < len(words):
        if size := sizes[first]:  # A multiword token has a line of its own before its words.
            token = Token(blank, id=(first + 1, "-", first + size), form=forms[first])
            lines += [token, *words[first : first + size]]
            first += size
        else:
            token = words[first]
            lines.append(token)
            first += 1
        if not spaces[first - 1]:
            token["misc"] = {"SpaceAfter": "No"}
    opening = {"newpar": None} if origin.opens_paragraph else {}
    return TokenList(lines, Metadata(opening, sent_id=str(origin.number), text=tree.text)), words


def _without_old_tree(given: "TokenList", keeps_graph: bool) -> "TokenList":
    """Return a copy of the input without what belonged to its earlier parse.

    As in the CoNLL-U reader, confidences and k-best comments are dropped. So are DEPS and empty
    nodes, unless the input `keeps_graph`.
    """
    from conllu import Metadata, Token, TokenList

    tokens = []
    for token in map(Token, given):
        # CoNLL-X has PHEAD and PDEPREL in the last two columns.
        if isinstance(token.get("deps"), str) and token["deps"].isdecimal():
            token.update(deps=None, misc=None)
        misc = token.get("misc")
        if isinstance(misc, dict) and CONFIDENCE in misc:
            token["misc"] = {key: value for key, value in misc.items() if key != CONFIDENCE} or None
        if not keeps_graph and "deps" in token:
            token["deps"] = None
        if keeps_graph or not (isinstance(token.get("id"), tuple) and "." in token["id"]):
            tokens.append(token)
    metadata = Metadata(given.metadata)
    if {"rank", "score"} <= metadata.keys():
        del metadata["rank"], metadata["score"]
    return TokenList(tokens, metadata)
