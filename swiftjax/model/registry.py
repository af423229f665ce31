"""Encoders and scorers by name, and what a model needs of a user's code. This imports no Flax."""

import inspect
import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from swiftjax.config import ARCHITECTURES, SCORER_NAMES, Config, Setting, converted, flag
from swiftjax.errors import SwiftjaxError
from swiftjax.features.registry import FEATURES
from swiftjax.support.own_settings import declared_by
from swiftjax.support.registry import Registry
from swiftjax.support.user_code import Code
from swiftjax.systems.registry import SYSTEMS

ENCODERS = Registry[Callable[..., Any]]("encoder", ARCHITECTURES)
SCORERS = Registry[Callable[..., Any]]("scorer", SCORER_NAMES)

ALLOW_EDITS = "SWIFTJAX_ALLOW_EDITED_CODE"
"""The environment variable that lets a model parse with code other than it was trained with."""

_TRAINED_WITH = "code"
"""The key in a model's measures for the files that it was trained with."""


class Need(NamedTuple):
    """A system, feature, encoder or scorer that a model names, and that a user's code must provide."""

    registry: Registry[Any]
    name: str

    def __str__(self) -> str:
        return f"the {self.registry.kind} {self.name!r}"


def needs(config: Config) -> list[Need]:
    """Return the components that the settings name and that are not built in."""
    named = [Need(FEATURES, name) for name in config.features]
    named += [Need(ENCODERS, config.architecture), Need(SCORERS, config.scorer)]
    if not config.moves:  # A system of control parameters is saved whole.
        named.append(Need(SYSTEMS, config.system))
    return [need for need in named if need.name not in need.registry.built_in]


def has_own_features(config: Config) -> bool:
    """Tell whether a model reads a word feature that a user has defined."""
    return any(need.registry is FEATURES for need in needs(config))


def settings_of_own_code() -> dict[str, Setting]:
    """Return every setting that a registered encoder, scorer or system declares."""
    found: dict[str, Setting] = {}
    for registry in (ENCODERS, SCORERS, SYSTEMS):
        for name in registry.names()[len(registry.built_in) :]:
            for key, setting in declared_by(registry[name]).items():
                about = setting.about or f"a setting of {Need(registry, name)}"
                if found.setdefault(key, setting._replace(about=about)).kind is not setting.kind:
                    raise SwiftjaxError(f"the setting {key} is declared with two different types")
    return found


def own_settings_of(config: Config) -> dict[str, Setting]:
    """Return the settings that a model's own encoder, scorer and system declare."""
    components = (
        need.registry[need.name] for need in needs(config) if need.registry is not FEATURES
    )
    return {name: one for component in components for name, one in declared_by(component).items()}


def with_own_settings(config: Config, given: Mapping[str, Any]) -> Config:
    """Return the config with a value for each declared setting: the given, the saved or the default."""
    declared = own_settings_of(config)
    for name in given.keys() - declared.keys():
        raise SwiftjaxError(
            f"{flag(name)} has no effect, since this model's encoder, scorer and system do not declare it"
        )
    values = {name: setting.default for name, setting in declared.items()} | dict(
        config.own_settings
    )
    values |= {name: converted(flag(name), given[name], declared[name].kind) for name in given}
    return replace(config, own_settings=tuple(sorted(values.items())))


def check_needs(config: Config, model: object) -> None:
    """Refuse a model that needs code which has not been imported. `model` names it in the message."""
    if missing := [need for need in needs(config) if not need.registry.find(need.name)]:
        raise SwiftjaxError(
            f"{model}: it needs {' and '.join(map(str, missing))}, and holds no code; "
            "give that with --code FILE or, in Python, import the file first"
        )


def own_classes(config: Config) -> tuple[Any, ...]:
    """Return what a model's programs take from a user's code, with the settings that it may read.

    A file that is imported again makes new objects, so nothing compiled from the old ones is found.
    """
    classes = [need.registry[need.name] for need in needs(config) if need.registry is not FEATURES]
    return (*classes, replace(config, seed=0)) if classes else ()


def own_code(config: Config) -> list[Code]:
    """Return the files and packages that registered a model's components."""
    sources = (need.registry.source(need.name) for need in needs(config))
    return [*dict.fromkeys(filter(None, sources))]


def code_checksums(config: Config) -> dict[str, list[str]]:
    """Return the hashes of a model's `own_code`, for a run, a job or a sweep to record.

    With no such code there is no key, since the names of a sweep's results hash the keys too.
    """
    digests = sorted(code.digest for code in own_code(config))
    return {"code": digests} if digests else {}


def code_record(config: Config) -> dict[str, Any]:
    """Return the entry for a model's measures that says which `--code` files it is trained with.

    Packages are left out, since their authors decide which versions suit which models.
    """
    files = {}
    for need in needs(config):
        code = need.registry.source(need.name)
        if code and code.path:
            files[str(need)] = {"file": code.path.name, "digest": code.syntax_digest}
    return {_TRAINED_WITH: files} if files else {}


def check_code_is_unchanged(config: Config, measures: Mapping[str, Any], model: object) -> None:
    """Refuse a model whose code has been edited since `code_record`. Its weights may not suit it."""
    if os.getenv(ALLOW_EDITS) == "1":
        return
    for need in needs(config):
        record = measures.get(_TRAINED_WITH, {}).get(str(need))
        if record is None:
            continue
        code = need.registry.source(need.name) or _imported_by_program(need, record["file"])
        if code and code.path and code.syntax_digest != record["digest"]:
            raise SwiftjaxError(
                f"{model}: {code.path} has changed since {need} was trained with it; restore the "
                f"file or train again, or set {ALLOW_EDITS}=1 if the edit cannot affect this model"
            )


def _imported_by_program(need: Need, file_name: str) -> Code | None:
    """Return the file of this name, if a Python program imported a component from it."""
    module = inspect.getmodule(need.registry[need.name])
    path = Path(getattr(module, "__file__", None) or "")
    return Code.of_file(path) if path.name == file_name else None
