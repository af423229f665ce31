"""Greedy and beam search over any system and any scorer, wholly on the device."""

from swiftjax.decoding.beam_search import Beam, beam
from swiftjax.decoding.greedy_search import Trees, greedy
from swiftjax.decoding.scoring import Choices

__all__ = ["Beam", "Choices", "Trees", "beam", "greedy"]
