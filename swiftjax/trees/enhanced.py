"""Enhanced Universal Dependencies, by rules over the columns of many basic trees at once.

No empty nodes are added, so a clause with a gap keeps its `orphan` arcs.
"""

from typing import NamedTuple, TypedDict

import numpy as np
from jaxtyping import Int

from swiftjax.batch import Arcs
from swiftjax.trees.graph import NOBODY, Edges, Forest, Marks, Strings, Words

_SUBJECTS = ("nsubj", "csubj")
_UNMARKED = ("nmod:poss", "obl:agent", "acl:relcl", "advcl:relcl")
_NEVER_SHARED = ("root", "parataxis", "list", "aux", "punct", "orphan", "reparandum")
_CIRCUMSTANCES = "time moment day night week month year way reason place".split()
"""In `the day we left`, the noun is no object. English leaves out the pronoun after these."""


class _Markers(NamedTuple):
    """For each word."""

    adposition: Words
    subordinator: Words
    conjunction: Words


class LanguageRules(TypedDict):
    """What a model knows of its language's grammar, beyond what a basic tree shows."""


def enhanced(
    *,
    lengths: Int[np.ndarray, " sentences"],
    heads: Int[np.ndarray, " words"],
    labels: Strings,
    forms: Strings,
    lemmas: Strings,
    upos: Strings,
    feats: Strings,
    rules: LanguageRules | None,
) -> Arcs:
    """Return each word's arcs in the enhanced graph, for sentences that lie end to end.

    `heads` are as in CoNLL-U, and a column that is not known holds `_`. `rules` are the model's
    `vocabulary.enhanced_rules`.
    """
    trees = Forest(lengths, heads, labels, forms, lemmas, upos, feats)
    markers = _Markers(_markers(trees, "case"), _markers(trees, "mark"), _conjunctions(trees))
    edges = _with_markers(trees, trees.edges, markers).plus(_shared_heads(trees, markers))
    is_passive = trees.has_child("aux:pass") | trees.has_feature("Voice", "Pass")
    is_relative = trees.has_feature("PronType", "Rel")
    subject_gaps, other_gaps = _gaps(trees, is_relative, is_passive)
    edges = edges.plus(_shared_objects(trees, edges), subject_gaps)
    edges = _with_subjects(trees, edges, is_passive).plus(other_gaps)
    return trees.as_arcs(_with_relative_clauses(trees, edges, is_relative))


def _markers(trees: Forest, relation: str) -> Words:
    """Each word's last such dependent before it, or else its first after it."""
    is_broken_off = trees.has_tag("ADJ") & ~trees.has_child("fixed")  # As `due` is without `to`.
    words = np.flatnonzero(trees.has(relation) & ~is_broken_off)
    is_before = words < trees.head[words]
    return trees.last_child(np.concatenate([words[~is_before][::-1], words[is_before]]))


def _conjunctions(trees: Forest) -> Words:
    """A conjunct with none takes that of the next, as `b` does in `a, b and c`."""
    found = trees.last_child(np.flatnonzero(trees.has("cc", but=["cc:preconj"]))[::-1])
    conjuncts = np.flatnonzero(trees.has("conj"))
    conjuncts = conjuncts[np.argsort(trees.head[conjuncts], kind="stable")]
    has_one = found[conjuncts] != NOBODY
    following = np.append(conjuncts[has_one], NOBODY)[has_one.cumsum() - has_one]
    is_sibling = trees.head[following] == trees.head[conjuncts]
    found[conjuncts] = np.where(is_sibling, found[following], NOBODY)
    return found


