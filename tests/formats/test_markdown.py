"""Markdown's prose, and its places in the source."""

import json
import random
import re

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from markdown_it import MarkdownIt

from swiftjax import parse
from swiftjax.batch import Chunk
from swiftjax.formats.cleaning import Gap, clean
from swiftjax.formats.lines import MAX_ITEM_BYTES
from swiftjax.formats.markdown import masked
from tests.helpers import PAGES, ROOT, refusal, words_of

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

<div>
Left out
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
    *("Bird", "Eats", "Tern", "a | b", "fish crabs", "Last", "Or so they say."),
]


def paragraphs(source):
    prose = masked(source)
    assert len(prose) == len(source)
    text = clean([Chunk("markdown", prose)])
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


def rendered(source):
    """The text of each block, as the library itself reads it."""

    def text(token):
        if token.markup == "autolink":
            return "\1" if token.nesting > 0 else "\2"
        return token.content if token.type in ("text", "code_inline") else ""

    blocks = MarkdownIt("js-default", {"html": True}).parse(source)
    texts = ("".join(map(text, block.children)) for block in blocks if block.type == "inline")
    return [letters for text in texts if (letters := re.sub(r"\x01.*?\x02|\s", "", text))]


def test_random_markup_leaves_what_the_library_renders():
    inline = "a|b c| |  |\n|\n\n|*|**|_|`|``|[|]|](u)|![|<b>|<x:y>|\\|&amp;|&|~~|~|[r]|\xa0"
    blocks = ["> ", "- ", "1. ", "# ", "```", "\t", "=", "\n\n[r]: u\n\n", "\n\nd | e\n-|-\n"]
    pieces, rng = [*inline.split("|"), *blocks, " | "], random.Random(0)
    for _ in range(3000):
        source = "x" + "".join(rng.choices(pieces, k=rng.randint(1, 14)))
        if "[ ]" not in source and "\\ | " not in source:  # The first is a task's box.
            assert [text.replace(" ", "") for text in paragraphs(source)] == rendered(source), (
                source
            )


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
    assert "a.md: Markdown is read whole, and this is longer than the limit" in refusal(parse, path)
