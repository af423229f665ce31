"""Enhanced dependencies: each rule, the treebank's own graphs, and every way to get them."""

import copy
import json
import random
import subprocess

import conllu
import numpy as np
import pyarrow.parquet as pq
import pytest

from experiments.english.grammar import ENGLISH
from swiftjax import SwiftjaxError, parse, show
from swiftjax.batch import Labels, as_utf8
from swiftjax.storage.models import NAMED, load_model
from swiftjax.trees.enhanced import enhanced
from swiftjax.trees.graph import MAX_COPIES_PER_WORD, MAX_LABEL_LENGTH
from tests.helpers import DATA, tool, words_of

TEXT = "The man who left wanted to buy and eat fish in Oslo. Gulls cry."
PARTICIPLE, FINITE = "VERB Tense=Past|VerbForm=Part", "VERB VerbForm=Fin"
WORDS = {
    "who": "PRON PronType=Int,Rel",
    "that": "PRON PronType=Rel",
    "which": "PRON PronType=Rel",
    "where": "ADV PronType=Rel",
    "cuyo": "DET Poss=Yes|PronType=Rel",
    "Go": "VERB Mood=Imp",
    "including": "VERB _ include",
    "Of": "ADP _ _",
    "gracias": "NOUN _ gracia",
    "qu'": "SCONJ _ que",
    "becuse": "ADP Typo=Yes because",
    "llegué": f"{FINITE}|Number=Sing|Person=1",
    "salí": f"{FINITE}|Number=Sing|Person=1",
    "salieron": f"{FINITE}|Number=Plur|Person=3",
    "left": FINITE,
    "seen": PARTICIPLE,
    "heard": PARTICIPLE,
    "cats": "NOUN _",
    "odd": "ADJ _",
    "the": "DET _",
    **dict.fromkeys("I it he yo".split(), "PRON _"),
    **dict.fromkeys("at on to from under out of om te".split(), "ADP _"),
    **dict.fromkeys("read hope sit say want ask force promise allow find".split(), "VERB _"),
}
"""A form's UPOS, its FEATS and perhaps its lemma. Any other form has no tags, and is its own lemma."""


def arcs_of(sentences, rules):
    """Enhance sentences in which each word is `form head label`, with commas between."""
    words = [word.split() for sentence in sentences for word in sentence.split(", ")]
    forms, heads, labels = zip(*words, strict=True)
    tags = [[*WORDS.get(form, "_ _").split(), form][:3] for form in forms]
    upos, feats, lemmas = zip(*tags, strict=True)
    return enhanced(
        lengths=np.array([sentence.count(", ") + 1 for sentence in sentences]),
        heads=np.array(heads, int),
        labels=Labels.of(labels),
        forms=Labels.of(forms),
        lemmas=Labels.of(lemmas),
        upos=Labels.of(upos),
        feats=Labels.of(feats),
        rules=rules,
    )


def graphs(*sentences, rules=ENGLISH):
    """Return each sentence's cells of DEPS, with spaces between."""
    cells = iter(as_utf8(arcs_of(sentences, rules)).strings())
    return [" ".join(next(cells) for _ in sentence.split(", ")) for sentence in sentences]


