"""What is learnt beside the parser: splitting, multiword tokens and lemmas."""

import json
import random
import re
import subprocess
from dataclasses import replace
from pathlib import Path

import conllu
import pytest

import swiftjax
from experiments.raw_text import paragraphs
from swiftjax import evaluate, train
from swiftjax.splitter.gold_text import GoldToken
from swiftjax.splitter.learning import SplitterRecipe, learn_splitter
from swiftjax.storage.models import BUNDLED, load_model
from swiftjax.training import text_components
from tests.helpers import DATA, as_conllu, tool

CASES = [json.loads(line) for line in (DATA / "raw-text.jsonl").read_bytes().splitlines()]
SMALL = (
    "--architecture cnn --parser-layers 1 --embedding-size 8 --hidden-size 8 --epochs 1 --devices 1"
)


@pytest.mark.parametrize("kind", sorted({case["kind"] for case in CASES}))
def test_english_is_split_as_people_write_it(parser, kind):
    cases = [case for case in CASES if case["kind"] == kind]
    found = parser.pipe_text(case["text"] for case in cases)
    assert [[tree.words for tree in trees] for trees in found] == [
        [[word.replace("\xad", "") for word in words] for words in case["sentences"]]
        for case in cases
    ]


@pytest.mark.slow
def test_the_bundled_model_reaches_its_scores_from_raw_text(parsed, ewt, tmp_path, capsysbinary):
    text, out = tmp_path / "test.txt", tmp_path / "out"
    text.write_text("\n\n".join(paragraphs(ewt("test"))))
    parsed(text, "--tags", "all", "-o", out)
    subprocess.run([tool("udvalidate"), "--lang", "en", "--level", "2", out], check=True)
    evaluate.main([str(ewt("test")), str(out), "--json"])
    scores = json.loads(capsysbinary.readouterr().out)
    for name, floor in {"words_f1": 99.0, "sentences": 87, "lemmas": 96.5}.items():
        assert scores[name] >= floor


def test_control_characters_are_dropped_and_joiners_are_kept(parser):
    (tree,) = parser.parse_text("fi\x07sh می\u200cخواهم 👨\u200d👩\u200d👧")
    assert tree.words == ["fish", "می\u200cخواهم", "👨\u200d👩\u200d👧"]


def test_a_model_with_no_splitter_borrows_the_bundled_one(caplog):
    caplog.set_level("INFO", "swiftjax")
    parser = swiftjax.load(DATA / "format-1")
    assert [tree.words for tree in parser.parse_text("It's late.")] == [["It", "'s", "late", "."]]
    assert caplog.text.count("has learnt no splitter") == 1
    with pytest.raises(swiftjax.SwiftjaxError, match="cannot predict lemmas"):
        parser.parse_text("Go", tags="lemma")


def made_up_sentence(rng):
    """`du` is `de le`, `-lo` is a word of its own, `Hà Nội` is one, and plurals end in `-s`."""

    def stem():
        return "".join(rng.choice("bcfmprt") + rng.choice("aeiu") for _ in range(2))

    tokens = [
        rng.choice([("du", "de", "le"), ("Hà Nội",), (one + "lo", one, "lo"), (one,), (one + "s",)])
        for one in (stem() for _ in range(rng.randint(2, 6)))
    ]
    lines, number = [f"# text = {' '.join(token[0] for token in tokens)}।"], 0
    for form, *words in [*tokens, ("।",)]:
        if words:
            lines.append(f"{number + 1}-{number + len(words)}\t{form}" + "\t_" * 8)
        for word in words or [form]:
            arc = f"{number}\t{'dep' if number else 'root'}"
            lines.append(
                f"{(number := number + 1)}\t{word}\t{word.rstrip('s')}\tX\t_\t_\t{arc}\t_\t_"
            )
    return "\n".join(lines) + "\n\n"


