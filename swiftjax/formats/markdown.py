"""Mask all of a Markdown document but its prose, character for character, so that offsets hold.

markdown-it-py says what is markup. It records no places within a paragraph, so its inline rules are
called from a rule of ours, which does.
"""

import re
from collections.abc import Iterator
from functools import cache, partial
from itertools import accumulate, pairwise
from typing import Any

# What stands in for the characters that are not prose. A soft break still counts as a line.
OUTSIDE, SOFT_BREAK, HARD_BREAK = "\f", "\r", "\v"
MARKUP, DROPPED = "\u200b", "\0"
"""The first parts two words that touch, so that no word's span holds markup. The second does not."""
OPENS_CODE, CLOSES_CODE = "\2", "\3"
REST_OF_ENTITY = "\4"
CODE_READS_AS = "Python"
"""The networks see this in place of inline code, which plays the part of a name whatever it holds."""

_RESERVED = re.compile("[\2-\4\v\f]")
_BEFORE_BODY = re.compile(
    r"\ufeff?((---|\+\+\+)[ \t]*\n(?=(?:#.*\n)*(?:[\w\"'\[].*[:=\]]|\2))"
    r"(?s:.*?)(?<=\n)(\2|\.\.\.)[ \t]*(\n|\Z))?"
)
"""Any byte-order mark and front matter, which starts with a key where a ruled page does not."""
_MAY_BE_MARKUP = re.compile(r"[\\`*_~\[<&]")
_PLAIN = re.compile(r"(?:[^\\`*_~\[\]<&!]+|!(?!\[)|(?<=[^\W_])_+(?=[^\W_]))+")
_QUOTE_MARKS = re.compile(r"(?<=\n)[ \t]*>[ \t>]*")
# GitHub's footnotes, boxes of task lists and alerts.
_NOTE_LABEL = re.compile(r"\[\^[^\s\[\]]+\]")
_BOX = re.compile(r"^\[(?:[ xX]|![A-Z]+)\](?=\s|\Z)")
_FOOTNOTE = re.compile(r"(?m)^\[\^[^\s\[\]]+\]:")
_LINE_BREAK_TAG = re.compile(r"(?i)<br\b")


class Unmasked(str):
    """The content of a chunk whose Markdown is yet to be read, on any core."""


def masked(source: str) -> str:
    text = _RESERVED.sub(lambda found: " " if found[0].isspace() else DROPPED, source)
    if "\r" not in text:
        return _masked(text)
    # The library knows only LF, so each CR goes back afterwards as a character that is dropped.
    lines = text.split("\r\n")
    whole = _masked("\n".join(lines).replace("\r", "\n"))
    cuts = [0, *(end - 1 for end in accumulate(len(line) + 1 for line in lines))]
    return DROPPED.join(whole[start:end] for start, end in pairwise(cuts))


def _masked(whole: str) -> str:
    head: str = _BEFORE_BODY.match(whole)[0]  # type: ignore[index]
    # A footnote is laid out as an item of a list is, and must not pass for a link's definition.
    text = _FOOTNOTE.sub(lambda label: "- ".ljust(len(label[0]), OUTSIDE), whole[len(head) :])
    environment: dict[str, Any] = {}
    pieces, done = [_filled(head, OUTSIDE)], 0
    for start, end in _paragraphs(text, environment):
        pieces += _filled(text[done:start], OUTSIDE), _prose(text[start:end], environment)
        done = end
    return "".join([*pieces, _filled(text[done:], OUTSIDE)])


def _paragraphs(text: str, environment: dict[str, Any]) -> Iterator[tuple[int, int]]:
    """Yield the places of paragraphs, headings and cells, once all link definitions are known."""
    markdown, tokens = _markdown(), list[Any]()
    markdown.block.parse(text, markdown, environment, tokens)
    lines, done = [0, *accumulate(len(line) + 1 for line in text.split("\n"))], 0
    for before, token in pairwise(tokens):
        if token.type != "inline" or not token.content:
            continue
        first, last = token.content.partition("\n")[0], token.content.rpartition("\n")[2]
        first, last = first.lstrip(" \t"), last.lstrip(" \t")  # A tab may have become spaces.
        line, end_line = token.map
        if before.tag in ("td", "th"):
            first = last = first.replace("|", "\\|")
            start = text.find(first, max(done, lines[line]), lines[line + 1])
        else:
            start = text.rfind(first, lines[line], lines[line + 1])
        at = (
            start
            if end_line == line + 1
            else text.rfind(last, lines[end_line - 1], lines[end_line])
        )
        if min(start, at) >= done:
            yield start, (done := at + len(last))


