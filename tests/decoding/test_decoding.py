from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import logsumexp

from swiftjax import SwiftjaxError, systems
from swiftjax.decoding import beam, greedy
from swiftjax.decoding.beam_search import BeamSearch
from swiftjax.decoding.greedy_search import GreedySearch
from swiftjax.decoding.loop import decode_rows
from tests import reference
from tests.helpers import is_tree

pytestmark = pytest.mark.usefixtures("quick_compiles")
LABELS = 2
every_system = pytest.mark.parametrize("name", ["asw", "asd", "aeS", "ah"])


def random_table(seed, sentences, capacity):
    """Scores by sentence, buffer pointer, head, dependent and label."""
    return (
        np.random.default_rng(seed)
        .normal(size=(sentences, *[capacity + 2] * 3, LABELS))
        .astype("f")
    )


def table_scorer(table):
    def scorer(choices):
        sentence, pointer = choices.sentence[:, None], choices.state.pointer[:, None]
        moves = choices.moves
        # Reduce is told from Shift by a spare entry, since neither joins any words.
        return table[
            sentence,
            pointer,
            jnp.where(moves.kind == systems.REDUCE, 0, moves.head),
            moves.dependent,
        ]

    return scorer


@partial(
    jax.jit, static_argnums=(0, 3), static_argnames=("log_softmax", "length_normalize", "unroll")
)
def search(name, table, lengths, width=None, **options):
    arguments = systems.get(name), table_scorer(table), lengths, table.shape[1] - 2
    return greedy(*arguments, **options) if width is None else beam(*arguments, width, **options)


def plain_beam(name, table, length, width, log_softmax=True, length_normalize=False):
    """Return (score, heads, labels) of each final hypothesis. With no width, this is brute force."""

    def rank(hypothesis):
        return hypothesis[0] / hypothesis[1] if length_normalize else hypothesis[0]

    hypotheses = [(0.0, 0, reference.start(length), {})]
    while any(reference.successors(name, state) for _, _, state, _ in hypotheses):
        extended = []
        for total, steps, state, labels in hypotheses:
            pointer, options = length + 1 - len(state.buffer), []
            for index, (after, arc) in reference.successors(name, state).items():
                row = table[(pointer, *(arc or (0 if index else -1, -1)))].astype(float)
                for label in range(LABELS if arc else 1):
                    options.append((row[label], after, labels | {arc[1]: label} if arc else labels))
            shift = logsumexp([option[0] for option in options]) if options and log_softmax else 0
            extended += [(total + score - shift, steps + 1, *rest) for score, *rest in options]
            extended += [] if options else [(total, steps, state, labels)]
        hypotheses = sorted(extended, key=rank, reverse=True)[:width]
    words = range(1, length + 1)
    return [
        (rank(h), reference.heads(h[2], length), [h[3][word] for word in words]) for h in hypotheses
    ]


def found_in(result, row, length):
    rows = zip(
        *(np.asarray(a[row]) for a in (result.scores, result.heads, result.labels)), strict=True
    )
    return [
        (s, heads[:length].tolist(), labels[:length].tolist())
        for s, heads, labels in rows
        if s > -np.inf
    ]


def assert_same(found, expected):
    np.testing.assert_allclose([h[0] for h in found], [h[0] for h in expected], atol=1e-4)
    assert sorted(h[1:] for h in found) == sorted(h[1:] for h in expected)
    assert found[0][1:] == expected[0][1:]


@every_system
def test_a_beam_that_prunes_nothing_equals_brute_force(name):
    table, lengths = random_table(0, 3, 3), np.array([1, 2, 3])
    result = search(name, table, lengths, 100)
    for row, length in enumerate(lengths):
        everything = plain_beam(name, table[row], length, None)
        assert_same(found_in(result, row, length), everything)
        assert np.exp([h[0] for h in everything]).sum() == pytest.approx(1)


@every_system
@pytest.mark.parametrize(
    "options", [{}, {"log_softmax": False, "length_normalize": True, "unroll": 2}]
)
@pytest.mark.slow
def test_a_narrow_beam_equals_a_plain_one(name, options):
    table, lengths = random_table(1, 14, 14), np.arange(1, 15)
    table[:, :, np.arange(16), (np.arange(16) + 1) % 16] += 2.5  # Chains make arc-swift's k large.
    result = search(name, table, lengths, 3, **options)
    plain_options = {key: value for key, value in options.items() if key != "unroll"}
    for row, length in enumerate(lengths):
        assert_same(
            found_in(result, row, length), plain_beam(name, table[row], length, 3, **plain_options)
        )


