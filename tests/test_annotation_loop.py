"""Correct a few parses and train again: kept tags, new words in fine-tuning, and cautious confidence."""

import random
from dataclasses import replace

import conllu
import numpy as np
import pytest

from swiftjax import Parser
from swiftjax.config import Config
from swiftjax.features.vectors import Vectors
from swiftjax.formats.treebank import read_trees
from swiftjax.train import train
from swiftjax.training.initial_model import continued_model, new_model
from swiftjax.training.trainer import calibration
from tests.helpers import SAMPLE, words_of

COLUMNS = ("lemma", "upos", "xpos", "feats")


def sentence(*words):
    """A TokenList of words, each of which is a form or a dict of its known columns."""
    return conllu.TokenList([{"form": word} if isinstance(word, str) else word for word in words])


@pytest.mark.parametrize(
    "given", [{"upos": "NOUN"}, {"xpos": "NNS"}, {"feats": {"Number": "Plur"}, "upos": "NOUN"}]
)
def test_blanks_are_filled_in_to_agree_with_what_is_kept(parser, given):
    tokens = sentence("She", {"form": "leaves"} | given)
    (free,), (kept,) = parser.parse([tokens]), parser.parse([tokens], keep_tags=True)
    assert (free[1].lemma, free[1].upos) == ("leave", "VERB")
    assert (kept[1].lemma, kept[1].upos, kept[1].xpos) == ("leaf", "NOUN", "NNS")
    assert kept[1].feats == "Number=Plur"


def test_a_kept_tag_steers_the_label(parser):
    tokens = sentence("I", "know", {"form": "that", "upos": "DET"}, "fish", "can", "swim")
    (free,), (kept,) = parser.parse([tokens]), parser.parse([tokens], keep_tags=True)
    assert free[2].deprel == "mark"
    assert kept[2].deprel != "mark"


def test_values_that_the_model_lacks_or_that_conflict_are_kept(parser):
    odd = {"form": "dogs", "lemma": "DOG", "upos": "NOUN", "xpos": "VBZ"}
    new = {"form": "bark", "upos": "BARK", "feats": {"Loud": "Yes"}}
    (tree,) = parser.parse([sentence(odd, new)], keep_tags=True)
    assert (tree.lemmas[0], tree.upos, tree.xpos[0]) == ("DOG", ["NOUN", "BARK"], "VBZ")
    assert tree.feats == ["Number=Plur", "Loud=Yes"]


@pytest.mark.parametrize("blank_share", [0, 0.4])
def test_the_command_keeps_every_value_and_fills_every_blank(parsed, ewt, tmp_path, blank_share):
    rng, trees = (
        random.Random(0),
        conllu.parse(ewt("dev").read_text()[:300_000].rpartition("\n\n")[0]),
    )
    for token in (token for tree in trees for token in tree):
        token.update({name: None for name in COLUMNS if rng.random() < blank_share})
    (path := tmp_path / "given.conllu").write_text("".join(tree.serialize() for tree in trees))
    given, found = words_of(path.read_text()), words_of(parsed(path, "--keep-tags")[0])
    pairs = [pair for both in zip(given, found, strict=True) for pair in zip(*both, strict=True)]
    for old, new in pairs:
        assert all(old[name] in (None, "_", new[name]) for name in COLUMNS)
        assert new["upos"] != "_"
        assert new["xpos"]
    if not blank_share:
        assert np.mean([old["feats"] == new["feats"] for old, new in pairs]) > 0.999


@pytest.mark.parametrize("has_vectors", [False, True])
def test_fine_tuning_adds_words_without_changing_a_parse(has_vectors, quick_compiles):
    trees = list(read_trees(SAMPLE))
    config = Config(features=("form", "suffix2"), embedding_size=4, hidden_size=4, min_count=1)
    words = sorted({form.lower() for tree in trees for form in tree.forms})[::2]
    table = np.random.default_rng(0).normal(size=(len(words), 4)).astype("f")
    vectors = Vectors({word: row for row, word in enumerate(words)}, table) if has_vectors else None
    old = new_model(
        config, [replace(tree, forms=trees[0].forms[:1] * len(tree)) for tree in trees], vectors
    )
    new = continued_model(config, trees[:40], old)
    assert {form for tree in trees[:40] for form in tree.forms} <= {
        *new.vocabulary.features["form"]
    }
    before, after = (
        Parser(
            replace(model, vocabulary=replace(model.vocabulary, once_only=[])), precision="float32"
        ).k_best([tree.forms for tree in trees], 1)
        for model in (old, new)
    )
    assert [tree.score for (tree,) in after] == pytest.approx([tree.score for (tree,) in before])


def test_ten_trees_vouch_for_no_high_confidence(parser, ewt):
    dev = list(read_trees(ewt("dev")))
    few = [tree for tree in dev if len(tree) == 6][:10]
    model = replace(parser.model, measures={"confidence": calibration(parser.model, few)})
    trees = Parser(model).parse([tree.forms for tree in dev[:200]], confidence=True)
    # Even 60 right words out of 60 would show an accuracy of only 60 / 64.
    assert 0.7 < max(max(tree.confidence) for tree in trees) <= 60 / 64


@pytest.mark.slow
def test_fine_tuning_on_150_trees_is_as_good_as_training_afresh(shared, tmp_path):
    folder = shared / "treebanks/vi_vtb"
    trees = conllu.parse((folder / "vi_vtb-ud-train.conllu").read_text())[:150]
    settings = {"lemmas": False, "splitter": False, "devices": 1}
    # The best epoch comes early, so a shorter schedule than the default changes little.
    short = settings | {"epochs": 6, "epoch_updates": 150}
    first = train(train=trees[:100], out=tmp_path / "first", **short)
    tuned = train(train=trees, init=first.folder, out=tmp_path / "tuned", **settings)
    afresh = train(train=trees, out=tmp_path / "afresh", **short)
    scores = [one.evaluate(folder / "vi_vtb-ud-dev.conllu")["las"] for one in (tuned, afresh)]
    assert scores[0] > scores[1] - 1
