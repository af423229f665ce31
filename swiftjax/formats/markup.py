"""Mask all of a Markdown or HTML document but its prose, character for character."""

import numpy as np

from swiftjax.formats.markdown import masked_markdown
from swiftjax.formats.masks import DROPPED, without_reserved
from swiftjax.support.spans import as_text, code_points

MARKUP_FORMATS = ("markdown", "html")


def masked(source: str, format: str) -> str:
    """Return `source`, with the same length, and with all that is not prose masked."""
    from swiftjax.formats.html_text import masked_html  # Other formats should not wait for it.

    mask = masked_html if format == "html" else masked_markdown
    text = without_reserved(source)
    if "\r" not in text:
        return mask(text)
    # The libraries know only LF, so the CR of each CRLF is taken out, and goes back as DROPPED.
    codes = code_points(text)
    is_kept = np.append((codes[:-1] != ord("\r")) | (codes[1:] != ord("\n")), True)
    result = np.full_like(codes, ord(DROPPED))
    result[is_kept] = code_points(mask(text.replace("\r\n", "\n").replace("\r", "\n")))
    return as_text(result)
