"""The set oracles and the dynamic oracles, against brute force."""

import os

import jax
import numpy as np
import pytest

from swiftjax import SwiftjaxError, oracle, systems
from swiftjax.formats.treebank import read_trees
from tests.helpers import DATA
from tests.search_space import CAPACITY, in_batches, space, system_of, take

pytestmark = pytest.mark.usefixtures("quick_compiles")
LENGTHS = range(1, int(os.environ.get("SWIFTJAX_ORACLE_WORDS", 5)) + 1)


def all_trees(found):
    trees = np.array(sorted(found.trees))
    overlaps = (found.heads[:, None] == trees).sum(-1, dtype=np.int8)
    return np.pad(trees, ((0, 0), (0, CAPACITY - trees.shape[1]))), found.best_ahead(overlaps)


@pytest.mark.parametrize(
    "name",
    [
        *("attardi", "attardi D3", "easy-first", "easy-first K3", "easy-first K4"),
        *("easy-first K3 D2", "easy-first D2", "easy-first D6"),
    ],
)
@pytest.mark.slow
def test_a_set_oracle_marks_just_the_moves_that_keep_the_tree_in_reach(name):
    marks = jax.jit(jax.vmap(system_of(name).oracle))
    for length in LENGTHS:
        found = space(name, length)
        trees, best = all_trees(found)
        states, golds = np.nonzero(best == length)
        after = found.successors[states]
        expected = (after >= 0) & (best[after, golds[:, None]] == length)
        marked = in_batches(marks, take(found.states, states), trees[golds])
        np.testing.assert_array_equal(marked, expected)
    assert expected.sum(1).max() > 1


@pytest.mark.parametrize("name", ["asw", "aeS", "ah"])
def test_a_dynamic_oracle_gives_the_true_cost_in_every_state(name):
    costs = jax.jit(jax.vmap(system_of(name).costs))
    for length in LENGTHS:
        found = space(name, length)
        trees, best = all_trees(found)
        states, golds = np.indices(best.shape).reshape(2, -1)
        after = found.successors[states]
        expected = best[states, golds][:, None] - best[after, golds[:, None]]
        given = in_batches(costs, take(found.states, states), trees[golds])
        np.testing.assert_array_equal(given[after >= 0], expected[after >= 0])
    assert expected[after >= 0].max() > 1


def test_a_system_with_no_dynamic_oracle_says_so():
    system = systems.get("asd")
    with pytest.raises(SwiftjaxError, match="has no dynamic oracle"):
        system.costs(system.init(2, 2), np.array([0, 1]))


@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("easy-first K3", 784),
        ("attardi", 1208),
        ("attardi D3", 1306),
        ("easy-first D2", 1251),
        ("easy-first D3", 1333),
        ("easy-first D4", 1334),
    ],
)
@pytest.mark.slow
def test_how_many_latin_trees_can_be_derived(name, count, latin):
    trees = [tree.heads for tree in read_trees(latin)]
    heads = np.array([tree + [0] * (max(map(len, trees)) - len(tree)) for tree in trees])
    derives = jax.jit(lambda *rows: jax.lax.map(lambda row: system_of(name).derives(*row), rows))
    assert derives(np.array([*map(len, trees)]), heads).sum() == count


def test_the_oracle_command_takes_control_parameters(capsys):
    path = str(DATA / "gold-crossing.conllu")
    oracle.main([path, "--system", "easy-first"])
    assert capsys.readouterr() == ("", "Trees left out because easy-first cannot derive them: 1\n")
    oracle.main([path, "--system", "easy-first", "--distance", "2"])
    (tree,) = read_trees(DATA / "gold-crossing.conllu")
    arcs = enumerate(zip(tree.heads, tree.deprels, strict=True), 1)
    assert set(capsys.readouterr().out.split()) == {
        f"{'RL'[head > word]}ARC[{head},{word}]({label})" for word, (head, label) in arcs
    }
