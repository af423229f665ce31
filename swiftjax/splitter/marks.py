"""What the splitter's host code and its network share: the network's sizes, and its answers."""

from typing import NamedTuple

MARKS = ENDS_TOKEN, ENDS_SENTENCE, EXPANDS = 1, 2, 4
"""The bits of an atom's mark. `EXPANDS` says that the token which ends there is several words."""


class SplitterSizes(NamedTuple):
    """The sizes of the splitter's network."""

    rows: int
    """Of its embedding table."""
    width: int
    """Of an embedding."""
    hidden: int
    is_lstm: bool = False
    """Whether it is two LSTM layers, and not a window of three atoms under clipped cells."""