ANY_LANGUAGE = {
    # Markers.
    "go 0 root, out 5 case, / 4 punct, Of 2 fixed, town 1 obl": "0:root 5:case 4:punct 2:fixed 1:obl:out_of",
    "all 0 root, including 3 case, us 1 nmod, @ 5 case, x 1 nmod": (
        "0:root 3:case 1:nmod:including 5:case 1:nmod"
    ),
    "vive 0 root, gracias 4 case, a 2 fixed, Ana 1 obl": "0:root 4:case 2:fixed 1:obl:gracias_a",
    "vit 0 root, parce 4 mark, qu' 2 fixed, aime 1 advcl": "0:root 4:mark 2:fixed 1:advcl:parce_que",
    "go 0 root, becuse 4 case, of 2 fixed, x 1 obl": "0:root 4:case 2:fixed 1:obl:because_of",
    "eet 0 root, om 4 mark, te 4 mark, leven 1 advcl": "0:root 4:mark 4:mark 1:advcl:om_te",
    "go 0 root, out 4 case, of 4 case, town 1 obl": "0:root 4:case 4:case 1:obl:out_of",
    "Kim 3 nmod:poss, 's 1 case, ev 4 obl, git 0 root, için 3 case": (
        "3:nmod:poss 1:case 4:obl:için 0:root 3:case"
    ),
    "go 0 root, if 4 mark, in 4 case, doubt 1 advcl": "0:root 4:mark 4:case 1:advcl:if",
    # Conjuncts.
    "go 0 root, to 3 case, a 1 obl, b 3 conj, or 7 cc, from 7 case, c 3 conj": (
        "0:root 3:case 1:obl:to 1:obl:to|3:conj:or 7:cc 7:case 1:obl:from|3:conj:or"
    ),
    "Kim 4 nsubj, and 3 cc, Jo 1 conj, buy 0 root, eat 4 conj, fish 4 obj": (
        "4:nsubj|5:nsubj 3:cc 1:conj:and|4:nsubj|5:nsubj 0:root 4:conj 4:obj|5:obj"
    ),
    "Kim 2 nsubj, ate 0 root, fish 2 obj, was 5 aux:pass, seen 2 conj": (
        "2:nsubj|5:nsubj:pass 0:root 2:obj 5:aux:pass 2:conj"
    ),
    "Kim 3 nsubj:pass, was 3 aux:pass, seen 0 root, heard 3 conj, left 3 conj": (
        "3:nsubj:pass|4:nsubj:pass|5:nsubj 3:aux:pass|4:aux:pass 0:root 3:conj 3:conj"
    ),
    "I 2 nsubj, sit 0 root, Go 2 conj, Jo 5 nsubj, ran 2 conj, left 2 conj": (
        "2:nsubj 0:root 2:conj 5:nsubj 2:conj 2:conj"
    ),
    "I 2 nsubj, left 0 root, cats 2 conj": "2:nsubj 0:root 2:conj",
    "yo 2 nsubj, llegué 0 root, salí 2 conj, salieron 2 conj": "2:nsubj|3:nsubj 0:root 2:conj 2:conj",
    # Control.
    "I 2 nsubj, want 0 root, try 2 xcomp, let 3 xcomp, Jo 4 obj, sit 4 xcomp, eat 6 conj": (
        "2:nsubj|3:nsubj:xsubj|4:nsubj:xsubj 0:root 2:xcomp 3:xcomp 4:obj|6:nsubj:xsubj|7:nsubj:xsubj "
        "4:xcomp 4:xcomp|6:conj"
    ),
    "Ana 2 nsubj, promet 0 root, Ben 2 iobj, partir 2 xcomp": "2:nsubj 0:root 2:iobj 2:xcomp",
    "Ana 2 nsubj, permet 0 root, Ben 2 obl:arg, partir 2 xcomp": "2:nsubj 0:root 2:obl:arg 2:xcomp",
    # Relative clauses.
    "man 0 root, who 3 nsubj, tried 1 acl:relcl, sit 3 xcomp": (
        "0:root|3:nsubj|4:nsubj:xsubj 1:ref 1:acl:relcl 3:xcomp"
    ),
    "town 0 root, in 3 case, that 4 obl, lives 1 acl:relcl": "0:root|4:obl:in 3:case 1:ref 1:acl:relcl",
    "town 0 root, where 3 advmod, lives 1 acl:relcl": "0:root|3:obl 1:ref 1:acl:relcl",
    "hombre 0 root, cuyo 3 det, perro 4 nsubj, ladra 1 acl:relcl": "0:root|3:nmod 1:ref 4:nsubj 1:acl:relcl",
    "chief 0 root, which 1 acl:relcl, he 2 nsubj, is 2 cop": "0:root 1:acl:relcl|1:ref 1:nsubj 2:cop",
    "box 0 root, in 3 case, which 1 acl:relcl, it 3 nsubj": "0:root 3:case 1:acl:relcl 3:nsubj",
    "left 0 root, which 3 nsubj, hurt 1 advcl:relcl": "0:root|3:csubj 1:ref 1:advcl:relcl",
    "man 0 root, who 3 nsubj, asked 1 acl:relcl, who 5 nsubj, came 3 ccomp": (
        "0:root|3:nsubj 1:ref 1:acl:relcl 5:nsubj 3:ccomp"
    ),
    "question 0 root, who 3 nsubj, came 1 acl": "0:root 3:nsubj 1:acl",
    "libro 0 root, leí 1 acl:relcl": "0:root 1:acl:relcl",
    "libro 0 root, yo 3 nsubj, llegué 1 acl:relcl": "0:root 3:nsubj 1:acl:relcl",
    "who 2 nsubj, came 0 root": "2:nsubj 0:root",
}

