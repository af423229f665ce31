"""The F1 scores of UD's shared tasks, for a parse whose tokens and sentences may not be gold.

CLAS is LAS over content words. MLAS also needs their tags, features and function words to be right,
and BLEX their lemmas. ELAS and EULAS score the enhanced graph, with and without subtypes.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

from swiftjax.errors import SwiftjaxError
from swiftjax.metrics.alignment import align
from swiftjax.metrics.attachment import is_punctuation
from swiftjax.metrics.characters import ROOT, PlacedWord, spell_alike
from swiftjax.metrics.relations import RelationCounts
from swiftjax.trees.sentence import Sentence, base_label, enhanced_arcs

_UNIVERSAL_FEATURES = frozenset(
    {"Abbr", "Animacy", "Aspect", "Case", "Definite", "Degree", "Evident", "Foreign", "Gender"}
    | {"Mood", "Number", "NumType", "Person", "Polarity", "Polite", "Poss", "PronType", "Reflex"}
    | {"Tense", "VerbForm", "Voice"}
)
_FUNCTION_RELATIONS = frozenset("aux case cc clf cop det mark".split())
_CONTENT_RELATIONS = frozenset(
    "acl advcl advmod amod appos ccomp compound conj csubj dep discourse dislocated expl fixed flat "
    "goeswith iobj list nmod nsubj nummod obj obl orphan parataxis reparandum root vocative xcomp".split()
)
_OF_WORDS = ("uas", "las", "upos", "words_f1", "lemmas", "feats", "xpos")
_OF_CONTENT_WORDS = ("clas", "mlas", "blex")
_OF_GRAPHS = ("elas", "eulas")
_MEASURES = (*_OF_WORDS[:3], "tokens", "sentences", *_OF_WORDS[3:], *_OF_CONTENT_WORDS, *_OF_GRAPHS)


class _Side:
    """The words of the gold or the predicted file, in a form that can be compared with the other.

    Methods take a word's index in this file. They name other words by the index of the aligned gold
    word, which `in_gold` gives, or by None if there is none.
    """

    def __init__(self, words: Sequence[PlacedWord], in_gold: Mapping[int, int]) -> None:
        self.words = words
        self._in_gold = {**in_gold, ROOT: ROOT}
        self.labels = [base_label(word.sentence.deprels[word.place]) for word in words]
        self._function_words = defaultdict(list)
        for number, word in enumerate(words):
            if self.labels[number] in _FUNCTION_RELATIONS:
                self._function_words[word.head].append(number)

    def head(self, number: int) -> int | None:
        """Return the gold index of a word's head."""
        return self._in_gold.get(self.words[number].head)

    def value(self, column: str, number: int) -> str:
        """Return a word's value in a column, or `_` if the file lacks that column."""
        sentence, place = self.words[number][:2]
        values = getattr(sentence, column)
        return values[place] if values else "_"

    def feats(self, number: int) -> list[str]:
        """Return a word's universal features, sorted."""
        features = self.value("feats", number).split("|")
        return sorted(one for one in features if one.partition("=")[0] in _UNIVERSAL_FEATURES)

    def function_words(self, number: int) -> list[tuple[Any, ...]]:
        """Describe a word's function-word dependents, as MLAS compares them."""
        return [
            (self._in_gold.get(word), self.labels[word], self.value("upos", word), self.feats(word))
            for word in self._function_words.get(number, ())
        ]

    def enhanced_heads(self, number: int) -> list[tuple[int | None, str]]:
        """Return a word's heads in the enhanced graph, each with its label."""
        before = number - self.words[number].place - 1
        arcs = enhanced_arcs(self.value("deps", number))
        return [(self._in_gold.get(before + head if head else ROOT), label) for head, label in arcs]


