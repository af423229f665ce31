"""Training on trees with blanks, and on given tags."""

import json
import random
import re
from dataclasses import replace
from itertools import islice, product

import conllu
import jax
import numpy as np
import pytest

import swiftjax
from swiftjax import SwiftjaxError, parse, train
from swiftjax.config import TAG_COLUMNS, Config
from swiftjax.formats.treebank import read_trees
from swiftjax.lemmatizer.learning import learn_lemmas
from swiftjax.metrics.attachment import score, score_known
from swiftjax.parser import Parser
from swiftjax.storage.models import load_model, save_model
from swiftjax.storage.runs import Data
from swiftjax.training import trainer
from swiftjax.training.data.batches import Batches
from swiftjax.training.data.examples import make_examples
from swiftjax.training.data.selection import usable_trees
from swiftjax.training.data.spools import TreeSpool
from swiftjax.training.initial_model import new_model
from swiftjax.training.losses.objective import Objective, batch_loss
from swiftjax.training.numbers import Numbers
from swiftjax.training.runs.request import Request
from swiftjax.training.scoring import column_accuracies
from swiftjax.training.text_components import with_predicted_tags
from swiftjax.trees.partial import without_crossings
from swiftjax.trees.sentence import Sentence
from tests.helpers import (
    SAMPLE,
    TINY,
    is_projective,
    is_tree,
    network_of,
    plain_config,
    refusal,
    words_of,
)

pytestmark = pytest.mark.usefixtures("quick_compiles")
TREES = list(islice(read_trees(SAMPLE), 6))
SMALL = {"hidden_size": 4, "embedding_size": 4, "dense_size": 8, "parser_layers": 1, "epochs": 1}
SMALL |= {"dropout": 0.0, "word_dropout": 0.0}
LEMMA, UPOS, XPOS, FEATS, HEAD, DEPREL = range(2, 8)


def blanked(path, *columns, share=1.0, source=SAMPLE):
    rng = random.Random(0)

    def edited(line):
        cells = line.split("\t")
        is_blanked = cells[0].isdigit() and rng.random() < share
        return "\t".join("_" if is_blanked and n in columns else c for n, c in enumerate(cells))

    path.write_text("\n".join(map(edited, source.read_text().split("\n"))))
    return path


def losses(config, *treebanks):
    """Return the loss of each treebank, which is one batch, under a model of the first."""
    model, found = new_model(config, usable_trees(config, treebanks[0])[0]), []
    for trees in treebanks:
        examples = make_examples(*usable_trees(config, trees), model.vocabulary)
        batches = Batches(examples, config, 1)
        (layout,) = batches.plan(0)
        objective = Objective(has_free_words=examples.has_free_words)
        arguments = network_of(model), batches.shard(layout, 0), Numbers.of(config, [1]), 0
        found.append(float(jax.jit(batch_loss, static_argnums=0)(objective, *arguments)))
    return model, found


@pytest.mark.parametrize(
    ("scorer", "column"),
    [("factored", "upos"), ("factored", "deprels"), ("additive", "deprels")],
)
def test_a_blank_has_the_probability_of_all_its_values_together(scorer, column):
    tree = replace(TREES[0], forms=["a", "b"], heads=[2, 0], deprels=["x", "root"])
    tree = replace(tree, upos=["x", "y"], xpos=["_"] * 2, feats=["_"] * 2)
    both = [tree, replace(tree, deprels=["y", "root"])]
    cases = [replace(tree, **{column: [value, getattr(tree, column)[1]]}) for value in "xy_"]
    _, (x, y, blank) = losses(
        plain_config(scorer=scorer, **SMALL), *([*both, one] for one in cases)
    )
    assert -blank == pytest.approx(np.logaddexp(-x, -y), abs=1e-4)


@pytest.mark.slow
def test_a_blank_head_that_the_others_decide_costs_only_its_label():
    config, (first, *others) = plain_config(scorer="factored", **SMALL), TREES
    root = first.heads.index(0)
    free = replace(
        first, heads=[-1 if word == root else head for word, head in enumerate(first.heads)]
    )
    nothing = replace(first, heads=[-1] * len(first))
    _, (whole, partial, bare) = losses(config, TREES, [free, *others], [nothing, *others])
    assert partial == pytest.approx(whole, rel=1e-5)  # `root` is the only label from ROOT.
    assert bare < whole - len(first)


