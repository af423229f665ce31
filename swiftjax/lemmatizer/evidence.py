"""The filter on training examples: only a target that its form accounts for is learnt.

A treebank may give `Kay` the lemma `KayMann@ENRON`, or `K` the lemma `thousand`. A model that
learnt those would write its training data into other people's text.
"""

import re
import unicodedata
from collections import Counter

from swiftjax.lemmatizer.edits import explanations
from swiftjax.lemmatizer.model import is_never_added
from swiftjax.support.typography import APOSTROPHES
from swiftjax.trees.sentence import Sentence, base_label

Pair = tuple[str, str]
"""A form and its target."""

_JOINTS = re.compile(r"[ ./:]|(?<=[a-z])[A-Z]")
"""Matches where the pieces of a name or an address meet."""
_COMMON = 10
_SHORT_WORD = 4
"""In letters. An irregular target may add about this many, as `good` does to `better`."""


def misleading_words(tree: Sentence) -> set[int]:
    """Return the places, from 0, of the words that are marked as typos or as split (`goeswith`)."""
    arcs = zip(tree.heads, tree.deprels, strict=True)
    places = {head - 1 for head, label in arcs if base_label(label) == "goeswith"}
    for place, (form, feats, misc) in enumerate(
        zip(tree.forms, tree.feats, tree.misc, strict=True)
    ):
        if "Typo=Yes" in feats or "CorrectForm=" in misc:
            meant = re.search(r"CorrectForm=([^|]*)", misc)
            if not meant or _letters(meant[1]) != _letters(form):  # `nt` is as good as `n't`.
                places.add(place)
    return places


def lemmas_to_learn(tree: Sentence) -> list[str]:
    """Return a tree's lemmas, with an empty one for a misleading word and no abbreviation written out."""
    misleading = misleading_words(tree)
    words = zip(tree.forms, tree.lemmas, tree.feats, strict=True)
    lemmas = []
    for place, (form, lemma, feats) in enumerate(words):
        if place in misleading:
            lemmas.append("")
        elif "Abbr=Yes" in feats and _new_letters(form, lemma) > 2:
            lemmas.append(form)
        else:
            lemmas.append(lemma)
    return lemmas


def accounted_for(counts: Counter[Pair]) -> tuple[set[Pair], set[Pair]]:
    """Return the pairs that follow a rule, and the irregular ones, such as `better` and `good`."""
    added = {pair: _new_letters(*pair) for pair in counts if not _adds_address(*pair)}
    affixes = {
        (form, target): {rule[2:] for rule in explanations(form.lower(), target.lower())}
        for (form, target), letters in added.items()
        if letters
    }
    uses = {(new, target.lower()) for (_, target), news in affixes.items() for new in news}
    support = Counter(new for new, _ in uses)
    clipped = set(filter(_is_clipped, added))
    # The more an edit adds, the more words must share it, above all if it only fills them out.
    regular = {
        pair
        for pair, letters in added.items()
        if letters <= 1
        or any(support[new] >= letters * (5 if pair in clipped else 2) for new in affixes[pair])
    }
    known = {target for _, target in regular}
    unclipped = {(form.lower(), target) for form, target in added.keys() - clipped}
    inflections = Counter(target for _, target in unclipped)

    def is_irregular(pair: Pair) -> bool:
        form, target = pair
        letters = added[pair]
        recurs = counts[pair] > 1
        if "\t" in target:
            return letters <= _SHORT_WORD
        if target[0].isupper() or not _letters(form):
            return False
        if letters >= len(form) + _SHORT_WORD:  # Italian `è` is a common form of `essere`.
            return counts[pair] >= _COMMON and inflections[target] > 2
        if pair in clipped:  # French `a` is one of many forms of `avoir`. `midday` has no others.
            return recurs and inflections[target] > 2
        return target in known or letters <= (_SHORT_WORD if recurs else 2)

    return regular, set(filter(is_irregular, added.keys() - regular))


def _letters(word: str) -> str:
    """Return a word's letters, in lower case and without accents."""
    return "".join(filter(str.isalpha, unicodedata.normalize("NFKD", word.lower())))


def _new_letters(form: str, target: str) -> int:
    """Count the letters of a target that its form does not supply."""
    return (Counter(_letters(target)) - Counter(_letters(form))).total() if form != target else 0


def _adds_address(form: str, target: str) -> bool:
    """Tell whether a target adds digits, an `@`, or another piece of a name or an address."""
    if sum(map(is_never_added, target)) > sum(map(is_never_added, form)):
        return True
    adds_joint = len(_JOINTS.findall(target)) > len(_JOINTS.findall(form))
    return adds_joint and _new_letters(form, target) > 0


def _is_clipped(pair: Pair) -> bool:
    """Tell whether a form is its target less some letters, with no apostrophe in their place."""
    form, target = pair
    if any(sign in APOSTROPHES for sign in form):
        return False
    remaining = iter(target.lower())  # Each search uses it up, so the letters must come in order.
    return all(letter in remaining for letter in form.lower() if letter.isalpha())
