"""Time either system on raw text. A worker process imports this, which it cannot do with `__main__`."""

import timeit
from collections.abc import Callable
from pathlib import Path
from statistics import median

import swiftjax
from experiments.bench.interfaces import columns
from experiments.languages import udpipe

ROUNDS = 3
"""The number of timed runs, after one to warm up."""


def _load(system: str, model: Path) -> Callable[[str], object]:
    if system == "udpipe":
        return udpipe.load(model)
    parser = swiftjax.load(model)
    return lambda text: [columns(tree) for tree in parser.parse_text(text)]


def warm_seconds(system: str, model: Path, text: str) -> float:
    """Return the median time that a system takes to parse a text."""
    parse = _load(system, model)
    _, *seconds = timeit.repeat(lambda: parse(text), "gc.enable()", repeat=1 + ROUNDS, number=1)
    return median(seconds)
