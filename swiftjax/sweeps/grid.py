"""From a sweep's settings to its jobs: one for each model, with every way to decode it.

A folder or a result is named by a digest of all that decides it, so a changed setting or file never
finds a stale one.
"""

import hashlib
import json
import math
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from swiftjax.config import NETWORK_SETTINGS, PRESETS, Config, Presets, current_presets
from swiftjax.engine.search import check_settings
from swiftjax.errors import SwiftjaxError
from swiftjax.formats.downloads import find_treebank
from swiftjax.formats.treebank import find_splits, find_test
from swiftjax.model.registry import (
    code_checksums,
    needs,
    own_code,
    own_settings_of,
    settings_of_own_code,
)
from swiftjax.storage.runs import Data
from swiftjax.storage.settings import beyond_baseline
from swiftjax.support.files import sha256
from swiftjax.sweeps.settings import DECODING, NO_FILE, OFF_IN_SWEEPS, TRAINING
from swiftjax.training.runs.request import SAMPLE, Request

MAX_MODELS = MAX_DECODINGS = 1000


@dataclass(frozen=True)
class DecodingOptions:
    """The options of a parse that a sweep can vary."""

    beam: int = 1
    length_normalize: bool = False
    precision: str = "float32"
    batch_words: int | None = None


@dataclass(frozen=True)
class Decoding:
    """One way to decode a model, on one split of the treebank."""

    name: str
    variant: str
    """The options that tell it from the others, apart from the beam."""
    split: str
    options: DecodingOptions


@dataclass(frozen=True)
class Job:
    """One model to train, with every way to decode it."""

    group: str
    """A name for its training settings and data, apart from the seed."""
    variant: str
    """The settings that tell its group from the others, for people to read."""
    config: Config
    data: Data
    test: Path | None
    checksums: dict[str, list[str]]
    decodings: list[Decoding]
    code: list[Path]
    treebank: str = ""
    """The name of its treebank, or nothing if its data was given as files."""
    given: dict[str, str | None] = field(default_factory=dict)
    """Any preset, vectors and starting model that the sweep names, which `config` does not show."""
    axes: tuple[str, ...] = ()
    """The settings that `variant` shows."""

    @property
    def family(self) -> tuple[Any, ...]:
        """A key that is equal for jobs that can share their compiled programs."""
        shaping = (*NETWORK_SETTINGS, "objective", "explore", "batch_size", "pseudo_projective")
        settings = (getattr(self.config, name) for name in shaping)
        return *settings, self.data.vectors, self.data.init, self.treebank

    @property
    def is_small(self) -> bool:
        """Whether the model is so small that it gains little from a second core."""
        return not self.config.encoder and self.config.hidden_size <= 128

    @property
    def name(self) -> str:
        return f"{self.group}-seed{self.config.seed}"

    def path(self, work: Path, suffix: str = "") -> Path:
        """Return the job's run folder or, with a suffix, a file beside it."""
        return work / self.group / f"seed{self.config.seed}{suffix}"


class _Treebank(NamedTuple):
    """One set of trees to train and score on."""

    name: str
    train: list[Path]
    dev: Path | None
    test: Path | None


def plan(settings: Mapping[str, Any], presets: Presets | None = None) -> list[Job]:
    """Check the whole grid, and return its jobs, one seed after another.

    `presets` are those that the sweep began with, if it is not new.
    """
    splits = _splits(settings)
    treebanks = _treebanks(settings, "test" in splits)
    training = [*TRAINING, *settings_of_own_code()]
    shared = {name: settings[name] for name in training if name in settings}
    grids = [shared | grid for grid in settings.get("grid") or [{}]]
    points = _points(grids, MAX_MODELS, "models", len(treebanks))
    jobs = [
        job
        for treebank in treebanks
        for job in _jobs_on(treebank, splits, points, settings, presets or current_presets())
    ]
    # A sweep that is cut short then has every variant at its first seeds.
    seeds = list(dict.fromkeys(job.config.seed for job in jobs))
    return sorted(jobs, key=lambda job: seeds.index(job.config.seed))


