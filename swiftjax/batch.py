"""The form that data has between a reader and a writer: columns for many words at once.

A `Chunk` is a stretch of input that has not been read yet. A reader turns chunks into a `Batch`,
`analyse` fills in more of its columns, and a writer turns it into output. Nothing loops over words in
Python: each column is one array, or a few, for all the sentences laid end to end.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float, Int, Shaped

from swiftjax.errors import InputError, SwiftjaxError
from swiftjax.support.spans import Spans, offsets, ranges
from swiftjax.support.utf8 import Utf8, concatenated

Indices = Int[np.ndarray, " taken"]
MISSING = ""
"""In a column of `Labels`: the word's model does not predict that column. Its head would be -1."""


class Problem(NamedTuple):
    """Why a sentence, a record or the rest of a file cannot be parsed."""

    cause: str
    line: int = 0
    """The line that has it, counted from 0 at the start of its chunk."""
    remedy: str = "--on-error skip leaves it out"
    """A hint that the command line adds to the message."""
    is_of_file: bool = False
    """Whether no more of the file could be read."""


class Chunk(NamedTuple):
    """A document, or a stretch of a long one that can be parsed apart from the rest."""

    format: str
    """The name of the reader that understands `content`. Only `formats/` looks at either.

    It need not be its file's format: the records of JSON Lines or Parquet hold `text` or `markdown`.
    """
    content: Any
    source: str = ""
    """What a message calls the file, or the item of a Python program."""
    first_line: int = 0
    """The line of its file at which it starts, from 1, or 0 if it is not from a file."""
    is_record: bool = False
    """Whether it is from a record, such as a line of JSON, all of which stands on `first_line`."""
    id: str | int | None = None
    """The id of its record, or its text's index in a Python program's list."""
    offset: int = 0
    """How many characters of its document come before it or, for lists of words, sentences."""
    opens_document: bool = True
    closes_document: bool = True
    opens_paragraph: bool = True
    output: int = 0
    """The index of what its result goes to: an output file, a job's part, or one of merged calls."""
    problem: Problem | None = None
    """Why it has no content, if it could not be read."""
    sample: str | None = None
    """Some text from all over its document, by which to tell the language, if that has other chunks."""

    @property
    def document_id(self) -> str | int:
        """The id of its document: a record's own, or else its file and line, or its file."""
        if self.id is not None:
            return self.id
        return f"{self.source}:{self.first_line}" if self.is_record else self.source

    def error(self, problem: Problem) -> SwiftjaxError:
        """Return the error that reports a problem in this chunk, with its file and line."""
        if self.first_line:
            line = self.first_line if self.is_record else self.first_line + problem.line
            return InputError(self.source, line, problem.cause)
        return SwiftjaxError(f"{self.source}: {problem.cause}" if self.source else problem.cause)


@dataclass(frozen=True)
class Labels:
    """A column of strings from a list, such as tags. String i is `names[numbers[i]]`."""

    names: Sequence[str]
    numbers: Int[np.ndarray, " strings"]

    @classmethod
    def of(cls, strings: Sequence[str]) -> Self:
        known: dict[str, int] = {}
        numbers = [known.setdefault(string, len(known)) for string in strings]
        return cls(list(known), np.array(numbers, np.int32))

    @classmethod
    def blank(cls, count: int) -> Self:
        """Return a column of `_`."""
        return cls(["_"], np.zeros(count, np.int32))

    def take(self, places: Indices | slice) -> Self:
        return type(self)(self.names, self.numbers[places])

    def replaced(self, places: Indices, new: Sequence[str]) -> Self:
        """Return the column with new strings at some places."""
        numbers = self.numbers.copy()
        numbers[places] = np.arange(len(self.names), len(self.names) + len(new))
        return type(self)([*self.names, *new], numbers)

    def strings(self) -> list[str]:
        strings: list[str] = np.array(self.names, object)[self.numbers].tolist()
        return strings


@dataclass(frozen=True)
class Arcs:
    """A column of enhanced dependencies: each word's heads and labels, laid end to end."""

    counts: Int[np.ndarray, " words"]
    heads: Int[np.ndarray, " arcs"]
    labels: Labels

    def take(self, places: Indices) -> "Arcs":
        arcs = ranges(offsets(self.counts)[places], self.counts[places])
        return Arcs(self.counts[places], self.heads[arcs], self.labels.take(arcs))


Strings = Labels | Spans | Utf8
"""A column of strings. Each step gives the kind that is cheapest for it to make."""
Column = np.ndarray | Strings | Arcs


def as_spans(column: Strings) -> Spans:
    """Return a column of strings as code points. None of the strings may hold a tab."""
    return column if isinstance(column, Spans) else as_utf8(column).spans()


