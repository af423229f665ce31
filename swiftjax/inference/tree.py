"""A parsed sentence, as the Python interface gives it."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import InitVar, dataclass, field, fields
from itertools import accumulate, groupby, pairwise
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np
from jaxtyping import Int

from swiftjax.formats.writer import CONFIDENCE, ONLY_ONCE, as_probability, rank_suffix
from swiftjax.storage.vocabulary import Vocabulary
from swiftjax.trees.predictions import GIVEN_LABEL, Predictions

if TYPE_CHECKING:
    from conllu import TokenList


class Written(NamedTuple):
    """Where in some raw text a sentence came from."""

    text: str
    number: int
    opens_paragraph: bool
    places: Int[np.ndarray, "words 4"]
    """Each word's start and end in the user's string, and then in `text`."""


Origin: TypeAlias = "TokenList | Written | None"


@dataclass(frozen=True)
class Tree:
    """One entry per word. Heads count from 1, and 0 is ROOT. What was not asked for is None."""

    words: list[str]
    upos: list[str]
    heads: list[int]
    deprels: list[str]
    xpos: list[str] | None = None
    feats: list[str] | None = None
    confidence: list[float] | None = None
    score: float | None = None
    given: InitVar[Origin] = None
    lemmas: list[str] | None = field(default=None, kw_only=True)
    _rank = 1

    def __post_init__(self, given: Origin) -> None:
        # It is no field, since `dataclasses.asdict` cannot copy a TokenList.
        self._given: Origin
        object.__setattr__(self, "_given", given)

    @property
    def text(self) -> str:
        """The sentence as it was written, if that is known, or else its words with spaces between."""
        if isinstance(self._given, Written):
            return self._given.text
        return (self._given and self._given.metadata.get("text")) or " ".join(self.words)

    @property
    def spans(self) -> list[tuple[int, int]] | None:
        """For raw text, each word's start and end in the string as it was given."""
        if not isinstance(self._given, Written):
            return None
        return [(start, end) for start, end, _, _ in self._given.places.tolist()]

    def to_tokenlist(self) -> "TokenList":
        """Return the tree for the `conllu` library. All else in a given TokenList is copied."""
        from conllu.parser import parse_dict_value

        copy = _as_tokenlist(self.words, self._given)
        for place, token in enumerate(word_tokens(copy)):
            _clear_old_arc(token)
            token.update(upos=self.upos[place], head=self.heads[place], deprel=self.deprels[place])
            if self.lemmas is not None:
                token["lemma"] = self.lemmas[place]
            if self.xpos is not None:
                token["xpos"] = self.xpos[place]
            if self.feats is not None:
                token["feats"] = parse_dict_value(self.feats[place])
            if self.confidence is not None:
                entry = {CONFIDENCE: as_probability(self.confidence[place])}
                token["misc"] = (token.get("misc") or {}) | entry
        if {"rank", "score"} <= copy.metadata.keys():  # Those of an earlier tree.
            del copy.metadata["rank"], copy.metadata["score"]
        if self.score is not None:
            copy.metadata["score"] = f"{self.score:.4f}"
        if self._rank > 1:
            for key in [key for key in copy.metadata if re.match(ONLY_ONCE, key)]:
                del copy.metadata[key]
            if copy.metadata.get("sent_id"):
                copy.metadata["sent_id"] += rank_suffix(self._rank)
        return copy

    def to_svg(self) -> str:
        from swiftjax.trees.svg import draw

        return draw(self.words, self)

    _repr_svg_ = to_svg

    def __repr__(self) -> str:
        values = {one.name: getattr(self, one.name) for one in fields(self)}
        shown = (f"{name}={value!r}" for name, value in values.items() if value is not None)
        return f"Tree({', '.join(shown)})"


def _as_tokenlist(words: Sequence[str], origin: Origin) -> "TokenList":
    from conllu import Metadata, Token, TokenList
    from conllu.parser import DEFAULT_FIELDS

    if isinstance(origin, TokenList):
        return TokenList([Token(token) for token in origin], Metadata(origin.metadata))
    blank = dict.fromkeys(DEFAULT_FIELDS)
    tokens = [Token(blank, id=number, form=word) for number, word in enumerate(words, 1)]
    if origin is None:
        return TokenList(tokens)
    text, lines = origin.text + " ", []
    placed = zip(origin.places[:, 2:].tolist(), tokens, strict=True)
    for (start, end), group in groupby(placed, lambda one: one[0]):
        sharing = [token for _, token in group]
        if len(sharing) > 1:
            covers = (sharing[0]["id"], "-", sharing[-1]["id"])
            sharing.insert(0, Token(blank, id=covers, form=text[start:end]))
        sharing[0]["misc"] = None if text[end] == " " else {"SpaceAfter": "No"}
        lines += sharing
    opening = {"newpar": None} if origin.opens_paragraph else {}
    return TokenList(lines, Metadata(opening, sent_id=str(origin.number), text=origin.text))


def _clear_old_arc(token: Any) -> None:
    """Drop what spoke of the old head: its confidence, and CoNLL-X's PHEAD and PDEPREL."""
    if isinstance(token.get("deps"), str) and token["deps"].isdecimal():
        token.update(deps=None, misc=None)
    if isinstance(misc := token.get("misc"), dict) and CONFIDENCE in misc:
        token["misc"] = {key: value for key, value in misc.items() if key != CONFIDENCE} or None


def word_tokens(tokens: Iterable[Any]) -> list[Any]:
    """Leave out multiword ranges and empty nodes."""
    return [token for token in tokens if not isinstance(token.get("id"), tuple)]


def as_trees(
    sentences: Sequence[list[str]],
    found: Predictions,
    vocabulary: Vocabulary,
    given: Sequence[Origin] = (),
    rank: int = 1,
) -> list[Tree]:
    """Cut predictions into trees. What the input is to keep comes from the `given` TokenLists."""
    given = given or [None] * len(sentences)

    def own(column: str) -> list[str]:
        return [
            token.get(column) or "_"
            for words, tokens in zip(sentences, given, strict=True)
            for token in (word_tokens(tokens) if isinstance(tokens, list) else [{}] * len(words))
        ]

    columns = {
        name: np.array(vocabulary.tags[name], object)[tags].tolist()
        for name, tags in found.tags.items()
    }
    upos = columns.pop("upos") if "upos" in columns else own("upos")
    labels, is_given = (
        np.array(vocabulary.labels, object)[found.labels],
        found.labels == GIVEN_LABEL,
    )
    if is_given.any():
        labels[is_given] = np.array(own("deprel"), object)[is_given]
    if found.confidence is not None:
        columns["confidence"] = found.confidence.tolist()
    if found.lemmas is not None:
        columns["lemmas"] = found.lemmas.strings()
    heads, deprels = found.heads.tolist(), labels.tolist()
    scores = [None] * len(sentences) if found.scores is None else found.scores.tolist()
    absent = dict.fromkeys(one.name for one in fields(Tree)) | {"_rank": rank}
    spans, trees = pairwise(accumulate(map(len, sentences), initial=0)), []
    for words, (a, b), score, origin in zip(sentences, spans, scores, given, strict=True):
        # A frozen dataclass's own `__init__` would take longer than all the rest of this.
        tree = object.__new__(Tree)
        values = vars(tree)
        values.update(absent, words=words, score=score, _given=origin)
        values["upos"], values["heads"], values["deprels"] = upos[a:b], heads[a:b], deprels[a:b]
        for name, column in columns.items():
            values[name] = column[a:b]
        trees.append(tree)
    return trees
