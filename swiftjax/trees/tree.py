"""`Tree` and `Word`: a parsed sentence and its words, as views of a batch."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from itertools import compress, pairwise, repeat
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from swiftjax.batch import Arcs, Batch, Column, Labels, map_columns
from swiftjax.errors import SwiftjaxError
from swiftjax.trees.gaps import sentences_lacking_columns
from swiftjax.trees.token_lists import Origin, as_token_list, word_tokens

if TYPE_CHECKING:
    from conllu import TokenList


class _ArcLists:
    """Each word's heads and labels in the enhanced graph, as lists that are made when it is sliced.

    A list for every word of a batch at once would set off the garbage collector's full passes.
    """

    def __init__(self, arcs: Arcs) -> None:
        self._heads = arcs.heads.tolist()
        self._labels = arcs.labels.strings()
        self._bounds = [0, *arcs.counts.cumsum().tolist()]

    def __getitem__(self, words: slice) -> list[list[tuple[int, str]]]:
        bounds = self._bounds[words.start : words.stop + 1]
        first, last = bounds[0], bounds[-1]
        arcs = list(zip(self._heads[first:last], self._labels[first:last], strict=True))
        return [arcs[start - first : end - first] for start, end in pairwise(bounds)]


def _as_list(column: Column) -> Any:
    if isinstance(column, Arcs):
        return _ArcLists(column)
    return column.tolist() if isinstance(column, np.ndarray) else column.strings()


class _Lists:
    """A batch's columns as Python lists, under the names of the fields of `Words` and `Sentences`.

    Each is converted for the whole batch when it is first read, which is far quicker than a sentence
    at a time. A column that the batch lacks is None, and a group of columns is a group of lists.
    """

    def __init__(self, batch: Batch) -> None:
        self.batch = replace(batch, chunks=[])  # The input need not outlive its parse.

    def __getattr__(self, name: str) -> Any:
        words, sentences = self.batch.words, self.batch.sentences
        lists = map_columns(_as_list, getattr(words if name in words._fields else sentences, name))
        setattr(self, name, lists)
        return lists


class _Slice:
    """An attribute with a tree's share of a column, cut when first read.

    It does the job of `cached_property`, which would take longer than the cutting.
    """

    def __init__(self, column: str) -> None:
        self._column = column

    def __set_name__(self, _: type, name: str) -> None:
        self._name = name

    def __get__(self, tree: "Tree | None", _: type) -> Any:
        if tree is None:
            return self
        values = getattr(tree._lists, self._column)
        found = None if values is None else values[tree._start : tree._end]
        setattr(tree, self._name, found)
        return found


_slice: Any = _Slice


def _score(tree: "Tree") -> float | None:
    ranking = tree._lists.ranking
    return ranking.score[tree._sentence] if ranking else None


@dataclass(init=False, repr=False)
class Tree:
    """A parsed sentence. Iterating or indexing it gives its words, as `Word` objects.

    Each list has an entry for each word, or is None if that column was not predicted. In `heads`,
    words count from 1, and 0 is ROOT. Only the trees of a k-best list have a `score`.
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
    score: float | None = cast(Any, property(_score))

    def __init__(self, lists: _Lists, sentence: int, start: int, end: int) -> None:
        self._lists = lists
        self._sentence = sentence
        self._start = start
        self._end = end

    @cached_property
    def spans(self) -> list[tuple[int, int]] | None:
        """For raw text, each word's start and end in the string as it was given."""
        offsets = self._own_share(self._lists.offsets)
        return list(zip(offsets.start, offsets.end, strict=True)) if offsets else None

    @property
    def text(self) -> str:
        """The sentence as it was written, if that is known, or else its words with spaces between."""
        if written := self._lists.written:
            return cast(str, written.text[self._sentence])
        given = self._token_list
        return (given and given.metadata.get("text")) or " ".join(self.words)

    @property
    def language(self) -> str | None:
        """The ISO 639 code of its document, if that was identified."""
        languages = self._lists.language
        return cast(str, languages[self._sentence]) if languages else None

    @property
    def root(self) -> "Word | None":
        """The word whose head is ROOT. It is None only if the sentence has no words or no tree."""
        return self[self.heads.index(0)] if self.heads else None

    def to_tokenlist(self) -> "TokenList":
        """Return the tree for the `conllu` library, with the rest of a TokenList that was given."""
        lists, sentence = self._lists, self._sentence
        kept = self._own_share(lists.kept)
        origin = Origin(
            token_list=self._token_list,
            tokens=self._own_share(lists.tokens),
            number=lists.numbering.in_document[sentence],
            opens_paragraph=bool(lists.written and lists.written.opens_paragraph[sentence]),
            rank=lists.ranking.rank[sentence] if lists.ranking else 1,
            keeps_whole_tree=bool(
                kept and "_" not in kept.label and min(kept.head, default=0) >= 0
            ),
        )
        return as_token_list(self, origin)

    def to_svg(self) -> str:
        """Return a drawing of the tree, which a notebook also shows in its place."""
        from swiftjax.trees.svg import draw

        if self.heads is None:
            raise SwiftjaxError(
                f"there is no tree to draw, for lack of a model of {self.language!r}"
            )
        return draw(self.words, self, graph=self.deps or ())

    def _repr_svg_(self) -> str | None:
        return None if self.heads is None else self.to_svg()

    def __len__(self) -> int:
        return self._end - self._start

    def __bool__(self) -> bool:
        """A tree is true even with no words, since None stands for a sentence that was skipped."""
        return True

    def __getitem__(self, index: Any) -> Any:
        found = range(len(self))[index]
        return _words(self, found) if isinstance(found, range) else _words(self, [found])[0]

    def __iter__(self) -> Iterator["Word"]:
        return iter(_words(self, range(self._end - self._start)))

    def __repr__(self) -> str:
        shown = (f"{name}={value!r}" for name, value in asdict(self).items() if value is not None)
        return f"Tree({', '.join(shown)})"

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle or copy only this sentence, and not its whole batch."""
        own = self._lists.batch.take(np.array([self._sentence]))
        own = replace(
            own,
            words=map_columns(_detached, own.words),
            sentences=map_columns(_detached, own.sentences),
        )
        edited = {name: values for name, values in vars(self).items() if not name.startswith("_")}
        return _only_tree, (own,), edited

    def _own_share(self, group: Any) -> Any:
        """Return this sentence's share of a group of the batch's lists, or None for None."""
        return group and type(group)(*(values[self._start : self._end] for values in group))

    @property
    def _token_list(self) -> Any:
        token_lists = self._lists.token_list
        return token_lists[self._sentence] if token_lists else None

    @property
    def _graph(self) -> list[list[tuple[int, str]]]:
        if self.deps is None:
            raise SwiftjaxError("this tree has no enhanced graph; parse with enhanced=True")
        return self.deps

    @cached_property
    def _children(self) -> list[tuple[int, ...]]:
        """The indices of each word's dependents, in tuples, which the garbage collector does not track."""
        children: list[tuple[int, ...]] = [()] * len(self)
        for word, head in enumerate(self.heads or ()):
            if head:
                children[head - 1] += (word,)
        return children

    @cached_property
    def _enhanced_children(self) -> list[list[tuple[int, str]]]:
        """The index and the label of each word's dependents in the enhanced graph."""
        children: list[list[tuple[int, str]]] = [[] for _ in self.heads]
        for word, arcs in enumerate(self._graph):
            for head, label in arcs:
                if head:
                    children[head - 1].append((word, label))
        return children


