"""Mapping the typographic variants of quotes, apostrophes and hyphens to their ASCII forms.

Saved models depend on these tables.
"""

import numpy as np

from swiftjax.support.characters import CharacterTable
from swiftjax.support.spans import Spans

APOSTROPHES = "'‘’‛ʼ´`′＇"
INSIDE_WORDS = dict.fromkeys(APOSTROPHES, "'") | dict.fromkeys("-‐‑", "-")
"""The ASCII form of each apostrophe and hyphen."""
PLAIN = INSIDE_WORDS | dict.fromkeys("‚‹›", "'") | dict.fromkeys('"“”„‟″«»＂「」『』〝〞', '"')
"""The ASCII form of each apostrophe, hyphen and quotation mark."""

plain_inside_words = CharacterTable(lambda sign: ord(INSIDE_WORDS.get(sign, sign)), np.uint32)
"""Applies `INSIDE_WORDS` to an array of code points."""
plain_codes = CharacterTable(lambda sign: ord(PLAIN.get(sign, sign)), np.uint32)
"""Applies `PLAIN` to an array of code points."""


def typewritten(words: Spans) -> Spans:
    """Return the words with ASCII quotes, apostrophes and hyphens."""
    return Spans(plain_codes(words.codes), words.starts, words.ends)
