"""From what a user asked for to a new run, or to the earlier run that they mean."""

import logging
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

log = logging.getLogger(__name__)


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
        if out is None:
            records = sorted(
                _RUNS.glob(f"*/{RECORD}"), key=lambda record: -record.stat().st_mtime_ns
            )
            for run in (Run.open(record.parent) for record in records):
                # With no --out, flags that name data are the whole command again, defaults and all.
                if not self._conflict(run) and (not self.train or run.config == self.config(False)):
                    return self._resumed(run)
        elif (out / RECORD).exists():
            run = Run.open(out)
            if conflict := self._conflict(run):
                raise SwiftjaxError(f"{out}: the run {conflict}, and --resume cannot change that")
            return self._resumed(run)
        # A run killed before it wrote its record lost nothing, but only flags can say what it was.
        if not (self.train or self.preset or self.settings):
            raise SwiftjaxError(f"{out or _RUNS}: there is no run to resume")
        run = self._new(out)
        log.info(f"Found no such run to resume, so starting {run.folder}.")
        return run

    def _given(self) -> dict[str, Any]:
        settings = dict(self.settings)
        if "system" in settings:
            settings["system"] = short_name(settings["system"])
        return settings

    def config(self, on_sample: bool) -> Config:
        settings = PRESETS[self.preset or "fast"] | self._given()
        is_bare = on_sample and "batch_unit" not in settings
        return Config(**(_FOR_THE_SAMPLE if is_bare else {}) | settings)

    def _new(self, folder: Path | None) -> Run:
        config = self.config(on_sample=not self.train)
        folder = folder or _RUNS / f"{config.system}-{max(_numbered(config.system), default=0) + 1}"
        check_unused(folder)
        data = Data(self.train or [SAMPLE], self.dev, self.vectors)
        return Run(folder, config, data, data.checksums(), self.devices)

    def _conflict(self, run: Run) -> str | None:
        """Say how a run differs from what was given, if it does."""
        base = run.config
        if self.preset:
            base = replace(
                self.config(not self.train and run.data.train == [SAMPLE]), system=base.system
            )
        asked = replace(base, **self._given())
        for name, value in vars(run.config).items():
            if getattr(asked, name) != value:
                return f"has {flag(name)} {value}"
        for role, checksums in self._data(run).checksums().items():
            if checksums != run.checksums[role]:
                return f"began with other --{role} data"
        return None

    def _data(self, run: Run) -> Data:
        return Data(
            self.train or run.data.train, self.dev or run.data.dev, self.vectors or run.data.vectors
        )

    def _resumed(self, run: Run) -> Run:
        return replace(run, data=self._data(run), devices=self.devices or run.devices)


def _numbered(system: str) -> list[int]:
    names = (re.fullmatch(rf"{re.escape(system)}-(\d+)", path.name) for path in _RUNS.glob("*"))
    return [int(name[1]) for name in names if name]