ENGLISH_ONLY = {
    # Markers.
    "go 0 root, due 3 case, it 1 obl": "0:root 3:case 1:obl",
    "go 0 root, at 4 case, under 4 case, it 1 obl": "0:root 4:case 4:case 1:obl:under",
    # Control.
    "I 2 nsubj, ask 0 root, Jo 2 iobj, sit 2 xcomp": "2:nsubj 0:root 2:iobj|4:nsubj:xsubj 2:xcomp",
    "I 2 nsubj, promise 0 root, Jo 2 iobj, sit 2 xcomp": "2:nsubj|4:nsubj:xsubj 0:root 2:iobj 2:xcomp",
    "I 2 nsubj, allow 0 root, sit 2 xcomp": "2:nsubj 0:root 2:xcomp",
    "I 2 nsubj, find 0 root, it 2 expl, odd 2 xcomp": "2:nsubj 0:root 2:expl 2:xcomp",
    # Gaps.
    "book 0 root, I 3 nsubj, read 1 acl:relcl": "0:root|3:obj 3:nsubj 1:acl:relcl",
    "book 0 root, I 3 nsubj, hope 1 acl:relcl, read 3 xcomp": (
        "0:root|4:obj 3:nsubj|4:nsubj:xsubj 1:acl:relcl 3:xcomp"
    ),
    "day 0 root, I 3 nsubj, sit 1 acl:relcl": "0:root|3:obl 3:nsubj 1:acl:relcl",
    "day 0 root, I 3 nsubj, read 1 acl:relcl": "0:root 3:nsubj 1:acl:relcl",
    "desk 0 root, I 3 nsubj, read 1 acl:relcl, at 3 obl": "0:root|3:obl 3:nsubj 1:acl:relcl 3:obl",
    "desk 0 root, I 3 nsubj, sit 1 acl:relcl, on 3 compound:prt": "0:root 3:nsubj 1:acl:relcl 3:compound:prt",
    "desk 0 root, that 4 obj, I 4 nsubj, sit 1 acl:relcl, on 4 obl": (
        "0:root|4:obl 1:ref 4:nsubj 1:acl:relcl 4:obl"
    ),
    "man 0 root, I 3 nsubj, read 1 acl:relcl, it 3 obj": "0:root 3:nsubj 1:acl:relcl 3:obj",
    "it 0 root, was 3 aux:pass, read 1 acl:relcl": "0:root|3:nsubj:pass 3:aux:pass 1:acl:relcl",
    "man 0 root, I 3 nsubj, hope 1 acl:relcl, left 3 ccomp": "0:root|4:nsubj 3:nsubj 1:acl:relcl 3:ccomp",
    "book 0 root, that 4 obj, I 4 nsubj, say 1 acl:relcl, I 6 nsubj, want 4 ccomp": (
        "0:root|6:obj 1:ref 4:nsubj 1:acl:relcl 6:nsubj 4:ccomp"
    ),
    "man 0 root, I 3 nsubj, force 1 acl:relcl, sit 3 xcomp": (
        "0:root|3:obj|4:nsubj:xsubj 3:nsubj 1:acl:relcl 3:xcomp"
    ),
    "man 0 root, I 3 nsubj, find 1 acl:relcl, odd 3 xcomp": (
        "0:root|3:obj|4:nsubj:xsubj 3:nsubj 1:acl:relcl 3:xcomp"
    ),
    "man 0 root, I 3 nsubj, ask 1 acl:relcl, read 3 xcomp": "0:root 3:nsubj 1:acl:relcl 3:xcomp",
}


@pytest.mark.parametrize("rules", [None, ENGLISH], ids=["no rules", "an English model"])
@pytest.mark.parametrize(("sentence", "graph"), ANY_LANGUAGE.items())
def test_a_rule_for_any_language(sentence, graph, rules):
    assert graphs(sentence, rules=rules) == [graph]


@pytest.mark.parametrize(("sentence", "graph"), ENGLISH_ONLY.items())
def test_a_rule_for_english(sentence, graph):
    assert graphs(sentence) == [graph]


