"""Edit rules: how they are applied to forms, and how they are found in a treebank.

A rule replaces a form's prefix and suffix, either of which may be empty, and keeps the stem between.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable
from difflib import SequenceMatcher
from typing import NamedTuple

import numpy as np
from jaxtyping import Int, UInt8, UInt64

from swiftjax.lemmatizer.keys import MIX, SALTS, TaggedForms, find, in_both_cases, unpack
from swiftjax.support.spans import Spans

Affixes = tuple[str, str, str, str]
"""A rule, in lower case: the old prefix, the old suffix, the new prefix and the new suffix."""

ANY_ENDING = "\t"
"""As a rule's old suffix, this stands for each ending that has no rule of its own."""

CASINGS = np.arange(4)[:, None]
"""The numbers of the casings: as it stands, lower case, a capital first, and all capitals."""
AS_IT_STANDS = 0

_BASE, _ANY_ENDING_KEY = Spans.of(["\0", ANY_ENDING]).keys()
"""The key of a + b is key(a) + _BASE ** len(a) * key(b)."""
_NOT_SPACE = np.array([not chr(code).isspace() for code in range(0x3002)])
"""By code point. The last space is U+3000, so the last entry stands for all higher codes."""

_LONGEST_WORD = 64
"""In characters. No rule is learnt from a longer word."""
_SURE_SUPPORT = 4
"""A rule that explains this many pairs is kept beside the one that keeps their shared start."""
_MOST_RULES = 3000
_MOST_RIVALS = 12
"""The most rules that replace the same affixes, and so are all tried on the same words."""
_RAREST_RIVAL = 1 / 300
"""The least count of such a rule, as a share of the commonest one's."""
_NEW_ENDINGS = 0.01
"""If this share of the words lose an ending that no other loses, any ending may be cut."""


class EditChoices(NamedTuple):
    """Candidate edits: pairs of a word and a rule that fits it, in the order of the words."""

    words: Int[np.ndarray, " candidates"]
    rules: Int[np.ndarray, " candidates"]
    starts: Int[np.ndarray, " candidates"]
    ends: Int[np.ndarray, " candidates"]
    """The stem, as a span of the forms' codes."""
    keys: UInt64[np.ndarray, " candidates"]
    """The key of each edit's result, in lower case."""

    def take(self, places: Int[np.ndarray, " taken"]) -> "EditChoices":
        return EditChoices(*(field[places] for field in self))


class Edits:
    """A set of rules, indexed by the affixes that they remove."""

    def __init__(self, rules: UInt8[np.ndarray, " bytes"], dotless: bool) -> None:
        """`rules` holds the `Affixes` of each in turn, as `pack` stores them."""
        self._dotless = dotless
        affixes = unpack(rules)
        keys = affixes.keys().reshape(-1, 4).T
        # Rules that replace the same ends become neighbours, and are found together.
        old = keys[0] * MIX + keys[1]
        order = old.argsort(kind="stable")
        self._old = old[order]
        keys = keys[:, order]
        self._counts = self._old.searchsorted(self._old, "right") - np.arange(len(old))
        self._any_ending = find(self._old, np.array([_ANY_ENDING_KEY]))
        spans = np.array([affixes.starts, affixes.ends]).reshape(2, -1, 4)[:, order]
        lengths = (spans[1] - spans[0]).T
        self._prefix_cuts, self._suffix_cuts = np.unique(lengths[:2], axis=1)
        self._cuts = self._prefix_cuts + self._suffix_cuts
        self._codes = affixes.codes
        self._new_spans = spans[..., 2:]
        self._new_prefix, self._new_suffix = keys[2:]
        self._prefix_powers = _BASE ** lengths[2].astype(np.uint64)
        keys = keys * SALTS[20:24]
        self.rule_keys = np.array([keys.sum(0), keys[2:].sum(0)])
        """A key for each rule, and one for only what it adds."""

    def candidates(self, words: TaggedForms) -> EditChoices:
        """Return every rule that fits each word and leaves a stem with no space at either end."""
        forms = words.forms
        # Cut each word at every pair of affix lengths that some rule has, and look the ends up.
        word, cut = (self._cuts < (forms.ends - forms.starts)[:, None]).nonzero()
        first, last = forms.starts[word], forms.ends[word]
        prefix_cuts = self._prefix_cuts[cut]
        starts, ends = first + prefix_cuts, last - self._suffix_cuts[cut]
        bounds = np.array([first, starts, ends, last])
        prefix, stem, suffix = Spans(words.lower, bounds[:-1], bounds[1:]).keys()
        firsts, fit = find(self._old, prefix * MIX + suffix)
        any_ending, has_any_ending = self._any_ending
        if has_any_ending[0]:
            firsts = np.where(fit, firsts, any_ending)
            fit |= prefix_cuts == 0
        not_space = _NOT_SPACE.take(words.lower, mode="clip")
        counts = self._counts[firsts] * (fit & not_space[starts] & not_space[ends - 1])
        # Each cut gives a candidate for each of its rules, whose key is found without spelling it.
        stems = np.arange(len(word)).repeat(counts)
        rules = (firsts + counts - counts.cumsum())[stems] + np.arange(len(stems))
        starts, ends = starts[stems], ends[stems]
        keys = stem[stems] + _BASE ** (ends - starts).view(np.uint64) * self._new_suffix[rules]
        keys = self._new_prefix[rules] + self._prefix_powers[rules] * keys
        return EditChoices(word[stems], rules, starts, ends, keys)

    def apply(self, forms: Spans, chosen: EditChoices) -> Spans:
        """Return a row of results for each casing. A form with no chosen rule keeps its letters."""
        # The starts and the ends of each result's three pieces: prefix, stem and suffix.
        pieces = np.zeros((2, len(forms), 3), np.intp)
        pieces[:, :, 1] = forms.starts, forms.ends
        pieces[:, chosen.words, 1] = chosen.starts, chosen.ends
        pieces[:, chosen.words, ::2] = self._new_spans[:, chosen.rules] + len(forms.codes)
        joined = Spans(np.concatenate([forms.codes, self._codes]), *pieces.reshape(2, -1)).packed()
        starts, ends = joined.starts[::3], joined.ends[2::3]
        lower, upper = in_both_cases(joined.codes, self._dotless)
        codes = np.array([joined.codes, lower, lower, upper])
        initials = starts[starts < ends]
        codes[2, initials] = upper[initials]
        shifts = CASINGS * len(lower)
        return Spans(codes.ravel(), starts + shifts, ends + shifts)


