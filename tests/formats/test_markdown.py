"""Markdown's prose, and its places in the source."""

import json
import random
import re
import tracemalloc
from html.parser import HTMLParser

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from markdown_it import MarkdownIt

from swiftjax import parse
from swiftjax.batch import Chunk
from swiftjax.formats import markdown_blocks, markup
from swiftjax.formats.cleaning import Gap, clean
from swiftjax.formats.lines import MAX_ITEM_BYTES
from swiftjax.formats.masks import CLOSES_CODE, OPENS_CODE
from swiftjax.formats.text import line_ends_in
from tests.helpers import DATA, PAGES, ROOT, refusal, words_of


def masked(source):
    return markup.masked(source, "markdown")


DOCUMENT = """\
---
title: Left out
---
# Gulls *and* terns #

[![A badge](b.svg)](https://example.org/ci)

They **eat** [small fish](https://example.org/a_(b) "Title"), and ~~never~~ sleep
at [sea][ref].[^1] Run `gull --fly  high`. It's snake_case, 2 * 3 and a\\_b.

- [x] First item
- Second item
  goes on
  1. Nested

> Caf&eacute; &amp; bar<!-- no --> is
> open <https://example.org> today

| Bird | Eats |
|---|---|
| Tern | a \\| b |
|| fish<br>crabs |

```python
print("Left out")
```

    left out

<div title="Left out">
Shown <script>left(out)</script>
</div>

Last
====

[ref]: https://example.org/sea
[^1]: Or so they say.
"""
PARAGRAPHS = [
    "Gulls and terns",
    "They eat small fish, and never sleep at sea. Run gull --fly high. It's snake_case, 2 * 3 and a_b.",
    *("First item", "Second item goes on", "Nested", "Café & bar is open today"),
    *("Bird", "Eats", "Tern", "a | b", "fish crabs", "Shown", "Last", "Or so they say."),
]


def paragraphs(source):
    prose = masked(source)
    assert len(prose) == len(source)
    text = clean([Chunk("markdown", prose)], masking="document")
    gaps = ["\n" if gap == Gap.PARAGRAPH else " " for gap in text.gaps]
    return "".join(map(str.__add__, gaps, text.pieces.strings())).split("\n")[1:]


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("start", ["", "\ufeff"])
def test_only_the_prose_is_left(start, newline):
    assert paragraphs(start + DOCUMENT.replace("\n", newline)) == PARAGRAPHS


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("\u3000\u3000我们去学校。", ["我们去学校。"]),
        ("# \xa0Title\n- \xa0Item", ["Title", "Item"]),
        ("---\nRuled off.\n\n---\nEnd.", ["Ruled off.", "End."]),
        ("+++\n# Settings\na = 1\n+++\nEnd.", ["End."]),
        ("A[^a].\n[^a]: Ibid.\n\n    More.\n[^b]:\n    Last.", ["A.", "Ibid.", "More.", "Last."]),
        ("[x] is a link\n\n[x]: url", ["x is a link"]),
    ],
)
def test_prose_that_looks_like_something_else_stays(source, expected):
    assert paragraphs(source) == expected