def test_a_graph_does_not_depend_on_its_batch():
    cases = ANY_LANGUAGE | ENGLISH_ONLY
    assert graphs(*cases) == [*cases.values()]


def test_a_model_without_rules_guesses_no_gap():
    sentence = "book 0 root, I 3 nsubj, read 1 acl:relcl"
    assert graphs(sentence, rules=None) == ["0:root 3:nsubj 1:acl:relcl"]


@pytest.mark.parametrize("name", ["en-fast", "en-balanced", "en-accurate"])
def test_the_english_models_hold_the_recipes_rules(name):
    assert load_model(NAMED[name]).vocabulary.enhanced_rules == ENGLISH


def test_the_default_model_adds_true_arcs_and_no_false_ones(parser):
    for case in map(json.loads, (DATA / "enhanced.jsonl").read_bytes().splitlines()):
        (tree,) = parser.parse_text(case["text"], enhanced=True)
        arcs = [
            [w.form, label, head.form] for w in tree for head, label in w.enhanced_heads if head
        ]
        assert [arc for arc in case["has"] + case["lacks"] if arc in arcs] == case["has"]


def crowd(size, relation, link):
    """Return a sentence in which `size` conjoined nouns depend on the first of `size` verbs."""
    nouns = [f"Jo 1 {relation}"] + [f"Jo {size + 1} conj"] * (size - 1)
    verbs = [f"read {n if link == 'xcomp' else 1} {link}" for n in range(1, size)]
    return ", ".join(["read 0 root", *verbs, *nouns])


@pytest.mark.parametrize(
    ("relation", "link"), [("nsubj", "conj"), ("obj", "conj"), ("nsubj", "xcomp")]
)
def test_a_graph_grows_only_in_proportion_to_its_sentence(relation, link, caplog):
    small = crowd(15, relation, link)
    (alone,) = graphs(small)
    assert (alone.count(relation), caplog.text) == (15 * 15, "")
    large, beside = graphs(crowd(200, relation, link), small)
    assert large.count("|") <= (MAX_COPIES_PER_WORD + 1) * 400
    assert beside == alone
    assert "lacks some" in caplog.text


@pytest.mark.parametrize(
    "phrase",
    [
        ["x 1 obl", "a" * 1000 + " 2 case"],
        ["x 1 obl", "a 2 case", *["a 3 fixed"] * 100],
        ["x 1 obl", *["a 2 case"] * 100],
        ["x 1 obl:" + "a" * 1000],
    ],
)
def test_a_long_label_is_neither_made_nor_copied(phrase):
    sentence = ", ".join(["go 0 root", *phrase, *["y 2 conj"] * 3])
    labels = arcs_of([sentence], None).labels.strings()
    assert all(label in sentence for label in labels if len(label) > MAX_LABEL_LENGTH)
    assert sum(len(label) > MAX_LABEL_LENGTH for label in labels) <= 1


def test_any_tree_gives_a_graph_that_the_root_reaches():
    rng, sentences = random.Random(0), []
    labels = "nsubj obj iobj xcomp ccomp conj conj acl:relcl obl advmod".split()
    labels += "case mark fixed cc aux:pass det".split()
    for _ in range(2000):
        order = rng.sample(range(1, (length := rng.randint(1, 9)) + 1), length)
        arcs = {
            word: f"{rng.choice(order[:n])} {rng.choice(labels)}" if n else "0 root"
            for n, word in enumerate(order)
        }
        sentences.append(
            ", ".join(
                f"{rng.choice(['who', 'that', 'read', 'say', 'seen', 'on', '1'])} {arcs[n]}"
                for n in sorted(arcs)
            )
        )
    for sentence, graph in zip(sentences, graphs(*sentences), strict=True):
        heads = [[int(arc.partition(":")[0]) for arc in cell.split("|")] for cell in graph.split()]
        reached = {0}
        for _ in heads:
            reached |= {word for word, own in enumerate(heads, 1) if reached & {*own}}
        assert len(reached) == len(heads) + 1, sentence
        assert all(own == sorted(own) and word not in own for word, own in enumerate(heads, 1))
        assert all(len({*cell.split("|")}) == cell.count("|") + 1 for cell in graph.split())