@pytest.mark.slow
@pytest.mark.usefixtures("quick_compiles")
def test_one_command_learns_it_all_and_goes_on_after_a_kill(parsed, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = random.Random(0)
    Path("train.conllu").write_text("".join(made_up_sentence(rng) for _ in range(500)))
    flags = ["--train", "train.conllu", "--out", "run", *SMALL.split()]

    def killed(*_):
        raise RuntimeError("killed")

    with monkeypatch.context() as patch:
        patch.setattr(text_components, "learn_splitter", killed)
        with pytest.raises(RuntimeError, match="killed"):
            train.main(flags)
    monkeypatch.setattr(text_components, "learn_lemmas", killed)  # They must not be learnt twice.
    train.main([*flags, "--resume"])

    text = "zanos du Hà Nội। kodalo fima।"
    first, second = swiftjax.load("run").parse_text(text, tags="lemma")
    assert first.lemmas == ["zano", "de", "le", "Hà Nội", "।"]
    assert [text[a:b] for a, b in first.spans] == ["zanos", "du", "du", "Hà Nội", "।"]
    assert second.words == ["koda", "lo", "fima", "।"]
    Path("a.txt").write_text(text)
    parsed("a.txt", "--model", "run", "-o", "out")
    output = Path("out").read_text()
    assert re.findall(r"(?m)^\d+-\d+\t\w+", output) == ["2-3\tdu", "1-2\tkodalo"]
    assert [token["id"] for token in first.to_tokenlist()] == [
        token["id"] for token in conllu.parse(output)[0]
    ]
    subprocess.run([tool("udvalidate"), "--lang", "ud", "--level", "2", "out"], check=True)
    parsed("a.txt", "--model", "run", "--no-ranges", "-o", "out")
    assert re.findall(r"(?m)^\d+-\d+\t\w+", Path("out").read_text()) == ["2-3\tdu"]


@pytest.mark.slow
@pytest.mark.parametrize("letters", ["你好世界天气很大小人", "abcdefghij"])
def test_a_script_with_no_spaces_is_split(letters):
    rng = random.Random(0)
    words = [letters[:2], letters[2:5], letters[5], letters[6:8], letters[8:]]

    def sentence():
        return [*rng.choices(words, k=rng.randint(3, 9)), "。"]

    gold = [[[GoldToken(word, False) for word in sentence()] for _ in range(9)] for _ in range(50)]
    learnt = learn_splitter(gold, recipe=SplitterRecipe(copies=2))
    unseen = [sentence() for _ in range(20)]
    parser = swiftjax.Parser(replace(load_model(BUNDLED), components=learnt))
    assert [tree.words for tree in parser.parse_text("".join(map("".join, unseen)))] == unseen


@pytest.mark.slow
def test_titles_and_asides_end_no_sentence_though_the_treebank_has_none():
    rng = random.Random(0)

    def word():
        form = "".join(rng.choice("bcdkmnprst") + rng.choice("aeiou") for _ in range(3))
        return form.title() if rng.random() < 0.2 else form

    def sentence():
        first, *others, last = (word() for _ in range(rng.randint(5, 9)))
        return [*map(GoldToken, [first.title(), *others]), GoldToken(last, False), GoldToken(".")]

    learnt = learn_splitter([[sentence() for _ in range(10)] for _ in range(150)])
    parser = swiftjax.Parser(replace(load_model(BUNDLED), components=learnt))
    unseen = [
        f"Bakito merosa {middle} Tanuko sibore Kodemi."
        for middle in ("M.", "Dr.", "Cn.", "Sra.", "(rupeta nodaki)")
    ]
    text = " ".join(unseen)
    assert [
        text[tree.spans[0][0] : tree.spans[-1][1]] for tree in parser.parse_text(text)
    ] == unseen


@pytest.mark.slow
@pytest.mark.usefixtures("quick_compiles")
def test_a_treebank_with_no_text_says_so_once(tmp_path, capsys):
    (path := tmp_path / "a.conllu").write_text(
        as_conllu([("Go", "VERB", 0, "root"), ("on", "ADV", 1, "advmod")]) * 20
    )
    train.main(["--train", str(path), "--out", str(tmp_path / "run"), *SMALL.split()])
    assert capsys.readouterr().err.count("no `# text` or SpaceAfter") == 1
    assert load_model(tmp_path / "run").components == {}