@pytest.mark.parametrize(
    ("inside", "expected"),
    [
        ("Note: it rains.\n\nWe stay in.\n", ["Note: it rains.", "We stay in."]),
        ("Note: it rains.", ["Note: it rains."]),
        ("The rule is simple: stay in", ["The rule is simple: stay in"]),
        ("See https://example.org", ["See https://example.org"]),
        ("[Home](a.md) is near", ["Home is near"]),
        ("Take:\n\n- eggs\n", ["Take:", "eggs"]),
        ("# Rain", ["Rain"]),
        ("title: It rains.\n\ntags:\n- a\n# Or b\nabout: |\n  Long.\n", []),
        ("Title: Rain\nLast changed: Today, I think.", []),
        ("", []),
    ],
)
def test_only_settings_between_two_rules_are_front_matter(inside, expected):
    assert paragraphs(f"---\n{inside}\n---\nEnd.") == [*expected, "End."]


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("<p>It opens.</p><p>It\ncloses.</p>", ["It opens.", "It closes."]),
        ("Thin.<br /><br />Loud.</p><p>Long.", ["Thin.", "Loud.", "Long."]),
        ("<table><tr><td>a<td>b &lt; c&#39;s &amp d&e</table>", ["a", "b < c's & d&e"]),
        ("> <details><summary>Why</summary>\n> It is <b>so</b>.", ["Why", "It is so."]),
        ("<div>a<!-- b --><style>c</style><pre>d</pre><svg><svg></svg>e</svg>f", ["a", "f"]),
        ("<div><span hidden>a<span>b</span>c</span>d<img hidden>e", ["d e"]),
        ("<div>a <script>\nb\n\nc\n</script> d</div>\n\ne", ["a d", "e"]),
        ("<div>a\n<!-- b\n\nc -->\n\nd", ["a", "d"]),
        ("a <script>b()</script> c", ["a c"]),
        ("<div>a <![if b]> c <![ d> 1 < 2 <", ["a c 1 < 2 <"]),
        ("<div>" * 5000 + "Deep.", ["Deep."]),
    ],
    ids=lambda value: str(value)[:30],
)
def test_html_gives_its_visible_text(source, expected):
    assert paragraphs(source) == expected


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (
            '!!! note "Title"\n    Inside.\n\n    ??? tip\n\n        Deep.',
            ["Title", "Inside.", "Deep."],
        ),
        (
            ":::tip Title\nIn.\n:::\n::: {.note}\nAlso.\n:::\nEnd.",
            ["Title", "In.", "Also.", "End."],
        ),
        ("!!! What a day it was", ["!!! What a day it was"]),
        ("a\n    > b\n\n> c\n>     > d", ["a > b", "c > d"]),
        ("So\n$$\na\n=\n- b\n$$ (1)\nholds.", ["So", "holds."]),
        ("So\n\\[\na\n+ b\n\\]\n\\begin{align*}\nc\n\\end{align*}\nholds.", ["So", "holds."]),
        ("$$a$$ holds, as $$b_1 * c_1$$ does.", ["holds, as does."]),
        ("$$ is the price.\n\nSo is $$", ["$$ is the price.", "So is $$"]),
    ],
)
def test_admonitions_and_display_formulas_leave_their_prose(source, expected):
    assert paragraphs(source) == expected


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (
            r"Add $a_1 * b_2 * \$$ to $x$, $2 x$ and $a +" "\n" "b$.",
            [r"a_1 * b_2 * \$", "x", "2 x", "a +\rb"],
        ),
        (r"The $n$th CO$_2$, 设$y$为, $`z`$ and \(\pi\).", ["n", "_2", "y", "z", r"\pi"]),
        ("<p>Run <code> a &lt; b</code>.\n\nOr <code>*c*</code>.", ["a <\4\4\4 b", "*c*"]),
        ("It is 5$, 6$, $5 or $6, US$7-US$8, $1/$2 and $9 or 10$.", []),
        (r"Set $HOME/$USER and $PATH \(or my\_path\), not \$a\$.", []),
        ("Pay $5, or run `a$`.", ["a$"]),
    ],
)
def test_a_formula_is_one_word_and_money_is_not(source, expected):
    assert re.findall(f"{OPENS_CODE}(.*?){CLOSES_CODE}", masked(source)) == expected


def test_mathematics_leaves_sentences_whole(parser):
    source = (DATA / "maths.md").read_text()
    trees = parser.parse_text(source, markdown=True)
    loss = r"L = \sum_{i=1}^{n} (y_i - \hat{y}_i)^2"
    assert [tree.words for tree in trees] == [
        ["The", "loss", loss, "falls", "at", "each", "step", "."],
        ["Let", "a_1 * b_1 * c_1", "be", "the", "product", "."],
        "It costs $ 5 now and $ 7 later .".split(),
        ["The", "update", "is"],
        ["where", r"\eta", "is", "the", "step", "size", "."],
    ]
    assert all(source[slice(*word.span)] == word.form for tree in trees for word in tree)


@pytest.mark.parametrize(
    "line",
    [
        lambda depth: "  " * depth + "- ",
        lambda depth: "\n" + "   " * depth + "1. ",
        lambda depth: "\n" + ">" * depth,
        lambda depth: "\n" + "> - " * depth,
    ],
)
def test_no_depth_of_nesting_loses_prose(line):
    source = "".join(f"{line(depth)}Level *{depth}*\n" for depth in range(130))
    expected = [f"Level {depth}" for depth in range(130)]
    assert paragraphs(source + "\nThe end.") == [*expected, "The end."]


@pytest.mark.parametrize(
    ("start", "unit"),
    [("", "- a\n"), ("b|b\n-|-\n", "a|a\n"), ("", "a\n\n"), ("", "*a* "), ("<div>", "<b>a</b>")],
)
def test_memory_is_a_small_multiple_of_the_text(start, unit, monkeypatch):
    monkeypatch.setattr(markdown_blocks, "_FEW_LINES", 0)
    monkeypatch.setattr("swiftjax.formats.markdown_inline._MAX_SIGNS", 100)
    source = start + unit * 2000
    masked(source[:500])
    tracemalloc.start()
    try:
        prose = masked(source)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 60 * len(source)
    assert (prose.count("a"), prose.count("*")) == (source.count("a"), 0)


def test_a_long_link_target_is_never_cut():
    assert paragraphs(f"A ![b](data:image/png;base64,{'aB/+' * 100_000}) *c*.") == ["A c."]


def rendered(source):
    """The text of the page that the library itself renders, without its white space."""
    library, texts = MarkdownIt("js-default", {"html": True}), []
    page = re.sub(r'(?s)<pre>.*?</pre>|<a href="x:y">x:y</a>', "", library.render(source))
    reader = HTMLParser()
    reader.handle_data = texts.append
    reader.feed(page + " ")
    return "".join("".join(texts).split())


