"""Look emoji up as an emoticon, since treebanks have many of those and hardly any emoji."""

import numpy as np
import regex

from swiftjax.support.characters import CharacterTable
from swiftjax.support.spans import Spans

EMOTICON = ":)"
_FIRST_EMOJI = ord("⌚")
_EMOJI = regex.compile(r"[\p{Extended_Pictographic}\p{Regional_Indicator}]")
_IS_NOT, _IS = 1, 2
_kinds = CharacterTable(
    lambda sign: _IS if ord(sign) >= _FIRST_EMOJI and _EMOJI.match(sign) else _IS_NOT
)


def with_emoticons(words: Spans) -> Spans:
    """Return the words with `EMOTICON` in place of each that starts with an emoji."""
    if words.codes.max(initial=0) < _FIRST_EMOJI:
        return words
    places = (_kinds(words.codes.take(words.starts, mode="clip")) == _IS).nonzero()[0]
    if not len(places):
        return words
    return words.replaced(places, Spans.of([EMOTICON]).take(np.zeros_like(places)))