class Word:
    """A word of a `Tree`. Its `index` counts from 0. A column that was not predicted gives None."""

    # It has no `__init__`, since calling one would take most of the time of a loop over words.
    __slots__ = ("index", "tree")
    tree: Tree
    index: int

    @property
    def form(self) -> str:
        return self.tree.words[self.index]

    @property
    def upos(self) -> str:
        upos = self.tree.upos
        return upos and upos[self.index]  # type: ignore[return-value]

    @property
    def deprel(self) -> str:
        deprels = self.tree.deprels
        return deprels and deprels[self.index]  # type: ignore[return-value]

    @property
    def lemma(self) -> str | None:
        lemmas = self.tree.lemmas
        return lemmas[self.index] if lemmas else None

    @property
    def xpos(self) -> str | None:
        xpos = self.tree.xpos
        return xpos[self.index] if xpos else None

    @property
    def feats(self) -> str | None:
        feats = self.tree.feats
        return feats[self.index] if feats else None

    @property
    def confidence(self) -> float | None:
        confidence = self.tree.confidence
        return confidence[self.index] if confidence else None

    @property
    def span(self) -> tuple[int, int] | None:
        """For raw text, its start and end in the string as it was given."""
        spans = self.tree.spans
        return spans[self.index] if spans else None

    @property
    def head(self) -> "Word | None":
        """The word that it depends on, or None for the root."""
        heads = self.tree.heads
        head = heads[self.index] if heads else 0
        if not head:
            return None
        word = Word()
        word.tree = self.tree
        word.index = head - 1
        return word

    @property
    def children(self) -> "list[Word]":
        """The words that depend on it, in the sentence's order."""
        children = self.tree._children[self.index]
        return _words(self.tree, children) if children else []

    @property
    def enhanced_heads(self) -> "list[tuple[Word | None, str]]":
        """Each of its heads in the enhanced graph, or None for ROOT, with the arc's label."""
        arcs = self.tree._graph[self.index]
        return [(self.tree[head - 1] if head else None, label) for head, label in arcs]

    @property
    def enhanced_children(self) -> "list[tuple[Word, str]]":
        """Each of its dependents in the enhanced graph, with the arc's label."""
        tree = self.tree
        children = []
        for child, label in tree._enhanced_children[self.index]:
            word = Word()
            word.tree = tree
            word.index = child
            children.append((word, label))
        return children

    @property
    def subtree(self) -> "list[Word]":
        """The word and all beneath it, in the sentence's order."""
        found = [self.index]
        for word in found:
            found += self.tree._children[word]
        return _words(self.tree, sorted(found))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Word) and other.tree is self.tree and other.index == self.index

    def __hash__(self) -> int:
        return hash((id(self.tree), self.index))

    def __repr__(self) -> str:
        return f"Word({self.form!r})"