@pytest.mark.parametrize("few_lines", [0, 10_000])
def test_random_markup_leaves_what_the_library_renders(few_lines, monkeypatch):
    monkeypatch.setattr(markdown_blocks, "_FEW_LINES", few_lines)
    inline = "a|b c| |  |\n|\n\n|*|**|_|`|``|[|]|](u)|![|<b>|<x:y>|\\|&amp;|&|~~|~|[r]|\xa0"
    blocks = ["> ", "- ", "1. ", "# ", "```", "\t", "=", "\n\n[r]: u\n\n", "\n\nd | e\n-|-\n"]
    html = ["\n<div>", "</p>", "<!-- z -->"]
    pieces, rng = [*inline.split("|"), *blocks, *html, " | "], random.Random(few_lines)
    for _ in range(1500):
        source = "x" + "".join(rng.choices(pieces, k=rng.randint(1, 14)))
        assert line_ends_in(masked(source)) == source.count("\n"), source
        # These are a task's box, a cell's escaped space and an opening formula.
        if not any(special in source for special in ("[ ]", "\\ | ", "\\[")):
            assert "".join(paragraphs(source)).replace(" ", "") == rendered(source), source


def test_words_have_their_places_and_code_is_one_name(parser):
    trees = parser.parse_text(DOCUMENT, markdown=True)
    written = {word.form: DOCUMENT[slice(*word.span)] for tree in trees for word in tree}
    assert {form: text for form, text in written.items() if form != text} == {
        "gull --fly high": "gull --fly  high",
        "a_b": "a\\_b",
        "Café": "Caf&eacute;",
        "&": "&amp;",
    }
    (run,) = (tree for tree in trees if tree[0].form == "Run")
    assert (run.words, run.lemmas[1]) == (["Run", "gull --fly high", "."], "gull --fly high")
    assert (run.upos[1], run.deprels[1]) == ("PROPN", "obj")


def test_no_word_runs_over_markup(parser):
    source = "See [setup](a.md).py, [Flax](b.md)'s docs, **un**like `x`s and me**@**example.org."
    words = [word for tree in parser.parse_text(source, markdown=True) for word in tree]
    assert all(source[slice(*word.span)] == word.form for word in words)
    assert {"Flax", "'s", "x"} <= {word.form for word in words}


def test_our_own_docs_give_prose_that_slices_back(parser):
    pages = [*PAGES, ROOT / "CHANGELOG.md", *ROOT.glob("swiftjax/data/*/README.md")]
    texts = [page.read_text() for page in pages]
    for text, trees in zip(texts, parser.pipe_text(texts, markdown=True), strict=True):
        targets = set(re.findall(r"\]\(([^)\s]*[/#][^)\s]*)\)", text)) - set(
            re.findall("`(.*?)`", text)
        )
        for tree in trees:
            assert not re.search(r"```|\||\]\(", tree.text), tree.text
            assert not targets & {*tree.words}
            assert [text[slice(*span)] for span in tree.spans] == tree.words


def test_every_way_in_gives_the_same_words(parser, parsed, tmp_path):
    long = DOCUMENT + "\nA [late][far] link.\n" * 2000 + "\n[far]: https://example.org\n"
    texts = [DOCUMENT, long]
    expected = parser.table(texts, markdown=True, tags="upos")
    assert expected["form"].to_pylist()[-4:] == ["A", "late", "link", "."]
    paths = [tmp_path / "a.md", tmp_path / "b.markdown"]
    for path, text in zip(paths, texts, strict=True):
        path.write_text(text, "utf-8-sig")
    (tmp_path / "a.jsonl").write_text("\n".join(json.dumps({"text": text}) for text in texts))
    pq.write_table(pa.table({"text": texts}), tmp_path / "a.parquet")
    in_parts = ["--work-dir", tmp_path / "job", "--part-bytes", 1000]
    for inputs in (
        paths,
        [*paths, *in_parts],
        *([tmp_path / f"a.{kind}", "--markdown"] for kind in ("jsonl", "parquet")),
    ):
        parsed(*inputs, "--tags", "upos", "-o", tmp_path / "out.parquet")
        found = pq.read_table(tmp_path / "out.parquet")
        assert found.select(["sentence", "form", "start", "end"]) == expected.select(
            ["sentence", "form", "start", "end"]
        )
    output = parsed(paths[0])[0]
    assert output.count("# newpar") == len(PARAGRAPHS)
    assert words_of(parsed(paths[0], "--input-format", "text")[0])[0][0]["form"] == "---"


def test_a_bad_file_gets_one_line(tmp_path):
    (path := tmp_path / "a.md").write_bytes(b"# Title\n\n```\n\xff\n```\nOne\ntwo caf\xe9.\n")
    assert "a.md:7: the text is not UTF-8" in refusal(parse, path)
    path.write_bytes(b"a " * MAX_ITEM_BYTES)
    assert "a.md: Markdown and HTML are read whole, and this is longer than the limit" in refusal(
        parse, path
    )
