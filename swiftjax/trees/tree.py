"""A parsed sentence and its words, as views of a batch."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from swiftjax.batch import Arcs, Batch, Labels
from swiftjax.errors import SwiftjaxError
from swiftjax.trees.token_lists import as_token_list, word_tokens

if TYPE_CHECKING:
    from conllu import TokenList


class _Lists(dict[str, list[Any] | None]):
    """Turns a batch's columns into Python's lists, each once, and only if it is asked for."""

    def __init__(self, batch: Batch) -> None:
        self.batch = replace(batch, chunks=[])  # The input need not outlive its parse.

    def __missing__(self, name: str) -> list[Any] | None:
        column = self.batch.words.get(name, self.batch.sentences.get(name))
        is_array = isinstance(column, np.ndarray | Arcs)
        self[name] = None if column is None else column.tolist() if is_array else column.strings()
        return self[name]


class _Slice:
    """A tree's share of a column, cut when it is first read. `cached_property` is far slower."""

    def __init__(self, column: str) -> None:
        self._column = column

    def __set_name__(self, _: type, name: str) -> None:
        self._name = name

    def __get__(self, tree: "Tree | None", _: type) -> Any:
        if tree is None:
            return self
        # Written out, since `of_words` and `setattr` would double the time.
        values = tree._lists[self._column]
        found = None if values is None else values[tree._start : tree._end]
        tree.__dict__[self._name] = found
        return found


_slice: Any = _Slice


@dataclass(init=False, repr=False)
class Tree:
    """Each list has an entry for each word, or is None if it was not predicted.

    In `heads`, words count from 1, and 0 is ROOT.
    """

    words: list[str] = _slice("form")
    upos: list[str] = _slice("upos")
    heads: list[int] = _slice("head")
    deprels: list[str] = _slice("deprel")
    lemmas: list[str] | None = _slice("lemma")
    xpos: list[str] | None = _slice("xpos")
    feats: list[str] | None = _slice("feats")
    confidence: list[float] | None = _slice("confidence")
    deps: list[list[tuple[int, str]]] | None = _slice("deps")
    score: float | None = cast(Any, property(lambda tree: tree.of_sentence("score")))

    def __init__(self, lists: _Lists, sentence: int, start: int, end: int) -> None:
        self._lists, self._sentence, self._start, self._end = lists, sentence, start, end

    def of_words(self, column: str) -> list[Any] | None:
        return None if (values := self._lists[column]) is None else values[self._start : self._end]

    def of_sentence(self, column: str) -> Any:
        return None if (values := self._lists[column]) is None else values[self._sentence]

    @cached_property
    def spans(self) -> list[tuple[int, int]] | None:
        """For raw text, each word's start and end in the string as it was given."""
        starts, ends = self.of_words("start"), self.of_words("end")
        return None if starts is None or ends is None else list(zip(starts, ends, strict=True))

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
        return as_token_list(self)

    def to_svg(self) -> str:
        from swiftjax.trees.svg import draw

        return draw(self.words, self, graph=self.deps or ())

    _repr_svg_ = to_svg

    def __len__(self) -> int:
        return self._end - self._start

    def __bool__(self) -> bool:
        """Even with no words, since None stands for a sentence that was skipped."""
        return True

    def __getitem__(self, place: Any) -> Any:
        places = range(len(self))[place]
        return [Word(self, n) for n in places] if isinstance(places, range) else Word(self, places)

    def __iter__(self) -> Iterator["Word"]:
        return iter(self[:])

    def __repr__(self) -> str:
        shown = (f"{name}={value!r}" for name, value in asdict(self).items() if value is not None)
        return f"Tree({', '.join(shown)})"

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy takes its own sentence along, and not the whole batch."""
        own = self._lists.batch.take(np.array([self._sentence]))
        words, sentences = (
            {name: _alone(column) for name, column in some.items()}
            for some in (own.words, own.sentences)
        )
        edited = {name: values for name, values in vars(self).items() if not name.startswith("_")}
        return _only_tree, (replace(own, words=words, sentences=sentences),), edited

    @property
    def _graph(self) -> list[list[tuple[int, str]]]:
        if self.deps is None:
            raise SwiftjaxError("this tree has no enhanced graph; parse with enhanced=True")
        return self.deps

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
    def enhanced_heads(self) -> "list[tuple[Word | None, str]]":
        """Each head in the enhanced graph, or None for ROOT, with its label."""
        arcs = self.tree._graph[self.index]
        return [(Word(self.tree, head - 1) if head else None, label) for head, label in arcs]

    @property
    def enhanced_children(self) -> "list[tuple[Word, str]]":
        return [
            (Word(self.tree, word), label)
            for word, arcs in enumerate(self.tree._graph)
            for head, label in arcs
            if head == self.index + 1
        ]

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
    if "upos" not in batch.words:
        batch = batch.adding(upos=Labels.of([*_given_upos(batch)]))
    lists, bounds = _Lists(batch), pairwise([0, *batch.lengths.cumsum().tolist()])
    return [Tree(lists, sentence, *words) for sentence, words in enumerate(bounds)]


def _alone(column: Any) -> Any:
    return column if isinstance(column, np.ndarray | Arcs) else Labels.of(column.strings())


def _only_tree(batch: Batch) -> Tree:
    return trees_of(batch)[0]


def _given_upos(batch: Batch) -> Iterator[str]:
    given = batch.sentences.get("token_list", [None] * len(batch.lengths))
    for tokens, length in zip(given, batch.lengths.tolist(), strict=True):
        yield from (token.get("upos") or "_" for token in word_tokens(tokens or [{}] * length))


def ranked_trees_of(batch: Batch) -> list[list[Tree]]:
    """Return each sentence's trees, best first."""
    trees, firsts = trees_of(batch), np.flatnonzero(batch.sentences["rank"] == 1).tolist()
    return [trees[start:end] for start, end in pairwise([*firsts, len(trees)])]
