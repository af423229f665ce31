"""Cut two files into stretches that can be scored apart, so that neither is held in memory."""

import unicodedata
from collections.abc import Iterable, Iterator

import regex

from swiftjax.metrics.characters import spell
from swiftjax.trees.sentence import Sentence

Stretch = tuple[list[Sentence], list[Sentence]]

_MAY_DIFFER = regex.compile(r"[\p{Z}\p{Cc}\p{Cf}\p{M}]+")


def stretches(gold: Iterable[Sentence], predicted: Iterable[Sentence]) -> Iterator[Stretch]:
    """Cut after a sentence that both have in the same place, or where their texts part."""
    files, ahead = (iter(gold), iter(predicted)), ["", ""]
    taken: Stretch = ([], [])
    while True:
        was_level = not any(ahead)
        new = {side: next(files[side], None) for side in (0, 1) if not ahead[side]}
        for side, sentence in new.items():
            taken[side].extend([sentence] if sentence else [])
        if not any(new.values()):
            yield from [taken] * any(taken)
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
    """The official alignment may carry a slip over a sentence's end, but not through an equal one."""
    gold, predicted, is_alone = taken[0][-1], taken[1][-1], sum(map(len, taken)) == 2
    if gold.forms != predicted.forms:
        return False
    expected, found = ([token[:3] for token in tree.multiword_tokens] for tree in (gold, predicted))
    if expected == found:
        return is_alone or bool(_letters(gold))
    # Only one file may say that `de le` is written `du`.
    return is_alone and _letters(gold) != _letters(predicted)


def _letters(sentence: Sentence) -> str:
    """Leave out all that two spellings of one text may differ in."""
    tokens = spell([sentence], str).characters
    return _MAY_DIFFER.sub("", unicodedata.normalize("NFD", _MAY_DIFFER.sub("", tokens)))
