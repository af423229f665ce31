"""The F1 scores of the CoNLL 2018 shared task, for a parse that may split the text its own way."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from swiftjax.errors import SwiftjaxError
from swiftjax.metrics.alignment import align
from swiftjax.metrics.attachment import is_punctuation
from swiftjax.metrics.characters import ROOT, PlacedWord, spell_alike
from swiftjax.trees.sentence import Sentence, base_label

_UNIVERSAL_FEATURES = frozenset(
    {"Abbr", "Animacy", "Aspect", "Case", "Definite", "Degree", "Evident", "Foreign", "Gender"}
    | {"Mood", "Number", "NumType", "Person", "Polarity", "Polite", "Poss", "PronType", "Reflex"}
    | {"Tense", "VerbForm", "Voice"}
)
_MEASURES = ("uas", "las", "upos", "tokens", "sentences", "words_f1", "lemmas", "feats", "xpos")
_WORD_MEASURES = set(_MEASURES) - {"tokens", "sentences"}


class F1Counts:
    """Scores two splittings of one text. `names` are for the message that one of them ends early."""

    def __init__(self, punctuation: bool, names: tuple[str, str]) -> None:
        self._punctuation, self._names, self._gold_words = punctuation, names, 0
        self._right: Counter[str] = Counter()
        self._in_both_files: Counter[str] = Counter()

    def add(self, gold: Sequence[Sentence], predicted: Sequence[Sentence]) -> None:
        expected, found = spell_alike(gold, predicted, self._names)
        partners = {p: g for g, p in align(expected.words, found.words)}
        total = sum(map(self._is_scored, expected.words))
        self._gold_words += total
        for number, word in enumerate(found.words):
            if number not in partners:
                total += self._is_scored(word)
            elif self._is_scored(partner := expected.words[partners[number]]):
                total += 1
                head = ROOT if word.head == ROOT else partners.get(word.head)
                for name, is_right in _judge(partner, word, head == partner.head).items():
                    self._right[name] += is_right
        self._in_both_files.update(dict.fromkeys(_WORD_MEASURES, total))
        for name in ("tokens", "sentences"):
            first, second = getattr(expected, name), getattr(found, name)
            self._right[name] += (Counter(first) & Counter(second)).total()
            self._in_both_files[name] += len(first) + len(second)

    def scores(self) -> dict[str, Any]:
        """Return the number of gold `words` scored, and a percentage for each measure."""
        if not self._gold_words:
            raise SwiftjaxError("there are no words to score")
        # Dividing first, as the official scorer does, can change the last digit that is printed.
        shares = {name: 2 * self._right[name] / self._in_both_files[name] for name in _MEASURES}
        return {"words": self._gold_words} | {name: 100 * share for name, share in shares.items()}

    def _is_scored(self, word: PlacedWord) -> bool:
        return self._punctuation or not is_punctuation(word.sentence, word.place)


def _judge(expected: PlacedWord, found: PlacedWord, right_head: bool) -> dict[str, bool]:
    gold, g, predicted, p = expected.sentence, expected.place, found.sentence, found.place
    return {
        "uas": right_head,
        "las": right_head and base_label(gold.deprels[g]) == base_label(predicted.deprels[p]),
        "upos": gold.upos[g] == predicted.upos[p],
        "words_f1": True,
        "lemmas": _cell(gold.lemmas, g) in ("_", _cell(predicted.lemmas, p)),
        "feats": _universal(_cell(gold.feats, g)) == _universal(_cell(predicted.feats, p)),
        "xpos": gold.xpos[g] == predicted.xpos[p],
    }


def _cell(column: Sequence[str], word: int) -> str:
    return column[word] if column else "_"


def _universal(feats: str) -> list[str]:
    return sorted(
        feature for feature in feats.split("|") if feature.partition("=")[0] in _UNIVERSAL_FEATURES
    )
