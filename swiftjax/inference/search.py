"""The settings of a search. Each mix of them is a compiled program of its own."""

from dataclasses import dataclass

MAX_BEAM = 256


@dataclass(frozen=True)
class Search:
    beam: int = 1
    length_normalize: bool = False
    unroll: int = 1
    bfloat16: bool = False
