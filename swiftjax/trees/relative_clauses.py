"""Enhanced arcs that give a noun, the antecedent, its role in its relative clause.

A relative pronoun shows the role in any language. Without one the clause has a gap, and only a
model's `LanguageRules` can say where that is.
"""

from typing import NamedTuple

import numpy as np

from swiftjax.trees.graph import NO_WORD, Edges, Forest, Mask, WordMap, end_of_path

SUBJECTS = ("nsubj", "csubj")
_RELATIVE = ("acl:relcl", "advcl:relcl")
_NOMINAL_ROLES = ("nsubj", "obj", "iobj", "obl", "nmod", "xcomp", "advmod", "det", "conj")
"""The arcs of a relative pronoun that its antecedent can take over."""


class Gaps(NamedTuple):
    """The roles found for antecedents. The dependent of an arc may be the pronoun that stands for one."""

    arcs: Edges
    misplaced: Mask
    """Relative pronouns that the tree wrongly makes objects: `who I think left`, `that I sat on`."""
    may_hide_object: Mask
    """Verbs whose object may be a gap that was not found, so their `xcomp`'s subject is unknown."""


class RelativeClauses:
    """The relative clauses of some trees, and the pronouns that refer to their antecedents."""

    def __init__(self, trees: Forest) -> None:
        self._trees = trees
        self._is_relative = trees.has_feature("PronType", "Rel")
        self._is_interrogative = trees.has_feature("PronType", "Int")
        # Some treebanks give a relative clause no subtype.
        self._clause = trees.nearest_ancestor(trees.has("acl", "advcl:relcl"))
        self._is_bound = self._bound_pronouns()

    def _bound_pronouns(self) -> Mask:
        """Tell which words are relative pronouns inside a clause, and refer to that clause's head."""
        trees, clause = self._trees, self._clause
        # One that heads a clause, or has a clause of its own, stands for no noun further up.
        is_free = trees.has("acl", "advcl:relcl") | trees.has_child(*_RELATIVE)
        is_bound = self._is_relative & ~is_free & (trees.head[clause] != NO_WORD)
        # Many treebanks do not tell the two kinds of `who` apart: `the question who came`.
        is_bound &= ~self._is_interrogative | trees.has(*_RELATIVE)[clause]
        # One in a deeper clause counts only if it was moved to the front: `who asked who came`.
        subordinate = trees.nearest_ancestor(
            trees.has("acl", "advcl", "ccomp", "csubj", "parataxis")
        )
        first = np.full_like(clause, len(clause))
        np.minimum.at(first, clause[is_bound], trees.word[is_bound])
        is_fronted = (trees.word == first[clause]) & (trees.word < clause)
        return is_bound & ((subordinate == clause) | is_fronted)

    def gaps(self, is_passive: Mask) -> Gaps:
        """Find the role of each antecedent that the tree does not show. An uncertain one gets none."""
        trees = self._trees
        is_clause = trees.has("acl:relcl") & trees.follows_rules & (trees.head != NO_WORD)
        is_wh_word = self._is_relative | self._is_interrogative
        is_fronted = is_wh_word & (trees.word < self._clause)
        lacks_pronoun = is_clause & ~is_wh_word
        lacks_pronoun[self._clause[is_fronted | self._is_bound]] = False

        is_bridge = trees.is_listed(trees.has_child("ccomp"), "bridge_verbs")
        verbs = _Verbs(trees, is_bridge, is_passive)
        takes_no_pronoun = is_bridge | verbs.strands_oblique
        misplaced = self._is_bound & trees.has("obj") & takes_no_pronoun[trees.head]
        clauses, pronouns = np.flatnonzero(lacks_pronoun), np.flatnonzero(misplaced)
        fillers = np.concatenate([trees.head[clauses], pronouns])
        tops = np.concatenate([clauses, trees.head[pronouns]])
        is_filler = np.zeros_like(is_clause)
        is_filler[trees.head[clauses]] = True
        is_adverbial = trees.is_listed(is_filler, "adverbial_nouns")[fillers]

        lowest = verbs.lowest[tops]
        has_no_object = ~verbs.may_take_object[lowest] & ~verbs.awaits_controller[lowest]
        # The first case that fits gives the head and the label.
        cases = [
            (verbs.lacks_subject[tops] & lacks_pronoun[tops], tops, "nsubj"),
            (verbs.strands_oblique[lowest], lowest, "obl"),
            (is_adverbial & has_no_object & ~is_bridge[tops], tops, "obl"),
            (is_adverbial | verbs.strands_any[lowest], NO_WORD, ""),
            (verbs.lacks_subject[lowest] & trees.has("ccomp")[lowest], lowest, "nsubj"),
            (verbs.is_ambiguous[lowest], NO_WORD, ""),
            (verbs.awaits_controller[lowest] & verbs.takes_iobj[lowest], lowest, "iobj"),
            (verbs.awaits_controller[lowest], lowest, "obj"),
            (verbs.may_take_object[lowest], lowest, "obj"),
        ]
        conditions, heads_of_cases, names = zip(*cases, strict=True)
        heads = np.select(conditions, heads_of_cases, NO_WORD)
        labels = np.select(conditions, list(trees.numbers(names)), 0)
        is_passive_subject = trees.are(labels, "nsubj") & is_passive[heads]
        labels[is_passive_subject] = trees.numbers(["nsubj:pass"])

        may_hide_object = np.zeros_like(is_clause)
        may_hide_object[lowest[heads == NO_WORD]] = True
        arcs = Edges(fillers, heads, labels).where(heads != NO_WORD)
        return Gaps(arcs, misplaced, may_hide_object & verbs.awaits_controller)

    def resolved(self, edges: Edges) -> Edges:
        """Give each antecedent the arcs of its pronoun, which gets `ref`. No arc is returned twice."""
        trees = self._trees
        is_predicate = self._predicate_pronouns()
        is_predicated = trees.are(edges.labels, *SUBJECTS) & is_predicate[edges.heads]
        edges = edges._replace(heads=np.where(is_predicated, trees.head[edges.heads], edges.heads))

        antecedent = trees.head[self._clause]
        # In `he left, in which case we stay`, the clause `he left` modifies no noun.
        is_clausal = trees.has("advcl:relcl")[self._clause]
        is_replaced = self._is_bound & trees.has(*_NOMINAL_ROLES) & ~(is_clausal & trees.has("det"))
        moved = edges.where(is_replaced[edges.words])
        labels = moved.labels.copy()
        for relation, of_noun in (("advmod", "obl"), ("det", "nmod"), ("det:poss", "nmod:poss")):
            labels[trees.are(moved.labels, relation)] = trees.numbers([of_noun])
        is_clausal_subject = (is_clausal & trees.has_tag("VERB")[antecedent])[moved.words]
        for subtype in ("", ":pass", ":outer", ":xsubj", ":pass:xsubj"):
            old, new = trees.numbers([f"nsubj{subtype}", f"csubj{subtype}"])
            labels[is_clausal_subject & (labels == old)] = new
        taken_over = Edges(antecedent[moved.words], moved.heads, labels)

        kept = edges.where(~is_replaced[edges.words])
        edges = kept.plus(self._refs(self._is_bound, antecedent), taken_over).distinct()
        # A predicate keeps its `acl:relcl` too, so it has two arcs from one head.
        return edges.plus(self._refs(is_predicate, trees.head))

    def _predicate_pronouns(self) -> Mask:
        """Tell which pronouns head their own clause, as in `chairman, which he still is`."""
        trees = self._trees
        heads_clause = self._is_relative & trees.has(*_RELATIVE) & (trees.head != NO_WORD)
        # In `the town where he is` and `the box in which it is`, the subject is not the noun.
        is_nominal = ~trees.has_tag("ADV") & ~trees.has_child("case", *_RELATIVE)
        names_noun = trees.has("acl:relcl") | trees.has_tag("NOUN", "PROPN", "ADJ")[trees.head]
        return heads_clause & is_nominal & names_noun & trees.has_child(*SUBJECTS)

    def _refs(self, is_pronoun: Mask, antecedent: WordMap) -> Edges:
        pronouns = np.flatnonzero(is_pronoun)
        labels = self._trees.numbers(["ref"]).repeat(len(pronouns))
        return Edges(pronouns, antecedent[pronouns], labels)


