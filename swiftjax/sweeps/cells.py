"""A sweep's saved results, gathered over seeds."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import zip_longest
from operator import getitem
from pathlib import Path

from swiftjax.errors import SwiftjaxError
from swiftjax.metrics.attachment import Outcomes
from swiftjax.metrics.comparison import mean_and_spread
from swiftjax.storage.sweeps import MANIFEST, Json, read_record, result_path, unpack

# The keys of a result's two sets of scores.
WITH = "with_punctuation"
WITHOUT = "without_punctuation"


@dataclass(frozen=True)
class Cell:
    """The results of one variant at one beam width on one split, over its seeds."""

    split: str
    variant: str
    beam: int
    seeds: Sequence[Json]
    """The result of each seed's model, with the model's `record` and its entry in the manifest."""
    treebank: str = ""

    def mean(self, *keys: str) -> float:
        """Return the mean over seeds of `result[keys[0]][keys[1]]...`."""
        return self.mean_and_spread(*keys)[0]

    def mean_and_spread(self, *keys: str) -> tuple[float, float | None]:
        """Return `mean`, and the standard deviation, which one seed does not have."""
        return mean_and_spread(reduce(getitem, keys, seed) for seed in self.seeds)  # type: ignore[misc]

    @cached_property
    def outcomes(self) -> list[Outcomes]:
        """For each seed, whether each word was parsed rightly."""
        return [unpack(seed["outcomes"]) for seed in self.seeds]

    @property
    def words_per_second(self) -> float:
        return self.mean(WITH, "words") / self.mean("warm_seconds")

    @property
    def dev_las_by_epoch(self) -> list[list[float]]:
        """For each epoch, the dev LAS of every seed that trained for so long."""
        curves = (seed["record"]["model"]["dev_las_by_epoch"] for seed in self.seeds)
        return [[las for las in epoch if las is not None] for epoch in zip_longest(*curves)]

    def with_seeds_of(self, other: "Cell") -> "Cell":
        """Return this cell with only the seeds that the other has too."""
        theirs = {result["seed"] for result in other.seeds}
        return replace(self, seeds=[result for result in self.seeds if result["seed"] in theirs])

    def error_rate(self, length: str) -> float | None:
        """Return the per cent of wrong heads among gold arcs of a length, or None if there are none."""
        words = self.mean("errors_by_length", length, "words")
        errors = self.mean("errors_by_length", length, "errors")
        return 100 * errors / words if words else None


@dataclass(frozen=True)
class Study:
    """All the results of a sweep's grid."""

    cells: list[Cell]
    """In the order of the grid."""
    models: list[Json]
    """The saved record of each model that has any results."""
    unfinished: int
    """How many models lack some of their results."""
    published: Json
    """Scores from the literature to show beside ours, by split and variant."""
    axes: list[str]
    """The training settings that the variants' names show."""


def gather(folder: Path) -> Study:
    """Read the results of the folder's present grid. Those of an earlier one are left out."""
    manifest = read_record(folder / MANIFEST)
    if manifest is None:
        raise SwiftjaxError(f"{folder}: not a sweep's folder: {MANIFEST} is missing")
    seeds: dict[tuple[str, str, int, str], list[Json]] = defaultdict(list)
    models = []
    unfinished = 0
    for model in manifest["models"]:
        record = read_record(result_path(folder, model["name"]))
        saved = record["decodings"] if record else {}
        wanted = manifest["decodings"][model["treebank"]]
        done = [decoding for decoding in wanted if decoding["name"] in saved]
        if len(done) < len(wanted):
            unfinished += 1
        if not (record and done):
            continue
        models.append(record)
        of_model = {"seed": record["seed"], "training_seconds": record["model"]["training_seconds"]}
        of_model |= model | {"record": record}
        for decoding in done:
            result = saved[decoding["name"]] | of_model
            variant = f"{model['variant']} {decoding['variant']}".strip()
            beam = result["options"]["beam"]
            seeds[decoding["split"], variant, beam, model["treebank"]].append(result)
    if not seeds:
        raise SwiftjaxError(f"{folder}: it holds no results yet")
    cells = [
        Cell(split, variant, beam, results, treebank)
        for (split, variant, beam, treebank), results in seeds.items()
    ]
    return Study(cells, models, unfinished, manifest["published"], manifest["axes"])
