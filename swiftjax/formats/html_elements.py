"""HTML's elements, by what their tags do to the text around them."""

from swiftjax.formats.masks import HARD_BREAK, MARKUP, OUTSIDE, filled

_BLOCKS = frozenset(
    "address article aside blockquote body button caption center dd details dialog div dl dt fieldset "
    "figcaption figure footer form h1 h2 h3 h4 h5 h6 header hr html legend li main menu nav ol "
    "option p pre section select summary table tbody td tfoot th thead tr ul".split()
)
"""The elements whose tags end a paragraph."""
NOT_PROSE = frozenset(
    "iframe math noscript pre script select style svg template textarea title".split()
)
"""The elements whose text is left out. `pre` is HTML's code block."""
MAY_LACK_END_TAG = frozenset(
    "area base br col dd dt embed hr img input li link meta option p source tbody td tfoot th "
    "thead tr track wbr".split()
)
_INLINE = frozenset(
    "a abbr b big cite code del em font head i ins kbd label mark q s samp small span strike strong "
    "sub sup time tt u var".split()
)
ELEMENTS = _BLOCKS | NOT_PROSE | MAY_LACK_END_TAG | _INLINE


def masked_tag(tag: str, name: str) -> str:
    """Mask a start or end tag as what it does to the text: it ends a paragraph, a line or a word."""
    if name == "br":
        return HARD_BREAK + filled(tag[1:], " ")
    if name in _BLOCKS:
        return filled(tag, OUTSIDE)
    return filled(tag, " " if name == "img" else MARKUP)
