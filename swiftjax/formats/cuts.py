"""Where a splitter cut a text, and the words and sentences that this gives a batch."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Int

from swiftjax.batch import Batch, Problem
from swiftjax.formats.cleaning import NO_BREAK_SPACES, CleanText, Gap, clean
from swiftjax.formats.conllu_reader import MAY_SKIP
from swiftjax.formats.lines import NOT_UTF8
from swiftjax.formats.text import line_ends_in
from swiftjax.support.spans import Spans, code_points, gaps_to, offsets, ranges
from swiftjax.support.utf8 import Utf8, is_surrogate
from swiftjax.trees.sentence import MAX_WORDS, too_long

_BLANKS = "\t_" * 8 + "\n"


class Expansions(NamedTuple):
    """The tokens that are several words."""

    tokens: Int[np.ndarray, " expanded"]
    readings: Int[np.ndarray, " expanded"]
    """Each one's place in the lists below, which have an entry for each distinct token."""
    words: Sequence[Sequence[str]]
    adds_up: Sequence[bool]

    def sizes(self, token_count: int) -> Int[np.ndarray, " tokens"]:
        """Count the words of every token."""
        counts = np.ones(token_count, np.intp)
        counts[self.tokens] = np.array([*map(len, self.words)])[self.readings]
        return counts


class Cuts(NamedTuple):
    starts: Int[np.ndarray, " tokens"]
    ends: Int[np.ndarray, " tokens"]
    opens_sentence: Bool[np.ndarray, " tokens"]
    expansions: Expansions | None = None


def with_words(batch: Batch, text: CleanText, cuts: Cuts) -> Batch:
    forms = written = tokens = Spans(text.pieces.codes, cuts.starts, cuts.ends)
    first_words, token_sizes = np.flatnonzero(cuts.opens_sentence), np.zeros(len(forms), np.int32)
    if cuts.expansions:
        sizes = cuts.expansions.sizes(len(tokens))
        forms, written, tokens = _expanded(tokens, sizes, cuts.expansions)
        first_words, token_sizes = offsets(sizes)[first_words], np.zeros(len(forms), np.int32)
        token_sizes[offsets(sizes)[sizes > 1]] = sizes[sizes > 1]
    lengths, places = gaps_to(first_words, len(forms)), written.starts[first_words]
    pieces = text.piece_at(places)
    chunks = text.chunk[pieces]
    shifts = text.chunk_starts[chunks].repeat(lengths)
    words = {
        "form": forms,
        "start": text.firsts[written.starts] - shifts,
        "end": text.lasts[written.ends - 1] + 1 - shifts,
        "space_after": written.codes[written.ends] == ord(" "),
        "token": replace(tokens, ends=np.where(token_sizes, tokens.ends, tokens.starts)),
        "token_size": token_sizes,
    }
    if text.code:
        words["is_code"] = np.isin(written.starts, text.code.starts)
    opens_paragraph = (text.gaps[pieces] == Gap.PARAGRAPH) & (text.pieces.starts[pieces] == places)
    has_paragraphs = batch.format in ("text", "markdown")
    sentences = {
        "chunk": chunks,
        "text": Spans(written.codes, places, written.ends[first_words + lengths - 1]),
        "opens_paragraph": opens_paragraph & has_paragraphs,
    }
    if not has_paragraphs:
        sentences["line_number"] = _line_numbers(
            batch, text.firsts[places], text.chunk_starts, chunks
        )
    return _without_bad_sentences(Batch(batch.chunks, lengths, words, sentences))


def _expanded(
    tokens: Spans, sizes: Int[np.ndarray, " tokens"], expansions: Expansions
) -> tuple[Spans, Spans, Spans]:
    """Return each word's form, its place and its token's.

    Words that do not add up to their token, as `de le` does not to `du`, share its place.
    """
    tokens = tokens.take(np.arange(len(tokens)).repeat(sizes))
    new = Spans.of([word for words in expansions.words for word in words])
    taken = sizes[expansions.tokens]
    first_new = offsets(np.array([*map(len, expansions.words)]))[expansions.readings]
    words, theirs = ranges(offsets(sizes)[expansions.tokens], taken), ranges(first_new, taken)
    starts, ends = tokens.starts.copy(), tokens.ends.copy()
    adds_up = np.array(expansions.adds_up)[expansions.readings].repeat(taken)
    shift = starts[words] - new.starts[first_new].repeat(taken)
    starts[words[adds_up]], ends[words[adds_up]] = (
        (side[theirs] + shift)[adds_up] for side in (new.starts, new.ends)
    )
    return tokens.replaced(words, new.take(theirs)), Spans(tokens.codes, starts, ends), tokens


