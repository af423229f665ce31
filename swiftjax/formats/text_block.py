"""Sentences that came with no columns, and the lines of CoNLL-U that they are given."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Int

from swiftjax.errors import InputError
from swiftjax.formats.block import LEMMA, MISC
from swiftjax.formats.chunks import NOT_UTF8
from swiftjax.support.byte_runs import ByteStore, Runs, is_surrogate
from swiftjax.support.spans import Spans, offsets, ranges
from swiftjax.trees.sentence import MAX_WORDS, too_long
from swiftjax.trees.text_batch import Document, TextBatch
from swiftjax.trees.word_batch import WordBatch

_UNFIT_FOR_A_COMMENT = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")


class Extras(NamedTuple):
    """What is written only when it is asked for."""

    ranges: bool = False
    """Range lines even for tokens whose words add up to them."""
    offsets: bool = False
    newdoc: bool = False
    """A comment that opens each file. A record always has one."""


def newdoc_comment(document: Document) -> str:
    name = _UNFIT_FOR_A_COMMENT.sub(lambda odd: ascii(odd[0])[1:-1], str(document.id)).strip()
    return f"# newdoc id = {name}\n" if name else "# newdoc\n"


@dataclass(frozen=True)
class TextBlock:
    """Plays the part of a CoNLL-U `Block`. A sentence with a fault is written unparsed."""

    text: TextBatch
    faults: dict[int, str]
    """By the sentence's place in the text."""
    in_document: Int[np.ndarray, " sentences"]
    """Each sentence's number in its document."""
    id_prefix: str = ""
    first_id: int = 1
    extras: Extras = Extras()
    data = np.empty(0, np.uint8)
    """There are no old lines to copy from."""

    @classmethod
    def of(cls, text: TextBatch, id_prefix: str = "", first_id: int = 1) -> Self:
        """Blocks must be made in the order of their text, since this counts sentences."""
        lengths = text.words.lengths
        long = np.flatnonzero(lengths > MAX_WORDS).tolist()
        faults = {number: too_long(lengths[number], MAX_WORDS) for number in long}
        bad = np.flatnonzero(is_surrogate(text.written.codes))
        faults |= dict.fromkeys(np.searchsorted(text.texts.ends, bad, "right").tolist(), NOT_UTF8)
        return cls(text, dict(sorted(faults.items())), text.take_numbers(), id_prefix, first_id)

    @cached_property
    def numbers(self) -> Int[np.ndarray, " parsed"]:
        """The places of the sentences that have no fault."""
        return np.delete(np.arange(len(self.in_document)), list(self.faults))

    @property
    def words(self) -> WordBatch:
        return self.text.words.take(self.numbers) if self.faults else self.text.words

    @cached_property
    def problems(self) -> list[InputError]:
        found, firsts = [], offsets(self.text.words.lengths)
        for sentence, cause in self.faults.items():
            excerpt, first = self.text.excerpt_of(sentence), firsts[sentence]
            word = first + int(cause == NOT_UTF8) * self._words_before_bad_byte(sentence, first)
            line = excerpt.line_at(int(self.text.spans[word, 0]))
            found.append(InputError(excerpt.document.source, line, cause))
        return found

    def _words_before_bad_byte(self, sentence: int, first: int) -> int:
        ends = self.text.written.ends[first : first + self.text.words.lengths[sentence]]
        start = self.text.written.starts[first]
        bad = start + is_surrogate(self.text.written.codes[start : ends[-1]]).argmax()
        return int(np.searchsorted(ends, bad, "right"))

    def misc(self, store: ByteStore) -> Runs:
        """Return the MISC of each word that is parsed."""
        return self._word_misc(store).take(self.text.words.words_of(self.numbers))

    def rows(self, store: ByteStore, cells: Mapping[int, Sequence[Runs]]) -> Runs:
        """Return the runs of each word's line, after those of any comments and range before it."""
        text, lengths = self.text, self.text.words.lengths
        parsed, first_words = text.words.words_of(self.numbers), offsets(lengths)
        nothing, blank = map(store.add(["", "\t_"]).take, range(2))

        def spread(runs: Runs, words: np.ndarray, others: Runs) -> Runs:
            if len(words) == len(text.written):
                return runs
            starts, sizes = (np.full(len(text.written), part) for part in others)
            starts[words], sizes[words] = runs
            return Runs(starts, sizes)

        # Each line brings the end of the one before it.
        ids = store.add([f"\n{word}\t" for word in range(lengths.max(initial=0) + 1)])
        numbers = ranges(0 * lengths + 1, lengths)
        comments = store.add(self._comments()), store.add_spans(text.texts)
        row = [spread(runs, first_words, nothing) for runs in comments]
        if len(self._ranges[0]):
            row.append(spread(self._range_lines(store, numbers), self._ranges[0], nothing))
        row += [ids.take(numbers), store.add_spans(text.words.forms)]
        for is_new, group in groupby(range(LEMMA, MISC), cells.__contains__):
            if is_new:
                row += [spread(cells[column][0], parsed, blank) for column in group]
            else:
                row.append(store.add(["\t_" * len(list(group))]))
        misc = self._word_misc(store)
        old, *added = cells.get(MISC, [misc.take(parsed)])
        row += [spread(old, parsed, misc), *(spread(runs, parsed, nothing) for runs in added)]
        sentence_end = store.add(["\n\n"]).take(0)
        return Runs.side_by_side(*row, spread(sentence_end, first_words + lengths - 1, nothing))

    def _comments(self) -> list[str]:
        comments = [
            "# newpar\n" * opens + f"# sent_id = {self.id_prefix}{number}\n# text = "
            for number, opens in enumerate(self.text.opens_paragraph.tolist(), self.first_id)
        ]
        firsts = np.flatnonzero(self.in_document == 1)
        excerpts = np.searchsorted(self.text.counts.cumsum(), firsts, "right")
        for sentence, excerpt in zip(firsts.tolist(), excerpts.tolist(), strict=True):
            document = self.text.excerpts[excerpt].document
            if document.record_line or (self.extras.newdoc and not document.is_continued):
                comments[sentence] = newdoc_comment(document) + comments[sentence]
        return comments

    @cached_property
    def _ranges(self) -> tuple[Int[np.ndarray, " ranges"], Int[np.ndarray, " ranges"]]:
        """The first and the last word of each token that gets a line of its own."""
        starts = self.text.written.starts
        is_later = (
            ~self.text.opens_token if self.extras.ranges else np.diff(starts, prepend=-1) == 0
        )
        has_later = np.roll(is_later, -1)
        return np.flatnonzero(has_later & ~is_later), np.flatnonzero(is_later & ~has_later)

    def _range_lines(self, store: ByteStore, numbers: Int[np.ndarray, " words"]) -> Runs:
        (first, last), text = self._ranges, self.text
        tokens = Spans(text.written.codes, text.written.starts[first], text.written.ends[last])
        start, dash, tab, blanks = map(store.add(["\n", "-", "\t", "\t_" * 7]).take, range(4))
        misc = self._misc(store, text.space_after[last], text.spans[first, 0], text.spans[last, 1])
        from_id, to_id = (store.add_numbers(numbers[words]) for words in (first, last))
        form = store.add_spans(tokens.packed())
        return store.merged(start, from_id, dash, to_id, tab, form, blanks, misc)

    def _word_misc(self, store: ByteStore) -> Runs:
        (first, last), is_plain = self._ranges, self.text.space_after
        is_plain[ranges(first, last - first + 1)] = True  # The range's line speaks for them.
        return self._misc(store, is_plain, *self.text.spans.T)

    def _misc(
        self,
        store: ByteStore,
        space_after: Bool[np.ndarray, " n"],
        starts: Int[np.ndarray, " n"],
        ends: Int[np.ndarray, " n"],
    ) -> Runs:
        if not self.extras.offsets:
            return store.add(["\tSpaceAfter=No", "\t_"]).take(space_after.astype(np.intp))
        openings = store.add(["\tSpaceAfter=No|TokenRange=", "\tTokenRange="])
        opening, colon = openings.take(space_after.astype(np.intp)), store.add([":"])
        return store.merged(opening, store.add_numbers(starts), colon, store.add_numbers(ends))
