"""A parsed sentence and its words, as views of a batch."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from swiftjax.batch import Batch
from swiftjax.support.spans import Spans

if TYPE_CHECKING:
    from collections.abc import Iterator

    from conllu import TokenList

_LISTS = ("words", "upos", "heads", "deprels", "xpos", "feats", "confidence", "score", "lemmas")


class _Lists:
    """Turns a batch's columns into Python's lists, each once, and only if it is asked for."""

    def __init__(self, batch: Batch) -> None:
        self.batch, self._made = batch, dict[str, list[Any]]()
        self.bounds = [0, *batch.lengths.cumsum().tolist()]

    def __getitem__(self, name: str) -> list[Any] | None:
        if name not in self._made:
            column = self.batch.words.get(name, self.batch.sentences.get(name))
            if column is None:
                return None
            self._made[name] = (
                column.tolist() if isinstance(column, np.ndarray) else column.strings()
            )
        return self._made[name]


def _column(name: str) -> Any:
    return cached_property(lambda tree: tree.of_words(name))


class Tree:
    """Each list has an entry for each word, or is None if it was not predicted.

    In `heads`, words count from 1, and 0 is ROOT.
    """

    words: list[str] = _column("form")
    heads: list[int] = _column("head")
    deprels: list[str] = _column("deprel")
    lemmas: list[str] | None = _column("lemma")
    xpos: list[str] | None = _column("xpos")
    feats: list[str] | None = _column("feats")
    confidence: list[float] | None = _column("confidence")

    def __init__(self, lists: _Lists, sentence: int) -> None:
        self._lists, self._sentence = lists, sentence

    def of_words(self, column: str) -> list[Any] | None:
        values, bounds = self._lists[column], self._lists.bounds
        return (
            None if values is None else values[bounds[self._sentence] : bounds[self._sentence + 1]]
        )

    def of_sentence(self, column: str) -> Any:
        values = self._lists[column]
        return None if values is None else values[self._sentence]

    @cached_property
    def upos(self) -> list[str]:
        """If it was not predicted, that of the given TokenList, or `_`."""
        from swiftjax.trees.token_lists import word_tokens

        given = word_tokens(self.of_sentence("token_list") or [{}] * len(self))
        return self.of_words("upos") or [token.get("upos") or "_" for token in given]

    @cached_property
    def spans(self) -> list[tuple[int, int]] | None:
        """For raw text, each word's start and end in the string as it was given."""
        starts, ends = self.of_words("start"), self.of_words("end")
        return None if starts is None or ends is None else list(zip(starts, ends, strict=True))

    @property
    def score(self) -> float | None:
        score: float | None = self.of_sentence("score")
        return score

    @property
    def text(self) -> str:
        """The sentence as it was written, if that is known, or else its words with spaces between."""
        given = self.of_sentence("token_list")
        written = given.metadata.get("text") if given else self.of_sentence("text")
        return written or " ".join(self.words)

    @property
    def root(self) -> "Word | None":
        """None only if the sentence has no words."""
        return next((word for word in self if word.head is None), None)

    def to_tokenlist(self) -> "TokenList":
        """Return the tree for the `conllu` library, with the rest of a TokenList that was given."""
        from swiftjax.trees.token_lists import as_token_list

        return as_token_list(self)

    def to_svg(self) -> str:
        from swiftjax.trees.svg import draw

        return draw(self.words, self)

    _repr_svg_ = to_svg

    def __len__(self) -> int:
        return self._lists.bounds[self._sentence + 1] - self._lists.bounds[self._sentence]

    def __bool__(self) -> bool:
        """Even with no words, since None stands for a sentence that was skipped."""
        return True

    def __getitem__(self, place: Any) -> Any:
        places = range(len(self))[place]
        return [Word(self, n) for n in places] if isinstance(places, range) else Word(self, places)

    def __iter__(self) -> "Iterator[Word]":
        return iter(self[:])

    def _values(self) -> dict[str, Any]:
        return {name: value for name in _LISTS if (value := getattr(self, name)) is not None}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Tree) and self._values() == other._values()

    def __repr__(self) -> str:
        return f"Tree({', '.join(f'{name}={value!r}' for name, value in self._values().items())})"

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy takes its own sentence along, and not the whole batch."""
        own = self._lists.batch.take(np.array([self._sentence]))
        words, sentences = (
            {
                name: column.packed() if isinstance(column, Spans) else column
                for name, column in some.items()
            }
            for some in (own.words, own.sentences)
        )
        return Tree, (_Lists(Batch([], own.lengths, words, sentences)), 0)

    @cached_property
    def _children(self) -> list[list[int]]:
        children: list[list[int]] = [[] for _ in self.heads]
        for word, head in enumerate(self.heads):
            if head:
                children[head - 1].append(word)
        return children


def _entry(name: str) -> Any:
    return property(lambda word: (values := getattr(word.tree, name)) and values[word.index])


@dataclass(frozen=True, eq=False)
class Word:
    tree: Tree
    index: int
    """Its place in the tree, from 0."""

    form, lemma, deprel, span = map(_entry, ("words", "lemmas", "deprels", "spans"))
    upos, xpos, feats, confidence = map(_entry, ("upos", "xpos", "feats", "confidence"))

    @property
    def head(self) -> "Word | None":
        head = self.tree.heads[self.index]
        return Word(self.tree, head - 1) if head else None

    @property
    def children(self) -> "list[Word]":
        return [Word(self.tree, child) for child in self.tree._children[self.index]]

    @property
    def subtree(self) -> "list[Word]":
        """The word and all beneath it, in the sentence's order."""
        found = [self.index]
        for word in found:
            found += self.tree._children[word]
        return [Word(self.tree, word) for word in sorted(found)]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Word) and other.tree is self.tree and other.index == self.index

    def __hash__(self) -> int:
        return hash((id(self.tree), self.index))

    def __repr__(self) -> str:
        return f"Word({self.form!r})"


def trees_of(batch: Batch) -> list[Tree]:
    lists = _Lists(replace(batch, chunks=[]))  # The input need not outlive its parse.
    return [Tree(lists, sentence) for sentence in range(len(batch.lengths))]


def ranked_trees_of(batch: Batch) -> list[list[Tree]]:
    """Return each sentence's trees, best first."""
    trees, firsts = trees_of(batch), np.flatnonzero(batch.sentences["rank"] == 1).tolist()
    return [trees[start:end] for start, end in pairwise([*firsts, len(trees)])]