def _with_markers(trees: Forest, edges: Edges, markers: _Markers) -> Edges:
    """Add to each label the lemma of its word's marker, as in `obl:with` and `conj:and`."""
    chosen = np.full_like(edges.words, NOBODY)
    for relations, of_words in (
        (("nmod", "obl", "advcl"), markers.adposition),
        (("acl", "advcl"), markers.subordinator),
        (("conj",), markers.conjunction),
    ):
        some = np.flatnonzero(trees.are(edges.labels, *relations, but=_UNMARKED))
        some = some[of_words[edges.words[some]] != NOBODY]
        chosen[some] = of_words[edges.words[some]]
    return edges._replace(labels=trees.marked(edges.labels, chosen))


def _shared_heads(trees: Forest, markers: _Markers) -> Edges:
    """A later conjunct stands to the first one's head as that does, and may borrow its marker."""
    is_conjunct = trees.has("conj")
    words = np.flatnonzero(is_conjunct)
    firsts = trees.nearest_ancestor(words, ~is_conjunct)
    is_shared = ~trees.are(trees.label[firsts], *_NEVER_SHARED) & (firsts != NOBODY)
    words, firsts = words[is_shared], firsts[is_shared]
    has_own = (markers.adposition[words] != NOBODY) | (markers.subordinator[words] != NOBODY)
    lenders = Edges(np.where(has_own, words, firsts), trees.head[firsts], trees.label[firsts])
    return _with_markers(trees, lenders, markers)._replace(words=words)


def _gaps(trees: Forest, is_relative: Marks, is_passive: Marks) -> tuple[Edges, Edges]:
    """With no relative pronoun, the noun fills the role that is free: a subject's, or else another."""
    is_clause = trees.has("acl:relcl")
    with_pronoun = trees.nearest_ancestor(np.flatnonzero(is_relative), is_clause)
    # Under a `ccomp`, the tree does not show which clause has the gap.
    is_clear = is_clause & ~is_relative & ~trees.has_child("ccomp") & (trees.head != NOBODY)
    gaps = trees.edges.where(np.setdiff1d(np.flatnonzero(is_clear), with_pronoun))
    gaps = gaps._replace(words=gaps.heads, heads=gaps.words)
    has_subject = trees.has_child(*_SUBJECTS, "expl")[gaps.heads]
    subjects = _in_voice(trees, gaps.where(~has_subject), is_passive, "")
    return subjects, _as_objects_or_obliques(trees, gaps.where(has_subject), is_passive)


def _as_objects_or_obliques(trees: Forest, gaps: Edges, is_passive: Marks) -> Edges:
    """The noun is the object in `the book I want to read`, and not in `the desk I sit at`."""
    is_verb, is_circumstance = trees.has_tag("VERB"), trees.has_lemma(gaps.words, _CIRCUMSTANCES)
    following, verbs = trees.last_child(np.flatnonzero(trees.has("xcomp") & is_verb)), gaps.heads
    while (goes_on := (following[verbs] != NOBODY) & ~is_circumstance).any():
        verbs = np.where(goes_on, following[verbs], verbs)
    stranded = trees.last_child(np.flatnonzero(trees.has("obl") & trees.has_tag("ADP")))
    is_free = is_verb & ~trees.has_child("obj") & ~is_passive & (stranded == NOBODY)
    labels = np.where(is_free[verbs] & ~is_circumstance, *trees.numbers(["obj", "obl"]))
    return Edges(gaps.words, verbs, labels)


def _shared_objects(trees: Forest, edges: Edges) -> Edges:
    """An object that follows all the verbs, as in `bought and ate apples`, is that of each."""
    verbs = np.flatnonzero(trees.has("conj") & ~trees.has_child("obj"))
    objects = edges.where(trees.are(edges.labels, "obj")).moved(trees.head[verbs], verbs)
    return objects.where(objects.words > objects.heads)


