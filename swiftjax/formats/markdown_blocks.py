"""Find the blocks of a Markdown document that hold text: paragraphs, headings, cells and HTML.

markdown-it-py's block rules do the parsing. Its tokens are read as they are made and not kept, since
they take 400 times the memory of a list of short items.
"""

import re
from array import array
from collections import deque
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock
from markdown_it.token import Token

_MAX_LEVEL = 100
"""Blocks that lie deeper are read as plain paragraphs. A list takes two levels, and a quote one."""
_MAX_QUOTED_LINES = 2**20
"""The library copies a quote's line table at each level, so this limits levels times lines."""
_FEW_LINES = 10_000
"""Up to so many, the library's own line tables are used, which are quicker to make."""
_CONTAINER_MARKS = re.compile(r"(?:[ \t]*+(?:>|(?:[-+*]|[0-9]{1,9}[.)])(?![^ \t])))*+[ \t]*+")
_OPENS_FORMULA = re.compile(r"\$\$|\\\[(?=\s*$)|\\begin\{([A-Za-z]+\*?)\}")
_AFTER_FORMULA = re.compile(r"[ \t.,;]*+(?:\([\w.:-]+\)|\{#[\w.:-]+\})?[ \t]*+")
"""Punctuation, and the equation's number or label."""


class Block(NamedTuple):
    """A span of the document that holds text."""

    start: int
    end: int
    quote_depth: int
    """How many block quotes it lies in. Its lines after the first still have their `>` marks."""
    is_html: bool


def text_blocks(text: str) -> tuple[Iterator[Block], dict[str, Any]]:
    """Return the blocks that hold text, in order, and the document's link definitions."""
    state = _State(text)
    state.md.block.tokenize(state, 0, state.lineMax)
    state.record_last_token()
    return state.blocks(), state.env["references"]


class _State(StateBlock):
    """The library's parser state, changed to keep only the spans of text, as packed numbers."""

    def __init__(self, text: str) -> None:
        environment: dict[str, Any] = {"references": {}, "duplicate_refs": deque(maxlen=0)}
        has_few_lines = text.count("\n") <= _FEW_LINES
        super().__init__(text if has_few_lines else "", _parser(), environment, [])
        if not has_few_lines:
            self._set_packed_lines(text)
        self.quote_depth = 0
        self._fields = array("i")
        """Those of each `Block`, laid end to end."""
        self._done = 0
        self._is_in_cell = False

    def _set_packed_lines(self, text: str) -> None:
        """Set the text and its line tables, in a fifth of the memory that the library's lists take."""
        self.src = text
        tables = [array("i") for _ in range(4)]
        self.bMarks, self.eMarks, self.tShift, self.sCount = tables  # type: ignore[assignment]
        for line in re.finditer(r"(?m)^(?!\Z)([ \t]*+).*", text):
            self.bMarks.append(line.start())
            self.eMarks.append(line.end())
            self.tShift.append(len(line[1]))
            self.sCount.append(len(line[1].expandtabs(4)))
        self.lineMax = len(self.bMarks)
        for table, past_the_end in zip(tables, (len(text), len(text), 0, 0), strict=True):
            table.append(past_the_end)
        self.bsCount = array("i", [0]) * len(self.bMarks)  # type: ignore[assignment]

    def blocks(self) -> Iterator[Block]:
        for at in range(0, len(self._fields), 4):
            start, end, quote_depth, is_html = self._fields[at : at + 4]
            yield Block(start, end, quote_depth, bool(is_html))

    def push(self, ttype: str, tag: str, nesting: Any) -> Token:
        """Make a token. A rule fills it in afterwards, so it is read when the next one is made."""
        self.record_last_token()
        if tag == "blockquote":
            self.quote_depth += nesting
        elif tag in ("td", "th"):
            self._is_in_cell = nesting > 0
        return super().push(ttype, tag, nesting)

    def record_last_token(self) -> None:
        """Drop the latest token, and record its span if it holds text."""
        if not self.tokens:
            return
        token = self.tokens.pop()
        if token.type in ("inline", "html_block") and token.content and token.map:
            start, end = self._span_of(token.content, *token.map)
            self.add_block(start, end, is_html=token.type == "html_block")

    def add_block(self, start: int, end: int, is_html: bool = False) -> None:
        if self._done <= start < end:
            self._fields.extend((start, end, self.quote_depth, is_html))
            self._done = end

    def _span_of(self, content: str, first_line: int, end_line: int) -> tuple[int, int]:
        """Find a token's content in the source. The library records only its lines."""
        line_start, line_end = self._bounds(first_line)
        if self._is_in_cell:
            content = content.replace("|", "\\|")
            start = self.src.find(content, max(self._done, line_start), line_end)
            return start, start + len(content)
        # The indentation is stripped because a tab in it may have become spaces.
        first = content.partition("\n")[0].lstrip(" \t")
        start = self.src.rfind(first, line_start, line_end)
        if end_line == first_line + 1:
            return start, start + len(first)
        last = content.rpartition("\n")[2].lstrip(" \t")
        return start, self.src.rfind(last, *self._bounds(end_line - 1)) + len(last)

    def _bounds(self, line: int) -> tuple[int, int]:
        """Return a whole line's span. `bMarks` will not do, since a quote moves it past its marks."""
        return self.eMarks[line - 1] + 1 if line else 0, self.eMarks[line]


