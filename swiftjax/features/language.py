"""Tell text of another language from that of a model's treebank, by its letters and its small words."""

from collections import Counter
from collections.abc import Mapping

from swiftjax.storage.vocabulary import Language
from swiftjax.support.spans import Spans

_COMMON_WORDS = 200
_SAMPLE = 256
_FEWEST_LETTERS, _FEWEST_WORDS = 4, 20
"""With fewer distinct ones, a name or a heading could pass for a foreign text."""
_RAREST_LETTER = 1e-6


def language_of(word_counts: Mapping[str, int]) -> Language:
    words, letters = Counter[str](), Counter[str]()
    for word, count in word_counts.items():
        if word.isalpha():
            words[word.lower()] += count
    for word, count in words.items():
        for letter in word:
            letters[letter] += count
    common, least = dict(words.most_common(_COMMON_WORDS)), _RAREST_LETTER * letters.total()
    return {
        "letters": "".join(sorted(letter for letter, count in letters.items() if count >= least)),
        "words": sorted(common),
        "share": round(sum(common.values()) / max(1, words.total()), 4),
    }


def both(first: Language, second: Language) -> Language:
    """For a model that has learnt from two treebanks."""
    return {
        "letters": "".join(sorted({*first["letters"], *second["letters"]})),
        "words": sorted({*first["words"], *second["words"]}),
        "share": min(first["share"], second["share"]),
    }


class ForeignText:
    def __init__(self, language: Language) -> None:
        self._letters, self._words = set(language["letters"]), set(language["words"])
        self._share = language["share"]

    def __call__(self, words: Spans) -> bool:
        """Judge by an evenly spread sample."""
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
