"""Rules that find list items, of which treebanks have too few for the splitter to learn them."""

import re
from collections import Counter

import numpy as np
from jaxtyping import Int

from swiftjax.formats.cleaning import CleanText, Gap
from swiftjax.support.characters import one_of

_BULLETS = "•‣⁃◦▪▫●○■□◆◇►▶➤➢✓✔☐·"
_MARKER = re.compile(rf"[{_BULLETS}].*|[-–*+]|\(?(?:\d{{1,2}}|[a-z]|[ivx]{{1,4}})[.)]")
_is_bullet, _ends_marker, _ends_clause = map(one_of, (_BULLETS, "-–*+.)", ".:;!?。："))


def find_items(text: CleanText) -> Int[np.ndarray, " items"]:
    """Return the indices of the pieces that are list markers, such as `•` or `2.`, opening a line.

    Wrapped prose may start a line with a dash or a number too. So a marker that is no bullet must
    open a paragraph, follow the end of a clause, or share its paragraph with another of its style.
    """
    pieces = text.pieces
    lines = (text.gaps >= Gap.LINE).nonzero()[0]
    starts, ends, codes = pieces.starts[lines], pieces.ends[lines], pieces.codes
    is_bullet = _is_bullet(codes[starts])
    may_be = is_bullet | (ends - starts < 7) & _ends_marker(codes[ends - 1])
    if not may_be.any():
        return lines[may_be]
    opens = text.gaps[lines] > Gap.LINE
    is_sure = is_bullet | opens | _ends_clause(codes[starts - 2])
    paragraphs = opens.cumsum()
    markers = pieces.take(lines[may_be]).packed().strings()
    # Each marker's paragraph and style, in which `2.` and `13.` are both `1.`.
    kinds = {
        line: (paragraphs[line], re.sub(r"[a-z]+", "a", re.sub(r"\d+", "1", marker)))
        for line, marker in zip(may_be.nonzero()[0].tolist(), markers, strict=True)
        if _MARKER.fullmatch(marker)
    }
    counts = Counter(kinds.values())
    return lines[[line for line, kind in kinds.items() if is_sure[line] or counts[kind] > 1]]
