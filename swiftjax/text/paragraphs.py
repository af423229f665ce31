"""Gather lines of raw text into paragraphs, and split those into one batch of words."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np

from swiftjax.corpus.lines import Line
from swiftjax.support.spans import Spans, code_points
from swiftjax.trees.word_batch import TextBatch

_SOFT_PARAGRAPH, _HARD_PARAGRAPH = 2**15, 2**18
"""Text with no blank lines is cut after so many characters: at a line that ends a sentence, or any."""
_ENDS_SENTENCE = re.compile(r"[.!?…。][\"'”’)\]]*$")
_NOT_UTF8 = re.compile("[\ud800-\udfff]")


class Paragraph(NamedTuple):
    first_line: int
    lines: list[str]
    is_new: bool
    """False for the rest of one that was cut for its length."""


def size_of(paragraphs: Iterable[Paragraph]) -> int:
    return sum(len(line) for paragraph in paragraphs for line in paragraph.lines)


def passages(lines: Iterable[Line], size: int) -> Iterator[list[Paragraph]]:
    """Yield whole paragraphs, about `size` characters at a time."""
    passage, used = [], 0
    for paragraph in _paragraphs(lines):
        passage.append(paragraph)
        if (used := used + size_of([paragraph])) >= size:
            yield passage
            passage, used = [], 0
    if passage:
        yield passage


def _paragraphs(lines: Iterable[Line]) -> Iterator[Paragraph]:
    """A blank line ends a paragraph, and any other line end is a space."""
    run: list[str] = []
    first_line, size, is_new = 0, 0, True
    for number, text in chain(lines, [(0, "")]):
        if text:
            first_line = first_line if run else number
            run.append(text)
            size += len(text)
        is_long = size > _SOFT_PARAGRAPH and _ENDS_SENTENCE.search(text[-8:])
        if not text or is_long or size > _HARD_PARAGRAPH:
            if run:
                yield Paragraph(first_line, run, is_new)
            run, size, is_new = [], 0, not text


def split_paragraphs(paragraphs: Iterable[Paragraph]) -> TextBatch:
    from swiftjax.text.tokenizer import split_sentences  # Only raw text should wait for it.

    texts, places, sentences, size = [], [np.empty(0, np.intp)], [], 0
    for line, run, is_new in paragraphs:
        # One character stands for each gap, so the two texts have the same places.
        lines = "\n".join([" ".join(text.split()) for text in run]) + " "
        text, counted = lines.replace("\n", " "), 0
        found = list(split_sentences(_NOT_UTF8.sub("?", text)))
        for spans in found:
            fault = _NOT_UTF8.search(text, spans[0][0], spans[-1][1])
            place = fault.start() if fault else spans[0][0]
            line, counted = line + lines.count("\n", counted, place), place
            sentences.append((len(spans), is_new and spans is found[0], line))
        places.append(size + np.fromiter(chain.from_iterable(chain.from_iterable(found)), np.intp))
        texts.append(text)
        size += len(text)
    starts, ends = np.concatenate(places).reshape(-1, 2).T
    return TextBatch.of(Spans(code_points("".join(texts)), starts, ends), sentences)
