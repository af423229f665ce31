"""Encoders and scorers by name, and all that a model needs of a user's code. This imports no Flax."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from swiftjax.config import ARCHITECTURES, SCORER_NAMES, Config
from swiftjax.errors import SwiftjaxError
from swiftjax.features.registry import FEATURES
from swiftjax.support.registry import Registry
from swiftjax.support.user_code import Code
from swiftjax.systems.registry import SYSTEMS

ENCODERS = Registry[Callable[..., Any]]("encoder", ARCHITECTURES)
SCORERS = Registry[Callable[..., Any]]("scorer", SCORER_NAMES)


class Need(NamedTuple):
    registry: Registry[Any]
    name: str

    def __str__(self) -> str:
        return f"the {self.registry.kind} {self.name!r}"


def needs(config: Config) -> list[Need]:
    """List what is not built in. A system of control parameters is saved whole, and needs nothing."""
    named = [Need(FEATURES, name) for name in config.features]
    named += [Need(ENCODERS, config.architecture), Need(SCORERS, config.scorer)]
    named += [] if config.moves else [Need(SYSTEMS, config.system)]
    return [need for need in named if need.name not in need.registry.built_in]


def has_own_features(config: Config) -> bool:
    return any(need.registry is FEATURES for need in needs(config))


def check_needs(config: Config, model: object) -> None:
    if missing := [need for need in needs(config) if not need.registry.find(need.name)]:
        raise SwiftjaxError(
            f"{model}: it needs {' and '.join(map(str, missing))}, and holds no code; "
            "give that with --code FILE or, in Python, import the file first"
        )


def own_parts(config: Config) -> tuple[Any, ...]:
    """Return what a model's programs take from a user's code, with the settings that it may read.

    A file that is imported again makes new objects, so nothing compiled from the old ones is found.
    """
    parts = [need.registry[need.name] for need in needs(config) if need.registry is not FEATURES]
    return (*parts, replace(config, seed=0)) if parts else ()


def own_code(config: Config) -> list[Code]:
    sources = (need.registry.source(need.name) for need in needs(config))
    return [*dict.fromkeys(filter(None, sources))]


def code_checksums(config: Config) -> dict[str, list[str]]:
    """Empty unless there is any, since the names of a sweep's results hash the keys too."""
    digests = sorted(code.digest for code in own_code(config))
    return {"code": digests} if digests else {}
