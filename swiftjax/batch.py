"""The one form that data has between a reader and a writer: named columns for many words.

A batch begins as chunks of documents, and each step adds columns.

For each word
    form, lemma, upos, xpos, feats, head, deprel, deps, misc    as in CoNLL-U. New `deps` are `Arcs`
    lookup                 the form as a model looks it up
    confidence
    kept_head, kept_label  an arc that the parse must have
    start, end             in text: its place in its chunk and, once it is settled, in its document
    space_after            in text
    is_code                in Markdown that has any
    token, token_size      in text: the multiword token that it opens, and its words, or 0
    id, above, line        in CoNLL-U: its ID, the lines since the word before, its line in its chunk

For each sentence
    chunk                  its place in `chunks`
    number, serial         its number in its document, and in its output
    opens_document
    rank, score            in a list of the best trees
    text, opens_paragraph  in text
    line_number            in text with a sentence on each line: that line in its chunk, from 1
    comments               in CoNLL-U
    below                  the lines after its last word: all its lines, if it has a problem
    token_list             from Python: the `conllu.TokenList` that it was given as, or None
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np
from jaxtyping import Int

from swiftjax.errors import InputError, SwiftjaxError
from swiftjax.support.spans import Spans, offsets, ranges
from swiftjax.support.utf8 import Utf8, concatenated


class Problem(NamedTuple):
    cause: str
    line: int = 0
    """In its chunk, from 0."""
    remedy: str = "--on-error skip leaves it out"
    """For a problem in a file."""
    is_of_file: bool = False
    """Whether no more of the file could be read."""


def bytes_per_word(format: str) -> int:
    return 64 if format == "conllu" else 5


class Chunk(NamedTuple):
    """A document, or a piece of a long one that can be parsed apart from the rest."""

    format: str
    """`conllu` has bytes, `words` a list of sentences, and `text`, `lines` and `tokens` a string."""
    content: Any
    source: str = ""
    """What a message calls the file, or the item of a Python program."""
    first_line: int = 0
    """0 unless it is from a file."""
    is_record: bool = False
    """If so, all of it stands on its first line."""
    id: str | int | None = None
    offset: int = 0
    """The characters of its document that come before it or, of `words`, the sentences."""
    opens_document: bool = True
    closes_document: bool = True
    opens_paragraph: bool = True
    output: int = 0
    """Which of a job's outputs it goes to."""
    problem: Problem | None = None
    """Why it has no content."""

    @property
    def document_id(self) -> str | int:
        if self.id is not None:
            return self.id
        return f"{self.source}:{self.first_line}" if self.is_record else self.source

    @property
    def weight(self) -> int:
        """About how many words it has. An endless run of empty ones must fill a batch too."""
        if self.format == "words":
            return 1 + sum(sentence[0] or 1 for sentence in self.content)
        return 4 + len(self.content) // bytes_per_word(self.format)

    def error(self, problem: Problem) -> SwiftjaxError:
        if self.first_line:
            line = self.first_line + (0 if self.is_record else problem.line)
            return InputError(self.source, line, problem.cause)
        return SwiftjaxError(f"{self.source}: {problem.cause}" if self.source else problem.cause)


@dataclass(frozen=True)
class Labels:
    """A column of strings from a short list, such as tags."""

    names: Sequence[str]
    numbers: Int[np.ndarray, " strings"]

    @classmethod
    def of(cls, strings: Sequence[str]) -> Self:
        known: dict[str, int] = {}
        numbers = [known.setdefault(string, len(known)) for string in strings]
        return cls(list(known), np.array(numbers, np.int32))

    def take(self, places: Int[np.ndarray, " taken"]) -> Self:
        return replace(self, numbers=self.numbers[places])

    def strings(self) -> list[str]:
        strings: list[str] = np.array(self.names, object)[self.numbers].tolist()
        return strings


@dataclass(frozen=True)
class Arcs:
    """A column with a list of heads and labels for each word, laid end to end: an enhanced graph."""

    counts: Int[np.ndarray, " words"]
    heads: Int[np.ndarray, " arcs"]
    labels: Labels

    def take(self, places: Int[np.ndarray, " taken"]) -> "Arcs":
        arcs = ranges(offsets(self.counts)[places], self.counts[places])
        return Arcs(self.counts[places], self.heads[arcs], self.labels.take(arcs))

    def tolist(self) -> list[list[tuple[int, str]]]:
        arcs = list(zip(self.heads.tolist(), self.labels.strings(), strict=True))
        return [arcs[start:end] for start, end in pairwise([0, *self.counts.cumsum().tolist()])]


