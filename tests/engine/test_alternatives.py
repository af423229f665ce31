"""The k best trees, and the confidence of arcs."""

import re
import subprocess
from itertools import product

import conllu
import numpy as np
import pytest
from scipy.special import logsumexp

from experiments.calibration import calibration_error, rightness
from swiftjax import Parser, SwiftjaxError, systems
from swiftjax.formats.treebank import read_trees
from swiftjax.systems.derivation import derive
from swiftjax.training.losses.likelihood import gold_scores
from swiftjax.trees.sentence import Sentence
from tests.helpers import DATA, SAMPLE, is_projective, is_tree, random_model, tool

pytestmark = pytest.mark.usefixtures("quick_compiles")
SENTENCES = [tree.forms for tree in read_trees(SAMPLE)][:40]


def every_tree(length):
    for heads in product(range(length + 1), repeat=length):
        if is_tree(heads) and is_projective(heads):
            for labels in product(*("ab" if head else ["root"] for head in heads)):
                yield heads, labels


def keys(trees):
    return [(tuple(tree.heads), tuple(tree.deprels)) for tree in trees]


def test_the_k_best_match_brute_force():
    """Arc-swift has one derivation of each tree, which training's own code scores here."""
    model, sentences = (
        random_model("asw", scorer="additive"),
        [list("wxY"[:length]) for length in (1, 2, 3)],
    )
    for words, found in zip(sentences, Parser(model).k_best(sentences, 32), strict=True):
        trees = [
            Sentence("", [], words, "w" * len(words), "w" * len(words), *tree)
            for tree in every_tree(len(words))
        ]
        derivations = derive(systems.get("asw"), [tree.heads for tree in trees])
        scores = dict(zip(keys(trees), gold_scores(model, trees, derivations, False), strict=True))
        assert sorted(keys(found)) == sorted(scores)
        assert [tree.score for tree in found] == pytest.approx(
            [*map(scores.get, keys(found))], abs=1e-4
        )
        assert [tree.score for tree in found] == pytest.approx(
            sorted(scores.values())[::-1], abs=1e-4
        )


@pytest.mark.slow
def test_a_factored_model_ranks_labelled_trees_by_a_true_probability():
    """The labels of each tree share out what training's own code gives its moves."""
    model, words = random_model("asw", scorer="factored"), list("wxY")
    (found,), (greedy,) = Parser(model).k_best([words], 32), Parser(model).parse([words])
    assert sorted(keys(found)) == sorted(every_tree(3))
    shapes = {
        tuple(tree.heads): Sentence("", [], words, "www", "www", tree.heads, tree.deprels)
        for tree in found
    }
    of_moves = gold_scores(model, [*shapes.values()], derive(systems.get("asw"), [*shapes]))
    summed = [
        logsumexp([one.score for one in found if tuple(one.heads) == heads]) for heads in shapes
    ]
    assert summed == pytest.approx(of_moves, abs=1e-4)
    assert next(tree for tree in found if tree.heads == greedy.heads).deprels == greedy.deprels


@pytest.mark.slow
def test_several_derivations_of_a_tree_do_not_crowd_out_others():
    empty, found = Parser(random_model("easy-first")).k_best([[], list("wxY")], 28)
    assert sorted(keys(found)) == sorted(every_tree(3))
    assert [tree.score for tree in found] == sorted((tree.score for tree in found), reverse=True)
    assert keys(empty) == [((), ())]


@pytest.mark.slow
def test_the_command_lists_the_same_trees_as_the_library(parser, parsed, tmp_path):
    good, bad = (
        (DATA / "keep-every-line.conllu").read_text(),
        (DATA / "spaces-for-tabs.conllu").read_text(),
    )
    (tmp_path / "in").write_text(bad + good + SAMPLE.read_text())
    output = parsed(tmp_path / "in", "--k-best", 8, "--tags", "none", "--on-error", "skip")[0]
    assert output.startswith(bad)
    lists = parser.k_best(conllu.parse(good + SAMPLE.read_text()), 8, tags=())
    assert all(len(set(keys(trees))) == len(trees) == 8 for trees in lists)
    written = conllu.parse(output.removeprefix(bad))
    assert [one.metadata.pop("rank") for one in written] == list("12345678") * len(lists)
    assert written == [tree.to_tokenlist() for trees in lists for tree in trees]
    with pytest.raises(SwiftjaxError, match="from 1 to 256"):
        parser.k_best([["a"]], 257)


@pytest.mark.slow
def test_the_official_validator_accepts_a_k_best_list(parsed, tmp_path):
    (tmp_path / "a.txt").write_text("I ate fish with chopsticks. Gulls cry.")
    (tmp_path / "in").write_text("# newdoc id = a\n" + parsed(tmp_path / "a.txt")[0])
    for source in ("a.txt", "in"):
        output = parsed(tmp_path / source, "--k-best", 8)[0]
        assert (output.count("# newpar"), output.count("# sent_id = 1\n")) == (1, 1)
        subprocess.run(
            [tool("udvalidate"), "--lang", "en", "--level", "2"], input=output.encode(), check=True
        )


def test_a_tokenlist_loses_what_spoke_of_its_old_heads(parser):
    lines = "1\tGo\t_\t_\t_\t_\t2\tx\t_\tA=B|Confidence=0.9\n2\t!\t_\t_\t_\t_\t0\tx\t0\tROOT\n"
    tokens = parser.parse(conllu.parse("# rank = 2\n# score = -1\n" + lines))[0].to_tokenlist()
    assert not tokens.metadata
    assert [(token["deps"], token["misc"]) for token in tokens] == [
        (None, {"A": "B"}),
        (None, None),
    ]


@pytest.mark.slow
def test_confidence_goes_in_misc_and_changes_nothing_else(parser, parsed, tmp_path):
    (tmp_path / "in").write_text((DATA / "keep-every-line.conllu").read_text() + SAMPLE.read_text())
    output = parsed(tmp_path / "in", "--confidence")[0]
    bare = re.sub(r"\tConfidence=[\d.]+", "\t_", re.sub(r"\|Confidence=[\d.]+", "", output))
    assert bare == parsed(tmp_path / "in")[0]
    trees = parser.parse([[], *conllu.parse(bare)], confidence=True)
    expected = [value for tree in trees for value in tree.confidence]
    assert [*map(float, re.findall("Confidence=(.*)", output))] == pytest.approx(expected, abs=6e-4)
    (tmp_path / "in").write_text(output)
    assert parsed(tmp_path / "in", "--confidence")[0] == output


def test_the_calibration_error_of_a_small_case():
    error = calibration_error(
        np.array([0.95, 0.95, 0.5, 0.5]), np.array([True, True, False, False])
    )
    assert error == pytest.approx((0.05 + 0.5) / 2)


@pytest.mark.slow
def test_confidence_is_calibrated_on_ewt_and_tells_right_arcs_from_wrong(parser, ewt):
    gold = list(read_trees(ewt("test")))
    trees = parser.parse([tree.forms for tree in gold], confidence=True)
    confidence, is_right = (
        np.concatenate([tree.confidence for tree in trees]),
        rightness(gold, trees),
    )
    assert calibration_error(confidence, is_right) < 0.0125
    assert confidence[is_right].mean() > confidence[~is_right].mean() + 0.15
