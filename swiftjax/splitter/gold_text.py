"""A treebank's sentences as they were written: tokens, spaces and paragraphs."""

import logging
import re
from collections.abc import Iterator, Sequence
from itertools import chain, compress, groupby
from pathlib import Path
from typing import NamedTuple

from swiftjax.formats.block import FORM, ID, MISC
from swiftjax.formats.chunks import CHUNK_BYTES, cut_chunks
from swiftjax.formats.streams import name_of, read_pieces

_TEXT = re.compile(r"#\s*text\s*=(.*)")
_NEW_PARAGRAPH = re.compile(r"#\s*new(par|doc)\b")
_MOST_TOKENS = 400_000
"""More than the splitter has updates for."""
_RUN = 100

log = logging.getLogger(__name__)


class GoldToken(NamedTuple):
    form: str
    space_after: bool = True
    words: tuple[str, ...] = ()
    """Those of a multiword token."""


GoldParagraph = list[list[GoldToken]]


class _Written(NamedTuple):
    tokens: list[GoldToken]
    starts_paragraph: bool
    has_text: bool
    misfit: str | None
    """The place of a `# text` that the tokens do not make up."""


def read_gold_text(paths: Sequence[Path], most_tokens: int = _MOST_TOKENS) -> list[GoldParagraph]:
    """Read files that `read_trees` has accepted. One with no `# text` or `SpaceAfter` gives nothing.

    Of more than `most_tokens`, evenly spread runs of sentences are kept.
    """
    misfit, misfits, sizes = None, 0, []
    for path in paths:
        size, has_text = 0, False
        for one in _written(path):
            size, has_text = size + len(one.tokens), has_text or one.has_text
            misfit, misfits = misfit or one.misfit, misfits + bool(one.misfit)
        sizes.append(size * has_text)
    if misfit:
        log.warning(
            f"{misfit}: the text is not that of the words, so SpaceAfter alone gives the spaces "
            f"(sentences like this: {misfits:,})"
        )
    found: list[GoldParagraph] = []
    every, was_kept = -(-sum(sizes) // most_tokens), False
    for number, one in enumerate(chain.from_iterable(map(_written, compress(paths, sizes)))):
        if is_kept := number // _RUN % every == 0:
            if one.starts_paragraph or not was_kept:
                found.append([])
            found[-1].append(one.tokens)
        was_kept = is_kept
    return found


def _written(path: Path) -> Iterator[_Written]:
    is_first = True
    for first_line, lines in _sentences(path):
        if not (tokens := _tokens(lines)):
            continue
        texts = [(line, one[1]) for line, one in enumerate(map(_TEXT.match, lines)) if one]
        spaced = texts and _spaced_as(texts[0][1], tokens)
        yield _Written(
            spaced or tokens,
            is_first or any(map(_NEW_PARAGRAPH.match, lines)),
            bool(spaced) or not all(one.space_after for one in tokens),
            f"{name_of(path)}:{first_line + texts[0][0]}" if texts and not spaced else None,
        )
        is_first = False


def written(sentence: Sequence[GoldToken]) -> str:
    return "".join(token.form + " " * token.space_after for token in sentence)


def _sentences(path: Path) -> Iterator[tuple[int, list[str]]]:
    for chunk in cut_chunks(read_pieces(path, CHUNK_BYTES), name_of(path)):
        lines = (line.lstrip("\ufeff").rstrip("\r") for line in chunk.data.decode().split("\n"))
        for is_used, group in groupby(
            enumerate(lines, chunk.first_line), lambda line: bool(line[1].strip())
        ):
            if is_used:
                numbers, texts = zip(*group, strict=True)
                yield numbers[0], list(texts)


def _tokens(lines: Sequence[str]) -> list[GoldToken]:
    tokens: list[GoldToken] = []
    last_in_range = 0
    for row in (line.split("\t") for line in lines if not line.startswith("#")):
        if "." in row[ID]:
            continue
        if "-" not in row[ID] and int(row[ID]) <= last_in_range:
            tokens[-1] = tokens[-1]._replace(words=(*tokens[-1].words, row[FORM]))
        else:
            last_in_range = int(row[ID].partition("-")[2] or 0)
            tokens.append(GoldToken(row[FORM], "SpaceAfter=No" not in row[MISC]))
    return tokens


def _spaced_as(text: str, tokens: Sequence[GoldToken]) -> list[GoldToken]:
    """Take the spaces from the text, or return nothing if the tokens do not make it up."""
    text, at, spaced = " ".join(text.split()), 0, []
    for token in tokens:
        form = " ".join(token.form.split())
        if not text.startswith(form, at):
            return []
        at += len(form)
        space_after = text[at] == " " if at < len(text) else token.space_after
        at += space_after
        spaced.append(GoldToken(form, space_after, token.words))
    return spaced if at >= len(text) else []
