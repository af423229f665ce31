"""The features of a word, such as its shape or a suffix, by name.

A feature maps a word to a string, and each string that is common in training gets an embedding.
"""

from collections.abc import Callable
from dataclasses import dataclass

from swiftjax.config import GIVEN_COLUMNS
from swiftjax.errors import SwiftjaxError
from swiftjax.support.registry import Registry


@dataclass(frozen=True)
class Cut:
    """A feature that is a prefix, a suffix or the whole of one spelling of a word.

    Unlike a Python function, it is computed for many words at once with array operations.
    """

    spelling: str
    """`form`, `lower`, `classes`, `shape`, or the name of one of the input's columns.

    For `McCoy-99`, the classes are `XxXxx-dd` and the shape is `XxXx-d`.
    """
    size: int = 0
    """How many characters to take from the start or, if negative, from the end. 0 takes them all."""


Feature = Cut | Callable[[str], str]

_BUILT_IN = {
    **{name: Cut(name) for name in ("form", "lower", "shape", *GIVEN_COLUMNS)},
    "outline": Cut("classes", 5),  # `Dr` and `Drake` have one shape, but two outlines.
    **{f"prefix{size}": Cut("lower", size) for size in range(1, 10)},
    **{f"suffix{size}": Cut("lower", -size) for size in range(1, 10)},
}
FEATURES = Registry[Feature](
    "feature", _BUILT_IN, ", ".join([*_BUILT_IN][:8]) + ", prefixN, suffixN"
)


def register(name: str, feature: Feature) -> None:
    """Add a feature, a function from a word to a string, under a name that `--features` accepts."""
    if not (isinstance(feature, Cut) or callable(feature)):
        raise SwiftjaxError(f"a feature is a function from a word to a string, not {feature!r}")
    FEATURES.register(name, feature)


for _name, _feature in _BUILT_IN.items():
    register(_name, _feature)
