"""The steps of `make model`: the text, and the trees that are rewritten by rule."""

import random
from dataclasses import replace
from itertools import filterfalse

from experiments.english import student_text
from experiments.english.clauses import clause_of, nested
from experiments.english.edited_trees import Editor, flat
from swiftjax.formats.treebank import read_trees
from tests.helpers import SAMPLE, has_repeats, is_projective, is_tree

TREES = [replace(tree, lemmas=[*map(str.lower, tree.forms)]) for tree in read_trees(SAMPLE)]


def test_a_students_text_has_no_held_out_sentence_or_long_part_of_one():
    held_out = ["Great", "service", "!"], [*"abcdefghij"]
    excluded = set().union(*map(student_text.fingerprints, held_out))
    sentences = ["great service.", "So b, c d e f g h i ok", "a b c d e f g x", "Great food"]
    chosen = student_text.choose(sentences, 100, excluded)
    assert sorted(map(" ".join, chosen)) == ["Great food", "a b c d e f g x"]


def test_nested_words_give_their_tree_back():
    for tree in filter(lambda tree: is_projective(tree.heads), TREES):
        root = nested(tree)[-1]
        assert ([word.form for word in root], root.heads()) == (list(tree.forms), list(tree.heads))


def test_a_clause_keeps_its_subject_and_objects_and_no_other_clause():
    verbs = [word for tree in TREES for word in nested(tree)]
    pairs = [(verb, found) for verb in verbs if (found := clause_of(verb, random.Random(0)))]
    assert len(pairs) > 50
    for verb, clause in pairs:
        objects = (
            [w.lemma for w in side if "obj" in w.label] for side in (verb.right, clause.rest)
        )
        assert next(objects) == next(objects)
        assert not {"advcl", "conj", "punct"} & {w.label for one in clause.rest for w in one}


def test_rewritten_trees_are_trees_of_every_kind():
    verbs = {word.lemma for tree in TREES for word in nested(tree)}
    editor = Editor(
        filterfalse(has_repeats, TREES), {"teacher", "friend", "child"}, verbs, random.Random(0)
    )
    trees = [flat(editor.tree()) for _ in range(300)]
    assert all(is_tree(tree.heads) and is_projective(tree.heads) for tree in trees)
    assert not any(map(has_repeats, trees))
    assert {"iobj", "conj", "aux"} <= {label for tree in trees for label in tree.deprels}
    assert any("Mood=Imp" in tree.feats[0] for tree in trees)
