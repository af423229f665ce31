"""Make a batch from text and the boundaries of its tokens and sentences.

For raw text the splitter finds the boundaries. In tokenised lines they are the spaces and line ends.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Int

from swiftjax.batch import Batch, Chunk, Offsets, Problem, Sentences, SentenceText, Tokens, Words
from swiftjax.formats.cleaning import NO_BREAK_SPACES, CleanText, Gap, clean
from swiftjax.formats.conllu_reader import MAY_SKIP
from swiftjax.formats.lines import NOT_UTF8
from swiftjax.formats.text import line_ends_in
from swiftjax.support.spans import Spans, code_points, gaps_to, offsets, ranges
from swiftjax.support.utf8 import Utf8, is_surrogate
from swiftjax.trees.sentence import MAX_WORDS, too_long

_BLANK_CELLS = "\t_" * 8 + "\n"


class RawText(NamedTuple):
    """The text of some chunks, yet to be split into sentences and words."""

    chunks: Sequence[Chunk]
    has_sentence_per_line: bool = False
    is_masked: bool = False
    """Whether it is Markdown or HTML, whose markup has been masked."""


class Expansions(NamedTuple):
    """The multiword tokens of a text, such as `du`, and the words that they stand for."""

    tokens: Int[np.ndarray, " multiword"]
    """Their indices among all the tokens."""
    readings: Int[np.ndarray, " multiword"]
    """Each one's index in the two lists below, which have an entry for each distinct token."""
    words: Sequence[Sequence[str]]
    is_concatenation: Sequence[bool]
    """Whether the token is just its words joined, as `didn't` is and `du` is not."""

    def sizes(self, token_count: int) -> Int[np.ndarray, " tokens"]:
        """Count the words of every token, multiword or not."""
        counts = np.ones(token_count, np.intp)
        counts[self.tokens] = np.array([*map(len, self.words)])[self.readings]
        return counts


class Segmentation(NamedTuple):
    """The tokens of a clean text, as ranges of its characters, and where its sentences begin."""

    starts: Int[np.ndarray, " tokens"]
    ends: Int[np.ndarray, " tokens"]
    opens_sentence: Bool[np.ndarray, " tokens"]
    expansions: Expansions | None = None
    is_markup: Bool[np.ndarray, " tokens"] | None = None

    def word_counts(self) -> Int[np.ndarray, " tokens"]:
        """Count the words of each token."""
        count = len(self.starts)
        return self.expansions.sizes(count) if self.expansions else np.ones(count, np.intp)


def segmented(raw: RawText, text: CleanText, segmentation: Segmentation) -> Batch:
    """Return the batch of sentences and words that a segmentation makes of a text."""
    is_markup = segmentation.is_markup
    # `written` has each word's own characters, and `tokens` has those of its whole token.
    forms = written = tokens = Spans(text.pieces.codes, segmentation.starts, segmentation.ends)
    first_words = segmentation.opens_sentence.nonzero()[0]
    multiword_sizes = np.zeros(len(forms), np.int32)
    if segmentation.expansions:
        sizes = segmentation.word_counts()
        forms, written, tokens = _expanded(tokens, sizes, segmentation.expansions)
        token_starts = offsets(sizes)
        is_markup = None if is_markup is None else is_markup.repeat(sizes)
        first_words = token_starts[first_words]
        multiword_sizes = np.zeros(len(forms), np.int32)
        multiword_sizes[token_starts[sizes > 1]] = sizes[sizes > 1]

    lengths = gaps_to(first_words, len(forms))
    sentence_starts = written.starts[first_words]
    first_pieces = text.piece_at(sentence_starts)
    chunks = text.chunk[first_pieces]
    chunk_starts = text.chunk_starts[chunks].repeat(lengths)
    multiword_ends = np.where(multiword_sizes, tokens.ends, tokens.starts)
    words = Words(
        form=forms,
        offsets=Offsets(
            start=text.firsts[written.starts] - chunk_starts,
            end=text.lasts[written.ends - 1] + 1 - chunk_starts,
        ),
        tokens=Tokens(
            space_after=written.codes[written.ends] == ord(" "),
            multiword_form=Spans(tokens.codes, tokens.starts, multiword_ends),
            multiword_size=multiword_sizes,
        ),
        is_code=np.isin(written.starts, text.code.starts) if text.code else None,
        is_markup=is_markup,
    )

    line_numbers = None
    if raw.has_sentence_per_line:
        opens_paragraph = np.zeros(len(lengths), bool)
        line_numbers = _line_numbers(raw, text, text.firsts[sentence_starts], chunks)
    else:
        opens_piece = text.pieces.starts[first_pieces] == sentence_starts
        opens_paragraph = opens_piece & (text.gaps[first_pieces] == Gap.PARAGRAPH)
    texts = Spans(written.codes, sentence_starts, written.ends[first_words + lengths - 1])
    sentences = Sentences(
        chunks, written=SentenceText(texts, opens_paragraph), line_number=line_numbers
    )
    return _without_bad_sentences(Batch(raw.chunks, lengths, words, sentences), forms, texts)