class F1Counts:
    """Running counts for every F1 score, to which a file is added one stretch at a time.

    `names` are those of the gold and the predicted file, for error messages.
    """

    def __init__(self, punctuation: bool, names: tuple[str, str]) -> None:
        self._punctuation, self._names = punctuation, names
        self._right: Counter[str] = Counter()
        self._in_both_files: Counter[str] = Counter()
        self.relations = RelationCounts()

    def add(self, gold: Sequence[Sentence], predicted: Sequence[Sentence]) -> None:
        """Align and count gold and predicted sentences that cover the same text."""
        expected, found = spell_alike(gold, predicted, self._names)
        partners = {p: g for g, p in align(expected.words, found.words)}
        predicted_side = _Side(found.words, partners)
        gold_side = _Side(expected.words, {n: n for n in range(len(expected.words))})
        for number, word in enumerate(expected.words):
            if self._is_scored(word):
                self._count(gold_side, number, self.relations.gold)
        for number, word in enumerate(found.words):
            partner = partners.get(number)
            if self._is_scored(word if partner is None else expected.words[partner]):
                self._count(predicted_side, number, self.relations.predicted)
                if partner is not None:
                    right = _judge(gold_side, partner, predicted_side, number)
                    self._right.update(right)
                    labels = gold_side.labels[partner], predicted_side.labels[number]
                    self.relations.add_aligned(*labels, bool(right["uas"]))
        for name in ("tokens", "sentences"):
            first, second = getattr(expected, name), getattr(found, name)
            self._right[name] += (Counter(first) & Counter(second)).total()
            self._in_both_files[name] += len(first) + len(second)

    def scores(self) -> dict[str, Any]:
        """Return the number of gold `words` scored, and a percentage for each measure."""
        words = self.relations.gold.total()
        if not words:
            raise SwiftjaxError("there are no words to score")
        # Dividing first, as the official scorer does, can change the last digit that is printed.
        totals = {name: self._in_both_files[name] or 1 for name in _MEASURES}
        return {"words": words} | {n: 100 * (2 * self._right[n] / totals[n]) for n in _MEASURES}

    def _count(self, side: _Side, number: int, labels: Counter[str]) -> None:
        """Add a word to `labels`, and to the denominator of each measure that covers it."""
        label = side.labels[number]
        labels[label] += 1
        self._in_both_files.update(_OF_WORDS)
        if label in _CONTENT_RELATIONS:
            self._in_both_files.update(_OF_CONTENT_WORDS)
        self._in_both_files.update(_OF_GRAPHS * len(side.enhanced_heads(number)))

    def _is_scored(self, word: PlacedWord) -> bool:
        return self._punctuation or not is_punctuation(word.sentence, word.place)


def _judge(gold: _Side, g: int, found: _Side, p: int) -> dict[str, int]:
    """Return what the aligned words `g` and `p` add to each measure's count of right answers."""
    right = {name: gold.value(name, g) == found.value(name, p) for name in ("upos", "xpos")}
    right["feats"] = gold.feats(g) == found.feats(p)
    right["lemmas"] = gold.value("lemmas", g) in ("_", found.value("lemmas", p))
    right["uas"] = gold.head(g) == found.head(p)
    right["las"] = right["uas"] and gold.labels[g] == found.labels[p]
    right["clas"] = right["las"] and gold.labels[g] in _CONTENT_RELATIONS
    right["blex"] = right["clas"] and right["lemmas"]
    is_tagged = right["clas"] and right["upos"] and right["feats"]
    right["mlas"] = is_tagged and gold.function_words(g) == found.function_words(p)
    # Each pair counts, as in the official scorer, even where one arc is in two of them.
    arcs = product(gold.enhanced_heads(g), found.enhanced_heads(p))
    labels = [(a, b) for (head, a), (other, b) in arcs if head == other and head is not None]
    elas = sum(a == b for a, b in labels)
    eulas = sum(_base_labels(a) == _base_labels(b) for a, b in labels)
    return {**right, "words_f1": 1, "elas": elas, "eulas": eulas}


def _base_labels(label: str) -> list[str]:
    """Return an enhanced label's relations without their subtypes.

    There are several on a path through an empty node, such as `conj:and>nsubj`.
    """
    return [*map(base_label, label.split(">"))]
