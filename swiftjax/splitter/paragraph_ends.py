"""Find the line breaks that surely end a paragraph, in a long block of text with no blank lines.

The network sees only the lines nearby. A whole block shows whether it was wrapped, and at what width.
"""

from itertools import pairwise

import numpy as np
from jaxtyping import Bool, Int

from swiftjax.formats.cleaning import CleanText, Gap
from swiftjax.splitter.line_ends import WIDEST
from swiftjax.support.characters import is_lower_case

_FEWEST_LINES = 12
_NARROWEST = 40
_SLACK = 0.15
"""How much shorter than the widest a line of a proportional font may be, as a share of it."""


def paragraph_starts(text: CleanText) -> Int[np.ndarray, " starts"]:
    """Return the pieces that follow a single line break, and yet surely start a paragraph."""
    firsts = (text.gaps >= Gap.LINE).nonzero()[0]
    if len(firsts) < _FEWEST_LINES:
        return firsts[:0]
    pieces = text.pieces
    lasts = np.append(firsts[1:], len(pieces)) - 1
    # In the source, so that indentation counts.
    ends = text.lasts[pieces.ends[lasts] - 1]
    starts = text.firsts[pieces.starts[firsts]]
    opens_block = text.gaps[firsts] > Gap.LINE
    lengths = np.where(opens_block, ends - starts + 1, np.diff(ends, prepend=0) - 1)
    first_words = (pieces.ends - pieces.starts)[firsts]
    is_small = is_lower_case(pieces.codes[pieces.starts[firsts]])
    # A line such as `v.` in a case's title leads into the next.
    leads_on = is_small & (firsts == lasts) & (pieces.codes[pieces.ends[lasts] - 1] == ord("."))

    found = [firsts[:0]]
    for start, end in pairwise([*opens_block.nonzero()[0].tolist(), len(firsts)]):
        if end - start >= _FEWEST_LINES:
            own, following = slice(start, end - 1), slice(start + 1, end)
            is_end = _ends_paragraph(lengths[own], first_words[following], is_small[following])
            found.append(firsts[following][is_end & ~leads_on[own]])
    return np.concatenate(found)


def _ends_paragraph(
    lengths: Int[np.ndarray, " lines"],
    next_words: Int[np.ndarray, " lines"],
    is_next_small: Bool[np.ndarray, " lines"],
) -> Bool[np.ndarray, " lines"]:
    """Mark the lines of one block that end a paragraph, given the first word of the line after each."""
    width = np.quantile(lengths, 0.9)
    spare = width - (lengths + 1 + next_words)
    is_full = spare < _SLACK * width
    unwrapped = lengths[lengths > WIDEST].sum() / lengths.sum()
    if unwrapped > 0.25:
        return ~is_next_small | (unwrapped > 0.5)
    # Mail that was wrapped twice has full lines too, but never two in a row.
    if width < _NARROWEST or np.mean(is_full[1:] & is_full[:-1]) < 0.2:
        return np.zeros(len(lengths), bool)
    has_fixed_width = np.count_nonzero(spare < 0) >= 0.8 * np.count_nonzero(is_full)
    is_short = (spare > 2) & ~is_next_small & has_fixed_width
    return is_short | (spare > 2 * _SLACK * width)
