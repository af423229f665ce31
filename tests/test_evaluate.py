import json
import re
import subprocess
from operator import itemgetter

import pytest

from swiftjax import evaluate, parse
from swiftjax.storage.models import BUNDLED
from tests.helpers import DATA, as_conllu, refusal, tool

GOLD = [
    ("Gulls", "NOUN", 2, "nsubj:pass"),
    ("fly", "VERB", 0, "root"),
    ("up", "ADP", 2, "advmod"),
    (".", "PUNCT", 2, "punct"),
]


@pytest.fixture
def files(tmp_path):
    def write(gold, predicted):
        (tmp_path / "gold").write_text(as_conllu(*gold))
        (tmp_path / "predicted").write_text(as_conllu(*predicted))
        return tmp_path / "gold", tmp_path / "predicted"

    return write


def test_scores_ignore_subtypes_and_keep_several_roots(scores, files):
    predicted = [
        ("Gulls", "PUNCT", 2, "nsubj"),
        GOLD[1],
        ("up", "ADP", 2, "obl"),
        (".", "PUNCT", 0, "punct"),
    ]
    paths = files([GOLD], [predicted])
    main = itemgetter("words", "uas", "las", "upos")
    assert main(scores(*paths)) == (4, 75, 50, 75)
    assert main(scores(*paths, "--no-punct")) == pytest.approx((3, 100, 200 / 3, 200 / 3))


def test_each_relation_has_its_scores_and_confusions(scores, files, capsys):
    predicted = [("Gulls", "NOUN", 3, "nsubj"), GOLD[1], ("up", "ADP", 2, "obl:x"), GOLD[3]]
    paths = files([GOLD, GOLD], [predicted, GOLD])
    found = scores(*paths, "--by-relation")
    assert {name: [*row.values()] for name, row in found["relations"].items()} == {
        "advmod": [2, 1, 100, 50, pytest.approx(200 / 3)],
        "nsubj": [2, 2, 50, 50, 50],
        "punct": [2, 2, 100, 100, 100],
        "root": [2, 2, 100, 100, 100],
        "obl": [0, 1, 0, None, 0],
    }
    assert found["confusions"] == [{"gold": "advmod", "predicted": "obl", "count": 1}]
    evaluate.main([*paths, "--by-relation"])
    assert re.search(
        r"advmod +2 +1 +100.00 +50.00 +66.67\n(?s:.*)advmod +obl +1\n$", capsys.readouterr().out
    )


def test_penn_punctuation_and_crossing_arcs(scores):
    assert scores(*[DATA / "penn-style.conllx"] * 2, "--no-punct")["words"] == 4
    assert scores(*[DATA / "gold-crossing.conllu"] * 2)["words"] == 6


@pytest.mark.parametrize(
    ("predicted", "message"),
    [
        (
            [[GOLD[0], ("fry", "VERB", 0, "root")]],
            "predicted:2: found 'fry' where {}/gold:2 has 'fly'",
        ),
        ([GOLD[:3]], "gold:4: {}/predicted ends inside this sentence"),
        ([GOLD, GOLD], "predicted:6: {}/gold ends before this sentence"),
        ([], "gold:1: {}/predicted ends before this sentence"),
        ([["Gulls"]], "predicted:1: HEAD is '_', not a number from 0 to 1"),
    ],
)
def test_files_that_differ_get_the_place(files, tmp_path, predicted, message):
    assert refusal(evaluate, *files([GOLD], predicted)).endswith(message.format(tmp_path))


def test_a_cycle_is_named():
    message = refusal(evaluate, *[DATA / "gold-cycle.conllu"] * 2)
    assert message.endswith("gold-cycle.conllu:6: the heads form a cycle: 1 -> 2 -> 1")


@pytest.mark.slow
def test_the_official_scorer_agrees_on_real_output(ewt, scores, tmp_path):
    parse.main([str(ewt("dev")), "-o", str(tmp_path / "out")])
    ours = scores(ewt("dev"), tmp_path / "out")
    table = subprocess.check_output(
        [tool("udeval"), "--counts", ewt("dev"), tmp_path / "out"], text=True
    )
    rows = {
        cells[0].strip(): cells[1:] for cells in (line.split("|") for line in table.splitlines())
    }
    for name in ("uas", "las", "upos"):
        correct, gold = map(int, rows[name.upper()][:2])
        assert (ours[name], ours["words"]) == (pytest.approx(100 * correct / gold), gold)
    card = (BUNDLED / "README.md").read_text()
    stated = re.search(r"\| dev, .*?\| [\d.]+ \| ([\d.]+)", card)[1]
    assert ours["las"] == pytest.approx(float(stated), abs=0.06)
    assert ours["las"] >= 88.9


def test_the_official_validator_accepts_the_output(ewt, tmp_path):
    parse.main([str(ewt("test")), "-o", str(tmp_path / "out")])
    result = subprocess.run(
        [tool("udvalidate"), "--lang", "en", "--level", "2", tmp_path / "out"], capture_output=True
    )
    assert result.returncode == 0, result.stderr.decode()


def test_precision_and_recall_on_non_projective_arcs(tmp_path, capsys):
    def write(name, *trees):
        words = ([("w", "X", abs(head), "ab"[head < 0]) for head in heads] for heads in trees)
        (tmp_path / name).write_text(as_conllu(*words))
        return str(tmp_path / name)

    # Only word 4's arc can cross. A minus sign gives a word the wrong label.
    gold = write("gold", *[[2, 0, 2, 1]] * 4, [2, 0, 2, 2])
    parsed = write("parsed", [2, 0, 2, 1], [2, 0, 2, -1], [2, 0, 2, 2], [2, 0, 2, 3], [2, 0, 2, 1])
    evaluate.main([gold, parsed, "--non-projective", "--json"])
    assert json.loads(capsys.readouterr().out)["non_projective"] == pytest.approx(
        {"gold": 4, "predicted": 3, "precision": 200 / 3, "recall": 50}
        | {"labelled_precision": 100 / 3, "labelled_recall": 25}
    )
    evaluate.main([gold, write("flat", *[[2, 0, 2, 2]] * 5), "--non-projective"])
    assert (
        "4 gold, 0 predicted\nprecision          -\nrecall             0.00"
        in capsys.readouterr().out
    )
