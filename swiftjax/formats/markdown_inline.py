"""Mask the markup inside a Markdown paragraph: emphasis, links, code, formulas, tags and entities.

markdown-it-py says what is markup. It records no offsets within a paragraph, so its inline rules are
called from a rule of ours, which does.
"""

import re
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

from markdown_it import MarkdownIt, rules_inline
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token

from swiftjax.formats.html_elements import masked_tag
from swiftjax.formats.html_text import masked_html
from swiftjax.formats.masks import (
    DROPPED,
    HARD_BREAK,
    MARKUP,
    SOFT_BREAK,
    filled,
    masked_code,
    masked_entity,
)

_Rule = Callable[[StateInline, bool], bool]
"""Reads one construct at `state.pos`, if there is one. If `silent`, it only moves past it."""

_SIGNS = r"\\`*_~\[<&$"
_MAY_BE_MARKUP = re.compile(f"[{_SIGNS}]")
_PLAIN = re.compile(rf"(?:[^{_SIGNS}\]!]+|!(?!\[)|(?<=[^\W_])_+(?=[^\W_]))++")
_MAX_SIGNS = 10_000
"""A paragraph is read in slices with at most so many signs of markup, which take 1 kB each."""

_FOOTNOTE_LABEL = re.compile(r"\[\^[^\s\[\]]+\]")
_TASK_OR_ALERT_LABEL = re.compile(r"^\[(?:[ xX]|![A-Z]+)\](?=\s|\Z)")
_TAG_NAME = re.compile(r"</?([A-Za-z][A-Za-z0-9-]*)")
_WHOLE_ELEMENT = re.compile(
    r"(?i)<(script|style)(?=[\s>])(?:[^<`]++|<(?!/?\1))*+</\1\s*>|<code>[^<`]++</code>"
)
"""An element whose content is not Markdown's prose."""

_DISPLAY_FORMULA = re.compile(r"\$\$(?:[^$`\\]|\\(?s:.))++\$\$")
_DOLLAR_FORMULA = re.compile(
    r"""
    (?: (?<![A-Za-z0-9$]) | (?=\$[_^]) )   # Not US$5 or 5$, but CO$_2$.
    (\$) (?!\s) (?![\d.,]+[A-Za-z]?,?\s+[a-z]{2})   # Not $5 or ...
    ((?: [^$`\\] | \\(?s:.) )++)
    (?<!\s) (\$)
    (?: (?![A-Za-z0-9]) | (?=(?:th|s)\b) )   # Not $1/$2 or $HOME/$USER, but $n$th.
    """,
    re.VERBOSE,
)
"""As in Pandoc, neither dollar sign has a space on its inner side."""
_GITHUB_FORMULA = re.compile(r"(\$`)([^`]++)(`\$)")
_BRACKETED_FORMULA = re.compile(r"(\\\()((?:[^\\`]|\\[^()])++)(\\\))")
_LOOKS_LIKE_TEX = re.compile(r"\\[A-Za-z]|(?<!\\)[_^={]|\A .* \Z|\A[A-Za-z]\Z")
r"""Without this, `\(` and `\)` are the escaped brackets that CommonMark takes them for."""


def masked_paragraph(text: str, references: dict[str, Any]) -> str:
    """Return a paragraph with its markup masked. `references` are the link definitions."""
    if _MAY_BE_MARKUP.search(text):
        text = "".join([_masked_slice(piece, references) for piece in _slices(text)])
    return text.replace("  \n", f" {HARD_BREAK}\n").replace("\n", SOFT_BREAK)