def _jobs_on(
    treebank: _Treebank,
    splits: Sequence[str],
    points: Sequence[Mapping[str, Any]],
    settings: Mapping[str, Any],
    presets: Presets,
) -> list[Job]:
    """Return a job for each distinct model among the grid's points, on one treebank."""
    checksum = cache(sha256)
    test = treebank.test
    decodings = _decodings(settings, splits, checksum(test) if test else None)
    # A setting that some grids lack has its default there, which None stands for.
    names = {name for point in points for name in point}
    axes = {name: [point.get(name) for point in points] for name in names}
    jobs: dict[str, Job] = {}
    variants: dict[str, str] = {}
    trees = Data(treebank.train, treebank.dev)
    for whole_point in points:
        point = _without_undeclared(whole_point, trees, presets)
        request = _request(point, trees, presets)
        config = request.config()
        data = replace(request.data, train=treebank.train or [SAMPLE])
        checksums = _checksums(config, data, checksum)
        group = f"{config.system}-{_digest(beyond_baseline(replace(config, seed=0)), checksums)}"
        shown = _varying(point, axes, but=("system", "seed"))
        variant = " ".join([config.system, *_spelled(shown)])
        variant = variants.setdefault(group, variant)  # Two grids may both hold a model.
        checksums["test"] = [checksum(test)] if test else []
        given: dict[str, str | None] = {
            name: None if point[name] == NO_FILE else shown.get(name, Path(point[name]).name)
            for name in ("preset", "vectors", "init")
            if name in point
        }
        code = _code(config, settings)
        job = Job(group, variant, config, data, test, checksums, decodings, code)
        jobs.setdefault(job.name, replace(job, treebank=treebank.name, given=given, axes=(*shown,)))
    if len(set(variants.values())) < len(variants):
        raise SwiftjaxError("two different systems have the same name; rename a file")
    return list(jobs.values())


def _without_undeclared(point: Mapping[str, Any], trees: Data, presets: Presets) -> dict[str, Any]:
    """Return a point without the user's own settings that its model does not have.

    So `--architecture attention lstm --heads 2 4` trains one LSTM.
    """
    built_in = {name: value for name, value in point.items() if name in TRAINING}
    if len(built_in) == len(point):
        return built_in
    declared = own_settings_of(_request(built_in, trees, presets).config())
    return {name: value for name, value in point.items() if name in built_in or name in declared}


def _request(point: Mapping[str, Any], trees: Data, presets: Presets) -> Request:
    """Return what one point of the grid asks of training."""
    given = {**dict.fromkeys(OFF_IN_SWEEPS, False), **point}
    preset = given.pop("preset", None)
    if preset not in (None, *PRESETS):
        raise SwiftjaxError(f"unknown preset {preset!r}; choose from {', '.join(PRESETS)}")
    files = (given.pop(name, NO_FILE) for name in ("vectors", "init"))
    vectors, init = (None if path == NO_FILE else path for path in files)
    return Request(replace(trees, vectors=vectors, init=init), given, preset, presets=presets)


def _checksums(config: Config, data: Data, checksum: Callable[[Path], str]) -> dict[str, list[str]]:
    """Return the checksums of all the files that decide a model, by their roles."""
    checksums = {role: [*map(checksum, paths)] for role, paths in data.by_role().items()}
    weights = Path(config.encoder, "model.safetensors")
    if config.encoder and weights.is_file():
        checksums["encoder"] = [checksum(weights)]
    if data.dev is None and len(set(checksums["train"])) < len(data.train):
        checksums["held_out_from"] = list(dict.fromkeys(checksums["train"]))
    return checksums | code_checksums(config)


def _code(config: Config, settings: Mapping[str, Any]) -> list[Path]:
    """Return the files for a job's worker to import: all of them, since one may need another."""
    for need in needs(config):
        if not need.registry.source(need.name):
            raise SwiftjaxError(
                f"a sweep's workers cannot see {need}, which this program registered; "
                "give its file with --code FILE"
            )
    return list(settings.get("code", [])) if own_code(config) else []


