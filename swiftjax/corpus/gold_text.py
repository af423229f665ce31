"""A treebank's sentences as they were written: tokens, spaces and paragraphs."""

import logging
import re
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from swiftjax.corpus.block import FORM, ID, MISC
from swiftjax.corpus.chunks import CHUNK_BYTES, cut_chunks
from swiftjax.corpus.streams import name_of, read_pieces

_TEXT = re.compile(r"#\s*text\s*=(.*)")
_NEW_PARAGRAPH = re.compile(r"#\s*new(par|doc)\b")

log = logging.getLogger(__name__)


class GoldToken(NamedTuple):
    form: str
    space_after: bool = True
    words: tuple[str, ...] = ()
    """Those of a multiword token."""


GoldParagraph = list[list[GoldToken]]


def read_gold_text(paths: Sequence[Path]) -> list[GoldParagraph]:
    """Read files that `read_trees` has accepted. One with no `# text` or `SpaceAfter` gives nothing."""
    found: list[GoldParagraph] = []
    misfits = []
    for path in paths:
        paragraphs: list[GoldParagraph] = [[]]
        has_text = False
        for first_line, lines in _sentences(path):
            if not (tokens := _tokens(lines)):
                continue
            if any(map(_NEW_PARAGRAPH.match, lines)):
                paragraphs.append([])
            texts = [(line, one[1]) for line, one in enumerate(map(_TEXT.match, lines)) if one]
            spaced = texts and _spaced_as(texts[0][1], tokens)
            if texts and not spaced:
                misfits.append(f"{name_of(path)}:{first_line + texts[0][0]}")
            has_text = has_text or bool(spaced) or not all(one.space_after for one in tokens)
            paragraphs[-1].append(spaced or tokens)
        found += filter(None, paragraphs) if has_text else []
    if misfits:
        log.warning(
            f"{misfits[0]}: the text is not that of the words, so SpaceAfter alone gives the spaces "
            f"(sentences like this: {len(misfits):,})"
        )
    return found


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
