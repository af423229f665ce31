"""Many texts from Python: their trees, their places in the text, and their table."""

import random
import re
import unicodedata
from itertools import count, islice

import pyarrow as pa
import pytest
import regex

from swiftjax import SwiftjaxError

TEXTS = [
    "I ate fish. Gulls don't.",
    "",
    "  Caf\u00ade\u0301s\r\nclose 🙂.\n\nGo",
    " \n",
    "We left.",
]
COLUMNS = "doc_id sentence id form lemma upos xpos feats head deprel start end".split()
PIECES = [
    *"gulls don't can’t Mr. e\u0301 \u0301 co\u00adop 3.5 a@b.org . . ! , — ( \" 🙂 👍🏽 🇫🇷".split(),
    *"👨\u200d👩\u200d👧 می\u200cخواهم हिन्दी । 你好 。 ไม่มี Привет ό ; \u1112\u1161\u11ab ﬁ \u212b".split(),
    *[" "] * 25,
    *[
        "   ",
        "\r\n",
        "\r\n\r\n",
        "\n",
        "\r",
        "\t",
        "\xa0",
        "\u2028",
        "\u200b",
        "\ufeff",
        "\x07",
        "\0",
    ],
]


def visible(text):
    """Joiners count only beside something that they could join."""
    pieces = regex.sub(r"[\u00ad\u200b\ufeff\x07\0]", "", text).split()
    return unicodedata.normalize("NFD", "".join(one for one in pieces if one.strip("\u200c\u200d")))


def test_the_spans_give_back_every_word_and_no_character_is_lost(parser):
    rng = random.Random(0)
    texts = ["".join(rng.choices(PIECES, k=rng.randint(0, 30))) for _ in range(1500)]
    texts.append("\r\n".join(texts) * 2)  # Long enough to be cut.
    for text, trees in zip(texts, parser.pipe_text(texts), strict=True):
        words = [pair for tree in trees for pair in zip(tree.words, tree.spans, strict=True)]
        assert visible("".join(word for word, _ in words)) == visible(text)
        for word, (start, end) in words:
            assert visible(text[start:end]) == visible(word) != ""
            assert text[start:end] == text[start:end].strip()
        places = [place for _, span in words for place in span]
        assert places == sorted(places)


def test_pipe_text_is_lazy_and_agrees_with_one_text_at_a_time(parser):
    alone = [parser.parse_text(text) for text in TEXTS]
    assert [len(trees) for trees in alone] == [2, 0, 2, 0, 1]
    assert alone[2][0].spans == [(2, 9), (11, 16), (17, 18), (18, 19)]
    read = count()
    endless = parser.pipe_text(TEXTS[place % len(TEXTS)] for place in read)
    assert repr(read) == "count(0)"
    together = list(islice(endless, len(TEXTS)))
    assert [[(one.words, one.heads, one.spans) for one in trees] for trees in together] == [
        [(one.words, one.heads, one.spans) for one in trees] for trees in alone
    ]
    assert next(parser.pipe_text(iter(str, None))) == []
    assert parser.parse([["Go"]])[0].spans is None


def test_the_table_holds_what_the_trees_do(parser):
    rows = [
        (place, number, word, *values, *span)
        for place, trees in enumerate(parser.pipe_text(TEXTS, tags="all"))
        for number, t in enumerate(trees, 1)
        for word, span, *values in zip(
            count(1), t.spans, t.words, t.lemmas, t.upos, t.xpos, t.feats, t.heads, t.deprels
        )
    ]
    table = parser.table(TEXTS)
    assert table.column_names == [*COLUMNS, "paragraph", "language"]
    assert [tuple(row.values()) for row in table.select(COLUMNS).to_pylist()] == rows
    assert table["lemma"].to_pylist()[:3] == ["I", "eat", "fish"]
    named = parser.table(pa.array(TEXTS), iter("abcde"))
    assert named["doc_id"].to_pylist() == ["abcde"[row[0]] for row in rows]
    assert parser.table([]).schema == table.schema
    assert parser.table(TEXTS, tags="upos")["lemma"].null_count == len(rows)


def test_a_bad_text_stops_the_stream_in_its_place_or_is_skipped(parser, caplog):
    texts = ["I ate.", 5, "Go"]
    stream = parser.pipe_text(texts)
    assert next(stream)[0].words == ["I", "ate", "."]
    with pytest.raises(SwiftjaxError, match=r"texts\[1\]: .*not int"):
        next(stream)
    kept = parser.pipe_text(texts, on_error="skip")
    assert [trees and trees[0].text for trees in kept] == ["I ate.", None, "Go"]
    table = parser.table(texts, [7, 8, 9], tags="upos", on_error="skip")
    assert table["doc_id"].to_pylist() == [7, 7, 7, 9]
    assert re.findall("Skipped (.*?): ", caplog.text) == ["texts[1]", "document 8"]


@pytest.mark.slow
def test_a_document_with_no_sentence_end_keeps_its_rows(parser):
    table = parser.table(["Go", "the gulls and " * 700], tags="upos", on_error="skip")
    assert (len(table), max(table["sentence"].to_pylist()) > 1) == (2101, True)


def test_arrow_texts_may_be_bytes_and_their_ids_times(parser):
    ids = pa.array([1, 2], pa.timestamp("ns"))
    table = parser.table(pa.array(["Café".encode(), b"\xff"]), ids, on_error="skip")
    assert (table["form"].to_pylist(), table["doc_id"][0]) == (["Café"], ids[0])


def test_a_bad_sentence_is_skipped_in_its_place(parser, caplog):
    trees = parser.pipe([["Go"], ["a\tb"], [], ["Stop"]], on_error="skip")
    assert [tree and tree.words for tree in trees] == [["Go"], None, [], ["Stop"]]
    assert "Skipped sentence 2: word 1 holds a tab" in caplog.text


def test_mistakes_in_a_call_are_named(parser):
    for call, message in [
        (lambda: parser.pipe_text("One text."), "for one, use parse_text"),
        (lambda: parser.pipe_text([], on_error="ignore"), "on_error must be stop or skip"),
        (lambda: parser.table(["a", "b"], [1]), "1 ids for 2 texts"),
        (lambda: parser.table(iter("ab"), [1, 2, 3], tags="upos"), "3 ids for 2 texts"),
    ]:
        with pytest.raises(SwiftjaxError, match=message):
            call()
