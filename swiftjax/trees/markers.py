"""Enhanced labels that name a word's markers, as in `obl:with`, `advcl:om_te` and `conj:and`."""

from collections.abc import Sequence

import numpy as np
import regex
from jaxtyping import Int

from swiftjax.trees.graph import MAX_LABEL_LENGTH, NO_WORD, Edges, Forest, Mask, Words

_ALLOWED = regex.compile(r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]+([_ ][\p{Ll}\p{Lm}\p{Lo}\p{M}]+)*")
"""What UD allows in a label, once spaces are replaced by underscores."""
_UNMARKED = ("nmod:poss", "obl:agent", "acl:relcl", "advcl:relcl")

Phrases = Int[np.ndarray, " words+1"]
"""For each word, the number of the phrase that names its markers. Phrase 0 is empty."""


class Markers:
    """Each word's adpositions, subordinators and conjunction, spelt as a label names them."""

    def __init__(self, trees: Forest) -> None:
        self._trees = trees
        self._phrase_numbers = {"": 0}
        is_conjunction = trees.has("cc") & ~trees.has("cc:preconj")
        self._spelt = self._spell(trees.has("case", "mark") | is_conjunction)
        self._adpositions = self._of_heads(trees.has("case"))
        self._subordinators = self._of_heads(trees.has("mark"))
        self._conjunctions = self._of_conjuncts(is_conjunction)

    def labelled(self, edges: Edges) -> Edges:
        """Add the markers of each arc's dependent to its label."""
        trees = self._trees
        phrases = np.zeros_like(edges.words)
        may_be_marked = ~trees.are(edges.labels, *_UNMARKED)
        for relations, of_words in (
            (("nmod", "obl", "advcl"), self._adpositions),
            (("acl", "advcl"), self._subordinators),
            (("conj",), self._conjunctions),
        ):
            own = of_words[edges.words]
            is_marked = may_be_marked & trees.are(edges.labels, *relations) & (own != 0)
            phrases[is_marked] = own[is_marked]

        marked = np.flatnonzero(phrases)
        label_names, phrase_names = trees.label_names, list(self._phrase_numbers)
        keys = edges.labels[marked] * len(phrase_names) + phrases[marked]
        pairs, places = np.unique(keys, return_inverse=True)
        names = []
        for pair in pairs.tolist():
            label, phrase = divmod(pair, len(phrase_names))
            name = f"{label_names[label]}:{phrase_names[phrase]}"
            names.append(name if len(name) <= MAX_LABEL_LENGTH else label_names[label])
        labels = edges.labels.copy()
        labels[marked] = trees.numbers(names)[places]
        return edges._replace(labels=labels)

    def _number(self, phrase: str) -> int:
        if len(phrase) > MAX_LABEL_LENGTH:
            return 0
        return self._phrase_numbers.setdefault(phrase, len(self._phrase_numbers))

    def _spell(self, is_marker: Mask) -> Phrases:
        """Return each marker's own phrase, which is its lemma as a rule.

        A participle, such as `including`, keeps its form. So do the words of a fixed expression,
        such as `gracias a`, unless they are misspelt, abbreviated or elided.
        """
        trees = self._trees
        is_fixed = trees.has("fixed") & is_marker[trees.head]
        opens_expression = trees.is_head_of(is_fixed)
        is_standard = ~trees.has_feature("Typo", "Yes") & ~trees.has_feature("Abbr", "Yes")
        keeps_form = is_standard & (is_fixed | opens_expression | trees.has_tag("VERB"))

        spelt = np.zeros_like(trees.head)
        words = np.flatnonzero(is_marker | is_fixed)
        lemmas = trees.lemmas(words)
        spelt[words] = self._numbers_if_allowed(lemmas.names)[lemmas.numbers]
        words = words[keeps_form[words]]
        forms = trees.forms(words)
        by_form = self._numbers_if_allowed(forms.names)[forms.numbers]
        spelt[words] = np.where(by_form != 0, by_form, spelt[words])

        names = list(self._phrase_numbers)
        for first, others in self._grouped_by_head(np.flatnonzero(is_fixed)).items():
            pieces = [names[spelt[word]] for word in (first, *others)]
            spelt[first] = self._number("_".join(pieces)) if all(pieces) else 0
        return spelt

    def _numbers_if_allowed(self, spellings: Sequence[str]) -> Int[np.ndarray, " spellings"]:
        allowed = [text if _ALLOWED.fullmatch(text) else "" for text in spellings]
        return np.array([self._number(text.replace(" ", "_")) for text in allowed], np.intp)

    def _grouped_by_head(self, words: Words) -> dict[int, list[int]]:
        groups: dict[int, list[int]] = {}
        for word, head in zip(words.tolist(), self._trees.head[words].tolist(), strict=True):
            groups.setdefault(head, []).append(word)
        return groups

    def _of_heads(self, is_marker: Mask) -> Phrases:
        """Return the phrase of each word's markers. Several are joined in order, as in `om_te`."""
        trees = self._trees
        words = np.flatnonzero(is_marker & (self._spelt != 0) & (trees.head != NO_WORD))
        heads = trees.head[words]
        is_alone = np.bincount(heads)[heads] == 1
        is_incomplete = trees.is_listed(is_marker & ~trees.has_child("fixed"), "incomplete_markers")
        phrases = np.zeros_like(trees.head)
        single = words[is_alone & ~is_incomplete[words]]
        phrases[trees.head[single]] = self._spelt[single]

        names = list(self._phrase_numbers)
        compounds = set(trees.rules["compound_markers"] if trees.rules else ())
        for head, markers in self._grouped_by_head(words[~is_alone]).items():
            phrase = "_".join(names[self._spelt[word]] for word in markers)
            if trees.follows_rules[head] and phrase not in compounds:
                # The treebank documents no such label, so name only the marker next to the word.
                before = [word for word in markers if word < head]
                phrases[head] = self._spelt[before[-1] if before else markers[0]]
            else:
                phrases[head] = self._number(phrase)
        return phrases

    def _of_conjuncts(self, is_conjunction: Mask) -> Phrases:
        """Return each conjunct's conjunction, or else the next one's, as for `b` in `a, b and c`."""
        trees = self._trees
        found = trees.first_child(is_conjunction)
        conjuncts = trees.edges.where(trees.has("conj")[:-1]).by_head().words
        has_own = found[conjuncts] != NO_WORD
        owners = np.flatnonzero(has_own)
        next_owner = owners.searchsorted(np.arange(len(conjuncts)))
        following = np.append(conjuncts[owners], NO_WORD)[next_owner]
        is_sibling = trees.head[following] == trees.head[conjuncts]
        found[conjuncts] = np.where(is_sibling, found[following], NO_WORD)
        phrases: Phrases = self._spelt[found]
        return phrases
