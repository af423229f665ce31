"""The features of a word, by name. Each value of one has an embedding."""

from collections.abc import Callable
from dataclasses import dataclass

from swiftjax.config import GIVEN_COLUMNS
from swiftjax.errors import SwiftjaxError
from swiftjax.support.registry import Registry


@dataclass(frozen=True)
class Cut:
    """A piece of one spelling of a word, which is cut from many words at once."""

    spelling: str
    """`form`, `lower`, `classes`, `shape`, or one of the input's columns."""
    size: int = 0
    """So many characters from the start or, if negative, from the end. 0 takes them all."""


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
    """Name a function from a word to a string, for `--features`."""
    if not (isinstance(feature, Cut) or callable(feature)):
        raise SwiftjaxError(f"a feature is a function from a word to a string, not {feature!r}")
    FEATURES.register(name, feature)


for _name, _feature in _BUILT_IN.items():
    register(_name, _feature)
