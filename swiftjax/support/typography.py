"""The signs that have many shapes and one meaning. Saved models depend on these lists."""

import numpy as np

from swiftjax.support.characters import CharacterTable
from swiftjax.support.spans import Spans

APOSTROPHES = "'‘’‛ʼ´`′＇"
INSIDE_WORDS = dict.fromkeys(APOSTROPHES, "'") | dict.fromkeys("-‐‑", "-")
PLAIN = INSIDE_WORDS | dict.fromkeys("‚‹›", "'") | dict.fromkeys('"“”„‟″«»＂「」『』〝〞', '"')

plain_inside_words = CharacterTable(lambda sign: ord(INSIDE_WORDS.get(sign, sign)), np.uint32)
"""Gives apostrophes and hyphens the shape that they have on a typewriter."""
plain_codes = CharacterTable(lambda sign: ord(PLAIN.get(sign, sign)), np.uint32)
"""Does that for quotes too."""


def typewritten(words: Spans) -> Spans:
    return Spans(plain_codes(words.codes), words.starts, words.ends)
