"""The characters that stand in for markup in masked text.

Masking replaces each character that is not prose by one of these, so the masked text has the length
and the line count of its source, and a word's offsets are the same in both. `cleaning` reads them.
"""

OUTSIDE = "\f"
"""Markup or code between paragraphs. It ends a paragraph, and so does a line feed."""
SOFT_BREAK = "\r"
"""A line end inside a paragraph. It reads as a space, and still counts as a line."""
HARD_BREAK = "\v"
"""A line break that a reader would see, such as `<br>`."""
MARKUP = "\u200b"
"""Markup inside a paragraph. It ends a word, so that no word's span holds markup."""
DROPPED = "\0"
"""A character that is left out without ending a word, such as the backslash of an escape."""
OPENS_CODE = "\2"
CLOSES_CODE = "\3"
"""The text between these two is one word: inline code or a formula."""
REST_OF_ENTITY = "\4"
"""Pads a decoded entity to the length of its source, and belongs to the word's span."""

_SPACE_UNLESS_LINE_FEED = bytes(byte if byte == ord("\n") else ord(" ") for byte in range(256))


def without_reserved(source: str) -> str:
    """Return a text with any stand-in characters of its own replaced by others that read the same."""
    for reserved in (OPENS_CODE, CLOSES_CODE, REST_OF_ENTITY):
        source = source.replace(reserved, DROPPED)
    return source.replace(OUTSIDE, " ").replace(HARD_BREAK, " ")


def filled(old: str, filler: str) -> str:
    """Return `old` with each character but a line feed replaced by `filler`."""
    if "\n" not in old:
        return filler * len(old)
    # Splitting into lines would take 60 bytes for each.
    blank = old.encode("ascii", "replace").translate(_SPACE_UNLESS_LINE_FEED).decode()
    return blank.replace(" ", filler)


def masked_entity(entity: str, decoded: str) -> str:
    """Return the decoded text, padded to the entity's length. Control characters are left out."""
    if not decoded.isprintable():
        decoded = " " if decoded.isspace() else ""
    return decoded.ljust(len(entity), REST_OF_ENTITY)


def masked_code(opening: str, code: str, closing: str) -> str:
    """Mark `code`, less the spaces around it, as one word, and mask its two delimiters."""
    word = code.strip()
    before = len(code) - len(code.lstrip())
    opening += code[:before]
    closing = code[before + len(word) :] + closing
    return _with_mark(opening[::-1], OPENS_CODE)[::-1] + word + _with_mark(closing, CLOSES_CODE)


def _with_mark(delimiter: str, mark: str) -> str:
    """Mask a delimiter with `mark` first. It swaps places with a line feed that is in its way."""
    return mark + filled(delimiter, MARKUP).replace(MARKUP, "", 1)
