"""What the splitter learns from plain text: its words, its abbreviations, and how sentences start.

No treebank has all of a language's abbreviations. As in Kiss and Strunk's Punkt (2006), they are the
words that nearly always have a full stop, and after one only a usual first word starts a sentence.
The lists are saved as hashes.
"""

import re
from collections import Counter
from collections.abc import Iterable, Mapping

import numpy as np
from jaxtyping import Bool, Int, UInt32

from swiftjax.features.vocabulary import as_looked_up
from swiftjax.lemmatizer.keys import find
from swiftjax.splitter.atoms import Atoms, Kind
from swiftjax.splitter.features import lowered
from swiftjax.support.spans import Spans, rolled

NAMES = ("words", "abbreviations", "prefixes", "starters", "multiword")
"""The names of the lists among the splitter's saved arrays. Only distillation finds multiword tokens."""
ORDINAL = "0"
"""Stands for every number of one or two digits, in a language that writes `3.` for `3rd`."""

_WORD = re.compile(r"(?<![\w.'’-])([^\W\d_]+|\d{1,2})(?![\w'’]|-\w|\.\w)(\.?)([ ,;]*)")
_NEXT_WORD = re.compile(r"[^\W\d_]+|\d")
_AFTER_STOP = re.compile(r"\. (\w)")
_ENDS_SENTENCE = re.compile(r"[.!?…][\"'”’»)]*\s+[\"'“‘«„(¿¡]*$|^\W*$")
_LONGEST_ABBREVIATION = 7
_WITH_STOP = 0.75
"""The least share of an abbreviation's uses that have a full stop."""
_AT_A_START = 0.8
"""The least share of a capitalised word's uses that open a sentence, for it to be a starter."""
_COMMON_START = 0.005
"""A word that opens this share of all sentences is a starter anyway, as `I` is."""


class WordLists:
    """A splitter's saved lists. Each holds at least the hash 0, since a search needs an entry."""

    def __init__(self, saved: Mapping[str, np.ndarray]) -> None:
        self._words, self._abbreviations, self._prefixes, self._starters, self._multiword = (
            saved[name] for name in NAMES
        )
        self._has_ordinals = bool(find(self._abbreviations, Spans.of([ORDINAL]).short_keys())[1][0])

    def knows(self, words: Iterable[str]) -> Bool[np.ndarray, " words"]:
        """Mark the words that the splitter's text had, in any case."""
        return find(self._words, Spans.of(as_looked_up([*map(str.lower, words)])).short_keys())[1]

    def multiword_tokens(self, tokens: Spans) -> Bool[np.ndarray, " tokens"] | bool:
        """Mark the tokens that are known to be several words, whatever the network says."""
        return len(self._multiword) > 1 and find(self._multiword, lowered(tokens).short_keys())[1]

    def abbreviations_among(self, atoms: Atoms) -> Bool[np.ndarray, " atoms"]:
        """Mark the listed abbreviations, among the atoms that a stop follows."""
        before = (rolled(atoms.kinds == Kind.STOP, -1) & (atoms.kinds == Kind.LETTER)).nonzero()[0]
        is_listed = np.zeros(len(atoms.kinds), bool)
        is_listed[before] = _holds(self._abbreviations, atoms.spans.take(before))
        return is_listed

    def true_stops(
        self, atoms: Atoms, runs_on: Bool[np.ndarray, " atoms"]
    ) -> Int[np.ndarray, " stops"]:
        """Return the full stops that surely end a sentence, and are no part of the word before them.

        Such a stop follows a plain word or a number. After it, and after any closing quote, comes a usual
        first word or the passage's end.
        """
        spans, kinds = atoms.spans, atoms.kinds
        is_stop = spans.codes[spans.starts] == ord(".")
        stops = (is_stop & rolled(runs_on & ~atoms.space_after, 1)).nonzero()[0]
        before = spans.take(stops - 1)
        is_plain = _holds(self._words, lowered(before.packed())) & (before.ends - before.starts > 2)
        is_plain &= ~_holds(self._abbreviations, before) & ~_holds(self._prefixes, before)
        is_true = np.where(kinds[stops - 1] == Kind.DIGIT, not self._has_ordinals, is_plain)
        last = np.where(runs_on[stops] & rolled(kinds == Kind.CLOSING, -1)[stops], stops + 1, stops)
        is_starter = _holds(self._starters, spans.take((last + 1) % len(kinds)))
        return stops[is_true & (~runs_on[last] | atoms.space_after[last] & is_starter)]

    def false_stops(
        self,
        atoms: Atoms,
        runs_on: Bool[np.ndarray, " atoms"],
        ends_line: Bool[np.ndarray, " atoms"],
    ) -> Int[np.ndarray, " stops"]:
        """Return the full stops that belong to an abbreviation or an ordinal, and so end no sentence.

        `runs_on` marks the atoms that another follows in their passage. A stop is left to the network
        if a usual first word or a sign such as a quote comes next, or if it ends a line of several words.
        That of a prefix, such as `Mr.`, never is.
        """
        spans, kinds = atoms.spans, atoms.kinds
        stops = ((kinds == Kind.STOP) & runs_on).nonzero()[0]
        if not len(stops):
            return stops
        is_attached = runs_on[stops - 1] & ~atoms.space_after[stops - 1]
        stops = stops[is_attached & (spans.codes[spans.starts[stops]] == ord("."))]
        if not len(stops):
            return stops
        before, after = (
            spans.take(np.append(stops - 1, stops + 1)).packed().short_keys().reshape(2, -1)
        )
        is_false = find(self._abbreviations, before)[1] & (kinds[stops - 1] == Kind.LETTER)
        if self._has_ordinals:
            is_short = spans.ends[stops - 1] - spans.starts[stops - 1] <= 2
            stands_alone = atoms.space_after[stops - 2] | ~runs_on[stops - 2]
            is_false |= (kinds[stops - 1] == Kind.DIGIT) & is_short & stands_alone
        is_opened = (kinds[stops + 1] == Kind.LETTER) | (kinds[stops + 1] == Kind.DIGIT)
        is_whole_line = ends_line[stops - 2] | ~runs_on[stops - 2]
        is_false &= is_opened & atoms.space_after[stops] & (is_whole_line | ~ends_line[stops])
        is_false &= ~find(self._starters, after)[1]
        return stops[is_false | find(self._prefixes, before)[1]]


