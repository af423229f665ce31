"""From what a user asked for to a new run, or to the earlier run that they mean."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from swiftjax.config import PRESETS, Config, flag
from swiftjax.errors import SwiftjaxError
from swiftjax.systems.registry import short_name
from swiftjax.training.run import RECORD, Data, Run, check_unused

SAMPLE = Path(__file__).parents[1] / "data" / "sample.conllu"
_RUNS = Path("runs")
# A full batch is half of the sample, which would leave too few steps to learn in.
_FOR_THE_SAMPLE: dict[str, Any] = {"batch_size": 256, "epochs": 30}


@dataclass(frozen=True)
class Request:
    """Only what was given. A new run fills the rest from the preset, and a resumed one from its record."""

    preset: str | None
    settings: dict[str, Any]
    train: list[Path] | None
    dev: Path | None
    vectors: Path | None
    devices: int | None

    def find_run(self, out: Path | None, resume: bool) -> Run:
        if not resume:
            return self._new(out)
        folder = out or self._latest()
        if folder and (folder / RECORD).exists():
            return self._resumed(Run.open(folder))
        # A run killed before it wrote its record lost nothing, but only flags can say what it was.
        if not (self.train or self.preset or self.settings):
            raise SwiftjaxError(f"{folder or _RUNS}: there is no run to resume")
        return self._new(folder)

    def _settings(self) -> dict[str, Any]:
        system = (
            {"system": short_name(self.settings["system"])} if "system" in self.settings else {}
        )
        return PRESETS[self.preset or "fast"] | self.settings | system

    def _new(self, folder: Path | None) -> Run:
        is_bare = (
            not self.train and self.preset in (None, "fast") and "batch_unit" not in self.settings
        )
        config = Config(**(_FOR_THE_SAMPLE if is_bare else {}) | self._settings())
        folder = folder or _RUNS / f"{config.system}-{max(_numbered(config.system), default=0) + 1}"
        check_unused(folder)
        data = Data(self.train or [SAMPLE], self.dev, self.vectors)
        return Run(folder, config, data, data.checksums(), self.devices)

    def _latest(self) -> Path | None:
        records = _RUNS.glob(f"{self._settings().get('system', '*')}-*/{RECORD}")
        latest = max(records, key=lambda record: record.stat().st_mtime_ns, default=None)
        return latest.parent if latest else None

    def _resumed(self, run: Run) -> Run:
        asked = replace(run.config, **self._settings())
        for name, value in vars(run.config).items():
            if getattr(asked, name) != value:
                raise SwiftjaxError(
                    f"{run.folder}: the run has {flag(name)} {value}, and --resume cannot change it"
                )
        data = Data(
            self.train or run.data.train, self.dev or run.data.dev, self.vectors or run.data.vectors
        )
        for role, checksums in data.checksums().items():
            if checksums != run.checksums[role]:
                raise SwiftjaxError(f"{run.folder}: the run began with other --{role} data")
        return replace(run, data=data, devices=self.devices or run.devices)


def _numbered(system: str) -> list[int]:
    names = (re.fullmatch(rf"{re.escape(system)}-(\d+)", path.name) for path in _RUNS.glob("*"))
    return [int(name[1]) for name in names if name]
