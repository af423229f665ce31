"""Relations that a head takes at most once: how they are learnt, and that every search obeys."""

from collections import Counter
from dataclasses import replace

import conllu
import jax
import numpy as np
import pytest

from swiftjax import Parser
from swiftjax.decoding.once_only import OnceOnly
from swiftjax.features.vocabulary import build_vocabulary
from swiftjax.formats.treebank import read_trees
from swiftjax.storage.vocabulary import Vocabulary
from swiftjax.trees.lifting import Lowering
from swiftjax.trees.sentence import Sentence
from tests.helpers import as_conllu, has_repeats, plain_config, random_model

pytestmark = pytest.mark.usefixtures("quick_compiles")
LABELS = ["nsubj", "csubj:pass", "obj", "nsubj:outer"]
LIMITED = {"nsubj": "subject", "csubj:pass": "subject", "obj": "obj"}


def repeats(heads, labels):
    arcs = Counter((head, LIMITED.get(label)) for head, label in zip(heads, labels, strict=True))
    return sum(count - 1 for (_, name), count in arcs.items() if name)


def star(*labels):
    words = ["w"] * (len(labels) + 1)
    return Sentence("", [], words, words, words, [0] + [1] * len(labels), ["root", *labels])


def learnt(trees, earlier=()):
    known = Vocabulary({}, None, {}, [], [], [], None, list(earlier))
    return build_vocabulary(plain_config(once_only=True), trees, earlier=known).once_only


def test_the_treebank_decides_which_relations_are_once_only():
    usual = [star("nsubj", "nsubj:outer", "obj", "obl", "obl:tmod")] * 400
    assert learnt([*usual, star("iobj")]) == ["obj", "subject"]
    assert learnt([*usual, star("obj", "obj")]) == ["obj", "subject"]
    assert learnt([*usual, *[star("nsubj:pass", "csubj")] * 9]) == ["obj"]
    assert learnt([star("obj", "obj", "dep")], earlier=["obj"]) == ["obj"]
    assert learnt([star("obj", "obj", "dep")] * 50, earlier=["obj"]) == ["dep"]
    assert learnt([star("obj")] * 50) == []


def test_labelling_last_agrees_with_a_plain_reference():
    labels, random = ["", *LABELS, "dep"], np.random.default_rng(0)
    once_only = OnceOnly(Vocabulary({}, None, {}, labels, [], labels, None, ["obj", "subject"]))
    # Rows of two sentences of six words, with few heads, and scores that leave no ties.
    heads, begins = random.integers(1, 3, (12, 40, 2)), np.zeros((12, 40), bool)
    scores = random.permuted(np.tile(np.arange(6.0), (*heads.shape, 1)), axis=-1)
    scores *= 1 + np.arange(12)[:, None, None, None] / 64
    scores[..., 0], begins[::6] = -1e9, True
    found = np.asarray(jax.jit(once_only.best_labels)(scores, heads, begins, None))

    def best(word, banned):
        return max(
            (s, one) for s, one in zip(word, labels, strict=True) if LIMITED.get(one) not in banned
        )

    changed = 0
    for sentence, row, tree in np.ndindex(2, 40, 2):
        at = slice(6 * sentence, 6 * sentence + 6), row, tree
        wanted = [best(word, []) for word in scores[at]]
        margins = [
            score - best(word, [LIMITED.get(label, "")])[0]
            for word, (score, label) in zip(scores[at], wanted, strict=True)
        ]
        waiting, expected, used = np.argsort(margins)[::-1], {}, {1: set(), 2: set()}
        for _ in range(2):
            choices = {word: best(scores[at][word], used[heads[at][word]])[1] for word in waiting}
            for word, label in choices.items():
                if LIMITED.get(label) not in (taken := used[heads[at][word]]):
                    expected[word] = label
                    taken |= {LIMITED.get(label, "")}
            waiting = [word for word in waiting if word not in expected]
        expected |= {word: best(scores[at][word], ["obj", "subject"])[1] for word in waiting}
        assert [labels[one] for one in found[at]] == [expected[word] for word in range(6)]
        changed += any(expected[word] != wanted[word][1] for word in range(6))
    assert changed > 50


def limited(model, names=("obj", "subject")):
    return Parser(replace(model, vocabulary=replace(model.vocabulary, once_only=list(names))))


def eager_for_subjects(system, scorer):
    """Every arc would rather be a subject, and the trees are no mere chains."""
    model = random_model(system, LABELS, scorer=scorer)
    for name, array in model.weights.items():
        if name.startswith("scorer") and array.shape == (len(model.vocabulary.labels),):
            array[[0, model.vocabulary.labels.index("nsubj")]] += 40, 20
        elif name in ("scorer.distance", "scorer.k"):
            array[:] = np.random.default_rng(0).normal(0, 5, array.shape)
    return model


@pytest.mark.parametrize(
    ("system", "scorer", "beam"),
    [
        ("asw", "additive", 1),
        pytest.param("aeS", "factored", 3, marks=pytest.mark.slow),
        pytest.param("easy-first", "biaffine", 3, marks=pytest.mark.slow),
    ],
)
def test_no_search_gives_a_head_a_relation_twice(system, scorer, beam):
    model, sentences = eager_for_subjects(system, scorer), [["w"] * n for n in range(1, 10)]
    free, bound = (
        limited(model, names).parse(sentences, beam) for names in ((), ("obj", "subject"))
    )
    assert sum(repeats(tree.heads, tree.deprels) for tree in free)
    if beam > 1:
        bound += [tree for trees in limited(model).k_best(sentences, beam) for tree in trees]
    assert not sum(repeats(tree.heads, tree.deprels) for tree in bound)
    assert any("nsubj" in tree.deprels for tree in bound)


@pytest.mark.slow
@pytest.mark.parametrize("scorer", ["factored", pytest.param("additive", marks=pytest.mark.slow)])
def test_a_given_label_takes_its_heads_place_and_no_other(scorer):
    sentences = (
        [("w", "_", 3, "_"), ("w", "_", 3, "_"), ("w", "_", 0, "_"), ("w", "_", 3, given)]
        for given in ("csubj", "obl")
    )
    parser = limited(eager_for_subjects("asw", scorer))
    taken, left = parser.parse(conllu.parse(as_conllu(*sentences)), keep_heads=True)
    assert [LIMITED.get(label) for label in taken.deprels[:2]].count("subject") == 0
    assert [LIMITED.get(label) for label in left.deprels[:2]].count("subject") == 1


@pytest.mark.parametrize(("once_only", "head"), [((), 3), (["obj"], 2)])
def test_a_lifted_word_is_not_lowered_to_a_head_that_has_its_relation(once_only, head):
    heads, labels = np.array([2, 0, 2, 3]), np.array([0, 1, 2, 3])
    Lowering(["obj\txcomp", "root", "xcomp", "obj"], once_only)(heads, labels, np.array([4]))
    assert heads[0] == head


def test_the_bundled_model_gives_no_head_two_subjects_or_objects(parser, ewt):
    sentences = [tree.forms for tree in read_trees(ewt("dev"))]
    sentences.append(["When", "did", "you", "two", "arrive", "?"])
    assert not any(map(has_repeats, parser.parse(sentences)))