def test_blanks_never_enter_the_vocabulary_unless_a_column_has_nothing_else(tmp_path):
    config = plain_config(
        tag_columns=("upos", "xpos", "feats"), agreement=True, pseudo_projective=True
    )

    def vocabulary(*columns, share):
        trees = read_trees(blanked(tmp_path / "a", *columns, share=share), partial=True)
        return new_model(replace(config, **SMALL), usable_trees(config, trees)[0]).vocabulary

    some = vocabulary(UPOS, DEPREL, share=0.3)
    assert "_" not in {*some.tags["upos"], *some.labels}
    assert "\\t" not in json.dumps([some.tags, some.agreement])
    none = vocabulary(XPOS, DEPREL, share=1)
    assert (none.tags["xpos"], none.labels) == (["_"], ["", "_"])


def test_feats_are_unknown_where_the_tag_or_the_whole_file_is_blank():
    tree = replace(TREES[0], forms="abc", heads=[0, 1, 1], deprels=[*"rxx"], xpos="XXX")
    own = replace(tree, upos=["X", "X", "_"], feats=["A=B", "_", "_"])
    other = replace(tree, source="other", upos="XXX", feats="___")
    found = [tree.feats for tree in usable_trees(plain_config(), [own, other])[0]]
    assert found == [["A=B", "_", "\t"], ["\t"] * 3]


def test_feats_are_unknown_in_a_sentence_that_cannot_be_without_them_by_chance():
    tree = replace(TREES[0], forms="abc", heads=[0, 1, 1], deprels=[*"rxx"], xpos="XXX")
    full = replace(tree, upos=["VERB", "NOUN", "INTJ"], feats=["A=B", "C=D", "_"])
    bare, plain = replace(full, feats="___"), replace(full, upos=["INTJ"] * 3, feats="___")
    found = [tree.feats for tree in usable_trees(plain_config(), [bare, plain, *[full] * 200])[0]]
    assert found[:3] == [["\t"] * 3, ["_"] * 3, full.feats]


@pytest.fixture(scope="module")
def tagger():
    """An untrained model of some trees that have every column, and those trees."""
    trees = [
        replace(tree, xpos=[*map(str.lower, tree.upos)], feats=[f"Of={tag}" for tag in tree.upos])
        for tree in TREES
    ]
    trees = [replace(tree, lemmas=tree.forms) for tree in trees]
    return new_model(plain_config(tag_columns=TAG_COLUMNS, **SMALL), trees), trees


def tags_of(model, trees, column):
    return [getattr(tree, column) for tree in Parser(model).parse([tree.forms for tree in trees])]


@pytest.mark.parametrize("column", TAG_COLUMNS)
def test_lemmas_are_learnt_under_the_tags_that_a_parse_will_give(tagger, column):
    model, (first, *others) = tagger
    blank = replace(first, source="other", **{column: ["_"] * len(first)})
    (predicted,) = tags_of(model, [first], column)
    found = list(with_predicted_tags(lambda: [blank, *others], model)())
    assert found == [replace(blank, **{column: predicted}), *others]


def test_each_learnt_column_is_scored_on_the_words_that_have_it(tagger):
    model, (first, second, *_) = tagger
    model = model.adding(learn_lemmas(lambda: [first, second], model))
    xpos, lemmas = (tags_of(model, [first], name)[0] for name in ("xpos", "lemmas"))
    blanks = ["_"] * (len(first) - 2)
    gold = replace(first, xpos=[xpos[0], "?", *blanks], lemmas=["?", lemmas[1], *blanks])
    found = column_accuracies(model, [replace(gold, feats=["_"] * len(first))])
    assert [found[name] for name in ("xpos", "feats", "lemma")] == [50, None, 50]


