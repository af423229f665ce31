"""Swap's lazy oracle, against a plain Python one."""

import random

import pytest

from swiftjax import systems
from swiftjax.formats.treebank import read_trees
from swiftjax.pictures.steps import steps_of
from swiftjax.systems.derivation import derive
from tests.helpers import DATA

pytestmark = pytest.mark.usefixtures("quick_compiles")
SWAP = systems.get("swap")


def plain_run(heads, may_swap):
    """Return the moves, the stack and the buffer after each, and the arcs."""
    stack, buffer, arcs, steps = [0], list(range(1, len(heads) + 1)), {}, []

    def may_attach(head, word):
        is_complete = all(d in arcs for d, h in enumerate(heads, 1) if h == word)
        return word and heads[word - 1] == head and is_complete and (head or not buffer)

    while True:
        i, j = ([None, *stack])[-2:]
        if i is not None and (may_attach(j, i) or may_attach(i, j)):
            move, word = ("LARC", i) if may_attach(j, i) else ("RARC", j)
            arcs[word] = heads[word - 1]
            stack.remove(word)
        elif i and may_swap(i, j, buffer):
            move = "SWAP"
            buffer.insert(0, stack.pop(-2))
        elif buffer:
            move = "SHIFT"
            stack.append(buffer.pop(0))
        else:
            return steps, arcs
        steps.append((move, [*stack], [*buffer]))


def plain_oracle(heads):
    def in_order(word):
        family = sorted([word, *(d for d, h in enumerate(heads, 1) if h == word)])
        return [one for d in family for one in ([word] if d == word else in_order(d))]

    order, (_, built) = in_order(0), plain_run(heads, lambda *_: False)

    def component(word):
        return component(built[word]) if word in built else word

    def may_swap(i, j, buffer):
        can_wait = buffer and component(j) == component(buffer[0])
        return order.index(j) < order.index(i) and not can_wait

    return plain_run(heads, may_swap)[0]


def random_tree(rng, length):
    words = rng.sample(range(1, length + 1), length)
    heads = {word: rng.choice(words[:n]) if n else 0 for n, word in enumerate(words)}
    return [heads[word] for word in sorted(words)]


def assert_lazy(trees):
    for heads, derivation in zip(trees, derive(SWAP, trees), strict=True):
        names = [name.partition("(")[0] for name in derivation.names(SWAP, "x" * len(heads))]
        assert names == [move for move, *_ in plain_oracle(heads)]


def test_any_tree_is_derived_by_the_lazy_oracles_moves():
    rng = random.Random(0)
    assert_lazy([random_tree(rng, rng.randint(1, 32)) for _ in range(100)])


@pytest.mark.slow
def test_all_latin_trees_are_derived(latin):
    trees = [tree.heads for tree in read_trees(latin)]
    assert len(trees) == 1334
    assert_lazy(trees)


def test_a_picture_shows_the_words_that_went_back_to_the_buffer():
    (tree,) = read_trees(DATA / "gold-crossing.conllu")
    ((_, *steps),) = steps_of(SWAP, [tree])
    shown = [
        (
            step.move.partition("(")[0],
            step.stack,
            [*step.returned, *range(step.front, len(tree) + 1)],
        )
        for step in steps
    ]
    assert shown == plain_oracle(tree.heads)
    assert any(step.returned for step in steps)
