"""Parsing around given arcs."""

import random
from itertools import product

import conllu
import jax
import numpy as np
import pytest

from swiftjax import Parser, SwiftjaxError, parse
from swiftjax.trees.kept_arcs import ConflictError, checked_heads
from swiftjax.trees.lifting import Lowering
from tests.helpers import (
    SAMPLE,
    as_conllu,
    is_tree,
    random_model,
    random_projective_tree,
    refusal,
    words_of,
)
from tests.search_space import CAPACITY, space, system_of
from tests.systems.test_oracles import LENGTHS

pytestmark = pytest.mark.usefixtures("quick_compiles")


def subsets_of(trees):
    return {subset for tree in trees for subset in product(*((head, -1) for head in tree))}


def test_just_whole_trees_and_subsets_of_projective_ones_are_accepted():
    def is_accepted(heads):
        try:
            return checked_heads([str(head).replace("-1", "_") for head in heads]) == list(heads)
        except ConflictError:
            return False

    for length in LENGTHS:
        every = product(range(-1, length + 1), repeat=length)
        expected = subsets_of(space("asw", length).trees) | space("swap", length).trees
        assert set(filter(is_accepted, every)) == expected


@pytest.mark.parametrize("name", ["asw", "aeS", "ah"])
def test_a_system_knows_in_every_state_whether_the_arcs_can_be_kept(name):
    by_subset = jax.vmap(system_of(name).can_keep, (None, 0))
    can_keep = jax.jit(jax.vmap(by_subset, (0, None)))
    for length in LENGTHS:
        found = space(name, length)
        subsets = np.array(sorted(subsets_of(found.trees)))
        expected = found.best_ahead(((found.heads[:, None] == subsets) | (subsets < 0)).all(-1))
        kept = np.pad(subsets, ((0, 0), (1, CAPACITY + 1 - length)), constant_values=-1)
        np.testing.assert_array_equal(can_keep(found.states, kept), expected)
    assert 0 < expected.mean() < 0.5


@pytest.mark.parametrize(
    ("name", "beam"),
    [
        ("asw", 1),
        *(
            pytest.param(*one, marks=pytest.mark.slow)
            for one in [("aeS", 3), ("aeR", 1), ("ah", 1)]
        ),
    ],
)
def test_any_subset_of_a_tree_is_kept(name, beam):
    rng = random.Random(0)
    trees = [random_projective_tree(rng, rng.randint(1, 40)) for _ in range(300)]
    shares = [rng.choice([0.1, 0.3, 0.6, 0.9, 1]) for _ in trees]
    given = [
        [head if rng.random() < share else None for head in tree]
        for tree, share in zip(trees, shares, strict=True)
    ]
    sentences = [rng.choices("wxY1", k=len(tree)) for tree in trees]
    model = random_model(name, scorer="additive" if name == "aeR" else "factored")
    parses = Parser(model).parse(sentences, beam, keep_heads=given)
    for kept, found in zip(given, parses, strict=True):
        assert is_tree(found.heads)
        assert all(head in (None, ours) for head, ours in zip(kept, found.heads, strict=True))
        assert [label == "root" for label in found.deprels] == [head == 0 for head in found.heads]


@pytest.mark.slow
def test_the_command_keeps_heads_and_labels(parser, parsed, tmp_path):
    assert parsed(SAMPLE, "--keep-heads", "--tags", "none")[0] == SAMPLE.read_text()
    text = as_conllu([("I", "X", "_", "stale"), ("ate", "X", 3, "mine:own"), ("fish", "X", 0, "_")])
    (tmp_path / "in").write_text(text)
    (words,) = words_of(parsed(tmp_path / "in", "--keep-heads", "--tags", "none")[0])
    assert [(word["head"], word["deprel"]) for word in words[1:]] == [(3, "mine:own"), (0, "root")]
    assert words[0]["deprel"] == "nsubj"
    (tree,) = parser.parse(conllu.parse(text), keep_heads=True, tags=())
    assert list(tree.to_tokenlist()) == words


@pytest.mark.parametrize(
    ("heads", "message"),
    [
        ((0, "_", 0), "in:5: words 1 and 3 cannot both keep ROOT"),
        ((2, 1, "_"), "in:3: the heads to keep form a cycle: 1 -> 2 -> 1"),
        (
            (3, 0, "_"),
            "in:4: no tree without crossing arcs keeps the heads of both word 1 and word 2",
        ),
        (("_", 4, "_"), "in:4: HEAD is '4', not _ or a number from 0 to 3"),
    ],
)
def test_arcs_that_cannot_be_kept_are_named_or_skipped(parsed, tmp_path, heads, message):
    bad = as_conllu([("a", "_", head, "_") for head in heads])
    (tmp_path / "in").write_text(as_conllu(["Hi"]) + bad + as_conllu(["Hi"]))
    flags = [tmp_path / "in", "--keep-heads", "--tags", "none"]
    assert message in refusal(parse, *flags)
    good = as_conllu([("Hi", "_", 0, "root")])
    assert parsed(*flags, "--on-error", "skip")[0] == good + bad + good


def test_the_library_refuses_what_it_cannot_keep(parser):
    for sentences, heads, message in [
        ([["a"], ["a", "b"]], [[0], [2, 1]], "sentence 2: .* cycle"),
        ([["a"]], True, "needs a TokenList"),
        ([["a"], ["b"]], [[0]], "sentence 2: keep_heads needs"),
        ([["a", "b", "c", "d"]], [[3, 4, None, None]], "crossing arcs"),
    ]:
        with pytest.raises(SwiftjaxError, match=message):
            parser.parse(sentences, keep_heads=heads)
    with pytest.raises(SwiftjaxError, match="asd cannot keep given heads"):
        Parser(random_model("asd")).parse([["a"]], keep_heads=[[0]])


@pytest.mark.parametrize(("stays", "head"), [(False, 2), (True, 1)])
def test_a_kept_word_is_not_lowered(stays, head):
    heads, labels = np.array([0, 1, 1]), np.array([0, 1, 2])
    Lowering(["root", "obj", "acl\tobj", "acl"])(heads, labels, np.array([3]), np.full(3, stays))
    assert (heads.tolist(), labels.tolist()) == ([0, 1, head], [0, 1, 3])
