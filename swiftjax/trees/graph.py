"""The basic trees of a batch as arrays that rules can query, and lists of arcs between their words."""

from collections.abc import Collection, Sequence
from functools import cached_property
from typing import Literal, NamedTuple, TypedDict

import numpy as np
from jaxtyping import Bool, Int

from swiftjax.batch import Arcs, Labels, as_labels
from swiftjax.support.spans import Spans, offsets, ranges
from swiftjax.support.utf8 import Utf8

Strings = Labels | Spans | Utf8
"""A column with a string for each word."""
Words = Int[np.ndarray, " some"]
"""Indices into all the words of a batch."""
NO_WORD = -1
"""No word, or ROOT. It indexes a padding slot at the end of each `Mask` and `WordMap`."""
Mask = Bool[np.ndarray, " words+1"]
"""A flag for each word."""
WordMap = Int[np.ndarray, " words+1"]
"""For each word, another word or `NO_WORD`."""

MAX_LABEL_LENGTH = 64
"""In characters. The rules make no longer label, and leave an arc that has one as it is."""
MAX_COPIES_PER_WORD = 10
"""The most arcs that sharing and control may add to a sentence, for each of its words.

Without a limit, n conjoined subjects of n conjoined verbs would make n * n arcs.
"""
_FUNCTION_TAGS = ("ADP", "AUX", "CCONJ", "DET", "PART", "PRON", "SCONJ")

WordList = Literal[
    "function_words",
    "incomplete_markers",
    "subject_control_verbs",
    "object_control_verbs",
    "indirect_object_verbs",
    "bridge_verbs",
    "intransitive_verbs",
    "adverbial_nouns",
    "prepositions",
]


class LanguageRules(TypedDict):
    """What a model knows of its language's grammar, beyond what a basic tree shows.

    Each list holds lemmas in lower case. The rules suit a language in which, as in English, a
    finite clause always has a subject and a relative pronoun may be left out.
    """

    function_words: list[str]
    """The rules hold only for a sentence that has more of these than other function words."""
    compound_markers: list[str]
    """The runs of markers that a label may name together, such as `out_of`."""
    incomplete_markers: list[str]
    """Markers that a label does not name alone, such as `due`."""
    subject_control_verbs: list[str]
    """Verbs whose subject, and not their object, is the subject of their `xcomp`: `promise`."""
    object_control_verbs: list[str]
    """Verbs whose subject is not that of their `xcomp`, even if they have no object: `allow`."""
    indirect_object_verbs: list[str]
    """Verbs whose object is an `iobj` when they also take a clause: `ask`."""
    bridge_verbs: list[str]
    """Verbs that take a clause in place of an object, so that a gap is in that clause: `think`."""
    intransitive_verbs: list[str]
    """Verbs that seldom take an object: `sit`."""
    adverbial_nouns: list[str]
    """Nouns that may stand for an adverbial of their relative clause: `the day we arrived`."""
    prepositions: list[str]
    """Words that show a gap if they are left without a noun: `the house I was born in`."""


class Edges(NamedTuple):
    """A list of arcs. Their labels are numbered by a `Forest`."""

    words: Words
    """The dependents."""
    heads: Words
    labels: Int[np.ndarray, " some"]

    def where(self, chosen: np.ndarray) -> "Edges":
        """Return the arcs that a mask or an array of indices selects."""
        return Edges(*(column[chosen] for column in self))

    def plus(self, *others: "Edges") -> "Edges":
        """Return these arcs followed by the others."""
        return Edges(*map(np.concatenate, zip(self, *others, strict=True)))

    def by_head(self) -> "Edges":
        """Return the arcs sorted by head."""
        return self.where(np.argsort(self.heads, kind="stable"))

    def distinct(self) -> "Edges":
        """Sort by word and head, and keep the first arc of each pair. Self-loops are dropped."""
        keys = self.words * (self.heads.max(initial=0) + 2) + self.heads
        order = np.argsort(keys, kind="stable")
        is_first = np.diff(keys[order], prepend=-2) != 0
        return self.where(order[is_first & (self.words != self.heads)[order]])