class _Verbs:
    """Which roles each predicate has free, for a gap to fill."""

    def __init__(self, trees: Forest, is_bridge: Mask, is_passive: Mask) -> None:
        is_verb = trees.has_tag("VERB")
        in_relative = trees.has("acl:relcl")
        in_relative = in_relative | in_relative[trees.nearest_ancestor(in_relative)]
        verbs = is_verb & in_relative

        is_infinitive = trees.has_feature("VerbForm", "Inf") & ~trees.has_child("aux")
        has_subject = trees.has_child(*SUBJECTS, "expl")
        self.lacks_subject = ~has_subject & ~is_infinitive & ~trees.has_child("mark")

        is_bare = in_relative & (trees.word > trees.head) & ~trees.is_head_of(~trees.has("punct"))
        is_stranded = trees.is_listed(is_bare & trees.has("obl", "advmod", "nmod"), "prepositions")
        self.strands_oblique = trees.is_head_of(is_stranded & ~trees.has("nmod"))
        """Whether it has a preposition with no noun: `the chair I sat on`."""
        self.strands_any = trees.is_head_of(
            trees.is_head_of(is_stranded) & ~trees.has("conj", "advcl")
        )
        """Whether one of its dependents has such a preposition: `the man I took care of`."""

        is_intransitive = trees.is_listed(verbs, "intransitive_verbs")
        has_room = verbs & ~is_passive & ~is_intransitive & ~trees.has_child("obj", "ccomp")
        self.may_take_object = has_room & ~trees.has_child("xcomp")

        complement = trees.first_child(trees.has("xcomp"))
        is_open = has_room & (complement != NO_WORD) & ~trees.has_child("iobj")
        self.takes_iobj = trees.is_listed(is_open, "indirect_object_verbs")
        takes_object = self.takes_iobj | trees.is_listed(is_open, "object_control_verbs")
        takes_object &= ~trees.is_listed(is_open, "subject_control_verbs")
        is_secondary = ~is_verb[complement] & ~trees.has_child("cop")[complement]
        self.awaits_controller = takes_object | (is_open & is_secondary)
        """Whether its `xcomp` needs an object that it lacks: `the man we forced to pay`."""
        self.is_ambiguous = self.awaits_controller & self.may_take_object[complement]
        """Whether that `xcomp` lacks an object too: `the man I asked to leave`."""

        lower = np.where(is_bridge, trees.first_child(trees.has("ccomp")), complement)
        is_gap_here = self.awaits_controller | self.strands_oblique
        is_gap_here |= self.lacks_subject & trees.has("ccomp")
        self.lowest = end_of_path(np.where(is_gap_here | (lower == NO_WORD), trees.word, lower))
        """The predicate at or below each word that would have the gap: `read` in `I want to read`."""
