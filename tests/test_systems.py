"""The contract that every system in the registry must meet."""

import random
from collections import Counter
from functools import cache
from itertools import product

import jax
import numpy as np
import pytest

from swiftjax import SwiftjaxError, oracle, systems
from swiftjax.systems.derivation import derive
from tests import reference
from tests.helpers import is_projective, is_tree, random_projective_tree

PAPER_SYSTEMS = ["asw", "asd", "aeS", "aeR", "ah"]
BATCH = 256
every_system = pytest.mark.parametrize("name", systems.names())


@cache
def compiled(name, capacity):
    system = systems.get(name)

    def look(state):
        return system.moves(state), system.is_final(state), system.move_bound(state)

    return [
        jax.jit(jax.vmap(f))
        for f in (lambda length: system.init(length, capacity), look, system.step)
    ]


def in_batches(function, *arguments):
    """Call a compiled function on any number of rows, in one shape."""
    count = len(jax.tree.leaves(arguments)[0])
    pieces = [np.arange(start, start + BATCH) % count for start in range(0, count, BATCH)]
    results = [function(*take(arguments, rows)) for rows in pieces]
    return jax.tree.map(lambda *parts: np.concatenate(parts)[:count], *results)


def take(tree, rows):
    return jax.tree.map(lambda array: array[rows], tree)


@every_system
def test_exhaustive_search_reaches_exactly_the_projective_trees(name):
    init, look, step = compiled(name, 6)
    states, reached = in_batches(init, np.arange(1, 7)), Counter()
    for _ in range(systems.get(name).step_limit(6) + 1):
        moves, final, bound = in_batches(look, states)
        assert (moves.legal.any(axis=1) != final).all()
        for heads, length in zip(states.heads[final], states.length[final], strict=True):
            reached[tuple(heads[1 : length + 1].tolist())] += 1
        if final.all():
            break
        rows, indices = np.nonzero(moves.legal)
        assert (indices < bound[rows]).all()
        states = in_batches(step, take(states, rows), indices)
    assert final.all()
    assert Counter(map(len, reached)) == {1: 1, 2: 2, 3: 7, 4: 30, 5: 143, 6: 728}
    assert all(is_tree(tree) and is_projective(tree) for tree in reached)
    if name == "asw":
        assert set(reached.values()) == {1}


@every_system
def test_random_moves_end_in_a_tree_and_match_the_reference(name):
    rng, capacity = np.random.default_rng(0), 25
    init, look, step = compiled(name, capacity)
    lengths = rng.integers(1, capacity + 1, 64)
    states, expected = init(lengths), [reference.start(length) for length in lengths]
    for _ in range(systems.get(name).step_limit(capacity)):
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
def test_the_oracle_rebuilds_generated_trees(name):
    system, rng, capacity = systems.get(name), random.Random(0), 30
    trees = [random_projective_tree(rng, rng.randint(1, capacity)) for _ in range(200)]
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
def test_only_projective_trees_are_derived(name):
    graphs = list(product(range(5), repeat=4))
    derived = [derivation is not None for derivation in derive(systems.get(name), graphs)]
    assert derived == [is_tree(heads) and is_projective(heads) for heads in graphs]


@pytest.mark.parametrize("name", PAPER_SYSTEMS)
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
