"""The English models, on text as people write it."""

import json
import re
import subprocess

import pytest

import swiftjax
from experiments.raw_text import paragraphs
from swiftjax.storage.models import NAMED, load_model, save_model
from tests.helpers import tool

PLAIN = """He said, "They're late, and Tom's well-known dog won't wait." "Why?" I'd asked 'him' twice."""


def analysis(parser, text):
    return [
        (t.upos, t.xpos, t.feats, t.lemmas, t.heads, t.deprels, t.spans)
        for t in parser.parse_text(text)
    ]


@pytest.mark.parametrize("signs", ["“”’-", "„“ʼ‑", "«»´‐", '""`-'])
def test_the_shapes_of_signs_change_nothing(parser, signs):
    typeset = re.sub(r'"(.*?)"', rf"{signs[0]}\1{signs[1]}", PLAIN)
    typeset = typeset.replace("'", signs[2]).replace("-", signs[3])
    assert analysis(parser, typeset) == analysis(parser, PLAIN)


@pytest.mark.parametrize(
    ("text", "lemmas"),
    [
        ("Two geese swam past the heroes.", "two goose swim past the hero ."),
        ("Headaches preceded the fever.", "headache precede the fever ."),
        ("They adored the caches of mRNA.", "they adore the cache of mRNA ."),
        ("John's finished it, and it's been cold.", "John have finish it , and it have be cold ."),
        ("She's leaving, and it's cold.", "she be leave , and it be cold ."),
        ("He'd seen it, so he'd know.", "he have see it , so he would know ."),
        ("We woud go.", "we would go ."),
    ],
)
def test_lemmas(parser, text, lemmas):
    assert [tree.lemmas for tree in parser.parse_text(text)] == [lemmas.split()]


@pytest.mark.parametrize(
    "words",
    [
        "The cat licked its paw",
        "This lets us rest",
        "He was wont to sing",
        "You could|n't|'ve known",
        "Madonna visited Doñana",
    ],
)
def test_a_word_is_split_only_if_it_is_several(parser, words):
    assert parser.parse_text(words.replace("|", ""))[0].words == re.split("[ |]", words)


@pytest.mark.parametrize(
    ("text", "arcs"),
    [
        ("They owe the bank money.", "nsubj root det iobj obj punct"),
        ("Water the plants twice.", "root det obj advmod punct"),
        ("Storm Closes Coastal Roads", "nsubj root amod obj"),
        ("Where does the bus stop?", "advmod aux det nsubj root punct"),
    ],
)
def test_constructions_that_the_treebank_has_few_of(parser, text, arcs):
    assert parser.parse_text(text)[0].deprels == arcs.split()


def passes(parser, case):
    trees = parser.parse_text(case["text"])
    words = [word for tree in trees for word in tree]
    arcs = [[w.form, w.deprel.partition(":")[0], w.head.form if w.head else "ROOT"] for w in words]
    return (
        case.get("lemmas", {}).items() <= {(word.form, word.lemma) for word in words}
        and case.get("upos", {}).items() <= {(word.form, word.upos) for word in words}
        and all(arc in arcs for arc in case.get("arcs", []))
        and case.get("words") in (None, [word.form for word in words])
        and case.get("sentences") in (None, [tree.text for tree in trees])
        and "\t".join(case.get("contains", ())) in "\t".join(word.form for word in words)
    )


def test_most_hard_cases_pass(parser, shared):
    cases = map(json.loads, (shared / "inputs" / "english.jsonl").read_bytes().splitlines())
    assert sum(passes(parser, case) for case in cases) >= 30


@pytest.mark.slow
def test_hardly_any_sentence_fails_the_official_validator(parsed, ewt, tmp_path):
    (text := tmp_path / "dev.txt").write_text("\n\n".join(paragraphs(ewt("dev"))), "utf-8")
    (output := tmp_path / "dev.conllu").write_text(found := parsed(text)[0], "utf-8")
    command = [tool("udvalidate"), "--lang", "en", "--level", "5", "--max-err", "0", output]
    said = subprocess.run(command, capture_output=True, text=True).stderr
    assert re.search(r"\*\*\* (PASSED|FAILED) \*\*\*", said)
    failed = set(re.findall(r"Sent ([^ \]]+)[^\n]*?\[L\d (?!WARNING)", said))
    assert len(failed) <= 0.01 * found.count("# sent_id")


@pytest.mark.slow
def test_the_balanced_model_is_the_better_and_saves_whole(parsed, ewt, tmp_path):
    save_model(model := load_model(NAMED["en-balanced"]), tmp_path)
    assert model.measures["dev"]["las"] >= 90.3
    assert b"splitter/" in (tmp_path / "weights.safetensors").read_bytes()
    assert b"splitter/" not in (NAMED["en-balanced"] / "weights.safetensors").read_bytes()
    assert analysis(swiftjax.load(tmp_path), PLAIN) == analysis(swiftjax.load("en-balanced"), PLAIN)


FOREIGN = [
    "今天天气很好，我们去公园散步吧。",
    "Der Ausschuss traf sich am Montag und hörte, dass die neue Brücke im Frühjahr eröffnet wird. "
    "Niemand aus dem Ministerium kam zur Sitzung, obwohl alle eingeladen waren.",
]


@pytest.mark.parametrize("text", FOREIGN)
def test_a_named_model_warns_once_of_another_language(text, caplog):
    parser = swiftjax.load("en")
    parser.parse_text(
        f"The sign said {text[:6]} in red letters, and nobody on the bus could read it."
    )
    assert not caplog.text
    for _ in range(2):
        parser.parse_text(text)
    assert caplog.text.count("not in this model's script or vocabulary") == 1


@pytest.mark.parametrize("name", ["fi", "French", "fr_core_news_sm"])
def test_a_languages_name_says_how_to_train(name):
    with pytest.raises(swiftjax.SwiftjaxError, match="swiftjax train --treebank"):
        swiftjax.load(name)