def _shared_start(form: str, target: str) -> int:
    """Return the length of the longest common prefix."""
    most = min(len(form), len(target))
    return next((place for place in range(most) if form[place] != target[place]), most)


def explanations(form: str, target: str) -> dict[Affixes, int]:
    """Return rules that keep the shared start, end or middle, each with the length it keeps."""
    if max(len(form), len(target)) > _LONGEST_WORD:
        return {}
    start = _shared_start(form, target)
    end = _shared_start(form[::-1], target[::-1])
    # A stem is its start in the form, its start in the target, and its length.
    stems = [(0, 0, start)]
    if not start or form[-end].isalnum():  # The "'m" of "i'm" is no stem.
        stems.append((len(form) - end, len(target) - end, end))
    if 2 * max(start, end) <= min(len(form), len(target)):
        stems.append(SequenceMatcher(None, form, target, autojunk=False).find_longest_match())
    rules = {}
    for in_form, in_target, length in stems:
        if length:
            old = form[:in_form], form[in_form + length :]
            new = target[:in_target], target[in_target + length :]
            rules[old + new] = length
    return rules


def find_rules(pairs: Iterable[tuple[str, str]]) -> list[Affixes]:
    """Return the commonest rules that turn forms into targets. The pairs are distinct, in lower case."""
    options = [explanations(*pair) for pair in pairs]
    support = Counter(rule for stems in options for rule in stems)
    counts: Counter[Affixes] = Counter()
    for stems in filter(None, options):
        first = next(iter(stems))
        best = max(stems, key=lambda rule: (support[rule], stems[rule]))
        counts[first] += 1
        # Otherwise "don't" and "dont" would teach us to cut "do" from "dog's".
        if best != first and (support[best] >= _SURE_SUPPORT or stems[best] > 2 * stems[first]):
            counts[best] += 1
    rivals: dict[tuple[str, str], list[Affixes]] = defaultdict(list)
    for rule, count in counts.most_common(_MOST_RULES):
        kept = rivals[rule[:2]]
        if not kept or (len(kept) < _MOST_RIVALS and count >= _RAREST_RIVAL * counts[kept[0]]):
            kept.append(rule)
    new_endings = [
        rule for rule, count in counts.items() if count == 1 and rule == ("", rule[1], "", "")
    ]
    if len(new_endings) > max(10, _NEW_ENDINGS * len(options)):
        rivals["", ANY_ENDING] = [("", ANY_ENDING, "", "")]
    return [rule for kept in rivals.values() for rule in kept] or [("", "", "", "")]
