"""Sentences that came with no columns, and the lines of CoNLL-U that they are given."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import Self

import numpy as np
from jaxtyping import Int, UInt8

from swiftjax.corpus.block import LEMMA, MISC
from swiftjax.corpus.chunks import NOT_UTF8
from swiftjax.errors import InputError
from swiftjax.support.byte_runs import ByteStore, Runs
from swiftjax.support.spans import offsets, ranges
from swiftjax.trees.sentence import MAX_WORDS, too_long
from swiftjax.trees.word_batch import TextBatch

_SURROGATES = (0xD800, 0xDFFF)


@dataclass(frozen=True)
class TextBlock:
    """Plays the part of a CoNLL-U `Block`. A sentence with a problem is written unparsed."""

    text: TextBatch
    numbers: Int[np.ndarray, " sentences"]
    """The places of the sentences that have no problem."""
    problems: list[InputError]
    id_prefix: str = ""
    first_id: int = 1

    @classmethod
    def of(cls, text: TextBatch, source: str) -> Self:
        codes, lengths = text.words.forms.codes, text.words.lengths
        long = np.flatnonzero(lengths > MAX_WORDS).tolist()
        causes = {number: too_long(lengths[number], MAX_WORDS) for number in long}
        bad = np.flatnonzero((codes >= _SURROGATES[0]) & (codes <= _SURROGATES[1]))
        causes |= dict.fromkeys(np.searchsorted(text.texts.ends, bad, "right").tolist(), NOT_UTF8)
        problems = [InputError(source, int(text.lines[one]), causes[one]) for one in sorted(causes)]
        return cls(text, np.delete(np.arange(len(lengths)), list(causes)), problems)

    @cached_property
    def data(self) -> UInt8[np.ndarray, " bytes"]:
        text = self.text.words.forms.text()
        return np.frombuffer(text.encode(errors="surrogateescape"), np.uint8)

    def misc(self, store: ByteStore) -> Runs:
        """Return the MISC of each word that is parsed."""
        return self._every_misc(store).take(self.text.words.words_of(self.numbers))

    def rows(self, store: ByteStore, cells: Mapping[int, Sequence[Runs]]) -> Runs:
        """Return the runs of each word's line. Those of a sentence's first word hold its comments."""
        lengths, parsed = self.text.words.lengths, self.text.words.words_of(self.numbers)
        first_words, count = offsets(lengths), len(self.text.words.forms)
        nothing, blank, line_end, sentence_end = map(
            store.add(["", "\t_", "\n", "\n\n"]).take, range(4)
        )

        def spread(runs: Runs, words: np.ndarray, others: Runs) -> Runs:
            if len(words) == count:
                return runs
            starts, sizes = (np.full(count, part) for part in others)
            starts[words], sizes[words] = runs
            return Runs(starts, sizes)

        comments = [
            "# newpar\n" * opens + f"# sent_id = {self.id_prefix}{number}\n# text = "
            for number, opens in enumerate(self.text.opens_paragraph.tolist(), self.first_id)
        ]
        ids = store.add(["\n1\t", *(f"{word}\t" for word in range(2, lengths.max(initial=0) + 1))])
        texts, forms = (
            Runs.between(*(self._byte_places[side] for side in (spans.starts, spans.ends)))
            for spans in (self.text.texts, self.text.words.forms)
        )
        row = [spread(runs, first_words, nothing) for runs in (store.add(comments), texts)]
        row += [ids.take(ranges(0 * lengths, lengths)), forms]
        for is_new, group in groupby(range(LEMMA, MISC), cells.__contains__):
            if is_new:
                row += [spread(cells[column][0], parsed, blank) for column in group]
            else:
                row.append(store.add(["\t_" * len(list(group))]))
        misc = self._every_misc(store)
        old, *added = cells.get(MISC, [misc.take(parsed)])
        row += [spread(old, parsed, misc), *(spread(runs, parsed, nothing) for runs in added)]
        row.append(spread(sentence_end, first_words + lengths - 1, line_end))
        return Runs(
            *(np.stack(np.broadcast_arrays(*side), axis=1) for side in zip(*row, strict=True))
        )

    def _every_misc(self, store: ByteStore) -> Runs:
        return store.add(["\tSpaceAfter=No", "\t_"]).take(self.text.space_after.astype(np.intp))

    @cached_property
    def _byte_places(self) -> Int[np.ndarray, " characters"]:
        """A surrogate stands for one byte of the input."""
        codes = self.text.words.forms.codes
        sizes = 1 + (codes > 0x7F).view(np.uint8) + (codes > 0x7FF) + (codes > 0xFFFF)
        sizes[(codes >= _SURROGATES[0]) & (codes <= _SURROGATES[1])] = 1
        return offsets(sizes.astype(np.intp))
