"""Converting a parsed sentence to a `conllu.TokenList`, with the conventions of CoNLL-U output."""

import re
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    from conllu import TokenList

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
    def spans(self) -> list[tuple[int, int]] | None: ...
    @property
    def text(self) -> str: ...
    def of_words(self, column: str) -> list[Any] | None: ...
    def of_sentence(self, column: str) -> Any: ...


def as_probability(value: float) -> str:
    """Format a confidence as it is written in MISC."""
    return f"{value:.3f}"


def rank_suffix(rank: int) -> str:
    """Return what is added to the `sent_id` of a k-best list's trees after the first."""
    return f"-rank{rank}"


def word_tokens(tokens: Iterable[Any]) -> list[Any]:
    """Return the tokens that are words, without multiword ranges and empty nodes."""
    return [token for token in tokens if not isinstance(token.get("id"), tuple)]


def as_token_list(tree: ParsedSentence) -> "TokenList":
    """Return a parse as a new TokenList. If the input was one, its other annotations are kept."""
    from conllu.parser import parse_dict_value, parse_nullable_value

    given = tree.of_sentence("token_list")
    tokens = _unannotated(tree) if given is None else _without_old_tree(given, tree)
    for word, token in zip(range(len(tree.words)), word_tokens(tokens), strict=True):
        token.update(upos=tree.upos[word], head=tree.heads[word], deprel=tree.deprels[word])
        if tree.lemmas:
            token["lemma"] = tree.lemmas[word]
        if tree.xpos:
            token["xpos"] = parse_nullable_value(tree.xpos[word])
        if tree.feats:
            token["feats"] = parse_dict_value(tree.feats[word])
        if tree.deps:
            token["deps"] = [(label, head) for head, label in tree.deps[word]]
        if tree.confidence:
            misc = token.get("misc") or {}
            token["misc"] = misc | {CONFIDENCE: as_probability(tree.confidence[word])}
    if tree.score is not None:
        tokens.metadata["score"] = f"{tree.score:.4f}"
    rank = tree.of_sentence("rank") or 1
    if rank > 1:
        for key in [key for key in tokens.metadata if re.match(ONLY_ONCE, key)]:
            del tokens.metadata[key]
        if tokens.metadata.get("sent_id"):
            tokens.metadata["sent_id"] += rank_suffix(rank)
    return tokens


def _unannotated(tree: ParsedSentence) -> "TokenList":
    """Return a TokenList of the words. Raw text also gets its ranges, spacing and comments."""
    from conllu import Metadata, Token, TokenList
    from conllu.parser import DEFAULT_FIELDS

    blank = dict.fromkeys(DEFAULT_FIELDS)
    words = [Token(blank, id=number, form=form) for number, form in enumerate(tree.words, 1)]
    if tree.spans is None:
        return TokenList(words)
    forms, sizes, spaces = (
        tree.of_words(name) or [] for name in ("token", "token_size", "space_after")
    )
    lines = []
    first = 0
    while first < len(words):
        end = first + max(1, sizes[first])
        token = words[first:end]
        if sizes[first]:  # A multiword token has a line of its own before its words.
            token.insert(0, Token(blank, id=(first + 1, "-", end), form=forms[first]))
        token[0]["misc"] = None if spaces[end - 1] else {"SpaceAfter": "No"}
        lines += token
        first = end
    opening = {"newpar": None} if tree.of_sentence("opens_paragraph") else {}
    number = str(tree.of_sentence("number"))
    return TokenList(lines, Metadata(opening, sent_id=number, text=tree.text))


def _without_old_tree(given: "TokenList", tree: ParsedSentence) -> "TokenList":
    """Return a copy of the input without what belonged to its earlier parse.

    As in the CoNLL-U reader, confidences and k-best comments are dropped. So are DEPS and empty
    nodes, unless the whole tree was kept and no new enhanced graph was made.
    """
    from conllu import Metadata, Token, TokenList

    is_kept = (
        not tree.deps
        and "_" not in (tree.of_words("kept_label") or "_")
        and min(tree.of_words("kept_head") or [-1]) >= 0
    )
    tokens = []
    for token in map(Token, given):
        # CoNLL-X has PHEAD and PDEPREL in the last two columns.
        if isinstance(token.get("deps"), str) and token["deps"].isdecimal():
            token.update(deps=None, misc=None)
        misc = token.get("misc")
        if isinstance(misc, dict) and CONFIDENCE in misc:
            token["misc"] = {key: value for key, value in misc.items() if key != CONFIDENCE} or None
        if not is_kept and "deps" in token:
            token["deps"] = None
        if is_kept or not (isinstance(token.get("id"), tuple) and "." in token["id"]):
            tokens.append(token)
    metadata = Metadata(given.metadata)
    if {"rank", "score"} <= metadata.keys():
        del metadata["rank"], metadata["score"]
    return TokenList(tokens, metadata)
