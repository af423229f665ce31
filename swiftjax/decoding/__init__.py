"""Greedy and beam search over any transition system and any scorer, wholly on the device.

Start with `greedy_search.py`, then read `loop.py`, which holds the `lax.while_loop` that both
searches run in and defines rows, lanes, turns and chunks. `scoring.py` says what a scorer is.
"""

from swiftjax.decoding.beam_search import Beam, beam
from swiftjax.decoding.greedy_search import Trees, greedy
from swiftjax.decoding.scoring import Choices

__all__ = ["Beam", "Choices", "Trees", "beam", "greedy"]
