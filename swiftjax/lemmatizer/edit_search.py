"""Find the rules that turn forms into their targets."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from difflib import SequenceMatcher

from swiftjax.lemmatizer.edits import ANY_ENDING

Affixes = tuple[str, str, str, str]
"""A rule: the old front, the old back, the new front and the new back."""

_LONGEST_WORD = 64
_SURE_SUPPORT = 4
_MOST_RULES = 3000
_MOST_RIVALS = 12
"""Rules that replace the same ends, and so are all tried on the same words."""
_RAREST_RIVAL = 1 / 300
_NEW_ENDINGS = 0.01
"""If this share of the words lose an ending that no other loses, any ending may be cut."""


def _shared_start(form: str, target: str) -> int:
    most = min(len(form), len(target))
    return next((place for place in range(most) if form[place] != target[place]), most)


def explanations(form: str, target: str) -> dict[Affixes, int]:
    """Return rules that keep the shared start, end or middle, each with the length it keeps."""
    if max(len(form), len(target)) > _LONGEST_WORD:
        return {}
    start, end = _shared_start(form, target), _shared_start(form[::-1], target[::-1])
    stems = [(0, 0, start)]
    if not start or form[-end].isalnum():  # The "'m" of "i'm" is no stem.
        stems.append((len(form) - end, len(target) - end, end))
    if 2 * max(start, end) <= min(len(form), len(target)):
        stems.append(SequenceMatcher(None, form, target, autojunk=False).find_longest_match())
    return {(form[:a], form[a + n :], target[:b], target[b + n :]): n for a, b, n in stems if n}


def find_rules(pairs: Iterable[tuple[str, str]]) -> list[Affixes]:
    """`pairs` are distinct, and in lower case."""
    options = [explanations(*pair) for pair in pairs]
    support = Counter(rule for stems in options for rule in stems)
    counts: Counter[Affixes] = Counter()
    for stems in filter(None, options):
        first, best = next(iter(stems)), max(stems, key=lambda rule: (support[rule], stems[rule]))
        counts[first] += 1
        # Otherwise "don't" and "dont" would teach us to cut "do" from "dog's".
        if best != first and (support[best] >= _SURE_SUPPORT or stems[best] > 2 * stems[first]):
            counts[best] += 1
    rivals: dict[tuple[str, str], list[Affixes]] = defaultdict(list)
    for rule, count in counts.most_common(_MOST_RULES):
        kept = rivals[rule[:2]]
        if not kept or (len(kept) < _MOST_RIVALS and count >= _RAREST_RIVAL * counts[kept[0]]):
            kept.append(rule)
    new_endings = sum(n == 1 and rule == ("", rule[1], "", "") for rule, n in counts.items())
    if new_endings > max(10, _NEW_ENDINGS * len(options)):
        rivals["", ANY_ENDING] = [("", ANY_ENDING, "", "")]
    return [rule for kept in rivals.values() for rule in kept] or [("", "", "", "")]