@every_system
def test_beam_one_equals_greedy_and_plain_greedy(name):
    table, lengths = random_table(2, 20, 12), np.arange(20) % 13
    ties, nearly_ties = table.round(), table * 1e-8
    for scores in (ties, nearly_ties, table * 1e6, table):
        trees, narrow = search(name, scores, lengths), search(name, scores, lengths, 1)
        np.testing.assert_array_equal(trees.heads, narrow.heads[:, 0])
        np.testing.assert_array_equal(trees.labels, narrow.labels[:, 0])
    for row in np.flatnonzero(lengths):
        assert_same(
            found_in(narrow, row, lengths[row]), plain_beam(name, table[row], lengths[row], 1)
        )


def test_ties_in_the_total_go_to_the_higher_step_score():
    table = np.zeros((1, 4, 4, 4, LABELS), "f")
    table[0, 1, 0, 1] = [1e9, 0]  # After this, float32 cannot add 1 or 2 to the total.
    table[0, 2, 1, 2] = [1, 2]
    result = search("asw", table, np.array([2]), 2, log_softmax=False)
    assert result.scores[0, 0] == result.scores[0, 1]
    assert result.labels[0].tolist() == [[0, 1], [0, 0]]


def test_arc_swift_has_no_cap_on_k():
    heads = [*range(39), 1]
    table = np.zeros((1, 42, 42, 42, LABELS), "f")
    table[0, :, heads, np.arange(1, 41)] = 9
    assert search("asw", table, np.array([40])).heads[0].tolist() == heads
    assert search("asw", table, np.array([40]), 2).heads[0, 0].tolist() == heads


@pytest.mark.parametrize("width", [None, 3])
def test_rows_are_independent_and_any_scores_give_trees(width):
    table, lengths = random_table(3, 14, 14), np.arange(1, 15)[::-1]
    before = search("asw", table, lengths, width)
    table[1:5], table[5:9], table[9:12] = -np.inf, np.nan, np.inf
    table[12:][table[12:] > 1] = np.inf
    lengths = np.array([14, *range(1, 14)])
    after = search("asw", table, lengths, width)
    jax.tree.map(lambda a, b: np.testing.assert_array_equal(a[0], b[0]), before, after)
    for heads, length in zip(np.asarray(after.heads).reshape(14, -1), lengths, strict=True):
        assert is_tree(heads[:length])
        assert (heads[length:14] == -1).all()


def test_a_scorer_of_the_wrong_shape_is_refused():
    with pytest.raises(ValueError, match="the scorer gave the shape"):
        greedy(systems.get("ah"), lambda choices: choices.moves.head, np.array([2]), 2)


def test_a_length_above_the_capacity_is_refused_or_gets_no_tree():
    table, lengths = random_table(4, 2, 3), np.array([3, 4])
    with pytest.raises(SwiftjaxError, match="a length of 4 is not from 0 to the capacity, 3"):
        greedy(systems.get("asw"), table_scorer(table), lengths, 3)
    trees, beams = search("asw", table, lengths), search("asw", table, lengths, 2)
    assert is_tree(trees.heads[0].tolist())
    assert trees.heads[1].tolist() == beams.heads[1, 0].tolist() == [-1] * 3
    assert np.isfinite(beams.scores).tolist() == [[True, True], [False, False]]


@pytest.mark.parametrize(("width", "labels"), [(None, LABELS), (3, LABELS), (3, 1)])
def test_a_lane_takes_the_sentences_of_its_row_in_turn(width, labels):
    """Some rows have gaps, and one is empty. Chains make states take several turns."""
    time, placed = 20, [(0, 0, 3), (0, 3, 1), (0, 4, 16), (1, 0, 14), (1, 17, 2), (3, 5, 6)]
    table = random_table(5, 4 * time, time)
    table[:, :, np.arange(22), (np.arange(22) + 1) % 22] += 2.5
    table[..., labels:] = -1e9
    lengths = np.zeros((4, time), np.int32)
    for row, column, length in placed:
        lengths[row, column] = length

    def scorer(choices, columns):
        choices = replace(choices, sentence=choices.sentence * time + columns)
        return table_scorer(jnp.asarray(table[..., :labels]))(choices)

    system = systems.get("asw")
    searcher = BeamSearch(system, width, log_softmax=True) if width else GreedySearch(system)
    found = jax.device_get(decode_rows(searcher, scorer, jnp.asarray(lengths), time, unroll=1))
    for row, column, length in placed:
        expected = plain_beam("asw", table[row * time + column], length, width or 1)
        for rank, (score, heads, numbers) in enumerate(
            entry for entry in expected if entry[0] > -1e8
        ):
            assert found.heads[row, rank, column:][:length].tolist() == heads
            assert found.labels[row, rank, column:][:length].tolist() == numbers
            assert not width or found.scores[row, rank, column] == pytest.approx(score, abs=1e-4)
    assert (found.heads[:, 0] >= 0).sum() == lengths.sum()
