"""Recovering a treebank's original text, as tokens, spaces and paragraphs, to train the splitter."""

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
"""About the most text that is kept. The splitter's training has no updates for more."""
_RUN = 100
"""The number of consecutive sentences that are kept or dropped together."""

log = logging.getLogger(__name__)


class GoldToken(NamedTuple):
    """A token as it is written in the text."""

    form: str
    space_after: bool = True
    words: tuple[str, ...] = ()
    """The words of a multiword token. It is empty for any other token."""
    ends_line: bool = False
    """Whether the space after it is a line break."""

    @property
    def width(self) -> int:
        """The number of its characters, with the space after it."""
        return len(self.form) + 1 if self.space_after else len(self.form)


GoldParagraph = list[list[GoldToken]]
"""A list of sentences, each of which is a list of tokens."""


def gold_text(trees: Callable[[], Iterable[Sentence]]) -> list[GoldParagraph]:
    """Return the paragraphs of the treebank files that record their spacing.

    A file does so with `# text` or `SpaceAfter`. Of a treebank with more than `_MOST_TOKENS`,
    evenly spread runs of sentences are kept. `trees` is called twice, to read the treebank twice.
    """
    sizes: Counter[str] = Counter()
    sources = set()
    misfits = []
    for tree in trees():
        sizes[tree.source] += len(tree)
        if tree.source not in sources and has_text(tree):
            sources.add(tree.source)
        text = _text(tree)
        if text and not _spaced_as(text, _tokens(tree)):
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
    """Tell whether a sentence records its spacing, in a matching `# text` or with `SpaceAfter=No`."""
    tokens = _tokens(tree)
    return bool(_spaced_as(_text(tree), tokens)) or not all(token.space_after for token in tokens)


def paragraphs_of(trees: Sequence[Sentence]) -> list[GoldParagraph]:
    """Group sentences into paragraphs at their `# newpar` and `# newdoc` comments.

    If most sentences have one, the comments are ignored. The splitter would otherwise hardly see a
    sentence end inside a paragraph.
    """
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
    """Return the text of some tokens, each with the space or line break that follows it."""
    text = []
    for token in sentence:
        text.append(token.form)
        if token.space_after:
            text.append("\n" if token.ends_line else " ")
    return "".join(text)


def _text(tree: Sentence) -> str:
    """Return a sentence's `# text`, cleaned, or an empty string if it has none."""
    text = next((match[1] for match in map(_TEXT.match, tree.comments) if match), "")
    return _cleaned([text])[0]


def _cleaned(strings: Sequence[str]) -> Sequence[str]:
    """Return `clean_strings`, which is slow on so few, and leaves ASCII as it is."""
    return strings if "".join(strings).isascii() else clean_strings(strings)


def _tokens(tree: Sentence) -> list[GoldToken]:
    """Return a sentence's tokens, spaced as `SpaceAfter` says."""
    forms = _cleaned(tree.forms)
    tokens = [GoldToken(a, "SpaceAfter=No" not in b) for a, b in zip(forms, tree.misc, strict=True)]
    for first, last, form, misc in reversed(tree.multiword_tokens):
        (form,) = _cleaned([form])
        places = range(first - 1, min(last, len(tree)))
        # An expansion into a name or a correction that the token does not contain is not learnt.
        unwritten = {place for place in places if forms[place].lower() not in form.lower()}
        is_false = any(tree.upos[n] == "PROPN" or n in misleading_words(tree) for n in unwritten)
        words = () if is_false else tuple(forms[first - 1 : last])
        tokens[first - 1 : last] = [GoldToken(form, "SpaceAfter=No" not in misc, words)]
    return tokens


def _spaced_as(text: str, tokens: Sequence[GoldToken]) -> list[GoldToken]:
    """Return the tokens spaced as in `text`, or an empty list if they do not spell that text."""
    text = " ".join(text.split())
    at = 0
    spaced = []
    for token in tokens:
        form = " ".join(token.form.split())
        if not text.startswith(form, at):
            return []
        at += len(form)
        space_after = text[at] == " " if at < len(text) else token.space_after
        if space_after:
            at += 1
        is_same = form == token.form and space_after == token.space_after
        spaced.append(token if is_same else GoldToken(form, space_after, token.words))
    return spaced if at >= len(text) else []