def _words(tree: Tree, indices: Iterable[int]) -> list[Word]:
    """Return some of a tree's words. The tree keeps none, since a cycle would delay freeing it."""
    words = []
    for index in indices:
        word = Word()
        word.tree = tree
        word.index = index
        words.append(word)
    return words


class BatchTrees:
    """The trees of a batch's sentences. Each slice or loop makes new ones, and none is kept here.

    So a tree and its lists are freed as soon as a stream's reader drops them. If they lasted as long as
    the batch, they would set off the garbage collector's full passes.
    """

    def __init__(self, batch: Batch) -> None:
        self._lists = _Lists(batch)
        self._ends = batch.lengths.cumsum().tolist()
        self._starts = [0, *self._ends[:-1]]
        self._gaps = sentences_lacking_columns(batch)

    def __len__(self) -> int:
        return len(self._ends)

    def __getitem__(self, sentences: slice) -> list[Tree]:
        numbers = range(len(self))[sentences]
        starts, ends = self._starts[sentences], self._ends[sentences]
        trees = list(map(Tree, repeat(self._lists), numbers, starts, ends))
        for name, is_missing in self._gaps.items():
            for tree in compress(trees, is_missing[sentences]):
                setattr(tree, name, None)
        return trees

    def __iter__(self) -> Iterator[Tree]:
        return iter(self[:])


def trees_of(batch: Batch) -> BatchTrees:
    """Return a tree for each sentence of a batch."""
    if batch.words.upos is None:
        batch = batch.with_words(batch.words._replace(upos=_given_upos(batch)))
    return BatchTrees(batch)


def ranked_trees_of(batch: Batch) -> list[list[Tree]]:
    """Return each sentence's k-best list, best first."""
    assert batch.sentences.ranking
    trees = trees_of(batch)
    firsts = np.flatnonzero(batch.sentences.ranking.rank == 1).tolist()
    return [trees[start:end] for start, end in pairwise([*firsts, len(trees)])]


def _given_upos(batch: Batch) -> Labels:
    """Return the UPOS of the TokenLists that were given, and `_` for all other words."""
    if batch.sentences.token_list is None:
        return Labels.blank(batch.lengths.sum())
    tags: list[str] = []
    for tokens, length in zip(batch.sentences.token_list, batch.lengths.tolist(), strict=True):
        if tokens:
            tags += [token.get("upos") or "_" for token in word_tokens(tokens)]
        else:
            tags += ["_"] * length
    return Labels.of(tags)


def _detached(column: Column) -> Column:
    """Return a column that does not refer to the text of a whole batch."""
    return column if isinstance(column, np.ndarray | Arcs) else Labels.of(column.strings())


def _only_tree(batch: Batch) -> Tree:
    (tree,) = trees_of(batch)
    return tree
