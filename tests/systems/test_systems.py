"""The contract that every system in the registry must meet."""

import random
from itertools import product

import jax
import numpy as np
import pytest

from swiftjax import SwiftjaxError, oracle, systems
from swiftjax.systems.derivation import derive
from tests import reference
from tests.helpers import is_projective, is_tree, random_projective_tree
from tests.search_space import BATCH, compiled, space, system_of, take

pytestmark = pytest.mark.usefixtures("quick_compiles")
PAPER_SYSTEMS = ["asw", "asd", "aeS", "aeR", "ah"]
PROJECTIVE_COUNTS = [30, 143, 728]
# Trees over 4, 5 and 6 words, where they are not just the projective ones.
TREE_COUNTS = {
    "swap": [64, 625, 7776],
    "attardi": [59, 475, 4308],
    "attardi D3": [62, 563, 6176],
    "easy-first K3 D2": [60, 501, 4778],
    "easy-first D2": [60, 509, 5026],
    "easy-first D3": [64, 613, 7260],
    "easy-first D6": [64, 625, 7776],
}
every_system = pytest.mark.parametrize("name", [*systems.names(), "easy-first K3 D2"])


@pytest.mark.parametrize(
    "name", dict.fromkeys([*systems.names(), "easy-first K3", "easy-first K4", *TREE_COUNTS])
)
def test_exhaustive_search_finds_no_dead_end_and_just_the_right_trees(name):
    spaces = [space(name, length) for length in range(1, 7)]
    for found in spaces:
        is_legal = found.successors >= 0
        assert (is_legal.any(axis=1) != found.is_final).all()
        assert (is_legal.nonzero()[1] < found.bounds[is_legal.nonzero()[0]]).all()
        assert all(map(is_tree, found.trees))
    assert [len(found.trees) for found in spaces[3:]] == TREE_COUNTS.get(name, PROJECTIVE_COUNTS)
    assert all(map(is_projective, spaces[-1].trees)) == system_of(name).is_projective
    if system_of(name).is_projective:
        assert [len(found.trees) for found in spaces[:3]] == [1, 2, 7]


@pytest.mark.parametrize(
    ("name", "direct"), [("standard", "asd"), ("eager", "aeS"), ("hybrid", "ah")]
)
def test_the_engine_reaches_the_trees_of_the_direct_systems(name, direct):
    for length in range(1, 7):
        assert space(f"general-arc-{name}", length).trees == space(direct, length).trees


def test_arc_swift_reaches_each_tree_by_one_sequence():
    found = space("asw", 6)
    assert np.bincount(found.successors[found.successors >= 0]).max() == 1
    assert found.is_final.sum() == len(found.trees)


@every_system
def test_random_moves_end_in_a_tree_and_match_the_reference(name):
    rng, capacity = np.random.default_rng(0), 25
    init, look, step = compiled(name, capacity)
    lengths = rng.integers(1, capacity + 1, 64)
    states, expected = init(lengths), [reference.start(length) for length in lengths]
    for _ in range(system_of(name).step_limit(capacity)):
        moves = jax.device_get(look(states)[0])
        chosen = (moves.legal * rng.random(moves.legal.shape)).argmax(axis=1)
        states = step(states, chosen)
        if name in PAPER_SYSTEMS:
            for row, state in enumerate(expected):
                options = reference.successors(name, state)
                assert set(np.flatnonzero(moves.legal[row])) == set(options)
                for index, (_, arc) in options.items():
                    assert (moves.head[row, index], moves.dependent[row, index]) == (
                        arc or (-1, -1)
                    )
                expected[row] = options[chosen[row]][0] if options else state
    assert look(states)[1].all()
    for heads, length, state in zip(np.asarray(states.heads), lengths, expected, strict=True):
        assert is_tree(heads[1 : length + 1])
        assert name not in PAPER_SYSTEMS or heads[1 : length + 1].tolist() == reference.heads(
            state, length
        )


@every_system
def test_an_illegal_move_changes_nothing(name):
    rng = np.random.default_rng(1)
    init, look, step = compiled(name, 6)
    states = init(rng.integers(0, 7, BATCH))
    for _ in range(14):
        legal = np.pad(look(states)[0].legal, ((0, 0), (0, 1)))
        tried = rng.integers(-1, legal.shape[1], BATCH)
        is_illegal = ~legal[np.arange(BATCH), tried]
        before, after = (take(jax.device_get(s), is_illegal) for s in (states, step(states, tried)))
        jax.tree.map(np.testing.assert_array_equal, before, after)
        states = step(states, (legal * rng.random(legal.shape)).argmax(axis=1))


@every_system
@pytest.mark.slow
def test_the_oracle_rebuilds_generated_trees(name):
    system, rng, capacity = system_of(name), random.Random(0), 30
    trees = [random_projective_tree(rng, rng.randint(1, capacity)) for _ in range(40)]
    gold = np.array([tree + [1] * (capacity - len(tree)) for tree in trees])

    def follow(length, gold):
        def step(state, _):
            return system.step(state, system.oracle(state, gold).argmax(), label=7), None

        return jax.lax.scan(
            step, system.init(length, capacity), length=system.step_limit(capacity)
        )[0]

    final = jax.device_get(jax.jit(jax.vmap(follow))(np.array([len(tree) for tree in trees]), gold))
    for tree, heads, labels in zip(trees, final.heads, final.labels, strict=True):
        assert heads[1 : len(tree) + 1].tolist() == tree
        assert (labels[1 : len(tree) + 1] == 7).all()


@every_system
@pytest.mark.slow
def test_just_the_trees_in_reach_are_derived(name):
    graphs = list(product(range(5), repeat=4))
    derived = [derivation is not None for derivation in derive(system_of(name), graphs)]
    assert derived == [heads in space(name, 4).trees for heads in graphs]


@pytest.mark.parametrize("name", PAPER_SYSTEMS)
@pytest.mark.slow
def test_the_oracle_command_matches_the_authors_oracles(name, shared, capsysbinary):
    oracle.main([str(shared / "treebanks/en_ewt-1.3/en-ud-dev.conllu"), "--system", name])
    assert (
        capsysbinary.readouterr().out
        == (shared / f"reference/oracle/en-ud-dev.{name}.txt").read_bytes()
    )


def test_names_ignore_case_and_have_aliases():
    assert systems.get("ASW") == systems.get("Arc-Swift") != systems.get("ah")
    assert systems.get("aes") == systems.get("arc-eager") != systems.get("aer")
    with pytest.raises(SwiftjaxError, match="choose from asw, asd"):
        systems.get("arc-slow")
