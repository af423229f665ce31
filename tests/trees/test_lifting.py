import random
from dataclasses import replace
from itertools import product

import numpy as np

from swiftjax.features.vocabulary import build_vocabulary
from swiftjax.formats.treebank import read_trees
from swiftjax.trees.lifting import Lowering, lift, non_projective
from swiftjax.trees.sentence import plain
from tests.helpers import DATA, is_projective, is_tree, plain_config

(CROSSING,) = read_trees(DATA / "gold-crossing.conllu")
TREES = [heads for heads in product(range(6), repeat=5) if is_tree(heads)]


def lowered(trees):
    labels = build_vocabulary(plain_config(), trees).labels
    heads = np.array([head for tree in trees for head in tree.heads])
    numbers = np.array([labels.index(label) for tree in trees for label in tree.deprels])
    lengths = np.array([len(tree) for tree in trees])
    Lowering(labels)(heads, numbers, lengths)
    parts = (
        np.split(array, np.cumsum(lengths)[:-1]) for array in (heads, np.array(labels)[numbers])
    )
    return [(heads.tolist(), names.tolist()) for heads, names in zip(*parts, strict=True)]


def test_an_arc_is_non_projective_if_it_spans_a_word_outside_its_heads_subtree():
    def dominates(heads, head, word):
        return word == head or (word > 0 and dominates(heads, head, heads[word - 1]))

    for heads in TREES:
        assert non_projective(heads) == [
            word
            for word, head in enumerate(heads, 1)
            if not all(
                dominates(heads, head, inner)
                for inner in range(min(word, head) + 1, max(word, head))
            )
        ]


def test_lifting_gives_projective_trees_and_spares_those_that_are():
    trees = [replace(CROSSING, heads=list(heads), deprels=list("abcde")) for heads in TREES]
    for old, new in zip(trees, lift(trees), strict=True):
        assert is_tree(new.heads)
        assert is_projective(new.heads)
        assert (new == old) == is_projective(old.heads)
        assert list(map(plain, new.deprels)) == old.deprels


def test_a_lifted_word_finds_its_head_again_by_label():
    (lifted,) = lift([CROSSING])
    assert lifted.heads == [2, 3, 0, 3, 6, 3]
    assert lowered([lifted]) == [(CROSSING.heads, CROSSING.deprels)]


def test_any_lifted_labels_are_lowered_to_a_tree_with_plain_ones():
    rng, labels = random.Random(0), ["a", "b", "a\tb", "b\ta", "b\tb", "a\tnowhere"]
    trees = [
        replace(CROSSING, forms=list("vwxyz"), heads=heads, deprels=rng.choices(labels, k=5))
        for heads in TREES
    ]
    for tree, (heads, names) in zip(trees, lowered(trees), strict=True):
        assert is_tree(heads)
        assert names == [label[0] for label in tree.deprels]


def test_most_latin_trees_survive_the_round_trip(latin):
    trees = list(read_trees(latin))
    restored = [
        (tree.heads, tree.deprels) == found
        for tree, found in zip(trees, lowered(lift(trees)), strict=True)
    ]
    assert sum(restored) >= 1274
