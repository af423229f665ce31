"""Lines of text with no annotation, and the format that has a tokenised sentence on each."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from swiftjax.corpus.chunks import Chunk
from swiftjax.support.spans import Spans
from swiftjax.trees.word_batch import TextBatch

# Byte-order marks, and the control characters that `split` does not take for spaces.
_INVISIBLE = re.compile("[\x00-\x08\x0e-\x1b\x7f\ufeff]")
_BETWEEN_THOUSANDS = re.compile(r"(?<=\d)[\xa0\u2009\u202f](?=\d{3}(?!\d))")

Line = tuple[int, str]
"""A line's number and its text."""


def lines_of(data: bytes, first_line: int = 1) -> Iterator[Line]:
    """Decode lines in the composed form that CoNLL-U requires, without invisible characters.

    Bytes that are not UTF-8 stay, as surrogates, to be reported with their sentence.
    """
    for number, line in enumerate(data.splitlines(), first_line):
        text = _INVISIBLE.sub(" ", line.decode(errors="surrogateescape"))
        yield number, unicodedata.normalize("NFC", text).strip()


def read_tokens(chunk: Chunk) -> TextBatch:
    lines = lines_of(chunk.data, chunk.first_line)
    found = [(number, words) for number, text in lines if (words := _tokens(text))]
    forms = Spans.ended_by_tabs("".join(["\t".join(words) + "\t" for _, words in found]))
    forms = replace(forms, codes=np.where(forms.codes == ord("\t"), ord(" "), forms.codes))
    return TextBatch.of(forms, [(len(words), False, number) for number, words in found])


def _tokens(line: str) -> list[str]:
    """A line that has tabs is split at those alone, so that its words may hold spaces."""
    if "\t" in line:
        return [word for cell in line.split("\t") if (word := " ".join(cell.split()))]
    if line.isascii():
        return line.split()
    return [word.replace("\0", " ") for word in _BETWEEN_THOUSANDS.sub("\0", line).split()]
