"""Enhanced dependencies: each rule, the treebank's own graphs, and every way to get them."""

import copy
import random
import subprocess

import conllu
import numpy as np
import pyarrow.parquet as pq
import pytest

from swiftjax import SwiftjaxError, parse, show
from swiftjax.batch import Labels, as_utf8
from swiftjax.trees.enhanced import enhanced
from tests.helpers import DATA, tool, words_of

TEXT = "The man who left wanted to buy and eat fish in Oslo. Gulls cry."
FEATS = {
    "who": "PronType=Int,Rel",
    "that": "PronType=Rel",
    "where": "PronType=Rel",
    "Go": "Mood=Imp",
}
TAGS = {"including": "VERB", "due": "ADJ", "read": "VERB", "hope": "VERB", "at": "ADP"}


def graphs(*sentences):
    """Each word is `form head label`, with commas between. Return each sentence's cells of DEPS."""
    words = [word.split() for sentence in sentences for word in sentence.split(", ")]
    forms, heads, labels = zip(*words, strict=True)
    lemmas = [{"including": "include", "Of": "_"}.get(form, form) for form in forms]
    upos, feats = ([known.get(form, "_") for form in forms] for known in (TAGS, FEATS))
    columns = dict(forms=forms, lemmas=lemmas, labels=labels, upos=upos, feats=feats)  # noqa: C408
    columns = {name: Labels.of(values) for name, values in columns.items()}
    lengths = np.array([sentence.count(", ") + 1 for sentence in sentences])
    arcs = enhanced(lengths=lengths, heads=np.array(heads, int), rules=None, **columns)
    cells = as_utf8(arcs).strings()
    return [" ".join(some) for some in np.split(np.array(cells), lengths.cumsum()[:-1])]


CASES = {
    "go 0 root, out 5 case, / 4 punct, Of 2 fixed, town 1 obl": "0:root 5:case 4:punct 2:fixed 1:obl:out_of",
    "all 0 root, including 3 case, us 1 nmod, due 5 case, it 1 nmod, @ 7 case, x 1 nmod": (
        "0:root 3:case 1:nmod:including 5:case 1:nmod 7:case 1:nmod"
    ),
    "Kim 3 nmod:poss, 's 1 case, ev 4 obl, git 0 root, için 3 case": (
        "3:nmod:poss 1:case 4:obl:için 0:root 3:case"
    ),
    "go 0 root, if 4 mark, in 4 case, doubt 1 advcl": "0:root 4:mark 4:case 1:advcl:if",
    "go 0 root, to 3 case, a 1 obl, b 3 conj, or 7 cc, from 7 case, c 3 conj": (
        "0:root 3:case 1:obl:to 1:obl:to|3:conj:or 7:cc 7:case 1:obl:from|3:conj:or"
    ),
    "Kim 4 nsubj, and 3 cc, Jo 1 conj, buy 0 root, eat 4 conj, fish 4 obj": (
        "4:nsubj|5:nsubj 3:cc 1:conj:and|4:nsubj|5:nsubj 0:root 4:conj 4:obj|5:obj"
    ),
    "Kim 2 nsubj, ate 0 root, fish 2 obj, was 5 aux:pass, seen 2 conj": (
        "2:nsubj|5:nsubj:pass 0:root 2:obj 5:aux:pass 2:conj"
    ),
    "I 2 nsubj, sit 0 root, Go 2 conj, Jo 5 nsubj, ran 2 conj": "2:nsubj 0:root 2:conj 5:nsubj 2:conj",
    "I 2 nsubj, want 0 root, try 2 xcomp, ask 3 xcomp, Jo 4 iobj, sit 4 xcomp, eat 6 conj": (
        "2:nsubj|3:nsubj:xsubj|4:nsubj:xsubj 0:root 2:xcomp 3:xcomp 4:iobj|6:nsubj:xsubj|7:nsubj:xsubj "
        "4:xcomp 4:xcomp|6:conj"
    ),
    "man 0 root, who 3 nsubj, tried 1 acl:relcl, sit 3 xcomp": (
        "0:root|3:nsubj|4:nsubj:xsubj 1:ref 1:acl:relcl 3:xcomp"
    ),
    "town 0 root, in 3 case, that 4 obl, lives 1 acl:relcl": "0:root|4:obl:in 3:case 1:ref 1:acl:relcl",
    "town 0 root, where 3 advmod, lives 1 acl:relcl": "0:root|3:obl 1:ref 1:acl:relcl",
    "book 0 root, I 3 nsubj, read 1 acl:relcl": "0:root|3:obj 3:nsubj 1:acl:relcl",
    "book 0 root, I 3 nsubj, hope 1 acl:relcl, read 3 xcomp": (
        "0:root|4:obj 3:nsubj|4:nsubj:xsubj 1:acl:relcl 3:xcomp"
    ),
    "day 0 root, I 3 nsubj, read 1 acl:relcl": "0:root|3:obl 3:nsubj 1:acl:relcl",
    "desk 0 root, I 3 nsubj, read 1 acl:relcl, at 3 obl": "0:root|3:obl 3:nsubj 1:acl:relcl 3:obl",
    "what 0 root, was 3 aux:pass, read 1 acl:relcl": "0:root|3:nsubj:pass 3:aux:pass 1:acl:relcl",
    "man 0 root, I 3 nsubj, hope 1 acl:relcl, read 3 ccomp": "0:root 3:nsubj 1:acl:relcl 3:ccomp",
    "wish 0 root, be 1 acl, king 2 xcomp, that 3 acl:relcl, he 4 nsubj": (
        "0:root 1:acl 2:xcomp 3:acl:relcl 4:nsubj"
    ),
    "who 2 nsubj, came 0 root": "2:nsubj 0:root",
}


def test_each_rule_alone_and_in_one_batch():
    assert [graphs(sentence)[0] for sentence in CASES] == [*CASES.values()] == graphs(*CASES)


def test_any_tree_gives_a_graph_that_the_root_reaches():
    rng, sentences = random.Random(0), []
    labels = (
        "nsubj obj iobj xcomp conj conj acl:relcl case mark fixed cc obl advmod aux:pass".split()
    )
    for _ in range(2000):
        order = rng.sample(range(1, (length := rng.randint(1, 9)) + 1), length)
        arcs = {
            word: f"{rng.choice(order[:n])} {rng.choice(labels)}" if n else "0 root"
            for n, word in enumerate(order)
        }
        sentences.append(
            ", ".join(f"{rng.choice(['who', 'read', '1'])} {arcs[n]}" for n in sorted(arcs))
        )
    for sentence, graph in zip(sentences, graphs(*sentences), strict=True):
        heads = [[int(arc.partition(":")[0]) for arc in cell.split("|")] for cell in graph.split()]
        reached = {0}
        for _ in heads:
            reached |= {word for word, own in enumerate(heads, 1) if reached & {*own}}
        assert len(reached) == len(heads) + 1, sentence
        assert all(own == sorted({*own} - {word}) for word, own in enumerate(heads, 1))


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