def _splits(settings: Mapping[str, Any]) -> list[str]:
    """Return the splits to score."""
    splits = settings.get("splits", ["dev", "test"] if settings.get("test") else ["dev"])
    if not set(splits) <= {"dev", "test"}:
        raise SwiftjaxError("splits takes dev, test or both")
    return list(dict.fromkeys(splits))


def _treebanks(settings: Mapping[str, Any], scores_test: bool) -> list[_Treebank]:
    """Return the files of each treebank, or the only ones that were given."""
    train, dev = settings.get("train", []), settings.get("dev")
    test = settings.get("test") if scores_test else None
    given = list({path.resolve(): path for path in settings.get("treebank", ())}.values())
    if not given:
        if dev and not train:
            raise SwiftjaxError("dev needs train")
        if scores_test and not test:
            raise SwiftjaxError("the test split needs --test or --treebank")
        return [_Treebank("", train, dev, test)]
    if train or dev:
        raise SwiftjaxError("give either a treebank, or train and dev")
    if test and len(given) > 1:
        raise SwiftjaxError(
            "several treebanks each have their own test file; give --splits dev test"
        )
    names = [Path(os.path.abspath(path)).name for path in given]
    if len(set(names)) < len(names):
        names = list(map(str, given))
    found = []
    for name, folder in zip(names, map(find_treebank, given), strict=True):
        own_test = test or (find_test(folder) if scores_test else None)
        found.append(_Treebank(name, *find_splits(folder), own_test))
    return found


def _decodings(
    settings: Mapping[str, Any], splits: Sequence[str], test: str | None
) -> list[Decoding]:
    axes = {name: settings[name] for name in DECODING if name in settings}
    decodings = []
    for point in _points([axes], MAX_DECODINGS, "ways to decode"):
        options = DecodingOptions(**point)
        check_settings(options.beam, options.precision, options.batch_words)
        if options.precision == "auto":
            raise SwiftjaxError("a sweep's precision must be float32 or bfloat16")
        variant = " ".join(_spelled(_varying(point, axes, but=("beam",))))
        defaults = vars(DecodingOptions())
        changed = {name: value for name, value in vars(options).items() if value != defaults[name]}
        for split in splits:
            # The dev set is already part of the model's name.
            digest = _digest(changed, test if split == "test" else None)
            name = f"{split}-beam{options.beam}-{digest}"
            decodings.append(Decoding(name, variant, split, options))
    return decodings


def _points(
    grids: Sequence[Mapping[str, Sequence[Any]]], limit: int, what: str, copies: int = 1
) -> list[dict[str, Any]]:
    """Return every combination of each grid's values. `copies` of each count towards the limit."""
    distinct = [{name: dict.fromkeys(axis) for name, axis in grid.items()} for grid in grids]
    if (count := copies * sum(math.prod(map(len, grid.values())) for grid in distinct)) > limit:
        raise SwiftjaxError(f"the grid has {count:,} {what}, and the limit is {limit:,}")
    return [
        dict(zip(grid, point, strict=True))
        for grid in distinct
        for point in product(*grid.values())
    ]


def _varying(
    point: Mapping[str, Any], axes: Mapping[str, Sequence[Any]], but: Sequence[str]
) -> dict[str, str]:
    """Return, as text, each of a point's settings that varies over the sweep."""
    shown = {}
    for name, value in point.items():
        if name in but or len(set(axes[name])) == 1:
            continue
        paths = {choice for choice in axes[name] if isinstance(choice, Path)}
        if paths and len({path.name for path in paths}) == len(paths):
            value = value.name
        shown[name] = ",".join(value) if isinstance(value, tuple) else str(value)
    return shown


def _spelled(settings: Mapping[str, str]) -> list[str]:
    return [f"{name}={value}" for name, value in settings.items()]


def _digest(settings: Mapping[str, Any], data: Any) -> str:
    return hashlib.sha256(json.dumps([settings, data], sort_keys=True).encode()).hexdigest()[:12]
