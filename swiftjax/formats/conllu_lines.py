"""Classify the lines of CoNLL-U or CoNLL-X, and find the faults among them."""

import codecs
import re
from collections.abc import Iterator

import numpy as np
from jaxtyping import Bool, Int

from swiftjax.errors import InputError
from swiftjax.formats.lines import LONG_LINE, MAX_LINE_BYTES, NOT_UTF8
from swiftjax.trees.sentence import too_long

COLUMNS = ("id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc")
COLUMN_NAMES = re.compile(rb"(?m)^(?:\xef\xbb\xbf)?#\s*global\.columns\s*=(.*)")
"""Matches the comment in which CoNLL-U Plus declares its columns."""
_TAB, _NEWLINE, _SPACE = b"\t\n "
_MAX_ID_DIGITS = 7


def check_column_names(data: bytes, source: str, first_line: int) -> None:
    """Refuse CoNLL-U Plus that declares other columns than the usual ten."""
    if not _mentions_columns(data):
        return
    for found in COLUMN_NAMES.finditer(data):
        if found[1].decode(errors="replace").lower().split() != list(COLUMNS):
            cause = "its columns are not CoNLL-U's ten; save it with those alone, in their order"
            raise InputError(source, first_line + data.count(b"\n", 0, found.start()), cause)