def _slices(text: str) -> Iterator[str]:
    """Cut a paragraph with very much markup: at a line end, or else a full stop or a space."""
    longest_slice = re.compile(rf"(?:[^{_SIGNS}]*+[{_SIGNS}]){{{_MAX_SIGNS}}}+")
    start = 0
    while len(text) - start > _MAX_SIGNS and (longest := longest_slice.match(text, start)):
        end = longest.end()
        for separator in ("\n", ". ", " "):
            if (found := text.rfind(separator, (start + end) // 2, end)) >= 0:
                end = found + len(separator)
                break
        yield text[start:end]
        start = end
    yield text[start:]


class _Edits:
    """What is to replace the markup of one text. Each replacement has the length of its original."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.replacements: list[tuple[int, str]] = []
        self.delimiters: list[tuple[Token, int, int]] = []
        """Each `*`, `_` or `~~` with its offset and length. It is markup if it finds a partner."""

    def applied(self) -> str:
        # The library empties the token of a delimiter that has found a partner.
        paired = [(at, MARKUP * size) for token, at, size in self.delimiters if not token.content]
        pieces: list[str] = []
        done = 0
        for start, new in sorted(self.replacements + paired):
            pieces += self.text[done:start], new
            done = start + len(new)
        return "".join([*pieces, self.text[done:]])


def _masked_slice(text: str, references: dict[str, Any]) -> str:
    parser, edits = _parser(), _Edits(text)
    parser.inline.parse(text, parser, {"references": references, "edits": edits}, [])
    return edits.applied()


def _any_construct(state: StateInline, silent: bool) -> bool:
    """The parser's only rule. It tries the real ones, and records what the one that fits has read."""
    start, token_count = state.pos, len(state.tokens)
    if plain := _PLAIN.match(state.src, start, state.posMax):
        state.pos = plain.end()
        if not silent and token_count and state.tokens[-1].content:
            state.push("text", "", 0)  # Or two runs of stars would pass for one.
        return True
    if not any(rule(state, silent) for rule in _RULES.get(state.src[start], ())):
        return False
    # An image's description is parsed as a text of its own.
    if not silent and len(state.tokens) > token_count and state.src is state.env["edits"].text:
        _record(state, start, state.tokens[token_count:])
    return True


def _record(state: StateInline, start: int, tokens: list[Token]) -> None:
    """Record the edits for the tokens that a rule has just made, from `start` to `state.pos`."""
    edits: _Edits = state.env["edits"]
    old = state.src[start : state.pos]
    if old[0] in "*_~":
        end = state.pos
        for token in reversed(tokens):
            if end > start:
                end -= len(token.content)
                edits.delimiters.append((token, end, len(token.content)))
    elif old[0] == "[" and tokens[-1].type == "link_close":
        label_end = state.md.helpers.parseLinkLabel(state, start, True)
        edits.replacements.append((start, MARKUP))
        edits.replacements.append((label_end, filled(old[label_end - start :], MARKUP)))
    else:
        edits.replacements.append((start, _masked_construct(old, tokens[-1])))


def _masked_construct(old: str, token: Token) -> str:
    """Mask a construct that holds no other. `token` is the last that its rule made."""
    if token.type == "masked":
        return token.content
    if token.type == "code_inline":
        size = len(token.markup)
        return masked_code(token.markup, old[size:-size], token.markup)
    if token.type == "hardbreak":
        return HARD_BREAK + old[1:]
    if token.type == "html_inline":
        name = _TAG_NAME.match(old)
        return masked_tag(old, name[1].lower() if name else "")
    if old[0] == "\\":  # Before a letter, a backslash is itself.
        return old if token.content == old else DROPPED + old[1:]
    if old[0] == "&":
        return masked_entity(old, token.content)
    return filled(old, " ")  # An image, or an address in angle brackets.


def _rule(pattern: re.Pattern[str], mask: Callable[[re.Match[str]], str | None]) -> _Rule:
    """Make a rule that replaces a match of `pattern` by `mask(match)`, unless that is None."""

    def rule(state: StateInline, silent: bool) -> bool:
        found = pattern.match(state.src, state.pos, state.posMax)
        if not found or (new := mask(found)) is None:
            return False
        if silent and found[0].startswith("["):
            return False  # The library would take it for a link inside a link.
        if not silent:
            state.push("masked", "", 0).content = new
        state.pos = found.end()
        return True

    return rule


def _as_markup(found: re.Match[str]) -> str:
    return filled(found[0], MARKUP)


def _as_word(found: re.Match[str]) -> str:
    return masked_code(*found.groups())


def _as_word_if_tex(found: re.Match[str]) -> str | None:
    return _as_word(found) if _LOOKS_LIKE_TEX.search(found[2]) else None


_RULES: dict[str, tuple[_Rule, ...]] = {
    "*": (rules_inline.emphasis.tokenize,),
    "_": (rules_inline.emphasis.tokenize,),
    "~": (rules_inline.strikethrough.tokenize,),
    "`": (rules_inline.backtick,),
    "!": (rules_inline.image,),
    "&": (rules_inline.entity,),
    "\\": (_rule(_BRACKETED_FORMULA, _as_word_if_tex), rules_inline.escape),
    "$": (
        _rule(_DISPLAY_FORMULA, lambda found: filled(found[0], " ")),
        _rule(_GITHUB_FORMULA, _as_word),
        _rule(_DOLLAR_FORMULA, _as_word),
    ),
    "[": (
        _rule(_FOOTNOTE_LABEL, _as_markup),
        rules_inline.link,
        _rule(_TASK_OR_ALERT_LABEL, _as_markup),
    ),
    "<": (
        rules_inline.autolink,
        _rule(_WHOLE_ELEMENT, lambda found: masked_html(found[0])),
        rules_inline.html_inline,
    ),
}
"""The rules to try at each character, in order."""


@cache
def _parser() -> MarkdownIt:
    """Return a parser of CommonMark's inline markup, GitHub's additions and formulas."""
    # Brackets that nest more deeply stay text. Each level costs time at every unclosed bracket.
    parser: Any = MarkdownIt("js-default", {"html": True, "maxNesting": 20})
    parser.inline.ruler.at("text", _any_construct)
    parser.inline.ruler.enableOnly("text")
    parser.inline.ruler2.disable("fragments_join")
    # No link is followed or rendered, so any target will do as it is.
    parser.normalizeLink = str
    parser.validateLink = lambda _: True
    return parser
