"""A treebank's sentences as they were written: tokens, spaces and paragraphs."""

import logging
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from swiftjax.formats.cleaning import clean_strings
from swiftjax.lemmatizer.evidence import misleading_words
from swiftjax.trees.sentence import Sentence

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
    ends_line: bool = False
    """Whether the space after it is a line break."""


GoldParagraph = list[list[GoldToken]]


def gold_text(trees: Callable[[], Iterable[Sentence]]) -> list[GoldParagraph]:
    """A file with no `# text` or `SpaceAfter` gives nothing.

    Of more than `_MOST_TOKENS`, evenly spread runs of sentences are kept.
    """
    sizes: Counter[str] = Counter()
    sources, misfits = set(), []
    for tree in trees():
        sizes[tree.source] += len(tree)
        if tree.source not in sources and has_text(tree):
            sources.add(tree.source)
        if (text := _text(tree)) and not _spaced_as(text, _tokens(tree)):
            misfits.append(f"{tree.source}:{tree.lines[0]}")
    if misfits:
        log.warning(
            f"{misfits[0]}: the text is not that of the words, so SpaceAfter alone gives the spaces "
            f"(sentences like this: {len(misfits):,})"
        )
    every = -(-sum(sizes[source] for source in sources) // _MOST_TOKENS)
    usable = (tree for tree in trees() if tree.source in sources)
    return paragraphs_of([tree for n, tree in enumerate(usable) if n // _RUN % every == 0])


def has_text(tree: Sentence) -> bool:
    tokens = _tokens(tree)
    return bool(_spaced_as(_text(tree), tokens)) or not all(token.space_after for token in tokens)


def paragraphs_of(trees: Sequence[Sentence]) -> list[GoldParagraph]:
    """Marks before most sentences are ignored, or a splitter would see none end inside a paragraph."""
    marks = [any(map(_NEW_PARAGRAPH.match, tree.comments)) for tree in trees]
    trusts_marks = sum(marks) <= len(marks) / 2
    paragraphs: list[GoldParagraph] = []
    for tree, is_marked in zip(trees, marks, strict=True):
        tokens = _tokens(tree)
        *body, last = _spaced_as(_text(tree), tokens) or tokens
        if not paragraphs or (is_marked and trusts_marks):
            paragraphs.append([])
        if not trusts_marks and any(token.space_after for token in body):
            last = last._replace(space_after=True)  # The end of a document may have had none.
        paragraphs[-1].append([*body, last])
    return paragraphs


def written(sentence: Sequence[GoldToken]) -> str:
    return "".join(token.form + " \n"[token.ends_line] * token.space_after for token in sentence)


def _text(tree: Sentence) -> str:
    return clean_strings([next((text[1] for text in map(_TEXT.match, tree.comments) if text), "")])[
        0
    ]


def _tokens(tree: Sentence) -> list[GoldToken]:
    forms = clean_strings(tree.forms)
    tokens = [GoldToken(a, "SpaceAfter=No" not in b) for a, b in zip(forms, tree.misc, strict=True)]
    for first, last, form, misc in reversed(tree.multiword_tokens):
        (form,), places = clean_strings([form]), range(first - 1, min(last, len(tree)))
        # A token does not account for a name or a correction that it does not hold.
        unwritten = {place for place in places if forms[place].lower() not in form.lower()}
        is_false = any(tree.upos[n] == "PROPN" or n in misleading_words(tree) for n in unwritten)
        words = () if is_false else tuple(forms[first - 1 : last])
        tokens[first - 1 : last] = [GoldToken(form, "SpaceAfter=No" not in misc, words)]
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
