"""Pair the words of two files that split one text differently, as the CoNLL 2018 scorer does."""

from collections.abc import Iterator, Sequence

from swiftjax.errors import InputError
from swiftjax.metrics.characters import PlacedWord

_LONGEST_STRETCH = 100
"""Matching takes quadratic time, and overlapping tokens could chain a whole file together."""


def align(gold: Sequence[PlacedWord], predicted: Sequence[PlacedWord]) -> Iterator[tuple[int, int]]:
    """Yield the places of each gold word that has a partner, and of that partner."""
    g = p = 0
    while g < len(gold) and p < len(predicted):
        expected, found = gold[g], predicted[p]
        if expected.is_multiword or found.is_multiword:
            end = expected.end if expected.is_multiword else found.end
            # The official scorer passes over one plain word that starts earlier, and never two.
            g += not expected.is_multiword and expected.start < found.start
            p += not found.is_multiword and found.start < expected.start
            g_stop, p_stop = _end_of_stretch(gold, predicted, g, p, end)
            yield from ((g + a, p + b) for a, b in _match(gold[g:g_stop], predicted[p:p_stop]))
            g, p = g_stop, p_stop
        elif (expected.start, expected.end) == (found.start, found.end):
            yield g, p
            g, p = g + 1, p + 1
        # A word with no visible characters must not cost the next one its partner.
        elif expected.start <= found.start and expected.start < found.end:
            g += 1
        else:
            p += 1


def _end_of_stretch(
    gold: Sequence[PlacedWord], predicted: Sequence[PlacedWord], g: int, p: int, end: int
) -> tuple[int, int]:
    """Pass the words up to the character `end`, which moves on if it cuts a multiword token."""

    def is_inside(words: Sequence[PlacedWord], n: int) -> bool:
        if n == len(words):
            return False
        return words[n].start < end if words[n].is_multiword else words[n].end <= end

    while is_inside(gold, g) or is_inside(predicted, p):
        if p == len(predicted) or (g < len(gold) and gold[g].start <= predicted[p].start):
            word, g = gold[g], g + 1
        else:
            word, p = predicted[p], p + 1
        if word.is_multiword:
            end = max(end, word.end)
    return g, p


def _match(
    gold: Sequence[PlacedWord], predicted: Sequence[PlacedWord]
) -> Iterator[tuple[int, int]]:
    """Pair a longest common subsequence of the forms. In a tie, the gold word is passed over."""
    expected, found = ([word.lowered for word in words] for words in (gold, predicted))
    if expected == found:
        yield from enumerate(range(len(found)))
        return
    if min(len(expected), len(found)) > _LONGEST_STRETCH:
        cause = f"multiword tokens join over {_LONGEST_STRETCH} words here, too many to align"
        raise InputError(*predicted[0].origin, cause)
    longest = [[0] * (len(found) + 1) for _ in range(len(expected) + 1)]
    for g in reversed(range(len(expected))):
        for p in reversed(range(len(found))):
            paired = longest[g + 1][p + 1] + (expected[g] == found[p])
            longest[g][p] = max(paired, longest[g + 1][p], longest[g][p + 1])
    g = p = 0
    while longest[g][p]:
        if expected[g] == found[p]:
            yield g, p
            g, p = g + 1, p + 1
        elif longest[g + 1][p] == longest[g][p]:
            g += 1
        else:
            p += 1