def test_fine_tuning_on_trees_that_lack_a_column_does_not_teach_its_blank(tagger, tmp_path):
    model, trees = tagger
    save_model(model, tmp_path)
    run = Request(Data([SAMPLE], init=tmp_path), {}).find_run(tmp_path / "run", resume=False)
    columns = (*TAG_COLUMNS, "deprels")
    bare = [replace(tree, **dict.fromkeys(columns, ["_"] * len(tree))) for tree in trees]
    tuned, _ = trainer._prepare(run, lambda: iter(bare), trees, None, shards=1)
    assert tuned.vocabulary.tags == model.vocabulary.tags
    assert tuned.vocabulary.labels == model.vocabulary.labels


def test_examples_are_read_back_without_pread(monkeypatch):
    monkeypatch.delattr("os.pread", raising=False)  # Windows has none.
    spool = TreeSpool()
    spool.extend(TREES[:2])
    spool.extend(TREES[2:3])
    next(iter(spool))
    spool.extend(TREES[3:])
    assert [tree.forms for tree in spool] == [list(tree.forms) for tree in TREES]


def test_some_projective_tree_has_the_arcs_that_stay():
    graphs = [heads for heads in product(range(5), repeat=4) if is_tree(heads)]
    projective = np.array([*filter(is_projective, graphs)])
    for heads, free in product(graphs, range(4)):
        given = [-1 if word == free else head for word, head in enumerate(heads)]
        kept = np.array(without_crossings(replace(TREES[0], heads=given)).heads)
        assert ((projective == kept) | (kept < 0)).all(1).any()
        if ((projective == given) | (np.array(given) < 0)).all(1).any():
            assert kept.tolist() == given


def test_partial_trees_are_scored_on_what_they_have():
    gold = replace(TREES[0], forms="abcd", upos="XXX_", heads=[0, 1, 1, -1], deprels="rx_x")
    found = replace(gold, upos="XYYY", heads=[0, 1, 2, 2], deprels="rxxx")
    assert [*vars(score_known([(gold, found)])).values()] == pytest.approx(
        [3, 200 / 3, 100, 100 / 3]
    )
    assert score_known([(found, gold)]) == score([(found, gold)])


@pytest.mark.parametrize(
    ("columns", "share", "flags", "message"),
    [
        (
            [HEAD],
            0.3,
            ["--system", "asd"],
            r"a.conllu:\d+: HEAD is '_', and asd learns only from whole",
        ),
        ([HEAD], 0.3, ["--objective", "global"], "--objective global needs whole trees"),
        ([HEAD], 1, [], r"a.conllu:\d+: HEAD is '_', here and on every other word"),
        ([XPOS], 1, ["--features", "lower", "xpos"], "XPOS is '_' on every word"),
        ([], 0, ["--features", "lower", "upos", "--encoder", "x"], "takes the place of --features"),
    ],
)
def test_what_cannot_be_learnt_gets_one_line(tmp_path, columns, share, flags, message):
    path = blanked(tmp_path / "a.conllu", *columns, share=share)
    assert re.search(message, refusal(train, "--train", path, "--out", tmp_path / "run", *flags))


@pytest.mark.slow
def test_half_of_the_arcs_and_given_tags_teach_a_parser(tmp_path, parsed, capsysbinary):
    path, folder = blanked(tmp_path / "a.conllu", HEAD, DEPREL, share=0.5), tmp_path / "run"
    train.main(
        ["--train", path, "--out", folder, *TINY, "--features", "lower", "upos", "--devices", 1]
    )
    assert re.search(rb"epoch +4 .* [\d,]+ words/s", capsysbinary.readouterr().err)
    last = json.loads((folder / "metrics.jsonl").read_text().splitlines()[-1])
    assert last["train_words"] > 10 * last["dev_words"]
    (tmp_path / "out").write_text(parsed(SAMPLE, "--model", folder)[0])
    found = score(zip(read_trees(SAMPLE), trees := list(read_trees(tmp_path / "out")), strict=True))
    assert (found.upos, found.las > 50) == (100, True)
    assert "_" not in {label for tree in trees for label in tree.deprels}
    assert "confidence" in load_model(folder).measures