def _holds(keys: UInt32[np.ndarray, " keys"], words: Spans) -> Bool[np.ndarray, " words"]:
    return find(keys, words.packed().short_keys())[1]


def learn_word_lists(
    texts: Iterable[str],
    listed: Iterable[str] = (),
    prefixes: Iterable[str] = (),
    earlier: Mapping[str, np.ndarray] | None = None,
) -> dict[str, np.ndarray]:
    """Return the lists for some lines or paragraphs, with all that `earlier` ones have.

    `listed` are known abbreviations, without their stops. One that is mostly a plain word is left out.
    `prefixes` are those that always lead into another word.
    """
    uses, with_stop, opening = Counter[str](), Counter[str](), Counter[str]()
    after_stops = Counter[tuple[str, str]]()
    for text in texts:
        has_capitals = _capitalises_sentences(text)
        for match in _WORD.finditer(text):
            written, stop, gap = match.groups()
            word = ORDINAL if written[0].isdigit() else written
            uses[word] += 1
            if word[0].isupper():
                start = match.start()
                opening[word] += bool(_ENDS_SENTENCE.search(text[max(0, start - 8) : start]))
            if stop:
                with_stop[word] += 1
                if has_capitals and gap and (following := _NEXT_WORD.match(text, match.end())):
                    after_stops[word, following[0]] += 1

    starters = _starters(uses, opening)
    abbreviations = _abbreviations(uses, with_stop, after_stops, starters)
    abbreviations.update(
        word for word in listed if with_stop[word] + 2 >= uses[word] / 2 or len(word) == 1
    )
    counts = Counter[str]()
    for word, count in uses.items():
        counts[word.lower()] += count
    words = [word for word, count in counts.items() if count > 1 or len(word) > 5]
    found = {}
    for name, some in zip(NAMES, (words, abbreviations, prefixes, starters, ()), strict=True):
        keys = Spans.of(as_looked_up(list(some))).short_keys()
        found[name] = np.union1d(keys, earlier[name] if earlier else np.zeros(1, np.uint32))
    return found


def _capitalises_sentences(text: str) -> bool:
    """Tell whether a small letter after a stop means that a sentence goes on. In a transcript it does not."""
    initials = _AFTER_STOP.findall(text)
    is_often_small = len(initials) >= 10 and sum(map(str.islower, initials)) > 0.3 * len(initials)
    return not (text[:1].islower() or is_often_small)


def _starters(uses: Counter[str], opening: Counter[str]) -> set[str]:
    """Return the capitalised words that nearly always open a sentence, and are not names."""
    common = _COMMON_START * opening.total()
    return {
        word
        for word, count in opening.items()
        if uses[word.lower()] >= count / 4 or len(word) == 1
        if count > max(common, 10) or (count >= max(2, _AT_A_START * uses[word]) and len(word) > 1)
    }


def _abbreviations(
    uses: Counter[str],
    with_stop: Counter[str],
    after_stops: Counter[tuple[str, str]],
    starters: set[str],
) -> set[str]:
    """Return the words that nearly always have a stop, after which the sentence mostly goes on.

    A verb that ends its sentence has one too, as in Turkish. Only letter case tells them apart.
    """
    before_small, before_name = Counter[str](), Counter[str]()
    for (word, following), count in after_stops.items():
        if following[0].islower() or following[0].isdigit():
            before_small[word] += count
        elif following not in starters and uses[following.lower()] < uses[following] / 4:
            before_name[word] += count
    goes_on = before_small + before_name

    def is_abbreviation(word: str) -> bool:
        # An initial is the network's, and an acronym often ends a sentence.
        if len(word) > _LONGEST_ABBREVIATION or not (word.islower() or word[1:].islower()):
            return False
        if with_stop[word] < _WITH_STOP * uses[word] or 2 * goes_on[word] < with_stop[word]:
            return False
        if word.islower() and len(word) > 3 and 4 * before_small[word] < with_stop[word]:
            return False
        if len(word) > 4 and goes_on[word] < 3:
            return False
        return goes_on[word] >= 2 or (before_small[word] > 0 and len(word) <= 4)

    found = set(filter(is_abbreviation, goes_on))
    if goes_on[ORDINAL] >= max(10, _WITH_STOP * with_stop[ORDINAL]):
        found.add(ORDINAL)
    return found