def test_given_trees_stay_as_they_are_with_their_crossing_arcs(parsed, parser):
    path = DATA / "gold-crossing.conllu"
    (given,), (found,) = map(
        words_of,
        (path.read_text(), parsed(path, "--keep-heads", "--tags", "none", "--enhanced")[0]),
    )
    assert [word | {"deps": None} for word in found] == [word | {"deps": None} for word in given]
    assert found[1]["deps"] == [
        ("nsubj", 3),
        ("nsubj", 6),
    ]  # The model's FEATS stand in for blanks.
    (tree,) = parser.parse(
        conllu.parse(path.read_text()), keep_heads=True, tags="none", enhanced=True
    )
    assert [*tree.to_tokenlist()] == found


def test_an_old_graph_and_its_empty_nodes_go(parsed):
    flags = [DATA / "keep-every-line.conllu", "--keep-heads", "--enhanced"]
    assert ".1\t" in flags[0].read_text()
    output, notices = parsed(*flags)
    assert ".1" not in {
        line.partition("\t")[0][-2:] for line in output.splitlines() if "\t" in line
    }
    assert "DEPS" not in notices


def test_every_way_out_has_the_same_graph(parser, parsed, tmp_path, capsysbinary):
    tree, other = parser.parse_text(TEXT, enhanced=True)
    man, who, left, wanted, _, buy, _, eat, *_ = tree[1:]
    assert man.enhanced_heads == [
        (left, "nsubj"),
        (wanted, "nsubj"),
        (buy, "nsubj:xsubj"),
        (eat, "nsubj:xsubj"),
    ]
    assert (who, "ref") in man.enhanced_children
    assert (wanted.enhanced_heads, copy.copy(other).deps) == ([(None, "root")], other.deps)
    assert tree.to_svg().count('class="added"') == sum(map(len, tree.deps)) - len(tree) + 1
    (path := tmp_path / "a.txt").write_text(TEXT)
    expected = [*tree.deps, *other.deps]
    for flags in ([], ["--tags", "upos"], ["--work-dir", tmp_path / "job"]):
        output = parsed(path, "--enhanced", *flags)[0]
        assert [
            [arc[::-1] for arc in word["deps"]] for words in words_of(output) for word in words
        ] == expected
    parsed(path, "--enhanced", "-o", tmp_path / "a.parquet")
    for table in (pq.read_table(tmp_path / "a.parquet"), parser.table([TEXT], enhanced=True)):
        assert [
            [(arc["head"], arc["deprel"]) for arc in arcs] for arcs in table["deps"].to_pylist()
        ] == expected
    path.write_text(output)
    show.main([path])
    assert capsysbinary.readouterr().out.count(b'<g class="added"') == tree.to_svg().count(
        'class="added"'
    )
    with pytest.raises(SwiftjaxError, match="enhanced=True"):
        _ = parser.parse_text(TEXT)[0][0].enhanced_heads


def test_each_of_the_best_trees_has_its_own_graph(parser):
    trees, (empty,) = parser.k_best([["I", "ate", "fish", "with", "Jo"], []], 3, enhanced=True)
    assert [[arcs[0][0] for arcs in tree.deps] for tree in trees] == [tree.heads for tree in trees]
    assert (len(trees), empty.deps, parser.parse_text("", enhanced=True)) == (3, [], [])


@pytest.mark.slow
def test_the_treebanks_own_graphs(ewt, scores, tmp_path):
    path = tmp_path / "out.conllu"
    parse.main([ewt("dev"), "--keep-heads", "--tags", "none", "--enhanced", "-o", path])
    found = scores(ewt("dev"), path)
    assert (found["las"], found["elas"] >= 99) == (100, True)
    subprocess.run(
        [tool("udvalidate"), "--lang", "en", "--level", "4", "--quiet", path], check=True
    )
    parse.main([ewt("dev"), "--enhanced", "-o", path])
    found = scores(ewt("dev"), path)
    assert found["las"] - found["elas"] < 2


@pytest.mark.slow
def test_another_languages_trees_give_valid_graphs(latin, parsed, tmp_path):
    parsed(
        latin, "--keep-heads", "--tags", "none", "--enhanced", "-o", path := tmp_path / "out.conllu"
    )
    subprocess.run(
        [tool("udvalidate"), "--lang", "la", "--level", "2", "--quiet", path], check=True
    )
    assert ":ref\t" in path.read_text()
