"""Detecting text that is not in a model's language, by its letters and its commonest words."""

from collections import Counter
from collections.abc import Mapping

from swiftjax.storage.vocabulary import Language
from swiftjax.support.spans import Spans

_COMMON_WORDS = 200
"""How many of a treebank's commonest words a profile keeps."""
_SAMPLE = 256
"""The most words of a text that are looked at."""
_FEWEST_LETTERS, _FEWEST_WORDS = 4, 20
"""The distinct unknown letters, or the distinct words, that a verdict needs.

With fewer, a name or a heading could pass for a foreign text.
"""
_RAREST_LETTER = 1e-6
"""The least share of a treebank's letters that a letter needs to be in its profile."""


def language_of(word_counts: Mapping[str, int]) -> Language:
    """Return a treebank's language profile: its letters, its commonest words and their share."""
    words, letters = Counter[str](), Counter[str]()
    for word, count in word_counts.items():
        if word.isalpha():
            words[word.lower()] += count
    for word, count in words.items():
        for letter in word:
            letters[letter] += count
    common = dict(words.most_common(_COMMON_WORDS))
    least = _RAREST_LETTER * letters.total()
    return {
        "letters": "".join(sorted(letter for letter, count in letters.items() if count >= least)),
        "words": sorted(common),
        "share": round(sum(common.values()) / max(1, words.total()), 4),
    }


def both(first: Language, second: Language) -> Language:
    """Merge two language profiles, for a model that has learnt from two treebanks."""
    return {
        "letters": "".join(sorted({*first["letters"], *second["letters"]})),
        "words": sorted({*first["words"], *second["words"]}),
        "share": min(first["share"], second["share"]),
    }


class ForeignText:
    """A test of whether words are in another language than that of a profile."""

    def __init__(self, language: Language) -> None:
        self._letters, self._words = set(language["letters"]), set(language["words"])
        self._share = language["share"]

    def __call__(self, words: Spans) -> bool:
        """Tell whether an evenly spread sample of the words looks foreign.

        It does if most of its letters are unknown, or if the profile's common words have less than
        a quarter of their usual share.
        """
        sample = words.take(slice(None, None, 1 + len(words) // _SAMPLE))
        spelt = [word.lower() for word in sample.packed().strings() if word.isalpha()]
        letters = "".join(spelt)
        if len(set(letters) - self._letters) >= _FEWEST_LETTERS and (
            2 * sum(map(self._letters.__contains__, letters)) < len(letters)
        ):
            return True
        # Languages of one script share a few small words, such as `a` and `in`.
        common = sum(map(self._words.__contains__, spelt))
        return len(set(spelt)) >= _FEWEST_WORDS and common < self._share * len(spelt) / 4
