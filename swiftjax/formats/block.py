"""A chunk of CoNLL-U with its layout: where its words and their columns lie."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from jaxtyping import Bool, Int, UInt8

from swiftjax.errors import InputError
from swiftjax.support.byte_runs import ByteStore, Runs
from swiftjax.support.spans import Spans

ID, FORM, LEMMA, UPOS, XPOS, FEATS, HEAD, DEPREL, DEPS, MISC = range(10)


@dataclass(frozen=True)
class Block:
    """A chunk with its layout. The words of sentences that have a problem are left out."""

    data: UInt8[np.ndarray, " bytes"]
    line_starts: Int[np.ndarray, " lines"]
    """Where each line to write back starts. A stray blank line starts at its own end."""
    line_ends: Int[np.ndarray, " lines"]
    word_lines: Int[np.ndarray, " words"]
    """Each word's line, counted from 0 in this block."""
    tabs: Int[np.ndarray, "words 9"]
    lengths: Int[np.ndarray, " sentences"]
    numbers: Int[np.ndarray, " sentences"]
    """Each sentence's place in the block, where those that were left out count too."""
    problems: list[InputError]
    """The first fault of each sentence that was left out."""

    def without(self, faults: Mapping[int, InputError]) -> "Block":
        """Leave out more sentences, given by their places in `lengths`."""
        stays = ~np.isin(np.arange(len(self.lengths)), list(faults))
        words = np.repeat(stays, self.lengths)
        return replace(
            self,
            word_lines=self.word_lines[words],
            tabs=self.tabs[words],
            lengths=self.lengths[stays],
            numbers=self.numbers[stays],
            problems=sorted([*self.problems, *faults.values()], key=lambda fault: fault.line),
        )

    def cell(self, column: int) -> Runs:
        """Return where a column, from FORM on, lies in each word's line, with the tab before it."""
        ends = self.tabs[:, column] if column < MISC else self.line_ends[self.word_lines] - 1
        return Runs.between(self.tabs[:, column - 1], ends)

    def misc(self, store: ByteStore) -> Runs:
        return self.cell(MISC)

    def has_values(self, column: int) -> bool:
        """Tell whether some word has a value in a column, other than one that the writer clears."""
        starts, sizes = self.cell(column)
        is_filled = sizes != 1 + (self.data[starts + 1] == ord("_"))
        return bool((is_filled & ~self.is_conllx if column == DEPS else is_filled).any())

    @cached_property
    def is_conllx(self) -> Bool[np.ndarray, " words"]:
        """Mark the words whose ninth column is a bare number: CoNLL-X's PHEAD, and not DEPS."""
        starts, sizes = self.cell(DEPS)
        is_number = (sizes > 1) & (sizes <= 5)
        for place in range(1, 5):
            is_number &= (place >= sizes) | (
                self.data.take(starts + place, mode="clip") - ord("0") <= 9
            )
        return is_number

    def rows(self, store: ByteStore, cells: Mapping[int, Sequence[Runs]]) -> Runs:
        """Return the runs of the output: the new cells, and the old bytes between them."""
        at, row = self.line_starts[self.word_lines], []
        for column in sorted(cells):
            starts, sizes = self.cell(column)
            row += [Runs.between(at, starts)] * (column - 1 not in cells) + [*cells[column]]
            at = starts + sizes
        row.append(Runs.between(at, self.line_ends[self.word_lines]))
        # Lines that are not words use only their first run.
        starts, sizes = np.zeros((2, len(self.line_starts), len(row)), np.intp)
        starts[:, 0], sizes[:, 0] = Runs.between(self.line_starts, self.line_ends)
        for place, runs in enumerate(row):
            starts[self.word_lines, place], sizes[self.word_lines, place] = runs
        return Runs(starts, sizes)

    def column(self, column: int) -> Spans:
        """Return a column, from FORM to DEPS, of every word."""
        starts, sizes = self.cell(column)
        with_tabs = ByteStore(self.data).join(Runs(starts + 1, sizes))
        return Spans.ended_by_tabs(str(with_tabs.data, "utf-8"))
