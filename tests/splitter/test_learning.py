"""What a splitter learns from, and what training says of it."""

import random
import unicodedata
from dataclasses import replace

import pytest

import swiftjax
from swiftjax import train
from swiftjax.formats.treebank import read_trees
from swiftjax.lemmatizer.keys import unpack
from swiftjax.splitter.gold_text import GoldToken, gold_text, written
from swiftjax.splitter.learning import SplitterRecipe, learn_splitter
from swiftjax.storage.models import BUNDLED, load_model
from swiftjax.training.data.splits import read_splits
from tests.helpers import as_conllu

SMALL = "--architecture cnn --parser-layers 1 --embedding-size 8 --hidden-size 8 --epochs 1"


def sentence(forms, comment="", gap=" "):
    lines = [
        f"{head + 1}\t{form}\t{form}\tX\t_\t_\t{head}\t{'dep' if head else 'root'}\t_\t"
        + ("_" if gap else "SpaceAfter=No")
        for head, form in enumerate(forms)
    ]
    return f"{comment}# text = {gap.join(forms)}\n" + "\n".join(lines) + "\n\n"


@pytest.fixture
def gold(tmp_path):
    def of(*files):
        paths = [tmp_path / f"{number}.conllu" for number in range(len(files))]
        for path, text in zip(paths, files, strict=True):
            path.write_bytes(text.encode())
        return gold_text(lambda: (tree for path in paths for tree in read_trees(path)))

    return of


def test_spaces_come_from_the_text_or_else_from_misc(gold, caplog):
    words = sentence(["Go", "on", "!"]).partition("\n")[2]
    in_misc = words.replace("\t_\n", "\tSpaceAfter=No\n", 1)
    saved = f"\ufeff# text = Go  on!\n{words}\n# newpar\n# text = Stop\n{in_misc}"
    paragraphs = gold(saved.replace("\n", "\r\n"))
    assert [written(tokens) for (tokens,) in paragraphs] == ["Go on! ", "Goon ! "]
    assert "0.conllu:9: the text is not that of the words" in caplog.text


def test_a_large_text_is_sampled_and_a_file_with_none_gives_nothing(gold, monkeypatch):
    monkeypatch.setattr("swiftjax.splitter.gold_text._MOST_TOKENS", 200)
    bare = as_conllu(*[[("a", "X", 0, "root")]] * 900)
    (paragraph,) = gold(bare, "".join(sentence([str(n)]) for n in range(600)))
    assert [int(token.form) for (token,) in paragraph] == [*range(100), *range(300, 400)]


def test_gold_text_is_in_nfc(gold):
    text = sentence(["Hà Nội", "đẹp"])
    assert gold(unicodedata.normalize("NFD", text)) == gold(text)


@pytest.mark.parametrize(
    ("word", "words"),
    [("le\t_\tDET\t_\t_", ("de", "le")), ("Lu\t_\tPROPN\t_\t_", ()), ("la\t_\tX\t_\tTypo=Yes", ())],
)
def test_a_token_is_not_expanded_to_a_name_or_a_correction(gold, word, words):
    text = "1-2\tdu" + "\t_" * 7 + "\tSpaceAfter=No\n1\tde\t_\tADP\t_\t_\t0\troot\t_\t_\n"
    assert gold(f"{text}2\t{word}\t1\tdep\t_\t_\n\n") == [[[GoldToken("du", False, words)]]]


@pytest.mark.parametrize("mark", ["# newdoc id = a\n", "# newpar\n"])
def test_marks_before_nearly_every_sentence_are_ignored(gold, mark):
    ending = sentence(["Go", "on"], mark).replace("\t_\n\n", "\tSpaceAfter=No\n\n")
    (paragraph,) = gold(9 * ending + sentence(["Stop"]))
    assert "".join(map(written, paragraph)) == 9 * "Go on " + "Stop "


@pytest.mark.slow
def test_sentences_end_though_each_was_a_document(gold):
    rng, words = random.Random(0), ["你好", "世界天", "气", "很大", "小人"]
    seen, unseen = (
        [[*rng.choices(words, k=rng.randint(3, 9)), "。"] for _ in range(count)]
        for count in (450, 20)
    )
    text = "".join(sentence(forms, "# newdoc\n", gap="") for forms in seen)
    learnt = learn_splitter(gold(text), recipe=SplitterRecipe(copies=2))
    parser = swiftjax.Parser(replace(load_model(BUNDLED), components=learnt))
    assert [tree.words for tree in parser.parse_text("".join(map("".join, unseen)))] == unseen


@pytest.mark.slow
@pytest.mark.usefixtures("quick_compiles")
def test_training_prints_dev_scores_and_learns_nothing_from_held_out_trees(tmp_path, capsys):
    names = [first + second for first in "bcdfghklmn" for second in "aeiouyàéîô"]
    path, run = tmp_path / "a.conllu", tmp_path / "run"
    text = "".join(sentence(["Ça", name, "."]) for name in names)
    path.write_text(unicodedata.normalize("NFD", text), "utf-8")
    train.main(["--train", str(path), "--out", str(run), "--devices", "1", *SMALL.split()])
    notices = capsys.readouterr().err
    assert "LEMMA 100.00" in notices
    assert "Splitter: dev F1 of words 100.00, sentences 100.00" in notices
    held_out = {
        unicodedata.normalize("NFC", tree.forms[1]) for tree in read_splits([path], None)[1]
    }
    assert (
        set(names) - set(unpack(load_model(run).components["lemmas"]["targets"]).strings())
        == held_out
    )
