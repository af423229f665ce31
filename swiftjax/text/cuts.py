"""Where a splitter cut a text, and the batch of words that this makes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Int

from swiftjax.formats.cleaning import CleanText, Gap
from swiftjax.support.spans import Spans, offsets, ranges
from swiftjax.trees.text_batch import TextBatch
from swiftjax.trees.word_batch import WordBatch


class Expansions(NamedTuple):
    """The tokens that are several words."""

    tokens: Int[np.ndarray, " expanded"]
    readings: Int[np.ndarray, " expanded"]
    """Each one's place in the lists below, which have an entry for each distinct token."""
    words: Sequence[Sequence[str]]
    adds_up: Sequence[bool]


class Cuts(NamedTuple):
    starts: Int[np.ndarray, " tokens"]
    ends: Int[np.ndarray, " tokens"]
    opens_sentence: Bool[np.ndarray, " tokens"]
    expansions: Expansions | None = None


def text_batch(text: CleanText, cuts: Cuts, has_paragraphs: bool = True) -> TextBatch:
    forms = written = Spans(text.pieces.codes, cuts.starts, cuts.ends)
    first_words, opens_token = np.flatnonzero(cuts.opens_sentence), np.ones(len(forms), bool)
    if cuts.expansions:
        forms, written, opens_token = _expanded(written, cuts.expansions)
        first_words = np.flatnonzero(opens_token)[first_words]
    lengths, places = np.diff(first_words, append=len(forms)), written.starts[first_words]
    pieces = text.piece_at(places)
    excerpt = text.excerpt[pieces]
    spans = np.stack([text.firsts[written.starts], text.lasts[written.ends - 1] + 1], axis=1)
    spans += np.repeat(text.shifts[excerpt], lengths)[:, None]
    opens_paragraph = (text.gaps[pieces] == Gap.PARAGRAPH) & (text.pieces.starts[pieces] == places)
    counts = np.bincount(excerpt, minlength=len(text.excerpts))
    return TextBatch(
        WordBatch(forms, lengths),
        written,
        spans,
        opens_token,
        opens_paragraph & has_paragraphs,
        text.excerpts,
        counts,
    )


def _expanded(
    tokens: Spans, expansions: Expansions
) -> tuple[Spans, Spans, Bool[np.ndarray, " words"]]:
    """Return the forms of all the words, their places, and which of them begin a token."""
    new = Spans.of([word for words in expansions.words for word in words])
    sizes = np.array([*map(len, expansions.words)])
    counts = np.ones(len(tokens), np.intp)
    counts[expansions.tokens] = taken = sizes[expansions.readings]
    first_words = offsets(counts)
    opens_token = np.zeros(counts.sum(), bool)
    opens_token[first_words] = True
    starts, ends = np.repeat(tokens.starts, counts), np.repeat(tokens.ends, counts)

    first_new = offsets(sizes)[expansions.readings]
    words, which = ranges(first_words[expansions.tokens], taken), ranges(first_new, taken)
    forms = Spans(np.concatenate([tokens.codes, new.codes]), starts.copy(), ends.copy())
    forms.starts[words], forms.ends[words] = (
        side[which] + len(tokens.codes) for side in (new.starts, new.ends)
    )
    own = np.repeat(np.array(expansions.adds_up)[expansions.readings], taken)
    shift = starts[words] - np.repeat(new.starts[first_new], taken)
    starts[words[own]], ends[words[own]] = (
        (side[which] + shift)[own] for side in (new.starts, new.ends)
    )
    return forms, Spans(tokens.codes, starts, ends), opens_token


def cut_at_gaps(text: CleanText) -> Cuts:
    """Read tokenised lines. One that has tabs is cut at those alone, so its words may hold spaces."""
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
    return Cuts(pieces.starts[opens_word], pieces.ends[ends_word], opens_line[opens_word])
