"""Tags that agree with each other and with labels."""

from dataclasses import replace
from itertools import product

import conllu
import jax
import numpy as np
import pytest

from swiftjax.config import TAG_COLUMNS, Config
from swiftjax.decoding.agreement import Agreeing
from swiftjax.features.vocabulary import build_vocabulary
from swiftjax.formats.treebank import read_trees
from swiftjax.parser import Parser
from swiftjax.training.initial_model import new_model
from swiftjax.trees.agreement import role
from swiftjax.trees.partial import Coverage
from swiftjax.trees.sentence import Sentence
from tests.helpers import SAMPLE, as_conllu

CONFIG = Config(
    agreement=True, tag_columns=TAG_COLUMNS, embedding_size=4, hidden_size=4, parser_layers=1
)


def tree_of(*words):
    labels, upos, xpos, feats = zip(*map(str.split, ["root VERB VB _", *words]), strict=True)
    return Sentence("", [], upos, upos, xpos, [0] + [1] * len(words), labels, feats)


TREES = [
    tree_of("advmod ADP IN ExtPos=ADV", "fixed NOUN NN Sing"),
    *[tree_of("case ADP IN _", "obl NOUN NNS Plur", "advmod ADV RB _")] * 30,
    *[tree_of("nsubj PRON PRP Nom", "obj PRON PRP Acc", "obj NOUN NN Sing")] * 30,
]


def words_of(trees):
    """Each one's role and tags."""
    return [
        (role(label, following), *tags)
        for tree in trees
        for label, following, *tags in zip(
            tree.deprels, [*tree.deprels[1:], ""], tree.upos, tree.xpos, tree.feats, strict=True
        )
    ]


def test_each_column_takes_its_best_tag_among_those_that_were_seen_so():
    vocabulary, seen = build_vocabulary(CONFIG, TREES), set(words_of(TREES))
    agreeing, random = Agreeing(vocabulary, vocabulary.agreement), np.random.default_rng(0)
    labels = np.array(
        [[vocabulary.labels.index(label)] * 40 for tree in TREES[::25] for label in tree.deprels]
    )
    scores = {
        name: random.normal(size=(*labels.shape, len(tags)))
        for name, tags in vocabulary.tags.items()
    }
    begins = labels == vocabulary.labels.index("root")
    choose = jax.jit(
        lambda *each: agreeing.best_tags(
            dict(zip(scores, each, strict=True)), agreeing.roles(labels, begins)
        )
    )
    found = choose(*scores.values())
    roles, kinds = [word[0] for word in words_of(TREES[::25])], set()
    for place in product(*map(range, labels.shape)):
        chosen = tuple(vocabulary.tags[name][found[name][place]] for name in TAG_COLUMNS)
        fitting = [word[1] for word in seen if word[0] == roles[place[0]]]
        assert chosen[0] == max(
            fitting, key=lambda tag: scores["upos"][place][vocabulary.tags["upos"].index(tag)]
        )
        assert chosen in {word[1:] for word in seen}
        kinds.add((roles[place[0]], chosen[0], chosen[2]))
    assert {kind for kind in kinds if kind[0] in ("advmod fixed", "advmod", "nsubj")} == {
        ("advmod fixed", "ADP", "ExtPos=ADV"),
        ("advmod", "ADV", "_"),
        ("nsubj", "PRON", "Nom"),
    }


@pytest.mark.parametrize("column", ["upos", "xpos", "feats", "deprels"])
def test_a_column_that_a_file_lacks_does_not_constrain_its_others(column):
    """A tagger that is sure of any tags that a word of that file has must get them."""
    whole = tree_of("nsubj PRON OTHER Acc", "obj SYM NN Plur", "obl PRON PRP Polite")
    partial = replace(whole, source="other", **{column: ["_"] * len(whole)})
    trees = [*TREES, *[partial] * 30]
    vocabulary = build_vocabulary(CONFIG, map(Coverage(trees).with_unknowns, trees))
    agreeing = Agreeing(vocabulary, vocabulary.agreement)
    scores = {
        name: np.array([[np.equal(tags, tag) * 9.0] for tag in getattr(partial, name)])
        for name, tags in vocabulary.tags.items()
    }
    labels = np.array([[vocabulary.labels.index(label)] for label in whole.deprels])
    found = agreeing.best_tags(scores, agreeing.roles(labels, np.arange(len(whole))[:, None] == 0))
    for name in {*TAG_COLUMNS} - {column}:
        assert [vocabulary.tags[name][tag] for tag in found[name][:, 0]] == [*getattr(whole, name)]


def test_what_an_earlier_model_allowed_stays_allowed():
    earlier = build_vocabulary(CONFIG, TREES)
    assert ["nsubj", "PRON", "Acc"] in earlier.agreement["never"]
    later = build_vocabulary(CONFIG, [tree_of("nsubj PRON PRP Acc")], earlier=earlier).agreement
    assert ["case", "ADP"] in later["labels"]
    assert ["nsubj", "PRON", "Acc"] not in later["never"]


@pytest.mark.usefixtures("quick_compiles")
@pytest.mark.parametrize("scorer", ["factored", pytest.param("additive", marks=pytest.mark.slow)])
def test_even_an_untrained_model_gives_only_what_goes_together(scorer):
    trees = TREES[::-1] * 2
    model, seen = new_model(replace(CONFIG, scorer=scorer), trees), set(words_of(trees))
    parser, sentences = Parser(model), [tree.forms for tree in read_trees(SAMPLE)][:10]
    parses = parser.parse(sentences)
    assert {word[1:] for word in words_of(parses)} <= {word[1:] for word in seen}
    assert {(a.split()[0], b) for a, b, *_ in words_of(parses)} <= {
        (a.split()[0], b) for a, b, *_ in seen
    }
    assert [tree.feats for tree in parser.parse(sentences, tags="feats")] == [
        tree.feats for tree in parses
    ]


def test_a_given_label_may_be_one_that_the_model_never_saw(parser):
    given = as_conllu([("Gulls", "_", 2, "my:own"), ("fly", "_", 0, "root")])
    (tree,) = parser.parse(conllu.parse(given), keep_heads=True)
    assert (tree.deprels, tree.upos, tree.lemmas) == (
        ["my:own", "root"],
        ["NOUN", "VERB"],
        ["gull", "fly"],
    )
