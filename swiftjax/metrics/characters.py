"""Character offsets for the words of a gold and a parsed file, so that they can be aligned.

As in the CoNLL 2018 scorer, a file's tokens are concatenated without spaces. Both files must then
give the same string, and every token and sentence is a span of it.
"""

import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import zip_longest
from typing import NamedTuple

import regex

from swiftjax.errors import InputError
from swiftjax.trees.sentence import Sentence

ROOT = -1
Span = tuple[int, int]

_SPACES = regex.compile(r"\p{Zs}")
_INVISIBLE = regex.compile(r"[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]")
_NORMALIZED_AT_ONCE = 500
"""The characters in one call to normalise, which takes quadratic time on a run of accents."""


class PlacedWord(NamedTuple):
    """A word with its token's character span. The words of a multiword token share that span."""

    sentence: Sentence
    place: int
    """The word's index in its sentence, from 0."""
    head: int
    """The head's index among all the words of the `Spelling`, or ROOT."""
    token: str
    start: int
    end: int
    is_multiword: bool
    lowered: str
    """The form in lower case, by which the words of multiword tokens are aligned."""

    @property
    def origin(self) -> tuple[str, int]:
        """The file and the line of the word or, if it is in a multiword token, the line before.

        That is the token's own line for its first word.
        """
        line = self.sentence.lines[self.place]
        return self.sentence.source, line - 1 if self.is_multiword else line


@dataclass
class Spelling:
    """The concatenated tokens of some sentences, with the span of each sentence, token and word."""

    characters: str = ""
    sentences: list[Span] = field(default_factory=list)
    tokens: list[Span] = field(default_factory=list)
    words: list[PlacedWord] = field(default_factory=list)


def have_same_words(gold: Sequence[Sentence], predicted: Sequence[Sentence]) -> bool:
    return [tree.forms for tree in gold] == [tree.forms for tree in predicted]


def spell_alike(
    gold: Sequence[Sentence], predicted: Sequence[Sentence], names: tuple[str, str]
) -> tuple[Spelling, Spelling]:
    """Return spellings of both files that have the same characters, or raise InputError.

    It first ignores only spaces, as the official scorer does. Invisible characters and Unicode
    normal forms are ignored only if that fails, since it can change the scores. `names` are the two
    files', for the error.
    """
    for clean in (str, _visible):
        first, second = spell(gold, clean), spell(predicted, clean)
        if first.characters == second.characters:
            return first, second
    if have_same_words(gold, predicted):  # Only one file may say that `de le` is written `du`.
        return spell(gold, str, by_words=True), spell(predicted, str, by_words=True)
    raise _first_difference(first, second, names)


def spell(
    sentences: Sequence[Sentence], clean: Callable[[str], str], by_words: bool = False
) -> Spelling:
    """Concatenate the sentences' tokens, each passed through `clean` and stripped of spaces.

    With `by_words`, a multiword token is spelt as its words and not as its own form.
    """
    spelling = Spelling()
    texts = []
    end = 0
    for sentence in sentences:
        ranges = {token.first - 1: token for token in sentence.multiword_tokens}
        heads = [len(spelling.words) + head - 1 if head else ROOT for head in sentence.heads]
        sentence_start = end
        next_token = 0  # The index of the word that starts the next token.
        for place, form in enumerate(sentence.forms):
            if place >= next_token:
                joined = ranges.get(place)
                token, next_token = (joined.form, joined.last) if joined else (form, place + 1)
                if by_words:
                    token = form + "".join(sentence.forms[place + 1 : next_token])
                text = _SPACES.sub("", clean(token))
                start, end = end, end + len(text)
                is_multiword = bool(joined and text)
                texts.append(text)
                spelling.tokens.append((start, end))
            # The official scorer leaves the spaces in the words of a multiword token.
            lowered = (clean(form) if is_multiword else text).lower()
            spelling.words.append(
                PlacedWord(sentence, place, heads[place], token, start, end, is_multiword, lowered)
            )
        spelling.sentences.append((sentence_start, end))
    return replace(spelling, characters="".join(texts))


def _visible(form: str) -> str:
    """Return a form without its invisible characters, in NFD.

    NFC would depend on where the tokens are cut.
    """
    form = _INVISIBLE.sub("", form)
    starts = range(0, len(form), _NORMALIZED_AT_ONCE)
    return "".join(unicodedata.normalize("NFD", form[n : n + _NORMALIZED_AT_ONCE]) for n in starts)


def _first_difference(gold: Spelling, predicted: Spelling, names: tuple[str, str]) -> InputError:
    """Return an error that points to where the two files' characters first differ."""
    pairs = enumerate(zip_longest(gold.characters, predicted.characters))
    shared = next(n for n, (a, b) in pairs if a != b)
    expected, found = (
        next((word for word in side.words if word.end > shared), None) for side in (gold, predicted)
    )
    if expected and found:
        there = "{}:{}".format(*expected.origin)
        cause = f"found {found.token!r} where {there} has {expected.token!r}"
        return InputError(*found.origin, cause)
    extra, shorter = (expected, names[1]) if expected else (found, names[0])
    assert extra
    where = "inside" if extra.place or extra.start < shared else "before"
    return InputError(*extra.origin, f"{shorter} ends {where} this sentence")
