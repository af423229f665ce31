"""Mask all of some HTML but its visible prose, character for character.

The standard library's parser finds the text and the tags. `masks` has the stand-in characters.
"""

import html
import re
from html.parser import HTMLParser
from io import StringIO

from swiftjax.formats.html_elements import MAY_LACK_END_TAG, NOT_PROSE, masked_tag
from swiftjax.formats.masks import (
    MARKUP,
    SOFT_BREAK,
    filled,
    masked_code,
    masked_entity,
)

_INVISIBLE_STYLE = re.compile(r"(?i)display\s*:\s*none|visibility\s*:\s*hidden")
_OPENS_TAG = re.compile("<[A-Za-z]")
_ENTITY = re.compile(r"&(?:#[0-9]{1,8};?|#[xX][0-9a-fA-F]{1,8};?|[A-Za-z][A-Za-z0-9]{1,31};?)")


def masked_html(source: str) -> str:
    """Return `source`, with the same length, and with all but its visible prose masked.

    Its line ends must be line feeds. As in a browser, a tag or a comment that is never closed hides
    the rest.
    """
    return _Masker(source).masked().replace("\n", SOFT_BREAK)


class _Masker(HTMLParser):
    """Writes the masked text as the parser reports each tag and each run of text."""

    def __init__(self, source: str) -> None:
        super().__init__()
        self._source = source
        self._output = StringIO(newline="")
        self._hidden_by = ""
        """The name of the outermost open element whose text is left out."""
        self._hidden_depth = 0
        """How many elements of that name are open."""
        self._code_tag: tuple[int, int] | None = None
        """The span of the last tag, if that opens a `code` element."""

    def masked(self) -> str:
        # On a single line, the parser's column is an offset. With no entity to decode, a run of text
        # keeps its length. `<![` opens a comment in browsers, but makes some Pythons raise an error.
        plain = self._source.replace("\n", " ").replace("&", "+").replace("<![", "<! ")
        # Over a tag that is never closed, `feed` takes 170 bytes a character, and `close` takes
        # quadratic time. The space makes `feed` report all of the text without `close`.
        unclosed = _OPENS_TAG.search(plain, plain.rfind(">") + 1)
        self.feed(plain[: unclosed.start()] if unclosed else plain + " ")
        self._write(len(self._source), "")
        return self._output.getvalue()

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        start = self.getpos()[1]
        end = start + len(self.get_starttag_text() or "")
        self._code_tag = None
        if self._hidden_depth:
            if tag == self._hidden_by:
                self._hidden_depth += 1
            return
        self._write(start, masked_tag(self._source[start:end], tag))
        if tag in NOT_PROSE or (attrs and _is_hidden(dict(attrs)) and tag not in MAY_LACK_END_TAG):
            self._hidden_by = tag
            self._hidden_depth = 1
        elif tag == "code":
            self._code_tag = start, end

    def handle_startendtag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if not self._hidden_depth:
            start = self.getpos()[1]
            self._write(start, masked_tag("<", tag))

    def handle_endtag(self, tag: str) -> None:
        start = self.getpos()[1]
        if self._hidden_depth:
            if tag == self._hidden_by:
                self._hidden_depth -= 1
        elif tag == "code" and self._code_tag:
            opening, inside = self._code_tag
            code = _decoded(self._source[inside:start])
            if "<" not in self._source[inside:start]:
                self._output.seek(opening)
                self._write(opening, masked_code(self._source[opening:inside], code, "<"))
        else:
            self._write(start, masked_tag("<", tag))
        self._code_tag = None

    def handle_data(self, data: str) -> None:
        if not self._hidden_depth:
            start = self.getpos()[1]
            self._write(start, _decoded(self._source[start : start + len(data)]))

    def _write(self, start: int, masked: str) -> None:
        """Write `masked` at an offset, after masking whatever has been passed over as markup."""
        self._output.write(filled(self._source[self._output.tell() : start], MARKUP) + masked)


def _is_hidden(attributes: dict[str, str | None]) -> bool:
    return "hidden" in attributes or bool(_INVISIBLE_STYLE.search(attributes.get("style") or ""))


def _decoded(text: str) -> str:
    """Decode each entity in place, keeping the text's length."""
    return _ENTITY.sub(_decoded_entity, text) if "&" in text else text


def _decoded_entity(found: re.Match[str]) -> str:
    entity, decoded = found[0], html.unescape(found[0])
    if len(decoded) > 2:  # It is no entity, or only starts like one, as in `?a=1&copyright=2`.
        return entity
    return masked_entity(entity, decoded)
