"""Turn raw text, or one tokenised sentence a line, into CoNLL-U that has only its words."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from swiftjax.corpus.chunks import Chunk

_SOFT_PARAGRAPH, _HARD_PARAGRAPH = 2**15, 2**18
"""Text with no blank lines is cut after so many characters: at a line that ends a sentence, or any."""
_ENDS_SENTENCE = re.compile(r"[.!?…。][\"'”’)\]]*$")
# Byte-order marks, and the control characters that `split` does not take for spaces.
_INVISIBLE = re.compile("[\x00-\x08\x0e-\x1b\x7f\ufeff]")
_NOT_UTF8 = re.compile("[\ud800-\udfff]")

Line = tuple[int, str]
"""A line's number and its text."""


class PlainSentence(NamedTuple):
    line: int
    words: list[str]
    spaces: list[bool]
    """Whether a space follows each word."""
    opens_paragraph: bool = False

    @property
    def text(self) -> str:
        pairs = zip(self.words, self.spaces, strict=True)
        return "".join([word + " " if space else word for word, space in pairs]).rstrip(" ")

    def as_conllu(self, sent_id: object) -> str:
        rows = [
            f"{number}\t{word}\t_\t_\t_\t_\t_\t_\t_\t{'_' if space else 'SpaceAfter=No'}\n"
            for number, (word, space) in enumerate(zip(self.words, self.spaces, strict=True), 1)
        ]
        comments = "# newpar\n" * self.opens_paragraph + f"# sent_id = {sent_id}\n"
        return f"{comments}# text = {self.text}\n{''.join(rows)}\n"


def as_chunks(
    chunks: Iterable[Chunk], format: str, source: str, size: int, ids: Iterator[object]
) -> Iterator[Chunk]:
    """Convert chunks of whole lines. Bytes that are not UTF-8 stay, for the reader to report."""
    lines = (line for chunk in chunks for line in lines_of(chunk.data, chunk.first_line))
    blocks, origins, used = [], [], 0
    for sentence in read_text(lines) if format == "text" else _read_tokens(lines):
        blocks.append(sentence.as_conllu(next(ids)).encode(errors="surrogateescape"))
        origins.append(sentence.line)
        if (used := used + len(blocks[-1])) >= size:
            yield Chunk(b"".join(blocks), source, origins=origins)
            blocks, origins, used = [], [], 0
    if blocks:
        yield Chunk(b"".join(blocks), source, origins=origins)


def lines_of(data: bytes, first_line: int = 1) -> Iterator[Line]:
    """Decode lines in the composed form that CoNLL-U requires, without invisible characters."""
    for number, line in enumerate(data.splitlines(), first_line):
        text = _INVISIBLE.sub(" ", line.decode(errors="surrogateescape"))
        yield number, unicodedata.normalize("NFC", text).strip()


def read_text(lines: Iterable[Line]) -> Iterator[PlainSentence]:
    """A blank line ends a paragraph, and any other line end is a space."""
    run: list[Line] = []
    size, opens_paragraph = 0, True
    for number, text in lines:
        if text:
            run.append((number, text))
            size += len(text)
        is_long = size > _SOFT_PARAGRAPH and _ENDS_SENTENCE.search(text[-8:])
        if not text or is_long or size > _HARD_PARAGRAPH:
            yield from _split(run, opens_paragraph)
            run, size, opens_paragraph = [], 0, not text
    yield from _split(run, opens_paragraph)


def _split(run: list[Line], opens_paragraph: bool) -> Iterator[PlainSentence]:
    if not run:
        return
    from swiftjax.text.tokenizer import split_sentences

    # One character stands for each gap, so the two texts have the same places.
    lines = "\n".join(" ".join(text.split()) for _, text in run) + " "
    text, line, counted = lines.replace("\n", " "), run[0][0], 0
    for spans in split_sentences(_NOT_UTF8.sub("?", text)):
        fault = _NOT_UTF8.search(text, spans[0][0], spans[-1][1])
        place = fault.start() if fault else spans[0][0]
        line, counted = line + lines.count("\n", counted, place), place
        words, spaces = [text[a:b] for a, b in spans], [text[b] == " " for _, b in spans]
        yield PlainSentence(line, words, spaces, opens_paragraph)
        opens_paragraph = False


def _read_tokens(lines: Iterable[Line]) -> Iterator[PlainSentence]:
    """A line that has tabs is split at those alone, so that its words may hold spaces."""
    for number, text in lines:
        cells = text.split("\t" if "\t" in text else " ")
        words = [word for cell in cells if (word := " ".join(cell.split()))]
        if words:
            yield PlainSentence(number, words, [True] * len(words))
