"""Enhanced Universal Dependencies, by rules over the columns of many basic trees at once.

The rules follow https://universaldependencies.org/u/overview/enhanced-syntax.html, and add no arc
where a role is uncertain. No empty nodes are added, so an elliptical clause keeps its `orphan` arcs.
"""

import logging

import numpy as np
from jaxtyping import Bool, Int

from swiftjax.batch import Arcs
from swiftjax.trees.graph import (
    MAX_COPIES_PER_WORD,
    NO_WORD,
    Edges,
    Forest,
    LanguageRules,
    Mask,
    Strings,
    Words,
)
from swiftjax.trees.markers import Markers
from swiftjax.trees.relative_clauses import SUBJECTS, RelativeClauses

_NEVER_SHARED = ("root", "parataxis", "list", "aux", "punct", "orphan", "reparandum")
_OUTER_SUBJECTS = ("nsubj:outer", "csubj:outer")

log = logging.getLogger(__name__)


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
    trees = Forest(lengths, heads, labels, forms, lemmas, upos, feats, rules)
    markers, clauses = Markers(trees), RelativeClauses(trees)
    edges = markers.labelled(trees.edges).plus(_shared_heads(trees, markers))

    auxiliaries = _shared_auxiliaries(trees)
    is_passive = trees.has_child("aux:pass") | trees.has_feature("Voice", "Pass")
    is_passive[auxiliaries.heads[trees.are(auxiliaries.labels, "aux:pass")]] = True

    gaps = clauses.gaps(is_passive)
    edges = edges.where(~gaps.misplaced[edges.words])
    edges = edges.plus(auxiliaries, _shared_objects(trees, edges), gaps.arcs)
    edges = _with_subjects(trees, edges, is_passive, gaps.may_hide_object)
    if trees.is_cut_short.any():
        log.warning(
            f"A sentence's conjuncts would share over {MAX_COPIES_PER_WORD} arcs for each of its "
            "words, so its enhanced graph lacks some of them."
        )
    return trees.as_arcs(clauses.resolved(edges))


def _shared_heads(trees: Forest, markers: Markers) -> Edges:
    """Attach each later conjunct to the first one's head. One with no marker borrows the first's."""
    is_conjunct = trees.has("conj")
    first = trees.nearest_ancestor(~is_conjunct)
    is_shareable = ~trees.has(*_NEVER_SHARED) & ~trees.has_long_label() & (trees.head != NO_WORD)
    words = np.flatnonzero(is_conjunct & is_shareable[first])
    firsts = first[words]
    marked = np.where(trees.has_child("case", "mark")[words], words, firsts)
    edges = markers.labelled(Edges(marked, trees.head[firsts], trees.label[firsts]))
    return edges._replace(words=words)


def _conjuncts(trees: Forest, chosen: Mask) -> Edges:
    """Return the `conj` arcs of the chosen words, sorted by head."""
    return trees.edges.where((trees.has("conj") & chosen)[:-1]).by_head()


def _follows_sibling(trees: Forest, siblings: Mask) -> Mask:
    """Tell which words come after one of the `siblings` that is a conjunct of their own head."""
    first = trees.first_child(trees.has("conj") & siblings)[trees.head]
    return (first != NO_WORD) & (first < trees.word)


def _shared_auxiliaries(trees: Forest) -> Edges:
    """Give a verb's auxiliaries to bare conjuncts of the same form: `was reading or writing`."""
    is_bare = trees.has_tag("VERB") & ~trees.has_child("aux", "cop", "mark", "expl", *SUBJECTS)
    is_alike = trees.has("conj") & is_bare & trees.has_child("aux")[trees.head]
    words = np.flatnonzero(is_alike)
    for feature in ("VerbForm", "Tense", "Voice"):
        is_alike[words] &= trees.feature(feature, words) == trees.feature(
            feature, trees.head[words]
        )
    is_alike[words] &= ~np.isin(trees.feature("VerbForm", words), ["", "Fin"])
    conjuncts = _conjuncts(trees, is_alike & ~_follows_sibling(trees, ~is_alike))
    shared = trees.copied(trees.edges.where(trees.has("aux")[:-1]), conjuncts)
    # One that stands between the two verbs belongs to the first alone.
    return shared.where((shared.words < trees.head[shared.words]) | (shared.words > shared.heads))


def _shared_objects(trees: Forest, edges: Edges) -> Edges:
    """Give an object that follows all the verbs to each of them: `bought and ate apples`."""
    precedes_object = trees.word < trees.first_child(trees.has("obj"))[trees.head]
    verbs = _conjuncts(trees, precedes_object & ~trees.has_child("obj"))
    return trees.copied(edges.where(trees.are(edges.labels, "obj")), verbs)