def _expanded(
    tokens: Spans, sizes: Int[np.ndarray, " tokens"], expansions: Expansions
) -> tuple[Spans, Spans, Spans]:
    """Return, for each word, its form, its own characters in the text, and those of its token.

    A word such as `de` in `du` has no characters of its own, so it takes those of its token.
    """
    tokens = tokens.take(np.arange(len(tokens)).repeat(sizes))
    new_forms = Spans.of([word for words in expansions.words for word in words])
    counts = sizes[expansions.tokens]
    first_forms = offsets(np.array([*map(len, expansions.words)]))[expansions.readings]
    words = ranges(offsets(sizes)[expansions.tokens], counts)
    forms = ranges(first_forms, counts)

    has_own_characters = np.array(expansions.is_concatenation)[expansions.readings].repeat(counts)
    shifts = tokens.starts[words] - new_forms.starts[first_forms].repeat(counts)
    starts, ends = tokens.starts.copy(), tokens.ends.copy()
    starts[words[has_own_characters]] = (new_forms.starts[forms] + shifts)[has_own_characters]
    ends[words[has_own_characters]] = (new_forms.ends[forms] + shifts)[has_own_characters]
    return tokens.replaced(words, new_forms.take(forms)), Spans(tokens.codes, starts, ends), tokens


def _line_numbers(
    raw: RawText,
    cleaned: CleanText,
    starts: Int[np.ndarray, " sentences"],
    chunks: Int[np.ndarray, " sentences"],
) -> Int[np.ndarray, " sentences"]:
    """Return the line at which each sentence starts, counted from 1 in its chunk."""
    text = " ".join(chunk.content for chunk in raw.chunks)
    line_ends = np.flatnonzero(code_points(text) == ord("\n"))
    lines_before_chunks = line_ends.searchsorted(cleaned.chunk_starts)
    return line_ends.searchsorted(starts) - lines_before_chunks[chunks] + 1


def _without_bad_sentences(batch: Batch, forms: Spans, texts: Spans) -> Batch:
    """Turn each sentence that is too long, or not UTF-8, into a problem and unparsed CoNLL-U lines."""
    lengths = batch.lengths
    long = (lengths > MAX_WORDS).nonzero()[0]
    stray_bytes = is_surrogate(texts.codes).nonzero()[0]
    if not (len(long) or len(stray_bytes)):
        return batch
    assert batch.words.offsets
    bad = np.union1d(long, texts.ends.searchsorted(stray_bytes, "right"))
    problems, lines = {}, []
    for sentence in bad.tolist():
        words = batch.words_of(np.array([sentence]))
        own = forms.take(words).packed()
        numbered = enumerate(own.strings(), 1)
        lines.append("".join(f"{n}\t{form}{_BLANK_CELLS}" for n, form in numbered) + "\n")
        if len(stray_bytes := np.flatnonzero(is_surrogate(own.codes))):
            cause, word = NOT_UTF8, words[own.ends.searchsorted(stray_bytes[0], "right")]
        else:
            cause, word = too_long(len(words), MAX_WORDS), words[0]
        content = batch.chunks[batch.sentences.chunk[sentence]].content
        line = line_ends_in(content[: batch.words.offsets.start[word]])
        problems[sentence] = Problem(cause, line, MAY_SKIP)

    is_good = ~np.isin(np.arange(len(lengths)), bad)
    blank_lines = Utf8.of(["\n"]).take(np.zeros_like(lengths))
    return replace(
        batch,
        lengths=np.where(is_good, lengths, 0),
        words=batch.take(np.flatnonzero(is_good)).words,
        sentences=batch.sentences._replace(
            trailing_lines=blank_lines.replaced(bad, Utf8.of(lines))
        ),
        problems=problems,
    )


def read_tokens(chunks: Sequence[Chunk]) -> Batch:
    """Read tokenised lines. One that has tabs is cut at those alone, so its words may hold spaces."""
    text = clean(chunks, keeps_words=True)
    pieces, gaps = text.pieces, text.gaps
    opens_line = gaps >= Gap.LINE
    line = opens_line.cumsum()
    opens_word = (gaps >= Gap.TAB) | ~np.isin(line, line[gaps == Gap.TAB])
    for piece in np.flatnonzero(gaps == Gap.NO_BREAK).tolist():
        if _is_after_thousands_separator(pieces, piece):
            opens_word[piece] = False
    ends_word = np.roll(opens_word, -1)

    # Cleaning made every space a plain one, but a word keeps a no-break space that it was given with.
    if len(inner_spaces := pieces.starts[~opens_word] - 1):
        given = code_points(" ".join(chunk.content for chunk in chunks))[text.firsts[inner_spaces]]
        is_no_break = np.isin(given, [*map(ord, NO_BREAK_SPACES)])
        pieces.codes[inner_spaces] = np.where(is_no_break, given, ord(" "))
    return segmented(
        RawText(chunks, has_sentence_per_line=True),
        text,
        Segmentation(pieces.starts[opens_word], pieces.ends[ends_word], opens_line[opens_word]),
    )


def _is_after_thousands_separator(pieces: Spans, piece: int) -> bool:
    """Tell whether the space before a piece has a digit before it, and exactly three after it."""
    start = pieces.starts[piece]
    around = "".join(map(chr, pieces.codes[start - 2 : start + 4]))
    return (around[0] + around[2:5]).isdecimal() and not around[5:].isdecimal()
