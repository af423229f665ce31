"""Which of a treebank's lemmas and expansions their forms account for. No others are learnt.

A treebank may give `Kay` the lemma `KayMann@ENRON`, or `K` the lemma `thousand`. A model that
learnt those would write its training data into other people's text.
"""

import re
import unicodedata
from collections import Counter

from swiftjax.lemmatizer.edit_search import explanations
from swiftjax.lemmatizer.model import is_never_added
from swiftjax.support.typography import APOSTROPHES
from swiftjax.trees.sentence import Sentence, base_label

Pair = tuple[str, str]
"""A form and its target."""

_JOINTS = re.compile(r"[ ./:]|(?<=[a-z])[A-Z]")
"""Where the parts of a name or an address meet."""
_SHORT_WORD = 4


def misleading_words(tree: Sentence) -> set[int]:
    """Return the places, from 0, of the words that are marked as typos or as parts of others."""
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
    """A misleading word gets an empty lemma, and an abbreviation is not written out."""
    misleading = misleading_words(tree)
    words = zip(tree.forms, tree.lemmas, tree.feats, strict=True)
    lemmas = [a if "Abbr=Yes" in feats and _new_letters(a, b) > 2 else b for a, b, feats in words]
    return ["" if place in misleading else lemma for place, lemma in enumerate(lemmas)]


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
    inflections = Counter(b for _, b in {(a.lower(), b) for a, b in added.keys() - clipped})

    def is_irregular(pair: Pair) -> bool:
        (form, target), letters, recurs = pair, added[pair], counts[pair] > 1
        if "\t" in target:
            return letters <= _SHORT_WORD
        if target[0].isupper() or not _letters(form) or letters >= len(form) + _SHORT_WORD:
            return False
        if pair in clipped:  # French `a` is one of many forms of `avoir`. `midday` has no others.
            return recurs and inflections[target] > 2
        return target in known or letters <= (_SHORT_WORD if recurs else 2)

    return regular, set(filter(is_irregular, added.keys() - regular))


def _letters(word: str) -> str:
    return "".join(filter(str.isalpha, unicodedata.normalize("NFKD", word.lower())))


def _new_letters(form: str, target: str) -> int:
    return (Counter(_letters(target)) - Counter(_letters(form))).total() if form != target else 0


def _adds_address(form: str, target: str) -> bool:
    return sum(map(is_never_added, target)) > sum(map(is_never_added, form)) or (
        len(_JOINTS.findall(target)) > len(_JOINTS.findall(form)) and _new_letters(form, target) > 0
    )


def _is_clipped(pair: Pair) -> bool:
    """Tell whether a form is its target less some letters, with no apostrophe in their place."""
    form, letters = pair[0].lower(), iter(pair[1].lower())
    return not any(sign in APOSTROPHES for sign in form) and all(
        c in letters for c in filter(str.isalpha, form)
    )
