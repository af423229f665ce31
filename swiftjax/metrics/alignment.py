"""Word alignment between two tokenizations of one text, as in the CoNLL 2018 scorer.

Plain words are paired if they cover the same characters. The words in a region of overlapping
multiword tokens are paired by their forms. `g` and `p` index the gold and the predicted words.
"""

from collections.abc import Iterator, Sequence

from swiftjax.errors import InputError
from swiftjax.metrics.characters import PlacedWord

_LONGEST_REGION = 100
"""The most words in a region that `_match` accepts.

Matching takes quadratic time, and overlapping tokens could chain a whole file together.
"""


def align(gold: Sequence[PlacedWord], predicted: Sequence[PlacedWord]) -> Iterator[tuple[int, int]]:
    """Yield the gold index and the predicted index of each pair of aligned words."""
    g = p = 0
    while g < len(gold) and p < len(predicted):
        expected, found = gold[g], predicted[p]
        if expected.is_multiword or found.is_multiword:
            end = expected.end if expected.is_multiword else found.end
            # The official scorer passes over one plain word that starts earlier, and never two.
            if not expected.is_multiword and expected.start < found.start:
                g += 1
            if not found.is_multiword and found.start < expected.start:
                p += 1
            g_stop, p_stop = _end_of_region(gold, predicted, g, p, end)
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


def _end_of_region(
    gold: Sequence[PlacedWord], predicted: Sequence[PlacedWord], g: int, p: int, end: int
) -> tuple[int, int]:
    """Return the gold and the predicted index just past the region that starts at `g` and `p`.

    The region runs to the character `end`, and grows to cover any multiword token that it would
    cut.
    """

    def is_inside(words: Sequence[PlacedWord], n: int) -> bool:
        if n == len(words):
            return False
        return words[n].start < end if words[n].is_multiword else words[n].end <= end

    while is_inside(gold, g) or is_inside(predicted, p):
        if p == len(predicted) or (g < len(gold) and gold[g].start <= predicted[p].start):
            word = gold[g]
            g += 1
        else:
            word = predicted[p]
            p += 1
        if word.is_multiword:
            end = max(end, word.end)
    return g, p


def _match(
    gold: Sequence[PlacedWord], predicted: Sequence[PlacedWord]
) -> Iterator[tuple[int, int]]:
    """Yield the index pairs of a longest common subsequence of the lower-case forms.

    In a tie, the gold word is skipped.
    """
    expected, found = ([word.lowered for word in words] for words in (gold, predicted))
    if expected == found:
        yield from enumerate(range(len(found)))
        return
    if min(len(expected), len(found)) > _LONGEST_REGION:
        cause = f"multiword tokens join over {_LONGEST_REGION} words here, too many to align"
        raise InputError(*predicted[0].origin, cause)
    longest = [[0] * (len(found) + 1) for _ in range(len(expected) + 1)]
    for g in reversed(range(len(expected))):
        for p in reversed(range(len(found))):
            paired = longest[g + 1][p + 1]
            if expected[g] == found[p]:
                paired += 1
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
