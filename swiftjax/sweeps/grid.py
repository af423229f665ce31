"""From a sweep's settings to its jobs: one for each model, with every way to decode it.

A folder or a result is named by a digest of all that decides it, so a changed setting or file never
finds a stale one.
"""

import hashlib
import json
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any

from swiftjax.config import NETWORK_SETTINGS, PRESETS, Config, Presets, current_presets
from swiftjax.engine.search import check_settings
from swiftjax.errors import SwiftjaxError
from swiftjax.formats.downloads import find_treebank
from swiftjax.formats.treebank import find_splits, find_test
from swiftjax.model.registry import code_checksums, needs, own_code
from swiftjax.storage.runs import Data
from swiftjax.storage.settings import beyond_baseline
from swiftjax.support.files import sha256
from swiftjax.sweeps.settings import DECODING, NO_FILE, TRAINING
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

    @property
    def family(self) -> tuple[Any, ...]:
        """A key that is equal for jobs that can share their compiled programs."""
        shaping = (*NETWORK_SETTINGS, "objective", "explore", "batch_size", "pseudo_projective")
        return *(getattr(self.config, name) for name in shaping), self.data.vectors, self.data.init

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


def plan(settings: Mapping[str, Any], presets: Presets | None = None) -> list[Job]:
    """Check the whole grid, and return its jobs, one seed after another.

    `presets` are those that the sweep began with, if it is not new.
    """
    presets = presets or current_presets()
    train, dev, test, splits = _data(settings)
    checksum = cache(sha256)
    decodings = _decodings(settings, splits, checksum(test) if test else None)
    shared = {name: settings[name] for name in TRAINING if name in settings}
    grids = [shared | grid for grid in settings.get("grid") or [{}]]
    points = _points(grids, MAX_MODELS, "models")
    # A setting that some grids lack has its default there, which None stands for.
    names = {name for point in points for name in point}
    axes = {name: [point.get(name) for point in points] for name in names}
    jobs: dict[str, Job] = {}
    variants: dict[str, str] = {}
    for point in points:
        request = _request(point, Data(train, dev), presets)
        config = request.config()
        data = replace(request.data, train=train or [SAMPLE])
        checksums = _checksums(config, data, checksum)
        group = f"{config.system}-{_digest(beyond_baseline(replace(config, seed=0)), checksums)}"
        variant = " ".join([config.system, *_varying(point, axes, but=("system", "seed"))])
        variant = variants.setdefault(group, variant)  # Two grids may both hold a model.
        checksums["test"] = [checksum(test)] if test else []
        job = Job(group, variant, config, data, test, checksums, decodings, _code(config, settings))
        jobs.setdefault(job.name, job)
    if len(set(variants.values())) < len(variants):
        raise SwiftjaxError("two different systems have the same name; rename a file")
    # A sweep that is cut short then has every variant at its first seeds.
    seeds = list(dict.fromkeys(job.config.seed for job in jobs.values()))
    return sorted(jobs.values(), key=lambda job: seeds.index(job.config.seed))


def _request(point: Mapping[str, Any], trees: Data, presets: Presets) -> Request:
    """Return what one point of the grid asks of training."""
    # No result needs the first two, and the others would blur a comparison of searches.
    given = {**dict.fromkeys(("splitter", "lemmas", "once_only", "agreement"), False), **point}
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


def _data(settings: Mapping[str, Any]) -> tuple[list[Path], Path | None, Path | None, list[str]]:
    """Return the training, dev and test files, and the splits to score."""
    train, dev, test = settings.get("train", []), settings.get("dev"), settings.get("test")
    splits = list(dict.fromkeys(settings.get("splits", ["dev", "test"] if test else ["dev"])))
    if not set(splits) <= {"dev", "test"}:
        raise SwiftjaxError("splits takes dev, test or both")
    if treebank := settings.get("treebank"):
        if train or dev:
            raise SwiftjaxError("give either a treebank, or train and dev")
        train, dev = find_splits(find_treebank(treebank))
    elif dev and not train:
        raise SwiftjaxError("dev needs train")
    if "test" not in splits:
        return train, dev, None, splits
    if not (test or treebank):
        raise SwiftjaxError("the test split needs --test or --treebank")
    return train, dev, test or find_test(find_treebank(settings["treebank"])), splits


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
        variant = " ".join(_varying(point, axes, but=("beam",)))
        defaults = vars(DecodingOptions())
        changed = {name: value for name, value in vars(options).items() if value != defaults[name]}
        for split in splits:
            # The dev set is already part of the model's name.
            digest = _digest(changed, test if split == "test" else None)
            name = f"{split}-beam{options.beam}-{digest}"
            decodings.append(Decoding(name, variant, split, options))
    return decodings


def _points(
    grids: Sequence[Mapping[str, Sequence[Any]]], limit: int, what: str
) -> list[dict[str, Any]]:
    """Return every combination of each grid's values."""
    distinct = [{name: dict.fromkeys(axis) for name, axis in grid.items()} for grid in grids]
    if (count := sum(math.prod(map(len, grid.values())) for grid in distinct)) > limit:
        raise SwiftjaxError(f"the grid has {count:,} {what}, and the limit is {limit:,}")
    return [
        dict(zip(grid, point, strict=True))
        for grid in distinct
        for point in product(*grid.values())
    ]


def _varying(
    point: Mapping[str, Any], axes: Mapping[str, Sequence[Any]], but: Sequence[str]
) -> Iterator[str]:
    """Yield `name=value` for each of a point's settings that varies over the sweep."""
    for name, value in point.items():
        if name in but or len(set(axes[name])) == 1:
            continue
        paths = {choice for choice in axes[name] if isinstance(choice, Path)}
        if paths and len({path.name for path in paths}) == len(paths):
            value = value.name
        yield f"{name}={','.join(value) if isinstance(value, tuple) else value}"


def _digest(settings: Mapping[str, Any], data: Any) -> str:
    return hashlib.sha256(json.dumps([settings, data], sort_keys=True).encode()).hexdigest()[:12]