def _with_subjects(trees: Forest, edges: Edges, is_passive: Marks) -> Edges:
    """Hand subjects on to conjuncts and to `xcomp`s, and from those to their own."""
    lacks = ~trees.has_child(*_SUBJECTS, "expl", "orphan")
    is_command = trees.has_feature("Mood", "Imp")
    conjuncts = np.flatnonzero(trees.has("conj") & lacks & ~(is_command & ~is_command[trees.head]))
    open_clauses = edges.where(trees.are(edges.labels, "xcomp") & lacks[edges.words])
    controlled, open_clauses = _controlled_by_objects(trees, edges, open_clauses, is_passive)
    # The conjuncts of an `xcomp` are among the open clauses already.
    conjuncts = conjuncts[~np.isin(conjuncts, edges.words[trees.are(edges.labels, "xcomp")])]
    edges = edges.plus(controlled)
    new = edges.where(trees.are(edges.labels, *_SUBJECTS))
    while len(new.words):
        shared = _shared_subjects(trees, new, conjuncts, is_passive)
        new = shared.plus(_controlled(trees, new, open_clauses, is_passive))
        edges = edges.plus(new := new.distinct())
    return edges


def _shared_subjects(trees: Forest, subjects: Edges, conjuncts: Words, is_passive: Marks) -> Edges:
    """A conjunct with no subject has the first one's, in its own voice."""
    shared = subjects.moved(trees.head[conjuncts], conjuncts)
    is_outer = trees.are(shared.labels, "nsubj:outer", "csubj:outer")
    own = _in_voice(trees, shared, is_passive, "")
    return own._replace(labels=np.where(is_outer, shared.labels, own.labels))


def _controlled_by_objects(
    trees: Forest, edges: Edges, clauses: Edges, is_passive: Marks
) -> tuple[Edges, Edges]:
    """An `xcomp` has its head's object for a subject, if there is one. Return the others too."""
    objects = edges.where(trees.are(edges.labels, "obj", "iobj"))
    objects = objects.where(
        trees.are(objects.labels, "obj") | ~trees.has_child("obj")[objects.heads]
    )
    return _controlled(trees, objects, clauses, is_passive), clauses.where(
        ~np.isin(clauses.heads, objects.heads)
    )


def _controlled(trees: Forest, controllers: Edges, clauses: Edges, is_passive: Marks) -> Edges:
    controllers = controllers.where(~trees.are(controllers.labels, "nsubj:outer", "csubj:outer"))
    return _in_voice(trees, controllers.moved(clauses.heads, clauses.words), is_passive, ":xsubj")


def _in_voice(trees: Forest, subjects: Edges, is_passive: Marks, ending: str) -> Edges:
    names = [kind + voice + ending for kind in _SUBJECTS for voice in ("", ":pass")]
    kinds = 2 * trees.are(subjects.labels, "csubj") + is_passive[subjects.heads]
    return subjects._replace(labels=trees.numbers(names)[kinds])


def _with_relative_clauses(trees: Forest, edges: Edges, is_relative: Marks) -> Edges:
    """The noun takes the arcs of its relative pronoun, which is left with `ref`."""
    pronouns = np.flatnonzero(is_relative)
    is_clause = trees.has("acl", "advcl:relcl")
    clauses = trees.nearest_ancestor(pronouns, is_clause)
    # One that heads a clause, or has a clause of its own, stands for no noun further up.
    is_free = is_clause | trees.has_child("acl:relcl", "advcl:relcl")
    is_bound = (clauses != NOBODY) & ~is_free[pronouns]
    pronouns, nouns = pronouns[is_bound], trees.head[clauses[is_bound]]
    antecedents = np.full_like(trees.head, NOBODY)
    antecedents[pronouns] = nouns
    is_replaced = antecedents[edges.words] != NOBODY
    moved = edges.where(is_replaced)
    labels = np.where(trees.are(moved.labels, "advmod"), trees.numbers(["obl"]), moved.labels)
    refs = Edges(pronouns, nouns, trees.numbers(["ref"]).repeat(len(nouns)))
    return edges.where(~is_replaced).plus(
        refs, Edges(antecedents[moved.words], moved.heads, labels)
    )
