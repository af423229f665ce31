"""Mask all of a Markdown document but its prose, character for character, so that offsets hold.

`markdown_blocks` finds the paragraphs, `markdown_inline` and `html_text` mask the markup inside them,
and `masks` has the characters that stand in for it.
"""

import re
from io import StringIO

from swiftjax.formats.masks import (
    OUTSIDE,
    filled,
)

_PLAIN_LINE = re.compile(r"[^\W\d_][^\n\\`*_~\[<&$]*+")
"""A document that cannot hold markup, as many short records are."""
_FENCED_START = re.compile(r"(?ms)(---|\+\+\+)[ \t]*\n(.*?)^(?:\1|\.\.\.)[ \t]*$")
_TOML_START = re.compile(r"(?:[ \t]*(?:#.*)?\n)*+[ \t]*(?:[\w.\"' -]+=|\[|\Z)")
_YAML_KEY = r"(?:\"[^\"\n]*\"|'[^'\n]*'|[\w$@][^\s:]*(?:[ ][^\s:]+){0,2})[ ]*:(?!\S)"
_NOT_YAML = re.compile(rf"(?m)^(?![\s#\]}}]|-\s|{_YAML_KEY}|\Z)")
_ANY_KEY = re.compile(rf"(?m)^{_YAML_KEY}")
_LOWER_CASE_KEY = re.compile(r"(?m)^[\"']?[a-z_][\w.\"'-]*[ ]*:(?!\S)")
_ENDS_NO_SENTENCE = re.compile(r"(?m)[^\s.!?。][ \t]*$")

_FOOTNOTE = re.compile(r"(?m)^\[\^[^\s\[\]]+\]:")
_INDENTED_ADMONITION = re.compile(
    r"(?m)^( *+)((?:!!!|\?\?\?\+?) [\w-]+(?: inline(?: end)?)?|===(?= \"))(?:( \")(.*)\")? *$"
)
"""MkDocs' `!!! note "Title"` and `=== "Tab"`, whose text is indented beneath them."""
_FENCED_ADMONITION = re.compile(r"(?m)^( *+)(:::++ ?(?:\{.*?\}|[\w.-]*+))(?: (.*)|\[(.*)\])? *$")
"""The `:::tip Title` and `:::` of Docusaurus, MyST and Pandoc."""

_OPENS_HIDDEN_HTML = re.compile(r"(?i)<!--|<(?:script|style|pre)(?=[\s>])")
_HIDDEN_HTML = re.compile(
    r"(?i)<!--(?:[^<-]++|<(?!!--)|-(?!->))*+-->|<(script|style|pre)(?:[^<]++|<(?!/?\1))*+</\1\s*>"
)


def masked_markdown(document: str) -> str:
    """Mask a document whose line ends are all line feeds."""
    if _PLAIN_LINE.fullmatch(document):
        return document
    # These load markdown-it-py, which other formats should not wait for.
    from swiftjax.formats.html_text import masked_html
    from swiftjax.formats.markdown_blocks import text_blocks
    from swiftjax.formats.markdown_inline import masked_paragraph

    body_start = _body_start(document)
    text = _as_commonmark(document[body_start:])
    blocks, references = text_blocks(text)
    output = StringIO(newline="")
    output.write(filled(document[:body_start], OUTSIDE))
    done = 0
    for start, end, quote_depth, is_html in blocks:
        if end <= done:
            continue
        start = max(start, done)
        if is_html:
            end = _end_of_html(text, start, end)
        block = _without_quote_marks(text[start:end], quote_depth)
        output.write(filled(text[done:start], OUTSIDE))
        output.write(masked_html(block) if is_html else masked_paragraph(block, references))
        done = end
    output.write(filled(text[done:], OUTSIDE))
    return output.getvalue()


def _body_start(document: str) -> int:
    """Return the offset after any byte-order mark and front matter."""
    start = 1 if document.startswith("\ufeff") else 0
    if fenced := _FENCED_START.match(document, start):
        fence, inside = fenced.groups()
        if _TOML_START.match(inside) if fence == "+++" else _is_yaml_front_matter(inside):
            return fenced.end()
    return start


def _is_yaml_front_matter(text: str) -> bool:
    """Tell settings from prose that stands between two `---` rules.

    Every line must fit a YAML mapping. `Note: it rains.` does too, so where no key is in lower case,
    blank lines, or a full stop on every line, mean prose.
    """
    if _NOT_YAML.search(text) or not _ANY_KEY.search(text):
        return False
    if _LOWER_CASE_KEY.search(text):
        return True
    return "\n\n" not in f"\n{text}" and bool(_ENDS_NO_SENTENCE.search(text))


def _as_commonmark(text: str) -> str:
    """Rewrite footnotes and admonitions as CommonMark of the same length and layout.

    A footnote or an indented admonition becomes a list item, so that its text passes for neither code
    nor a link definition. The fence of an admonition becomes a heading, which holds any title.
    """

    def list_item(label: str) -> str:
        return "- ".ljust(len(label), OUTSIDE)

    def indented(found: re.Match[str]) -> str:
        indent, label, quote, title = found.groups("")
        return (indent + list_item(label + quote) + title).ljust(len(found[0]), OUTSIDE)

    def fenced(found: re.Match[str]) -> str:
        indent, label, title, title_in_brackets = found.groups("")
        heading = indent + "#".ljust(len(label) + 1) + title + title_in_brackets
        return heading.rstrip().ljust(len(found[0]))

    if "[^" in text:
        text = _FOOTNOTE.sub(lambda found: list_item(found[0]), text)
    if "!!!" in text or "???" in text or '=== "' in text:
        text = _INDENTED_ADMONITION.sub(indented, text)
    if ":::" in text:
        text = _FENCED_ADMONITION.sub(fenced, text)
    return text


def _end_of_html(text: str, start: int, end: int) -> int:
    """Extend an HTML block, which a blank line ends, over a script or comment that it leaves open."""
    while opening := _OPENS_HIDDEN_HTML.search(text, start, end):
        start = (_HIDDEN_HTML.match(text, opening.start()) or opening).end()
    return max(start, end)


def _without_quote_marks(block: str, quote_depth: int) -> str:
    """Replace the `>` marks at the start of a quoted block's later lines by spaces."""
    if not quote_depth or "\n" not in block:
        return block
    marks = rf"(?<=\n)(?:[ \t]*>){{1,{quote_depth}}}"
    return re.sub(marks, lambda found: " " * len(found[0]), block)
