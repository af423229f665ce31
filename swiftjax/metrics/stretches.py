"""Cutting a gold and a parsed file into stretches, so that neither need be held in memory.

A stretch is a run of gold sentences and a run of predicted ones that cover the same text. Each can
be scored on its own.
"""

import unicodedata
from collections.abc import Iterable, Iterator

import regex

from swiftjax.metrics.characters import spell
from swiftjax.trees.sentence import Sentence

Stretch = tuple[list[Sentence], list[Sentence]]

_MAY_DIFFER = regex.compile(r"[\p{Z}\p{Cc}\p{Cf}\p{M}]+")
"""Spaces, invisible characters and combining marks, in which copies of a text may differ."""


def stretches(gold: Iterable[Sentence], predicted: Iterable[Sentence]) -> Iterator[Stretch]:
    """Yield the stretches of two files, in order.

    A stretch ends after a sentence that both files have in the same place. It also ends where their
    texts differ, so that scoring reports that at once.
    """
    files = iter(gold), iter(predicted)
    ahead = ["", ""]  # The letters that each file has given and the other has not yet.
    taken: Stretch = ([], [])
    while True:
        was_level = not any(ahead)
        new = {side: next(files[side], None) for side in (0, 1) if not ahead[side]}
        for side, sentence in new.items():
            if sentence:
                taken[side].append(sentence)
        if not any(new.values()):
            if any(taken):
                yield taken
            return
        if not (was_level and all(new.values()) and _ends_alike(taken)):
            for side, sentence in new.items():
                ahead[side] = _letters(sentence) if sentence else ""
            shared = min(map(len, ahead))
            if ahead[0][:shared] == ahead[1][:shared]:
                ahead = [text[shared:] for text in ahead]
                continue
        yield taken
        taken, ahead = ([], []), ["", ""]


def _ends_alike(taken: Stretch) -> bool:
    """Tell whether a stretch may end here, because both sides end in the same sentence.

    The official alignment may carry a mismatch over a sentence's end, but not through an equal
    sentence.
    """
    gold, predicted = taken[0][-1], taken[1][-1]
    is_alone = sum(map(len, taken)) == 2
    if gold.forms != predicted.forms:
        return False
    expected, found = ([token[:3] for token in tree.multiword_tokens] for tree in (gold, predicted))
    if expected == found:
        return is_alone or bool(_letters(gold))
    # Only one file may say that `de le` is written `du`.
    return is_alone and _letters(gold) != _letters(predicted)


def _letters(sentence: Sentence) -> str:
    """Return a sentence's concatenated tokens in NFD, without the characters of `_MAY_DIFFER`."""
    tokens = spell([sentence], str).characters
    return _MAY_DIFFER.sub("", unicodedata.normalize("NFD", _MAY_DIFFER.sub("", tokens)))
