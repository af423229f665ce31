"""Questions about many trees at once, and lists of arcs between their words."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
import regex
from jaxtyping import Bool, Int

from swiftjax.batch import Arcs, Labels, as_labels
from swiftjax.support.spans import Spans, offsets, ranges
from swiftjax.support.utf8 import Utf8

Strings = Labels | Spans | Utf8
"""A column with a string for each word."""
Words = Int[np.ndarray, " some"]
"""Places among all the words of a batch."""
NOBODY = -1
"""It is also ROOT. An array over words has one more entry, which this wraps to."""
Marks = Bool[np.ndarray, " words"]
_MARKER = regex.compile(r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]+(_[\p{Ll}\p{Lm}\p{Lo}\p{M}]+)*")
"""What UD allows in a label."""


class Edges(NamedTuple):
    words: Words
    heads: Words
    labels: Int[np.ndarray, " some"]

    def where(self, chosen: np.ndarray) -> "Edges":
        return Edges(*(column[chosen] for column in self))

    def plus(self, *others: "Edges") -> "Edges":
        return Edges(*map(np.concatenate, zip(self, *others, strict=True)))

    def moved(self, old_heads: Words, new_heads: Words) -> "Edges":
        """Copy the arcs from each old head to its new one."""
        order = np.argsort(self.heads, kind="stable")
        starts, ends = (
            self.heads[order].searchsorted(old_heads, side) for side in ("left", "right")
        )
        copies = self.where(order[ranges(starts, ends - starts)])
        return copies._replace(heads=new_heads.repeat(ends - starts))

    def distinct(self) -> "Edges":
        """Sort by word and head, and keep the first arc between any two. None joins a word to itself."""
        keys = self.words * (self.heads.max(initial=0) + 2) + self.heads
        order = np.argsort(keys, kind="stable")
        is_first = np.diff(keys[order], prepend=-2) != 0
        return self.where(order[is_first & (self.words != self.heads)[order]])


class Forest:
    """Basic trees. A relation that is named without a subtype stands for all its subtypes too."""

    def __init__(
        self,
        lengths: Int[np.ndarray, " sentences"],
        heads: Int[np.ndarray, " words"],
        labels: Strings,
        forms: Strings,
        lemmas: Strings,
        upos: Strings,
        feats: Strings,
    ) -> None:
        labels = as_labels(labels)
        self._forms, self._lemmas = forms, lemmas
        self._firsts = offsets(lengths).repeat(lengths)
        self._upos, self._feats = as_labels(upos), as_labels(feats)
        self._names = {
            name: number for number, name in enumerate(dict.fromkeys(["", *labels.names]))
        }
        self.head = np.append(np.where(heads > 0, self._firsts + heads - 1, NOBODY), NOBODY)
        self.label = np.append(self.numbers(labels.names)[labels.numbers], 0)
        self.edges = Edges(np.arange(len(heads)), self.head[:-1], self.label[:-1])

    def numbers(self, labels: Sequence[str]) -> Int[np.ndarray, " labels"]:
        return np.array(
            [self._names.setdefault(name, len(self._names)) for name in labels], np.intp
        )

    def are(self, labels: np.ndarray, *relations: str, but: Collection[str] = ()) -> np.ndarray:
        starts = tuple(f"{relation}:" for relation in relations)
        return np.array(
            [f"{name}:".startswith(starts) and name not in but for name in self._names]
        )[labels]

    def has(self, *relations: str, but: Collection[str] = ()) -> Marks:
        return self.are(self.label, *relations, but=but)

    def has_child(self, *relations: str) -> Marks:
        return self.last_child(np.flatnonzero(self.has(*relations))) != NOBODY

    def has_tag(self, *tags: str) -> Marks:
        return _marks(self._upos, [name in tags for name in self._upos.names])

    def has_feature(self, feature: str, value: str) -> Marks:
        pattern = regex.compile(rf"(^|\|){feature}=([^|]*,)?{value}($|[,|])")
        return _marks(
            self._feats,
            [value in name and bool(pattern.search(name)) for name in self._feats.names],
        )

    def has_lemma(self, words: Words, lemmas: Collection[str]) -> Bool[np.ndarray, " some"]:
        spelt = self._spellings(words)
        return _marks(spelt, [name in lemmas for name in spelt.names])[:-1]

    def last_child(self, words: Words) -> Words:
        """Return, for every word, the last in this list whose head it is."""
        found = np.full_like(self.head, NOBODY)
        found[self.head[words]] = words
        found[NOBODY] = NOBODY
        return found

    def nearest_ancestor(self, words: Words, is_wanted: Marks) -> Words:
        words = self.head[words]
        while (goes_on := (words != NOBODY) & ~is_wanted[words]).any():
            words = np.where(goes_on, self.head[words], words)
        return words

    def marked(self, labels: np.ndarray, markers: Words) -> Int[np.ndarray, " labels"]:
        """Add each marker's lemma, with those of its `fixed` words, to its label."""
        some, names = np.flatnonzero(markers != NOBODY), list(self._names)
        phrases = self._phrases(markers[some])
        pairs, places = np.unique(
            labels[some] * len(phrases.names) + phrases.numbers, return_inverse=True
        )
        new = [
            f"{names[label]}:{phrases.names[phrase]}"
            if _MARKER.fullmatch(phrases.names[phrase])
            else names[label]
            for label, phrase in zip(*np.divmod(pairs, max(1, len(phrases.names))), strict=True)
        ]
        labels = labels.copy()
        labels[some] = self.numbers(new)[places]
        return labels

    def as_arcs(self, edges: Edges) -> Arcs:
        words, heads, labels = edges.distinct()
        heads = np.where(heads == NOBODY, 0, heads - self._firsts[words] + 1)
        return Arcs(
            np.bincount(words, minlength=len(self._firsts)),
            heads,
            Labels(list(self._names), labels),
        )

    def _phrases(self, words: Words) -> Labels:
        phrases, fixed = self._spellings(words), np.flatnonzero(self.has("fixed"))
        names, numbers = list(phrases.names), phrases.numbers.copy()
        while (
            longer := np.flatnonzero((following := self.last_child(fixed[::-1])[words]) != NOBODY)
        ).size:
            more, fixed = self._spellings(following[longer]), np.setdiff1d(fixed, following)
            pairs, places = np.unique(
                numbers[longer] * len(more.names) + more.numbers, return_inverse=True
            )
            numbers[longer] = len(names) + places
            names += [
                f"{names[pair // len(more.names)]}_{more.names[pair % len(more.names)]}"
                for pair in pairs
            ]
        return Labels(names, numbers)

    def _spellings(self, words: Words) -> Labels:
        """A participle, such as `including`, keeps its form, and so does a word with no lemma."""
        lemmas = as_labels(self._lemmas.take(words))
        by_form = np.flatnonzero(
            self.has_tag("VERB")[words]
            | _marks(lemmas, [name == "_" for name in lemmas.names])[:-1]
        )
        forms = as_labels(self._forms.take(words[by_form]))
        numbers = lemmas.numbers.copy()
        numbers[by_form] = len(lemmas.names) + forms.numbers
        names = (
            name.replace("İ", "i").lower().replace(" ", "_")
            for name in (*lemmas.names, *forms.names)
        )
        return Labels([*names], numbers)


def _marks(column: Labels, of_names: Sequence[bool]) -> Marks:
    return np.append(np.array(of_names, bool)[column.numbers], False)