def _line_numbers(
    batch: Batch,
    places: Int[np.ndarray, " sentences"],
    chunk_starts: Int[np.ndarray, " chunks"],
    chunks: Int[np.ndarray, " sentences"],
) -> Int[np.ndarray, " sentences"]:
    text = " ".join(chunk.content for chunk in batch.chunks).replace("\r\n", " \n")
    ends = np.flatnonzero(code_points(text.replace("\r", "\n")) == ord("\n"))
    return ends.searchsorted(places) - ends.searchsorted(chunk_starts)[chunks] + 1


def _without_bad_sentences(batch: Batch) -> Batch:
    """Take the words of a sentence that is too long, or not UTF-8, and keep them as lines."""
    forms, texts, lengths = batch.words["form"], batch.sentences["text"], batch.lengths
    long = np.flatnonzero(lengths > MAX_WORDS).tolist()
    stray = np.flatnonzero(is_surrogate(texts.codes))
    bad = sorted({*long, *texts.ends.searchsorted(stray, "right").tolist()})
    if not bad:
        return batch
    problems, lines = {}, []
    for sentence in bad:
        words = batch.words_of(np.array([sentence]))
        own = forms.take(words).packed()
        lines.append(
            "".join(f"{n}\t{form}{_BLANKS}" for n, form in enumerate(own.strings(), 1)) + "\n"
        )
        stray = np.flatnonzero(is_surrogate(own.codes))
        word = words[own.ends.searchsorted(stray[0], "right") if len(stray) else 0]
        before = batch.chunks[batch.sentences["chunk"][sentence]].content[
            : batch.words["start"][word]
        ]
        cause = NOT_UTF8 if len(stray) else too_long(len(words), MAX_WORDS)
        problems[sentence] = Problem(cause, line_ends_in(before), MAY_SKIP)
    is_good = ~np.isin(np.arange(len(lengths)), bad)
    below = Utf8.of(["\n"]).take(0 * lengths).replaced(np.array(bad), Utf8.of(lines))
    good, sentences = batch.take(np.flatnonzero(is_good)), {**batch.sentences, "below": below}
    return Batch(batch.chunks, lengths * is_good, good.words, sentences, problems)


def read_tokens(batch: Batch) -> Batch:
    """Read tokenised lines. One that has tabs is cut at those alone, so its words may hold spaces."""
    text = clean(batch.chunks, keeps_words=True)
    pieces, gaps = text.pieces, text.gaps
    opens_line = gaps >= Gap.LINE
    line = opens_line.cumsum()
    opens_word = (gaps >= Gap.TAB) | ~np.isin(line, line[gaps == Gap.TAB])
    for piece in np.flatnonzero(gaps == Gap.NO_BREAK).tolist():  # As between thousands.
        start = pieces.starts[piece]
        around = "".join(map(chr, pieces.codes[start - 2 : start + 4]))
        if (around[0] + around[2:5]).isdecimal() and not around[5:].isdecimal():
            opens_word[piece] = False
    ends_word = np.roll(opens_word, -1)
    if len(inner := pieces.starts[~opens_word] - 1):  # A word keeps its own kind of space.
        given = code_points(" ".join(chunk.content for chunk in batch.chunks))[text.firsts[inner]]
        pieces.codes[inner] = np.where(
            np.isin(given, [*map(ord, NO_BREAK_SPACES)]), given, ord(" ")
        )
    cuts = Cuts(pieces.starts[opens_word], pieces.ends[ends_word], opens_line[opens_word])
    return with_words(batch, text, cuts)