@pytest.fixture(scope="module")
def reader(tmp_path_factory):
    """An untrained model that reads every column."""
    rng, folder = random.Random(0), tmp_path_factory.mktemp("given")
    text = re.sub(
        r"(?m)^(\d+\t(\S+)\t)\S+(\t(\S+)\t)\S+\t\S+",
        lambda w: (
            f"{w[1]}{w[2].lower()}{w[3]}{rng.choice('AB')}\t{'A=B' if w[4] == 'DET' else '_'}"
        ),
        SAMPLE.read_text(),
    )
    (folder / "gold.conllu").write_text(text)
    config = plain_config(
        features=("lower", "upos", "xpos", "feats", "lemma"), **SMALL | {"hidden_size": 8}
    )
    save_model(new_model(config, list(read_trees(folder / "gold.conllu"))), folder)
    return folder, folder / "gold.conllu"


def test_given_columns_are_read_and_come_back_as_they_were(reader, parsed, tmp_path):
    folder, gold = reader

    def parse_of(path):
        return [word for words in words_of(parsed(path, "--model", folder)[0]) for word in words]

    expected, found = (
        [word for words in words_of(gold.read_text()) for word in words],
        parse_of(gold),
    )
    for column in ("upos", "xpos", "feats", "lemma"):
        assert [word[column] for word in found] == [word[column] for word in expected]
    heads = [word["head"] for word in found]
    for column in (LEMMA, UPOS, XPOS, FEATS):
        other = parse_of(
            blanked(
                tmp_path / "a.conllu", column, share=0.05 if column != FEATS else 0.9, source=gold
            )
        )
        assert [word["head"] for word in other] != heads
    trees = swiftjax.load(folder).parse(conllu.parse(gold.read_text()))
    assert [head for tree in trees for head in tree.heads] == heads


@pytest.mark.parametrize("name", ["LEMMA", "UPOS", "XPOS", "FEATS"])
def test_input_without_a_column_gets_one_line(reader, tmp_path, parsed, name):
    folder, gold = reader
    path = blanked(tmp_path / "a.conllu", globals()[name], source=gold)
    message = refusal(parse, path, "--model", folder)
    assert re.search(
        rf"a.conllu:\d: this model reads each word's {name}, and the input has none", message
    )
    assert (
        parsed(path, "--model", folder, "--on-error", "skip")[0].strip() == path.read_text().strip()
    )


def test_words_alone_are_refused_but_a_sentence_may_have_no_feats(reader, tmp_path, parsed):
    (tmp_path / "a.txt").write_text("Gulls cry.")
    assert "reads each word's UPOS" in refusal(parse, tmp_path / "a.txt", "--model", reader[0])
    parser, good = swiftjax.load(reader[0]), conllu.parse(reader[1].read_text())[:40]
    untagged = conllu.TokenList([{**token, "upos": None} for token in good[0]])
    mixed = [*good, ["Gulls", "cry"], 7, untagged, good[0]]
    with pytest.raises(SwiftjaxError, match=r"sentence 41: .* UPOS.*give it TokenLists"):
        parser.parse(mixed)
    assert [*map(bool, parser.pipe(mixed, on_error="skip"))] == [True] * 40 + [False] * 3 + [True]
    (tmp_path / "a.conllu").write_text("1\tYes\tyes\tINTJ\tA\t_\t_\t_\t_\t_\n\n")
    assert "\t0\troot\t" in parsed(tmp_path / "a.conllu", "--model", reader[0])[0]


def test_tags_are_filled_in_for_lemmas_though_no_file_has_xpos():
    def tree(source, feats):
        return Sentence(source, [1], ["a"], ["X"], ["_"], [0], ["root"], [feats], lemmas=["a"])

    trees = [tree("first", "Number=Sing"), tree("second", "_")]
    model = new_model(Config(hidden_size=4, embedding_size=4, dense_size=4), trees[:1])
    _, second = with_predicted_tags(lambda: trees, model)()
    assert (second.xpos, second.feats) == (["_"], ["Number=Sing"])