def as_labels(column: Strings) -> Labels:
    """Return a column of strings as a list of the distinct ones, and an index for each."""
    if isinstance(column, Labels):
        return column
    spans = column.packed() if isinstance(column, Spans) else column.spans()
    distinct, numbers = spans.distinct()
    return Labels(distinct.strings(), numbers)


def as_utf8(column: Column) -> Utf8:
    """Return any column as the bytes that CoNLL-U has for it."""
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


class Offsets(NamedTuple):
    """Each word's characters in raw text: in its chunk and, once it is numbered, in its document."""

    start: Int[np.ndarray, " words"]
    end: Int[np.ndarray, " words"]


class Tokens(NamedTuple):
    """How words were written in raw text. A multiword token, such as `didn't`, holds several."""

    space_after: Bool[np.ndarray, " words"]
    multiword_form: Strings
    """The multiword token that begins with each word, or an empty string."""
    multiword_size: Int[np.ndarray, " words"]
    """How many words that token has, or 0."""


class ConlluCells(NamedTuple):
    """For CoNLL-U input: each word's ID, HEAD, DEPREL and MISC as written, and the lines before it."""

    id: Utf8
    head: Utf8
    deprel: Utf8
    misc: Utf8
    leading_lines: Utf8
    """The lines between the previous word and this one, such as a multiword token's range."""
    line: Int[np.ndarray, " words"]
    """The word's own line, counted from 0 at the start of its chunk."""


class KeptArcs(NamedTuple):
    """The arcs that a user gave, and that the parse must have."""

    head: Int[np.ndarray, " words"]
    """-1 for a word that may attach anywhere."""
    label: Labels
    """`_` where the parser is to choose."""


class Words(NamedTuple):
    """The columns with an entry for each word. One is None until the input or a step gives it."""

    form: Strings
    lemma: Strings | None = None
    upos: Strings | None = None
    xpos: Strings | None = None
    feats: Strings | None = None
    head: Int[np.ndarray, " words"] | None = None
    """Words count from 1 in each sentence, and 0 is ROOT."""
    deprel: Strings | None = None
    deps: Arcs | Utf8 | None = None
    """The enhanced graph: a new one, or the input's own as text."""
    confidence: Float[np.ndarray, " words"] | None = None
    offsets: Offsets | None = None
    tokens: Tokens | None = None
    is_code: Bool[np.ndarray, " words"] | None = None
    """Marks the inline code of Markdown."""
    is_markup: Bool[np.ndarray, " words"] | None = None
    """Marks the HTML tags and the like that were left in plain text. The model does not see them."""
    conllu: ConlluCells | None = None
    kept: KeptArcs | None = None


class Numbering(NamedTuple):
    """Where each sentence stands among all the sentences of a stream."""

    in_document: Int[np.ndarray, " sentences"]
    in_output: Int[np.ndarray, " sentences"]
    """Both count from 1."""
    opens_document: Bool[np.ndarray, " sentences"]
    paragraph: Int[np.ndarray, " sentences"] | None = None
    """For raw text, the number of its paragraph in its document, from 1."""


class Ranking(NamedTuple):
    """Each tree's place in the k-best list of its sentence, which is repeated for every tree."""

    rank: Int[np.ndarray, " sentences"]
    """1 for the best."""
    score: Float[np.ndarray, " sentences"]


class SentenceText(NamedTuple):
    """How each sentence was written in raw text."""

    text: Strings
    opens_paragraph: Bool[np.ndarray, " sentences"]


class Sentences(NamedTuple):
    """The columns with an entry for each sentence."""

    chunk: Int[np.ndarray, " sentences"]
    """The index of its chunk in `Batch.chunks`."""
    numbering: Numbering | None = None
    ranking: Ranking | None = None
    written: SentenceText | None = None
    line_number: Int[np.ndarray, " sentences"] | None = None
    """For input with a sentence on each line: that line, counted from 1 at the start of its chunk."""
    comments: Utf8 | None = None
    """The comment lines of CoNLL-U input."""
    trailing_lines: Utf8 | None = None
    """The lines of CoNLL-U after its last word. A sentence with a problem has all its lines here."""
    token_list: Shaped[np.ndarray, " sentences"] | None = None
    """From Python: the `conllu.TokenList` that it was given as, or None for a list of words."""
    language: Labels | None = None
    """The ISO 639 code that was identified for its document."""


def map_columns(function: Any, columns: Any) -> Any:
    """Apply a function to every column of `Words` or `Sentences`, inside their groups too."""
    if isinstance(columns, tuple):
        return type(columns)(*(map_columns(function, column) for column in columns))
    return None if columns is None else function(columns)