def _deep_paragraph(state: Any, line: int, end_line: int, silent: bool) -> bool:
    """A block rule that reads what is nested too deeply as a paragraph, less its list and quote marks.

    The library recurses for each level, and at its own limit would skip the rest of the document.
    """
    if state.level < _MAX_LEVEL and (state.quote_depth - 1) * state.lineMax < _MAX_QUOTED_LINES:
        return False
    start = _after_marks(state, line)
    line += 1
    while line < end_line and _continues_paragraph(state, line):
        line += 1
    state.record_last_token()
    state.add_block(start, state.eMarks[line - 1])
    state.line = line
    return True


def _continues_paragraph(state: StateBlock, line: int) -> bool:
    if state.isEmpty(line) or 0 <= state.sCount[line] < state.blkIndent:
        return False
    return _after_marks(state, line) == _text_start(state, line)


def _after_marks(state: StateBlock, line: int) -> int:
    marks = _CONTAINER_MARKS.match(state.src, _text_start(state, line), state.eMarks[line])
    assert marks  # It may be empty.
    return marks.end()


def _text_start(state: StateBlock, line: int) -> int:
    return state.bMarks[line] + state.tShift[line]


def _display_formula(state: StateBlock, line: int, end_line: int, silent: bool) -> bool:
    r"""A block rule that skips a formula on lines of its own: `$$`, `\[` or `\begin{...}`.

    Its lines may look like lists or headings. As in TeX, it holds no blank line, so a stray `$$`
    cannot hide the paragraphs after it.
    """
    opening = _OPENS_FORMULA.match(state.src, _text_start(state, line), state.eMarks[line])
    if not opening or state.sCount[line] - state.blkIndent >= 4:
        return False
    closing = {"$$": "$$", "\\[": "\\]"}.get(opening[0]) or f"\\end{{{opening[1]}}}"
    start = opening.end()
    while (found := state.src.find(closing, start, state.eMarks[line])) < 0:
        line += 1
        if line >= end_line or state.isEmpty(line):
            return False
        start = _text_start(state, line)
        if opening[0] != closing and state.src.startswith(opening[0], start):
            return False  # Or a run of unclosed formulas would take quadratic time.
    if not _AFTER_FORMULA.fullmatch(state.src, found + len(closing), state.eMarks[line]):
        return False
    if not silent:
        state.line = line + 1
    return True


@cache
def _parser() -> MarkdownIt:
    """Return a parser of CommonMark's blocks, GitHub's tables and display formulas."""
    parser: Any = MarkdownIt("js-default", {"html": True, "maxNesting": 2 * _MAX_LEVEL})
    parser.block.ruler.before("table", "deep_paragraph", _deep_paragraph)
    interrupts = {"alt": ["paragraph", "reference", "blockquote", "list"]}
    parser.block.ruler.before("table", "display_formula", _display_formula, interrupts)
    # No link is followed or rendered, so any target will do as it is.
    parser.normalizeLink = str
    parser.validateLink = lambda _: True
    return parser
