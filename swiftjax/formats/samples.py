"""A short sample of a document, by which its language is identified."""

import re

from swiftjax.formats.markup import MARKUP_FORMATS

_WINDOWS, _WINDOW_SIZE = 4, 200
_MOST_MASKED = 2**19
_MASKS = re.compile(r"[\s\0-\4\u200b]{2,}")
_FORM = re.compile(r"(?m)^\d+\t([^\t]*)")


def sample_of(text: str, format: str) -> str:
    """Return a short text whole, and otherwise a few stretches that are spread over it.

    The start alone could be a licence or a menu in another language. Markup must have been masked.
    """
    if format == "conllu":
        text = " ".join(_FORM.findall(text))
    elif format in MARKUP_FORMATS:
        text = _MASKS.sub(" ", text[:_MOST_MASKED])
    if len(text) <= _WINDOWS * _WINDOW_SIZE:
        return text
    step = len(text) // _WINDOWS
    return " ".join(text[start : start + _WINDOW_SIZE] for start in range(0, _WINDOWS * step, step))
