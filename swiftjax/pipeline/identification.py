"""Identify a document's language, with py3langid. What is too short or too unclear to tell is English."""

import math
import re
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from typing import Any

import numpy as np

from swiftjax.formats.cleaning import clean_words
from swiftjax.storage.models import LANGUAGES
from swiftjax.support.spans import Spans

ENGLISH = "en"

_ENGLISH_WORDS = frozenset(
    "the and of that with this you it be are have from not they which for to is at by has but his she "
    "would there their what were been our my your".split()
)
"""Common words of English. Another language has at most a few of them."""
_NOT_WORDS = re.compile(r"\S*(?:://|@|www\.)\S*|<[^<>]{0,200}>|&\w+;|[\d_\0-\x1f]+")
_ASCII_WORD = re.compile("[A-Za-z]{2,}")
_WORD = re.compile(r"[^\W\d_]+")
_OTHER_SCRIPT = re.compile("[^A-zÀ-ž]")
_NUMBER = re.compile(r"\d+")
_FEWEST_CITATION_NUMBERS = 3
_FEWEST_ASCII_WORDS = 3
_MOST_PHRASE_WORDS = 3
_MOSTLY = 0.5
"""The share of its letters that must be in English words, for a text in no language of ours to be English."""
_FOR_ENGLISH = 10
"""The log-odds by which another language must beat English, or half that if the text is not ASCII."""
_LEFT_OUT = ("zxx", "pcm", "wuu", "yue")
"""No language at all, and three that the library takes ordinary English and Chinese for."""


def identify(sample: str, knows: Callable[[Sequence[str]], Any]) -> str:
    """Return the ISO 639 code of a sample of text. `knows` marks the words that English has.

    Plainly English text skips the library, which takes most of a second to load.
    """
    if _has_english_function_words(sample):
        return ENGLISH
    if not sample.isascii():
        # Decomposed accents and soft hyphens would hide every word that has them.
        sample = " ".join(clean_words(Spans.of(sample.split())).strings())
        if _has_english_function_words(sample):
            return ENGLISH
    text = _NOT_WORDS.sub(" ", sample)
    has_other_letters = any(letter.isalpha() for letter in set(text) if not letter.isascii())
    if not has_other_letters:
        words = _ASCII_WORD.findall(text)
        # An unknown word with a capital is most likely a name.
        telling = [word for word in words if word.islower()] or words
        if len(words) < _FEWEST_ASCII_WORDS or knows(telling).mean() > 0.9:
            return ENGLISH
    words = _WORD.findall(text)
    if has_other_letters and _is_phrase_with_loanwords(words, knows):
        return ENGLISH
    if _is_english_citation(sample, words, knows):
        return ENGLISH  # The names in a citation say nothing of the language that cites them.
    language = _by_library(text)
    if language in LANGUAGES:
        return language
    # Such a document gets no trees, so a few foreign names or quotations must not decide it.
    sizes = np.array([*map(len, words)])
    return ENGLISH if sizes[knows(words)].sum() >= _MOSTLY * sizes.sum() else language


def _has_english_function_words(sample: str) -> bool:
    words = sample.lower().split()
    common = _ENGLISH_WORDS.intersection(words)
    # Czech has `to` and `by`, and only its many accents tell. `the` allows for some, as in `a café`.
    most_bytes = (1.25 if "the" in common else 1.1) * len(sample)
    if not sample.isascii() and len(sample.encode(errors="replace")) > most_bytes:
        return False
    return len(common) >= 2 and sum(map(common.__contains__, words)) >= 0.15 * len(words)


def _is_phrase_with_loanwords(words: list[str], knows: Callable[[Sequence[str]], Any]) -> bool:
    """Tell whether a few words are English but for those with accents, as in `Nice résumé`."""
    if len(words) > _MOST_PHRASE_WORDS or _OTHER_SCRIPT.search("".join(words)):
        return False
    plain = [word for word in words if word.isascii()]
    # Short words, such as `va` and `die`, are in many languages.
    short = [word for word in plain if len(word) <= 3]
    return short != plain and not any(map(str.islower, short)) and bool(knows(plain).all())


def _is_english_citation(
    sample: str, words: list[str], knows: Callable[[Sequence[str]], Any]
) -> bool:
    """Tell whether a sample is names, numbers and a few English words, as in `Peña, 41 F.3d at 23`."""
    if len(_NUMBER.findall(sample)) < _FEWEST_CITATION_NUMBERS:
        return False
    between = [word for word in words if word.islower()]
    letters, letters_between = "".join(words), "".join(between)
    if not 0 < len(letters_between) < len(letters) / 3 or _OTHER_SCRIPT.search(letters):
        return False
    return letters_between.isascii() and bool(knows(between).all())


@cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE)


@lru_cache(16)  # Every chunk of a long document has the same sample.
def _by_library(text: str) -> str:
    """Return the likeliest language, where English and then our other languages have a head start."""
    # The library's scores are about calibrated once they are divided by this.
    unit = math.sqrt(len(text.encode(errors="replace")))
    scores = {
        language: score if language in LANGUAGES else score - unit
        for language, score in _identifier().rank(text)
        if language not in _LEFT_OUT
    }
    scores[ENGLISH] += unit + (_FOR_ENGLISH if text.isascii() else _FOR_ENGLISH / 2)
    return max(scores, key=scores.__getitem__)
