"""The learning-rate schedule for a network that trains for a known number of steps."""

from collections.abc import Callable
from typing import Any


def rise_and_fall(peak: float, warm_up_share: float, total: int) -> Callable[[Any], Any]:
    """Return a schedule with a linear warm-up, then a linear decay to 0 at step `total`.

    It takes the step as a NumPy or JAX array.
    """
    warm_up = max(1.0, warm_up_share * total)
    return lambda step: peak * ((step + 1) / warm_up).clip(max=(total - step) / total)
