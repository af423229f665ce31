"""The ways to edit a form: replace its two ends, keep the stem between, and choose a case."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Int, UInt8, UInt64

from swiftjax.lemmatizer.keys import MIX, SALTS, TaggedForms, find, in_both_cases, unpack
from swiftjax.support.spans import Spans

ANY_ENDING = "\t"
"""As a rule's old back, this stands for each ending that has no rule of its own."""

CASINGS = np.arange(4)[:, None]
"""As it stands, lower case, a capital first, and all capitals."""

_BASE, _ANY_ENDING_KEY = Spans.of(["\0", ANY_ENDING]).keys()
"""The key of a + b is key(a) + _BASE ** len(a) * key(b)."""
_NOT_SPACE = np.array([not chr(code).isspace() for code in range(0x3002)])


class EditChoices(NamedTuple):
    """Rules that fit words, in the order of the words."""

    words: Int[np.ndarray, " candidates"]
    rules: Int[np.ndarray, " candidates"]
    starts: Int[np.ndarray, " candidates"]
    ends: Int[np.ndarray, " candidates"]
    """The stem, as a span of the forms' codes."""
    keys: UInt64[np.ndarray, " candidates"]
    """Of the result in lower case."""

    def take(self, places: Int[np.ndarray, " taken"]) -> "EditChoices":
        return EditChoices(*(field[places] for field in self))


class Edits:
    def __init__(self, rules: UInt8[np.ndarray, " bytes"], dotless: bool) -> None:
        """A rule is four strings in lower case: old front, old back, new front and new back."""
        self._dotless = dotless
        affixes = unpack(rules)
        keys = affixes.keys().reshape(-1, 4).T
        # Rules that replace the same ends become neighbours, and are found together.
        old = keys[0] * MIX + keys[1]
        order = old.argsort(kind="stable")
        self._old, keys = old[order], keys[:, order]
        self._counts = self._old.searchsorted(self._old, "right") - np.arange(len(old))
        self._any_ending = find(self._old, np.array([_ANY_ENDING_KEY]))
        spans = np.array([affixes.starts, affixes.ends]).reshape(2, -1, 4)[:, order]
        lengths = (spans[1] - spans[0]).T
        self._front_cuts, self._back_cuts = np.unique(lengths[:2], axis=1)
        self._cuts = self._front_cuts + self._back_cuts
        self._codes, self._new_spans = affixes.codes, spans[..., 2:]
        self._new_front, self._new_back = keys[2:]
        self._front_powers = _BASE ** lengths[2].astype(np.uint64)
        keys = keys * SALTS[20:24]
        self.names = np.array([keys.sum(0), keys[2:].sum(0)])
        """A key for each rule, and one for only what it adds."""

    def candidates(self, words: TaggedForms) -> EditChoices:
        forms = words.forms
        word, cut = (self._cuts < (forms.ends - forms.starts)[:, None]).nonzero()
        first, last, front_cuts = forms.starts[word], forms.ends[word], self._front_cuts[cut]
        starts, ends = first + front_cuts, last - self._back_cuts[cut]
        bounds = np.array([first, starts, ends, last])
        front, stem, back = Spans(words.lower, bounds[:-1], bounds[1:]).keys()
        firsts, fit = find(self._old, front * MIX + back)
        any_ending, has_any_ending = self._any_ending
        if has_any_ending[0]:
            firsts = np.where(fit, firsts, any_ending)
            fit |= front_cuts == 0
        not_space = _NOT_SPACE.take(words.lower, mode="clip")
        counts = self._counts[firsts] * (fit & not_space[starts] & not_space[ends - 1])
        stems = np.arange(len(word)).repeat(counts)
        rules = (firsts + counts - counts.cumsum())[stems] + np.arange(len(stems))
        starts, ends = starts[stems], ends[stems]
        keys = stem[stems] + _BASE ** (ends - starts).view(np.uint64) * self._new_back[rules]
        keys = self._new_front[rules] + self._front_powers[rules] * keys
        return EditChoices(word[stems], rules, starts, ends, keys)

    def apply(self, forms: Spans, chosen: EditChoices) -> Spans:
        """Return a row of results for each casing. A form with no chosen rule keeps its letters."""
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