def _with_subjects(trees: Forest, edges: Edges, is_passive: Mask, may_hide_object: Mask) -> Edges:
    """Pass subjects on to conjuncts and to `xcomp`s that have none, and from those to their own."""
    lacks_subject = ~trees.has_child(*SUBJECTS, "expl", "orphan")
    open_clauses = edges.where(trees.are(edges.labels, "xcomp"))
    is_open_clause = np.zeros_like(lacks_subject)
    is_open_clause[open_clauses.words] = True  # The conjuncts of an `xcomp` are among them.
    conjuncts = _subject_sharers(trees, lacks_subject & ~is_open_clause)
    open_clauses = open_clauses.where(lacks_subject[open_clauses.words]).by_head()

    objects, subject_controls = _controllers(trees, edges, is_passive)
    subject_controlled = open_clauses.where(
        (subject_controls & ~may_hide_object)[open_clauses.heads]
    )
    found = [_in_voice(trees, trees.copied(objects, open_clauses), is_passive, ":xsubj")]
    new = edges.where(trees.are(edges.labels, *SUBJECTS)).plus(*found)
    while len(new.words):
        is_outer = trees.are(new.labels, *_OUTER_SUBJECTS)
        inner = new.where(~is_outer)
        shared = _in_voice(trees, trees.copied(inner, conjuncts), is_passive, "")
        controlled = _in_voice(trees, trees.copied(inner, subject_controlled), is_passive, ":xsubj")
        new = shared.plus(controlled, trees.copied(new.where(is_outer), conjuncts)).distinct()
        found.append(new)
    return edges.plus(*found)


def _subject_sharers(trees: Forest, lacks_subject: Mask) -> Edges:
    """Return the `conj` arcs, sorted by head, of the conjuncts that have the first one's subject."""
    is_command = trees.has_feature("Mood", "Imp")
    may_share = lacks_subject & ~(is_command & ~is_command[trees.head])
    # In `I came, he left and cried`, the last verb may have either subject.
    may_share &= ~_follows_sibling(trees, trees.has_child(*SUBJECTS))
    # A bare noun that is conjoined to a verb is left from a clause of its own, and is no predicate.
    is_bare_noun = trees.has_tag("NOUN", "PROPN", "PRON", "NUM") & ~trees.has_child("cop", "aux")
    may_share &= ~(is_bare_noun & trees.has_tag("VERB")[trees.head])
    conjuncts = _conjuncts(trees, may_share)
    return conjuncts.where(_agree(trees, conjuncts.words, conjuncts.heads))


def _agree(trees: Forest, predicates: Words, others: Words) -> Bool[np.ndarray, " some"]:
    """Tell which pairs could have one subject, by the person and number of their finite verbs.

    Where subjects may be left out, as in Spanish `yo llegué y salieron`, that is the only sign.
    """
    is_finite = trees.has_feature("VerbForm", "Fin")
    auxiliary = trees.first_child(trees.has("aux", "cop") & is_finite)
    finite = np.where(is_finite, trees.word, auxiliary)
    agree = np.ones(len(predicates), bool)
    for feature in ("Person", "Number"):
        own, other = (trees.feature(feature, finite[words]) for words in (predicates, others))
        agree &= (own == other) | (own == "") | (other == "")
    # A language with `LanguageRules` always shows its subjects.
    return agree | trees.follows_rules[predicates]


def _controllers(trees: Forest, edges: Edges, is_passive: Mask) -> tuple[Edges, Mask]:
    """Return the objects that are the subjects of `xcomp`s, and the verbs whose own subjects are.

    A verb with an indirect object may go either way, as `promise` and `allow` do, so it is in
    neither unless the model's rules hold.
    """
    verbs = trees.has_child("xcomp")
    objects = edges.where(trees.are(edges.labels, "obj", "iobj"))
    is_direct = trees.are(objects.labels, "obj")
    has_direct, has_any = np.zeros((2, len(verbs)), bool)
    has_direct[objects.heads[is_direct]] = True
    has_any[objects.heads] = True

    always_subject = trees.is_listed(verbs, "subject_control_verbs")
    never_subject = trees.is_listed(verbs & ~is_passive, "object_control_verbs")
    # A dative may control, and so may what an expletive object stands for: `I find it odd to go`.
    has_dummy = trees.has_child("expl") & trees.has_child("nsubj") & trees.has_tag("VERB")
    has_dummy &= trees.is_head_of(trees.has("xcomp") & trees.has_tag("ADJ"))
    has_rival = np.where(trees.follows_rules, has_dummy, trees.has_child("obl:arg"))
    subject_controls = ~has_any & ~has_rival & ~never_subject
    subject_controls[always_subject] = ~is_passive[always_subject]

    may_control = is_direct | (trees.follows_rules & ~has_direct)[objects.heads]
    return objects.where(may_control & ~always_subject[objects.heads]), subject_controls


def _in_voice(trees: Forest, subjects: Edges, is_passive: Mask, ending: str) -> Edges:
    """Label arcs as nominal or clausal subjects in the voice of their heads, plus the `ending`."""
    names = [kind + voice + ending for kind in SUBJECTS for voice in ("", ":pass")]
    nominal, nominal_passive, clausal, clausal_passive = trees.numbers(names)
    is_clausal = trees.are(subjects.labels, "csubj")
    active = np.where(is_clausal, clausal, nominal)
    passive = np.where(is_clausal, clausal_passive, nominal_passive)
    return subjects._replace(labels=np.where(is_passive[subjects.heads], passive, active))
