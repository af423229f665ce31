"""A sweep's saved results, gathered over seeds."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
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
    """The result of each seed's model."""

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


def gather(folder: Path) -> Study:
    """Read the results of the folder's present grid. Those of an earlier one are left out."""
    manifest = read_record(folder / MANIFEST)
    if manifest is None:
        raise SwiftjaxError(f"{folder}: not a sweep's folder: {MANIFEST} is missing")
    seeds: dict[tuple[str, str, int], list[Json]] = defaultdict(list)
    models = []
    unfinished = 0
    for model in manifest["models"]:
        record = read_record(result_path(folder, model["name"]))
        saved = record["decodings"] if record else {}
        done = [decoding for decoding in manifest["decodings"] if decoding["name"] in saved]
        if len(done) < len(manifest["decodings"]):
            unfinished += 1
        if not (record and done):
            continue
        models.append(record)
        of_model = {"seed": record["seed"], "training_seconds": record["model"]["training_seconds"]}
        for decoding in done:
            result = saved[decoding["name"]] | of_model
            variant = f"{model['variant']} {decoding['variant']}".strip()
            seeds[decoding["split"], variant, result["options"]["beam"]].append(result)
    if not seeds:
        raise SwiftjaxError(f"{folder}: it holds no results yet")
    cells = [Cell(*key, records) for key, records in seeds.items()]
    return Study(cells, models, unfinished, manifest["published"])