def end_of_path(following: WordMap) -> WordMap:
    """Follow each word's links as far as a word that links to itself, and return that word."""
    while True:  # Each round doubles the length of the links.
        further = following[following]
        if np.array_equal(further, following):
            return following
        following = further


class Forest:
    """The basic trees of many sentences. A relation named without a subtype includes its subtypes."""

    def __init__(
        self,
        lengths: Int[np.ndarray, " sentences"],
        heads: Int[np.ndarray, " words"],
        labels: Strings,
        forms: Strings,
        lemmas: Strings,
        upos: Strings,
        feats: Strings,
        rules: LanguageRules | None,
    ) -> None:
        self.rules = rules
        self._forms, self._lemmas = forms, lemmas
        self._upos, self._feats = as_labels(upos), as_labels(feats)
        self._sentence = np.arange(len(lengths)).repeat(lengths)
        self._first_word = offsets(lengths)[self._sentence]
        self._copies_left = MAX_COPIES_PER_WORD * lengths.astype(np.intp)
        self.is_cut_short = np.zeros(len(lengths), bool)
        """For each sentence, whether `MAX_COPIES_PER_WORD` has cost it any arcs."""
        self._label_numbers = {"": 0}
        basic = as_labels(labels)
        self.word = np.append(np.arange(len(heads)), NO_WORD)
        """Each word's own index."""
        self.head = np.append(np.where(heads > 0, self._first_word + heads - 1, NO_WORD), NO_WORD)
        self.label = np.append(self.numbers(basic.names)[basic.numbers], 0)
        self.edges = Edges(self.word[:-1], self.head[:-1], self.label[:-1])
        self._basic_names = self.label_names
        self._masks: dict[tuple[str, ...], Mask] = {}

    @property
    def label_names(self) -> list[str]:
        """All the labels so far, by number."""
        return list(self._label_numbers)

    def numbers(self, labels: Sequence[str]) -> Int[np.ndarray, " labels"]:
        """Return the numbers of some labels. A new label gets the next number."""
        known = self._label_numbers
        return np.array([known.setdefault(name, len(known)) for name in labels], np.intp)

    def are(self, labels: np.ndarray, *relations: str) -> np.ndarray:
        """Tell which of some numbered labels are among the relations."""
        return _among(self._label_numbers, relations)[labels]

    def has(self, *relations: str) -> Mask:
        """Tell which words are attached by one of the relations."""
        if relations not in self._masks:
            self._masks[relations] = _among(self._basic_names, relations)[self.label]
        return self._masks[relations]

    def has_long_label(self) -> Mask:
        return np.array([len(name) > MAX_LABEL_LENGTH for name in self._basic_names])[self.label]

    def has_child(self, *relations: str) -> Mask:
        return self.is_head_of(self.has(*relations))

    def is_head_of(self, children: Mask) -> Mask:
        found = np.zeros_like(children)
        found[self.head[children]] = True
        found[NO_WORD] = False
        return found

    def has_tag(self, *tags: str) -> Mask:
        """Tell which words have one of the UPOS tags."""
        is_wanted = np.array([name in tags for name in self._upos.names], bool)
        return np.append(is_wanted[self._upos.numbers], False)

    def feature(self, feature: str, words: Words) -> np.ndarray:
        """Return the words' values of a feature, as strings. A word without it has an empty one."""
        values = [bundle.get(feature, "") for bundle in self._feature_bundles]
        return np.array([*values, ""], object)[self._feature_numbers[words]]

    def has_feature(self, feature: str, value: str) -> Mask:
        """Tell which words have the value, perhaps among others, as in `PronType=Int,Rel`."""
        found = [value in bundle.get(feature, "").split(",") for bundle in self._feature_bundles]
        return np.array([*found, False])[self._feature_numbers]

    @cached_property
    def _feature_bundles(self) -> list[dict[str, str]]:
        return [
            dict(pair.split("=", 1) for pair in bundle.split("|") if "=" in pair)
            for bundle in self._feats.names
        ]

    @cached_property
    def _feature_numbers(self) -> Int[np.ndarray, " words+1"]:
        return np.concatenate([self._feats.numbers, [len(self._feats.names)]])

    def forms(self, words: Words) -> Labels:
        """Return the words' forms in lower case."""
        return _lowered(self._forms.take(words))

    def lemmas(self, words: Words) -> Labels:
        """Return the words' lemmas in lower case. A word with no lemma has its form."""
        lemmas = _lowered(self._lemmas.take(words))
        if "_" not in lemmas.names:
            return lemmas
        is_blank = np.array([name == "_" for name in lemmas.names])[lemmas.numbers]
        forms = self.forms(words[is_blank])
        numbers = lemmas.numbers.copy()
        numbers[is_blank] = len(lemmas.names) + forms.numbers
        return Labels([*lemmas.names, *forms.names], numbers)

    @cached_property
    def follows_rules(self) -> Mask:
        """Which words are in a sentence of the language that the model's rules describe.

        An English model may be asked to enhance the given trees of any language.
        """
        if not self.rules:
            return np.zeros(len(self.word), bool)
        words = np.flatnonzero(self.has_tag(*_FUNCTION_TAGS))
        votes = np.where(self._are_listed(words, "function_words"), 1, -1)
        totals = np.bincount(self._sentence[words], votes, len(self.is_cut_short))
        return np.append(totals[self._sentence] > 0, False)

    def is_listed(self, among: Mask, name: WordList) -> Mask:
        """Tell which of some words have a lemma in a list of the model's rules, where those hold."""
        found = among & self.follows_rules
        found[found] = self._are_listed(np.flatnonzero(found), name)
        return found

    def _are_listed(self, words: Words, name: WordList) -> Bool[np.ndarray, " some"]:
        if not self.rules or not len(words):
            return np.zeros(len(words), bool)
        lemmas, listed = self.lemmas(words), set(self.rules[name])
        return np.array([lemma in listed for lemma in lemmas.names])[lemmas.numbers]

    def first_child(self, children: Mask) -> WordMap:
        """Return each word's leftmost dependent among `children`."""
        words = np.flatnonzero(children)
        heads, firsts = np.unique(self.head[words], return_index=True)
        found = np.full_like(self.head, NO_WORD)
        found[heads] = words[firsts]
        found[NO_WORD] = NO_WORD
        return found

    def nearest_ancestor(self, is_wanted: Mask) -> WordMap:
        """Return each word's nearest wanted ancestor, which is never the word itself."""
        return end_of_path(np.where(is_wanted, self.word, self.head))[self.head]

    def copied(self, edges: Edges, recipients: Edges) -> Edges:
        """Copy each arc from its head to the recipients that depend on that head.

        `recipients` are sorted by head. A sentence gets no copies if they would take it past
        `MAX_COPIES_PER_WORD`.
        """
        starts = recipients.heads.searchsorted(edges.heads, "left")
        counts = recipients.heads.searchsorted(edges.heads, "right") - starts
        sentences = self._sentence[edges.words]
        wanted = np.bincount(sentences, counts, len(self._copies_left)).astype(np.intp)
        fits = wanted <= self._copies_left
        self._copies_left[fits] -= wanted[fits]
        self.is_cut_short |= ~fits
        counts = np.where(fits[sentences], counts, 0)
        new_heads = recipients.words[ranges(starts, counts)]
        return Edges(edges.words.repeat(counts), new_heads, edges.labels.repeat(counts))

    def as_arcs(self, edges: Edges) -> Arcs:
        """Return the arcs as a column, in order of head, with heads numbered as in CoNLL-U."""
        words, heads, labels = edges.where(np.lexsort((edges.heads, edges.words)))
        heads = np.where(heads == NO_WORD, 0, heads - self._first_word[words] + 1)
        counts = np.bincount(words, minlength=len(self._sentence))
        return Arcs(counts, heads, Labels(self.label_names, labels))


def _among(labels: Collection[str], relations: Sequence[str]) -> Bool[np.ndarray, " labels"]:
    starts = tuple(f"{relation}:" for relation in relations)
    return np.array(
        [len(label) <= MAX_LABEL_LENGTH and f"{label}:".startswith(starts) for label in labels]
    )


def _lowered(strings: Strings) -> Labels:
    labels = as_labels(strings)
    used, numbers = np.unique(labels.numbers, return_inverse=True)
    # `str.lower` would give the Turkish İ a combining dot.
    return Labels([labels.names[n].replace("İ", "i").lower() for n in used.tolist()], numbers)
