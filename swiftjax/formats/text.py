"""Cut a document of raw text into chunks that can be split apart from each other."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain

from swiftjax.batch import Chunk
from swiftjax.formats.markup import MARKUP_FORMATS, masked
from swiftjax.formats.samples import sample_of

_SOFT = 2**15
"""The usual size of a chunk, in characters. A longer paragraph is cut at a line that ends a sentence."""
_HARD = 2**18
"""After so many characters with no such line, a paragraph is cut at one of the `_LAST_RESORTS`."""
_LINE_END = r"(?:\r\n|\r(?=[^\n])|\n)"
_BLANK_LINE = rf"{_LINE_END}[^\S\r\n]*+{_LINE_END}"
_STOP = r"[.!?…。][\"'”’)\]]{0,6}"
# The greedy start makes the search run backwards.
_UP_TO_LAST_BLANK_LINE = re.compile(rf"(?s).*{_BLANK_LINE}")
_GOOD_CUT = re.compile(rf"{_BLANK_LINE}|{_STOP}[^\S\r\n]*+{_LINE_END}")
_LAST_RESORTS = [re.compile(cut) for cut in (_LINE_END, rf"{_STOP} |。", r"[^\S\r]")]
_MORE_BLANK_LINES = re.compile(rf"(?:[^\S\r\n]*+{_LINE_END})++")
_SURROGATE = re.compile("[\ud800-\udfff]")


class Unmasked(str):
    """The content of a chunk of Markdown or HTML whose markup is yet to be masked."""


def cut_text(texts: Iterable[str], start: Chunk) -> Iterator[Chunk]:
    """Yield the chunks of a document that arrives as a stream of strings, from `start` on.

    Where it is cut does not depend on how the stream happens to be divided.
    """
    pending, at = "", 0
    for text in chain(texts, [None]):
        has_ended = text is None
        pending, at = pending[at:] + (text or ""), 0
        lookahead = 0 if has_ended else 2 * _HARD
        while len(pending) - at > lookahead:
            end, ends_paragraph = _next_cut(pending, at)
            is_last = has_ended and end == len(pending)
            chunk = start._replace(content=pending[at:end], closes_document=is_last)
            yield chunk
            at = end
            start = following(chunk)._replace(opens_paragraph=ends_paragraph)


def cut_string(whole: Chunk) -> Iterable[Chunk]:
    """Return the chunks of a string from Python or from a record. Even an empty one has a chunk."""
    if not whole.content.isascii():
        whole = whole._replace(content=without_surrogates(whole.content))
    return cut_document(whole)


def cut_document(whole: Chunk) -> Iterable[Chunk]:
    """Return the chunks of a document that is all in memory.

    Markup has to be read whole. So a long document's markup is masked now, before it is cut, and a
    short one's is left to whichever core takes it.
    """
    has_markup = whole.format in MARKUP_FORMATS
    if len(whole.content) <= _SOFT:
        return [whole._replace(content=Unmasked(whole.content)) if has_markup else whole]
    text = masked(whole.content, whole.format) if has_markup else whole.content
    return cut_text([text], whole._replace(sample=sample_of(text, whole.format)))


def without_surrogates(text: str) -> str:
    """Return the text with U+FFFD for each half of a surrogate pair, as in a string cut short."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def following(chunk: Chunk) -> Chunk:
    """Return an empty chunk that starts where this one ends."""
    text, has_lines = chunk.content, chunk.first_line and not chunk.is_record
    return chunk._replace(
        content="",
        offset=chunk.offset + len(text),
        first_line=chunk.first_line + (line_ends_in(text) if has_lines else 0),
        opens_document=False,
    )


def line_ends_in(text: str) -> int:
    """Count the line ends of any kind: LF, CRLF and CR."""
    return text.count("\n") + (text.count("\r") - text.count("\r\n") if "\r" in text else 0)


def _next_cut(text: str, at: int) -> tuple[int, bool]:
    """Return where the chunk that starts at `at` ends, and whether a paragraph ends there."""
    if len(text) - at <= _SOFT:
        return len(text), True
    if paragraphs := _UP_TO_LAST_BLANK_LINE.match(text, at, at + _SOFT):
        return paragraphs.end(), True
    limit = at + 2 * _HARD
    found = _GOOD_CUT.search(text, at + _SOFT, at + _HARD)
    for pattern in _LAST_RESORTS:
        found = found or pattern.search(text, at + _HARD, limit)
    if not found:
        return min(limit, len(text)), False
    end = (_MORE_BLANK_LINES.match(text, found.end(), limit) or found).end()
    return end, bool(re.search(_BLANK_LINE, text[found.start() : end + 1]))
