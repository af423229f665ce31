"""A parsed sentence, as the Python interface gives it."""

from collections.abc import Iterable, Sequence
from dataclasses import InitVar, dataclass, fields
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from swiftjax.corpus.writer import CONFIDENCE, as_probability
from swiftjax.features.vocabulary import Vocabulary
from swiftjax.trees.predictions import GIVEN_LABEL, Predictions

if TYPE_CHECKING:
    from conllu import TokenList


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
    given: InitVar["TokenList | None"] = None

    def __post_init__(self, given: "TokenList | None") -> None:
        # It is no field, since `dataclasses.asdict` cannot copy a TokenList.
        self._given: TokenList | None
        object.__setattr__(self, "_given", given)

    @property
    def text(self) -> str:
        """The sentence as it was written, if that is known, or else its words with spaces between."""
        return (self._given and self._given.metadata.get("text")) or " ".join(self.words)

    def to_tokenlist(self) -> "TokenList":
        """Return the tree for the `conllu` library. All else in a given TokenList is copied."""
        from conllu import Metadata, Token, TokenList
        from conllu.parser import parse_dict_value

        given = self._given or as_tokenlist(self.words)
        copy = TokenList([Token(token) for token in given], Metadata(given.metadata))
        for place, token in enumerate(word_tokens(copy)):
            token.update(upos=self.upos[place], head=self.heads[place], deprel=self.deprels[place])
            if self.xpos is not None:
                token["xpos"] = self.xpos[place]
            if self.feats is not None:
                token["feats"] = parse_dict_value(self.feats[place])
            if self.confidence is not None:
                entry = {CONFIDENCE: as_probability(self.confidence[place])}
                token["misc"] = (token.get("misc") or {}) | entry
        if self.score is not None:
            copy.metadata["score"] = f"{self.score:.4f}"
        return copy

    def to_svg(self) -> str:
        from swiftjax.trees.svg import draw

        return draw(self.words, self)

    _repr_svg_ = to_svg

    def __repr__(self) -> str:
        values = {one.name: getattr(self, one.name) for one in fields(self)}
        shown = (f"{name}={value!r}" for name, value in values.items() if value is not None)
        return f"Tree({', '.join(shown)})"


def as_tokenlist(words: Sequence[str], spaces: Sequence[bool] = (), **metadata: Any) -> "TokenList":
    from conllu import Metadata, Token, TokenList
    from conllu.parser import DEFAULT_FIELDS

    blank = dict.fromkeys(DEFAULT_FIELDS)
    tokens = [Token(blank, id=number, form=word) for number, word in enumerate(words, 1)]
    for token, space in zip(tokens, spaces, strict=False):
        token["misc"] = None if space else {"SpaceAfter": "No"}
    return TokenList(tokens, Metadata(metadata))


def word_tokens(tokens: Iterable[Any]) -> list[Any]:
    """Leave out multiword ranges and empty nodes."""
    return [token for token in tokens if not isinstance(token.get("id"), tuple)]


def as_trees(
    sentences: Sequence[list[str]],
    found: Predictions,
    vocabulary: Vocabulary,
    given: Sequence["TokenList | None"] = (),
) -> list[Tree]:
    """Cut predictions into trees. What the input is to keep comes from the `given` TokenLists."""
    given = given or [None] * len(sentences)

    def own(column: str) -> list[str]:
        return [
            token.get(column) or "_"
            for words, tokens in zip(sentences, given, strict=True)
            for token in (word_tokens(tokens) if tokens else [{}] * len(words))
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
    heads, deprels = found.heads.tolist(), labels.tolist()
    scores = [None] * len(sentences) if found.scores is None else found.scores.tolist()
    spans = pairwise(accumulate(map(len, sentences), initial=0))
    return [
        Tree(
            words,
            upos[a:b],
            heads[a:b],
            deprels[a:b],
            **{name: values[a:b] for name, values in columns.items()},
            score=score,
            given=tokens,
        )
        for words, (a, b), score, tokens in zip(sentences, spans, scores, given, strict=True)
    ]
