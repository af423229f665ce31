"""With no options, every way in gives the same full analysis."""

import json
from dataclasses import replace
from pathlib import Path

import conllu
import pytest
import spacy
from pyarrow import parquet

import swiftjax
from swiftjax.storage.models import BUNDLED, load_model, save_model
from tests.helpers import SAMPLE, words_of

TEXTS = ["Daniel didn't call. The mice ran to a cafe\u0301!", "We saw two ferries.\n\nGo on"]
COLUMNS = ("form", "lemma", "upos", "xpos", "feats", "head", "deprel")


def of_trees(trees):
    lists = ("words", "lemmas", "upos", "xpos", "feats", "heads", "deprels")
    return [
        row for tree in trees for row in zip(*(getattr(tree, name) for name in lists), strict=True)
    ]


def of_conllu(text):
    rows = (line.split("\t") for line in text.split("\n"))
    return [(*row[1:6], int(row[6]), row[7]) for row in rows if row[0].isdigit()]


def of_table(table):
    return [tuple(row[name] for name in COLUMNS) for row in table.to_pylist()]


def of_spacy(docs):
    return [
        (
            *(word.text.replace("e\u0301", "é"), word.lemma_, word.pos_, word.tag_),
            str(word.morph) or "_",
            0 if word.head == word else word.head.i - word.sent.start + 1,
            word.dep_.replace("ROOT", "root"),
        )
        for doc in docs
        for word in doc
        if not word.is_space
    ]


def test_the_same_documents_give_the_same_analysis(parser, parsed, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    trees = [tree for text in TEXTS for tree in parser.parse_text(text)]
    expected, words = of_trees(trees), [tree.words for tree in trees]
    assert expected[0] == ("Daniel", "Daniel", "PROPN", "NNP", "Number=Sing", 4, "nsubj")
    stale = "".join(tree.to_tokenlist().serialize() for tree in trees).replace("\tNN", "\tOLD")
    files = {
        "a.txt": "\n\n".join(TEXTS),
        "a.lines": "\n".join(tree.text for tree in trees),
        "a.tok": "\n".join(map(" ".join, words)),
        "a.jsonl": "\n".join(json.dumps({"text": text}) for text in TEXTS),
        "a.conllu": stale,
    }
    nlp = spacy.blank("en")
    nlp.add_pipe("swiftjax")
    found = {
        "parse": of_trees(parser.parse(words)),
        "pipe": of_trees(parser.pipe(conllu.parse(stale))),
        "pipe_text": of_trees(tree for some in parser.pipe_text(iter(TEXTS)) for tree in some),
        "table": of_table(parser.table(TEXTS)),
        "spaCy": of_spacy(nlp.pipe(TEXTS)),
    }
    for name, text in files.items():
        Path(name).write_text(text)
        found[name] = of_conllu(parsed(name)[0])
        parsed(name, "-o", "out.parquet", "--work-dir", "work")
        found[f"{name} in parts, to a table"] = of_table(parquet.read_table("out.parquet"))
    assert found == dict.fromkeys(found, expected)


@pytest.mark.slow
def test_a_model_that_was_trained_for_a_beam_parses_with_it(parsed, tmp_path):
    model = load_model(BUNDLED)
    save_model(
        replace(model, config=replace(model.config, objective="global", train_beam=4)), tmp_path
    )
    parser = swiftjax.load(tmp_path)
    words = [[word["form"] for word in tree] for tree in words_of(SAMPLE.read_text())]
    assert parser.parse(words) == parser.parse(words, 4) != parser.parse(words, 1)
    assert of_conllu(parsed(SAMPLE, "--model", tmp_path)[0]) == of_trees(parser.parse(words))