Column = np.ndarray | Labels | Spans | Utf8 | Arcs


def as_labels(column: Column) -> Labels:
    if isinstance(column, Labels):
        return column
    spans = column.packed() if isinstance(column, Spans) else as_utf8(column).spans()
    distinct, numbers = spans.distinct()
    return Labels(distinct.strings(), numbers)


def as_utf8(column: Column) -> Utf8:
    if isinstance(column, Labels):
        return Utf8.of(column.names).take(column.numbers)
    if isinstance(column, np.ndarray):
        return Utf8.of_numbers(column)
    if isinstance(column, Arcs):
        words = np.arange(len(column.counts)).repeat(column.counts)
        bars = Utf8.of(["|", ""]).take(np.diff(words, prepend=-1).clip(max=1))
        arcs = concatenated(bars, as_utf8(column.heads), ":", as_utf8(column.labels))
        return arcs.merged(words, len(column.counts))
    return Utf8.of_spans(column) if isinstance(column, Spans) else column


class PlacedProblem(NamedTuple):
    chunk: int
    sentence: int
    """The one that has it or, if it is the chunk's, the next."""
    problem: Problem


@dataclass(frozen=True, eq=False)
class Batch:
    """The chunks all have one format. Sentences lie end to end, and one with a problem is empty."""

    chunks: Sequence[Chunk]
    lengths: Int[np.ndarray, " sentences"] = field(default_factory=lambda: np.empty(0, np.intp))
    words: Mapping[str, Any] = field(default_factory=dict)
    sentences: Mapping[str, Any] = field(default_factory=dict)
    problems: Mapping[int, Problem] = field(default_factory=dict)
    """By sentence."""

    @property
    def format(self) -> str:
        return self.chunks[0].format

    @cached_property
    def first_words(self) -> Int[np.ndarray, " sentences"]:
        return offsets(self.lengths)

    @cached_property
    def chunk_bounds(self) -> Int[np.ndarray, " bounds"]:
        """Each chunk's first sentence, and then the number of sentences."""
        return self.sentences["chunk"].searchsorted(np.arange(len(self.chunks) + 1))

    def word_numbers(self) -> Int[np.ndarray, " words"]:
        """Number the words of each sentence from 1."""
        return ranges(np.ones_like(self.lengths), self.lengths)

    def words_of(self, sentences: Int[np.ndarray, " taken"]) -> Int[np.ndarray, " words"]:
        return ranges(self.first_words[sentences], self.lengths[sentences])

    def adding(self, **columns: Column) -> "Batch":
        return self._with({**self.words, **columns}, self.sentences)

    def adding_to_sentences(self, **columns: Column) -> "Batch":
        return self._with(self.words, {**self.sentences, **columns})

    def without(self, *names: str) -> "Batch":
        return self._with({k: v for k, v in self.words.items() if k not in names}, self.sentences)

    def _with(self, words: Mapping[str, Any], sentences: Mapping[str, Any]) -> "Batch":
        return Batch(self.chunks, self.lengths, words, sentences, self.problems)

    def take(self, sentences: Int[np.ndarray, " taken"]) -> "Batch":
        """Keep some sentences, in order. They may repeat."""
        words, bad = self.words_of(sentences), np.isin(sentences, list(self.problems))
        return Batch(
            self.chunks,
            self.lengths[sentences],
            {name: column.take(words) for name, column in self.words.items()},
            {name: column.take(sentences) for name, column in self.sentences.items()},
            {new: self.problems[sentences[new]] for new in np.flatnonzero(bad).tolist()},
        )

    def of_chunks(self, start: int, stop: int) -> "Batch":
        if stop - start == len(self.chunks):
            return self
        some = self.take(np.arange(*self.chunk_bounds[[start, stop]]))
        renumbered = some.adding_to_sentences(chunk=some.sentences["chunk"] - start)
        return replace(renumbered, chunks=self.chunks[start:stop])

    def placed_problems(self) -> list[PlacedProblem]:
        """List those of the chunks and those of the sentences, in order."""

        def each() -> Iterator[PlacedProblem]:
            for place, chunk in enumerate(self.chunks):
                if chunk.problem:
                    yield PlacedProblem(place, int(self.chunk_bounds[place]), chunk.problem)
            for sentence, problem in self.problems.items():
                yield PlacedProblem(int(self.sentences["chunk"][sentence]), sentence, problem)

        return sorted(each())