def _mentions_columns(data: bytes) -> bool:
    """Tell whether `global.columns` is in the data, in a third of the time of a plain search.

    One thread reads for all the cores, so that counts. Wherever the name lies, one of four pieces of
    it starts at a multiple of four bytes, and can be looked for as a 32-bit number.
    """
    numbers = np.frombuffer(data, np.uint32, len(data) // 4)
    pieces = np.frombuffer(b".colcoluolumlumn", np.uint32)
    return any((numbers == piece).any() for piece in pieces) and b"global.columns" in data


class ConlluLines:
    """The lines of some CoNLL-U, which must end in a blank line, as arrays of their positions.

    Only unusual lines are looked at one by one. With an entry for each line:

        starts, ends      its first byte, and its newline
        first_mark        the index of its first tab or newline in `marks`, the positions of all those
        columns           how many cells it has
        sentence          the index of its sentence
        is_blank, is_token, ends_sentence    a token is any line but a blank one or a comment

    As indices of lines: `words`, with their `word_ids`; `other_tokens`, which are ranges and empty
    nodes, with the `signs` in their IDs; and `misshapen` tokens, which lack ten cells.
    """

    def __init__(self, data: bytes) -> None:
        self.data = data.replace(b"\r\n", b"\n") if b"\r" in data else data
        self.bytes = np.frombuffer(self.data, np.uint8)
        self.marks = np.flatnonzero(self.bytes <= _NEWLINE)  # Tabs and newlines.
        if self.bytes.min() < _TAB:
            self.marks = self.marks[self.bytes[self.marks] >= _TAB]
        last_mark = np.flatnonzero(self.bytes[self.marks] == _NEWLINE)
        self.first_mark = np.concatenate([[0], last_mark[:-1] + 1])
        self.columns = last_mark - self.first_mark + 1
        self.ends = self.marks[last_mark]
        self.starts = np.concatenate([[0], self.ends[:-1] + 1])
        # Joining files with `cat` leaves byte-order marks on later lines too.
        for line in np.flatnonzero(self.bytes[self.starts] == codecs.BOM_UTF8[0]).tolist():
            if self.text(line).startswith(codecs.BOM_UTF8):
                self.starts[line] += len(codecs.BOM_UTF8)

        first_byte = self.bytes[self.starts]
        self.is_blank = self.starts == self.ends
        for line in np.flatnonzero((first_byte <= _SPACE) & ~self.is_blank).tolist():
            self.is_blank[line] = self.text(line).isspace()
        self.is_token = is_token = ~self.is_blank & (first_byte != ord("#"))
        blanks = np.flatnonzero(self.is_blank)
        self.ends_sentence = np.zeros_like(self.is_blank)
        self.ends_sentence[blanks] = np.diff(np.cumsum(is_token)[blanks], prepend=0) > 0
        self.sentence = np.cumsum(self.ends_sentence) - self.ends_sentence

        self.misshapen = np.flatnonzero(is_token & (self.columns != len(COLUMNS)))
        tokens = np.flatnonzero(is_token & (self.columns == len(COLUMNS)))
        ids, is_word = self._numeric_ids(tokens)
        self.words, self.word_ids = tokens[is_word], ids[is_word]
        self.other_tokens = tokens[~is_word]
        self.signs = self._signs(self.other_tokens)

    def text(self, line: int) -> bytes:
        """Return a line's bytes, without its newline."""
        return self.data[self.starts[line] : self.ends[line]]

    def faults(self, max_words: int | None) -> Iterator[tuple[int, str]]:
        """Yield lines with their faults. Of two on one line, the more basic comes first."""
        for line in np.flatnonzero(self.ends - self.starts > MAX_LINE_BYTES).tolist():
            yield line, LONG_LINE
        # Decoding holds the interpreter's lock, so it sees only the runs that are not ASCII.
        high = np.flatnonzero(self.bytes > 127)
        runs = np.insert(self.bytes[high], np.flatnonzero(np.diff(high) > 1) + 1, _SPACE)
        if not _is_utf8(runs.tobytes()):
            for line in self._lines_at(high):
                if not _is_utf8(self.text(line)):
                    yield line, NOT_UTF8
        if b"\r" in self.data:
            for line in self._lines_at(np.flatnonzero(self.bytes == ord("\r"))):
                if not self.is_blank[line]:
                    yield line, "found a lone CR; save the file with LF or CRLF line ends"
        for line in self.misshapen.tolist():
            yield (
                line,
                f"found {self.columns[line]} of 10 columns; the columns need single tabs between them",
            )
        for line in self.other_tokens[self.signs == 0].tolist():
            token_id = self.text(line).partition(b"\t")[0][:20].decode(errors="replace")
            yield line, f"the ID {token_id!r} is not like 1, 1-2 or 1.1"

        id_tab = self.first_mark[self.words]
        for line in self.words[self.marks[id_tab + 1] == self.marks[id_tab] + 1]:
            yield line, "the FORM column is empty"
        sentence = self.sentence[self.words]
        lengths = np.bincount(sentence, minlength=self.sentence[-1] + 1)
        first_word = np.cumsum(lengths) - lengths
        expected = np.arange(len(sentence)) - first_word[sentence] + 1
        for word in np.flatnonzero(self.word_ids != expected):
            hint = "; a blank line must come between sentences" if self.word_ids[word] == 1 else ""
            yield (
                self.words[word],
                f"expected word {expected[word]}, found {self.word_ids[word]}{hint}",
            )
        for line in self.other_tokens[lengths[self.sentence[self.other_tokens]] == 0]:
            yield line, "the sentence has no words"
        if max_words is not None:
            for long in np.flatnonzero(lengths > max_words):
                yield self.words[first_word[long]], too_long(lengths[long], max_words)

    def _lines_at(self, places: Int[np.ndarray, " bytes"]) -> list[int]:
        """Return the lines that hold some of the bytes."""
        return np.unique(np.searchsorted(self.ends, places)).tolist()

    def _numeric_ids(
        self, lines: Int[np.ndarray, " tokens"]
    ) -> tuple[Int[np.ndarray, " tokens"], Bool[np.ndarray, " tokens"]]:
        """Read the first column as numbers, and tell which of them are numbers."""
        starts = self.starts[lines]
        widths = self.marks[self.first_mark[lines]] - starts
        values, is_number = np.zeros(len(lines), np.intp), (widths > 0) & (widths <= _MAX_ID_DIGITS)
        for place in range(min(widths.max(initial=0), _MAX_ID_DIGITS)):
            digits, in_use = self.bytes[starts + place] - ord("0"), place < widths
            values = np.where(in_use, values * 10 + digits, values)
            is_number &= ~in_use | (digits <= 9)
        return values, is_number

    def _signs(self, lines: Int[np.ndarray, " tokens"]) -> Int[np.ndarray, " tokens"]:
        """Return the `-` in a range's ID or the `.` in an empty node's, and 0 for any other ID."""
        starts, places = self.starts[lines, None], np.arange(2 * _MAX_ID_DIGITS + 1)
        widths = self.marks[self.first_mark[lines], None] - starts
        ids = self.bytes.take(starts + places, mode="clip")
        is_sign = (ids - ord("0") > 9) & (places < widths)
        signs = (ids * (is_sign & (places > 0) & (places < widths - 1))).sum(1)
        fits = (is_sign.sum(1) == 1) & (widths[:, 0] <= len(places))
        return np.where(fits & ((signs == ord("-")) | (signs == ord("."))), signs, 0)


def _is_utf8(data: bytes) -> bool:
    try:
        data.decode()
    except UnicodeDecodeError:
        return False
    return True