def _prose(text: str, environment: dict[str, Any]) -> str:
    if ">" in text:
        text = _QUOTE_MARKS.sub(lambda marks: " " * len(marks[0]), text)
    if _MAY_BE_MARKUP.search(text):
        text = _without_markup(text, environment)
    return text.replace("  \n", f" {HARD_BREAK}\n").replace("\n", SOFT_BREAK)


def _without_markup(text: str, environment: dict[str, Any]) -> str:
    markdown, characters = _markdown(), list(text)
    environment |= {"text": text, "edits": [], "delimiters": []}
    markdown.inline.parse(text, markdown, environment, [])
    # Only now is it known which stars and tildes found their partners.
    paired = (edit for token, edit in environment["delimiters"] if not token.content)
    for start, new in (*environment["edits"], *paired):
        characters[start : start + len(new)] = new
    return "".join(characters)


def _inline_rule(state: Any, silent: bool) -> bool:
    text, start, count = state.src, state.pos, len(state.tokens)
    if found := _PLAIN.match(text, start, state.posMax):
        state.pos = found.end()
        if not silent and count and state.tokens[-1].content:
            state.push("text", "", 0)  # Or two runs of stars would pass for one.
        return True
    if not any(rule(state, silent) for rule in _rules().get(text[start], ())):
        return False
    if not silent and len(state.tokens) > count and text is state.env["text"]:
        _note(state, start, state.tokens[count:])
    return True


def _note(state: Any, start: int, tokens: list[Any]) -> None:
    """Record what is to replace the characters that a rule has just read."""
    old, last, edits = state.src[start : state.pos], tokens[-1], state.env["edits"]
    if old[0] in "*_~":
        end = state.pos
        for token in reversed(tokens):
            if end > start:
                end -= len(token.content)
                state.env["delimiters"].append((token, (end, MARKUP * len(token.content))))
    elif last.type == "code_inline":
        size = len(last.markup)
        code = old[size:-size].strip()
        opening = len(old) - size - len(old[size:-size].lstrip())
        edits.append((start, _filled(old[: opening - 1], MARKUP) + OPENS_CODE))
        edits.append(
            (
                start + opening + len(code),
                CLOSES_CODE + _filled(old[opening + len(code) + 1 :], MARKUP),
            )
        )
    elif old[0] == "[" and last.type == "link_close":
        label_end = state.md.helpers.parseLinkLabel(state, start, True)
        edits += (start, MARKUP), (label_end, _filled(old[label_end - start :], MARKUP))
    elif old[0] == "\\":
        if last.content != old:  # Before a letter, a backslash is itself.
            edits.append((start, HARD_BREAK if last.type == "hardbreak" else DROPPED))
    elif old[0] == "&":
        sign = last.content if last.content.isprintable() else " " * last.content.isspace()
        edits.append((start, sign.ljust(len(old), REST_OF_ENTITY)))
    elif _LINE_BREAK_TAG.match(old):
        edits.append((start, HARD_BREAK + _filled(old[1:], " ")))
    else:  # An image, an address in angle brackets, a tag or a label.
        edits.append((start, _filled(old, " " if last.type in ("image", "link_close") else MARKUP)))


def _filled(old: str, filler: str) -> str:
    return "\n".join([filler * len(line) for line in old.split("\n")])


def _label(pattern: re.Pattern[str], state: Any, silent: bool) -> bool:
    if (found := pattern.match(state.src, state.pos, state.posMax)) and not silent:
        state.push("label", "", 0)
        state.pos = found.end()
        return True
    return False


@cache
def _rules() -> dict[str, tuple[Any, ...]]:
    from markdown_it import rules_inline as rules

    return {
        **dict.fromkeys("*_", (rules.emphasis.tokenize,)),
        **{"~": (rules.strikethrough.tokenize,), "`": (rules.backtick,), "\\": (rules.escape,)},
        **{"!": (rules.image,), "&": (rules.entity,)},
        "[": (partial(_label, _NOTE_LABEL), rules.link, partial(_label, _BOX)),
        "<": (rules.autolink, rules.html_inline),
    }


@cache
def _markdown() -> Any:
    """CommonMark, with GitHub's tables and strikethrough."""
    from markdown_it import MarkdownIt

    markdown: Any = MarkdownIt("js-default", {"html": True})
    markdown.inline.ruler.at("text", _inline_rule)
    markdown.inline.ruler.enableOnly("text")
    markdown.inline.ruler2.disable("fragments_join")
    # No link is followed or rendered, so any target will do as it is.
    markdown.normalizeLink, markdown.validateLink = str, lambda _: True
    return markdown