def _cut(run: slice, column: Column) -> Column:
    """Return a run of a column's entries."""
    if isinstance(column, Arcs):
        return column.take(np.arange(run.start, run.stop))
    return column[run] if isinstance(column, np.ndarray) else column.take(run)


class PlacedProblem(NamedTuple):
    """A problem, with the indices of the chunk and the sentence at which it lies in a batch."""

    chunk: int
    sentence: int
    """The sentence that has it or, for a problem of a whole chunk, the next sentence."""
    problem: Problem


@dataclass(frozen=True, eq=False)
class Batch:
    """Many sentences, as columns. A sentence that has a problem keeps its place, with no words."""

    chunks: Sequence[Chunk]
    """The input that it was read from."""
    lengths: Int[np.ndarray, " sentences"]
    """How many words each sentence has."""
    words: Words
    sentences: Sentences
    problems: Mapping[int, Problem] = field(default_factory=dict)
    """The problems of single sentences, by their index. A chunk holds its own."""
    is_foreign: bool = False
    """Whether its words seem to be of another language than the model's."""

    @cached_property
    def first_words(self) -> Int[np.ndarray, " sentences"]:
        """The index of each sentence's first word."""
        return offsets(self.lengths)

    @cached_property
    def chunk_bounds(self) -> Int[np.ndarray, " bounds"]:
        """The index of each chunk's first sentence, and then the number of sentences."""
        return self.sentences.chunk.searchsorted(np.arange(len(self.chunks) + 1))

    def word_numbers(self) -> Int[np.ndarray, " words"]:
        """Number the words of each sentence from 1."""
        return ranges(np.ones_like(self.lengths), self.lengths)

    def word_sentences(self) -> Int[np.ndarray, " words"]:
        """Return the index of each word's sentence."""
        return np.arange(len(self.lengths)).repeat(self.lengths)

    def words_of(self, sentences: Indices) -> Int[np.ndarray, " words"]:
        """Return the indices of the words of some sentences."""
        return ranges(self.first_words[sentences], self.lengths[sentences])

    def with_words(self, words: Words) -> "Batch":
        return Batch(
            self.chunks, self.lengths, words, self.sentences, self.problems, self.is_foreign
        )

    def with_sentences(self, sentences: Sentences) -> "Batch":
        return Batch(
            self.chunks, self.lengths, self.words, sentences, self.problems, self.is_foreign
        )

    def take(self, sentences: Indices) -> "Batch":
        """Return a batch of some sentences. Indices may repeat, and their chunks must ascend."""
        words = self.words_of(sentences)
        bad = np.flatnonzero(np.isin(sentences, list(self.problems))).tolist()
        return Batch(
            self.chunks,
            self.lengths[sentences],
            map_columns(lambda column: column.take(words), self.words),
            map_columns(lambda column: column.take(sentences), self.sentences),
            {new: self.problems[sentences[new]] for new in bad},
            self.is_foreign,
        )

    def take_chunks(self, start: int, stop: int) -> "Batch":
        """Return a view of the chunks from `start` up to `stop`, with their sentences."""
        if stop - start == len(self.chunks):
            return self
        first, end = self.chunk_bounds[start].item(), self.chunk_bounds[stop].item()
        words = slice(self._word_bounds[first], self._word_bounds[end])
        sentences = map_columns(partial(_cut, slice(first, end)), self.sentences)
        return Batch(
            self.chunks[start:stop],
            self.lengths[first:end],
            map_columns(partial(_cut, words), self.words),
            sentences._replace(chunk=sentences.chunk - start),
            {at - first: problem for at, problem in self.problems.items() if first <= at < end},
            self.is_foreign,
        )

    def by_output(self) -> list["Batch"]:
        """Cut the batch wherever its chunks' output changes."""
        outputs = [chunk.output for chunk in self.chunks]
        cuts = [index for index, (a, b) in enumerate(pairwise(outputs), 1) if a != b]
        return [self.take_chunks(*bounds) for bounds in pairwise([0, *cuts, len(outputs)])]

    @cached_property
    def _word_bounds(self) -> list[int]:
        return [0, *self.lengths.cumsum().tolist()]

    def placed_problems(self) -> list[PlacedProblem]:
        """Return the problems of the chunks and of the sentences together, in the input's order."""
        of_chunks = [
            PlacedProblem(place, int(self.chunk_bounds[place]), chunk.problem)
            for place, chunk in enumerate(self.chunks)
            if chunk.problem
        ]
        of_sentences = [
            PlacedProblem(int(self.sentences.chunk[sentence]), sentence, problem)
            for sentence, problem in self.problems.items()
        ]
        return sorted(of_chunks + of_sentences)
