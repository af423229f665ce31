"""Text from PDFs and web pages, and a user's own tokens."""

import html
import json
import random

import pytest

import swiftjax
from experiments import real_text
from experiments.raw_text import paragraphs
from swiftjax import parse, show
from swiftjax.splitter.word_lists import WordLists, learn_word_lists
from swiftjax.support.spans import Spans
from tests.helpers import is_tree, refusal
from tests.test_english import passes


def analysis(trees):
    """Each word's lemma, tag and arc, apart from markup."""
    return [
        [
            (word.lemma, word.upos, word.deprel, word.head and word.head.lemma)
            for word in tree
            if not word.form.startswith(("<", "&nbsp")) and word.form != "_"
        ]
        for tree in trees
    ]


@pytest.mark.parametrize(
    ("written", "plain"),
    [
        ("The ﬁve birds ﬂew to Ｐａｒｉｓ.", "The five birds flew to Paris."),
        (
            "They pro-\nvided well-\r\n  known equip\xad\nment.",
            "They provided well-known equipment.",
        ),
        ("It was an x-\nray of COVID-\n19.", "It was an x-ray of COVID-19."),
        ("She didn&#39;t like fish &amp; chips.", "She didn't like fish & chips."),
        (
            "The&nbsp;ferry is <b>very</b> late<br /><br />We wait",
            "The ferry is very late\n\nWe wait",
        ),
        ('<p>But _I_ saw <a href="a.html?b&amp;c">it</a>.</p>', "But I saw it."),
    ],
)
def test_typesetting_and_markup_change_no_analysis(parser, written, plain):
    assert analysis(parser.parse_text(written)) == analysis(parser.parse_text(plain))


def test_forms_stay_as_written_and_a_broken_word_spans_both_halves(parser):
    text = "The ﬁrst com-\nmittee &amp; user_id didn&#39;t<br /> go"
    (tree,) = parser.parse_text(text)
    forms = ["The", "ﬁrst", "committee", "&amp;", "user_id", "did", "n&#39;t", "<br />", "go"]
    assert tree.words == forms
    assert [text[slice(*span)].replace("-\n", "") for span in tree.spans] == forms


def test_any_mix_of_markup_keeps_every_character_and_gives_trees():
    parser = swiftjax.load("en")
    rng = random.Random(0)
    pieces = (
        "<p> </p> <b> </b> <br/> <hr> &amp; &nbsp; &#39; &eacute; &x; _ _so_ can't we go . é\u0301"
    )
    pieces = [*pieces.split(), " ", " ", " ", "\n", "\n\n", "<a href='x y'>", "www.a.org/", "\f"]
    texts = ["".join(rng.choices(pieces, k=rng.randint(0, 25))) for _ in range(300)]
    texts.append("We go " + "<b></b>" * 1500)
    for text, trees in zip(texts, parser.pipe_text(texts, enhanced=True), strict=True):
        covered = "".join(
            text[slice(*span)] for tree in trees for span in dict.fromkeys(tree.spans)
        )
        assert "".join(covered.split()) == "".join(text.split())
        assert all(is_tree(tree.heads) for tree in trees)


def test_a_page_gives_its_visible_prose_with_offsets(parsed, parser, tmp_path):
    page = (
        "<!DOCTYPE html><title>No</title><style>p {}</style>\r\n<h1>Ferry times</h1>\r\n"
        '        <p>It <b>doesn&#39;t</b>\r\nrun.<span style="display: none">Never</span><p>Bikes &amp; dogs'
    )
    trees = parser.parse_text(page, html=True)
    assert [tree.text for tree in trees] == ["Ferry times", "It doesn't run.", "Bikes & dogs"]
    assert all(html.unescape(page[slice(*w.span)]) == w.form for tree in trees for w in tree)
    (tmp_path / "a.htm").write_bytes(page.encode())
    (tmp_path / "a.jsonl").write_text(json.dumps({"text": page}))
    of_file, of_record = parsed(tmp_path / "a.htm")[0], parsed(tmp_path / "a.jsonl", "--html")[0]
    assert of_record.partition("\n")[2] == of_file
    assert of_file.count("# text") == 3


def test_special_cases(tmp_path):
    (path := tmp_path / "cases.txt").write_bytes(
        "\ufeffzorp.\r\n\r\nC++\r\nC++/CLI\r\ngim\tme\r\nNew York\r\nB12\r\n".encode()
    )
    parser = swiftjax.load(special_cases=path)
    trees = parser.parse_text("Gimme C++, C++/CLI in New York. We zorp. The end is zorp.\n\nB123x")
    assert [tree.words for tree in trees][:2] == [
        ["Gim", "me", "C++", ",", "C++/CLI", "in", "New York", "."],
        ["We", "zorp.", "The", "end", "is", "zorp."],
    ]
    assert "B12" not in trees[2].words
    path.write_text("a\t\tb\n")
    (text := tmp_path / "a.txt").write_text("Go.")
    assert "cases.txt:1: expected a token" in refusal(parse, text, "--special-cases", path)


def test_abbreviations_are_learnt_from_plain_text():
    lines = [
        *[
            "Die Eltern bzw. Lehrer kommen am 3. Mai ins Haus.",
            "Die Tür ist zu. Die Frau sah die Blume.",
        ]
        * 12,
        "Das Haus hat ca. zehn Zimmer, die leer sind.",
    ]
    saved = learn_word_lists(lines, listed=["Abs", "Tür"])
    found = {
        word: Spans.of([word]).short_keys()[0] in saved["abbreviations"]
        for word in ("bzw", "ca", "0", "Abs", "Tür", "zu", "Haus")
    }
    assert [word for word, is_listed in found.items() if is_listed] == ["bzw", "ca", "0", "Abs"]
    assert WordLists(saved).knows(["ELTERN", "Katze"]).tolist() == [True, False]


@pytest.mark.parametrize(
    ("verb", "text"),
    [
        ("갔다", "그는 집에 갔다. 민수도 갔다. 끝"),
        ("oldu", "Her şey oldu. Ali hasta oldu. Veli gitti."),
        ("doré", "il est doré. on y va."),
    ],
)
def test_a_verb_that_ends_its_sentences_is_no_abbreviation(verb, text):
    assert Spans.of([verb]).short_keys()[0] not in learn_word_lists([text] * 9)["abbreviations"]


def test_show_draws_a_hit_from_a_table(parsed, tmp_path):
    records = (
        {"id": "a", "text": "Go."},
        {"id": "b", "text": "We left. Gulls <b>cry</b>. It rains."},
    )
    (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, records)))
    parsed(tmp_path / "a.jsonl", "-o", table := tmp_path / "a.parquet")
    show.main([table, "--doc-id", "b", "--first", 2, "-o", tmp_path / "hit.svg"])
    drawing = (tmp_path / "hit.svg").read_text()
    assert drawing.startswith("<svg xmlns=")
    assert [word in drawing for word in ("Gulls", "&lt;b&gt;", "left", "rains")] == [1, 1, 0, 0]
    assert "no sentence 1 in the document 'c'" in refusal(show, table, "--doc-id", "c")


def test_most_cases_of_other_genres_pass(parser, shared):
    cases = map(json.loads, (shared / "inputs" / "genres.jsonl").read_bytes().splitlines())
    assert sum(passes(parser, case) for case in cases) >= 24


@pytest.mark.slow
def test_law_and_typeset_text(parser, shared, ewt):
    assert real_text.versus_ending_sentences(parser, shared / "genres/decisions.jsonl.xz") <= 1
    assert real_text.typeset_agreement(parser, paragraphs(ewt("dev"))) >= 99.6
