"""The F1 scores of the CoNLL 2018 shared task, for a parse that may split the text its own way."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from swiftjax.errors import SwiftjaxError
from swiftjax.metrics.alignment import align
from swiftjax.metrics.attachment import is_punctuation
from swiftjax.metrics.characters import ROOT, PlacedWord, Span, spell_alike
from swiftjax.trees.sentence import Sentence, base_label

_UNIVERSAL_FEATURES = frozenset(
    {"Abbr", "Animacy", "Aspect", "Case", "Definite", "Degree", "Evident", "Foreign", "Gender"}
    | {"Mood", "Number", "NumType", "Person", "Polarity", "Polite", "Poss", "PronType", "Reflex"}
    | {"Tense", "VerbForm", "Voice"}
)
_WORD_MEASURES = ("uas", "las", "upos", "words_f1", "lemmas", "feats", "xpos")


@dataclass(frozen=True)
class F1Scores:
    """The number of gold words scored, and nine percentages."""

    words: int
    uas: float
    las: float
    upos: float
    tokens: float
    sentences: float
    words_f1: float
    lemmas: float
    feats: float
    xpos: float


def f1_scores(
    gold: Iterable[Sentence],
    predicted: Iterable[Sentence],
    punctuation: bool = True,
    names: tuple[str, str] = ("the gold file", "the predicted file"),
) -> F1Scores:
    """Score two splittings of one text. `names` are for the message that one of them ends early."""
    expected, found = spell_alike(list(gold), list(predicted), names)
    partners = {p: g for g, p in align(expected.words, found.words)}

    def is_scored(word: PlacedWord) -> bool:
        return punctuation or not is_punctuation(word.sentence, word.place)

    words = sum(map(is_scored, expected.words))
    if not words:
        raise SwiftjaxError("there are no words to score")
    total, right = words, dict.fromkeys(_WORD_MEASURES, 0)
    for number, word in enumerate(found.words):
        if number not in partners:
            total += is_scored(word)
        elif is_scored(partner := expected.words[partners[number]]):
            total += 1
            head = ROOT if word.head == ROOT else partners.get(word.head)
            for name, is_right in _judge(partner, word, head == partner.head).items():
                right[name] += is_right
    return F1Scores(
        words=words,
        tokens=_f1_of_spans(expected.tokens, found.tokens),
        sentences=_f1_of_spans(expected.sentences, found.sentences),
        **{name: _f1(count, total) for name, count in right.items()},
    )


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
    return sorted(one for one in feats.split("|") if one.partition("=")[0] in _UNIVERSAL_FEATURES)


def _f1_of_spans(gold: Sequence[Span], predicted: Sequence[Span]) -> float:
    return _f1((Counter(gold) & Counter(predicted)).total(), len(gold) + len(predicted))


def _f1(right: int, in_both_files: int) -> float:
    """Dividing first, as the official scorer does, can change the last digit that is printed."""
    return 100 * (2 * right / in_both_files)
