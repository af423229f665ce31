"""From what a user asked for to a new run, or to the earlier run that they mean."""

import logging
import os
import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from swiftjax.config import (
    FEW_TREES,
    FINE_TUNING,
    FINE_TUNING_FEW,
    NETWORK_SETTINGS,
    SYSTEM_SETTINGS,
    Config,
    Presets,
    current_presets,
    flag,
)
from swiftjax.errors import SwiftjaxError
from swiftjax.features.registry import FEATURES
from swiftjax.model.registry import (
    ENCODERS,
    SCORERS,
    check_needs,
    code_checksums,
    has_own_features,
    with_own_settings,
)
from swiftjax.storage.models import Model, load_model
from swiftjax.storage.runs import RECORD, Data, Run, check_unused
from swiftjax.systems.registry import SYSTEMS, configured, settings_of

SAMPLE = Path(__file__).parents[2] / "data" / "sample.conllu"
"""The trees that a run learns from if it is given none."""
_RUNS = Path("runs")
# A full batch is half of the sample, which would leave too few steps to learn in.
_SAMPLE_BATCH_WORDS = 256
_SAMPLE_EPOCHS = 30
_BY_EPOCHS_ALONE = {"epoch_updates": 0, "patience": 0}
"""With these, a run makes exactly one pass over the trees for each of its epochs."""

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Request:
    """The data and the settings that a user gave.

    A new run takes the other settings from a preset, and a resumed one from its record.
    """

    data: Data
    settings: dict[str, Any]
    preset: str | None = None
    devices: int | None = None
    presets: Presets = field(default_factory=current_presets)

    def find_run(self, out: Path | None, resume: bool) -> Run:
        """Return a new run or, to `resume`, the one in `out` or the latest that fits the request."""
        if not resume:
            return self._new(out)
        if out is None:
            records = sorted(_RUNS.glob(f"*/{RECORD}"), key=os.path.getmtime, reverse=True)
            for run in (Run.open(record.parent) for record in records):
                if not self._conflict(run) and self._is_whole_command(run):
                    check_needs(run.config, run.folder)
                    return _noting_edits(self._resumed(run))
        elif (out / RECORD).exists():
            run = Run.open(out)
            check_needs(run.config, out)
            if conflict := self._conflict(run):
                raise SwiftjaxError(f"{out}: the run {conflict}, and --resume cannot change that")
            return _noting_edits(self._resumed(run))
        # A run killed before it wrote its record lost nothing, but only flags can say what it was.
        if not (self.data.train or self.preset or self.settings):
            raise SwiftjaxError(f"{out or _RUNS}: there is no run to resume")
        run = self._new(out)
        log.info(f"Found no such run to resume, so starting {run.folder}.")
        return run

    def _is_whole_command(self, run: Run) -> bool:
        """Tell whether a run could have been begun by this request.

        With no --out, flags that name data are the whole command again, defaults and all.
        """
        # An upgraded model no longer says which settings it lent.
        if not self.data.train or (self.data.init and run.has_outlived_init):
            return True
        asked = replace(self, presets=run.presets).config()
        return run.config == asked and bool(run.data.init) == bool(self.data.init)

    def _given(self) -> dict[str, Any]:
        """Return the settings, with a system's name or file turned into what models record."""
        given = dict(self.settings)
        given |= {name: tuple(value) for name, value in given.items() if isinstance(value, list)}
        for name, registry in (("architecture", ENCODERS), ("scorer", SCORERS)):
            if name in given:
                given[name] = registry.checked(given[name])
        if "features" in given:
            given["features"] = tuple(map(FEATURES.checked, given["features"]))
        if "system" in given and not given.get("moves"):
            sizes = {name: given[name] for name in ("capacity", "distance") if name in given}
            found = settings_of(given["system"], **sizes)
            kept = found if found["moves"] else ("system", "moves", *sizes)
            given |= {name: found[name] for name in kept}
        return given

    def config(self) -> Config:
        """Return the settings of a new run, or refuse those that do not go together."""
        given = self._given()
        own = {name: given.pop(name) for name in list(given) if not hasattr(Config, name)}
        if self.data.init:
            config = self._continued(load_model(self.data.init), given, own)
        else:
            config = Config(**self._preset(on_sample=not self.data.train) | given)
        config = with_own_settings(config, own)
        if config.encoder and self.data.vectors:
            raise SwiftjaxError("--encoder takes the place of --vectors")
        if config.encoder and (config.given_columns or has_own_features(config)):
            raise SwiftjaxError("--encoder reads subwords, and takes the place of --features")
        if config.given_columns:  # Raw text has no such columns.
            lemmas = config.lemmas and "lemma" not in config.given_columns
            config = replace(config, splitter=False, lemmas=lemmas)
        if self.data.lexicon and not config.lemmas:
            raise SwiftjaxError("--lexicon needs --lemmas")
        if self.data.special_cases and config.given_columns:
            raise SwiftjaxError("--special-cases is for raw text, which this model will not read")
        system = configured(config)
        if config.explore and not system.has_dynamic_oracle:
            raise SwiftjaxError(
                f"--explore needs a dynamic oracle, as asw, aeS, aeR and ah have; {config.system} has none"
            )
        if system.is_projective:
            return config
        if given.get("pseudo_projective"):
            raise SwiftjaxError("--pseudo-projective is only for systems whose arcs cannot cross")
        return replace(config, pseudo_projective=False)

    def _preset(self, on_sample: bool) -> dict[str, Any]:
        """Return a value for every setting, from the preset that was named or is implied."""
        if self.preset:
            name = self.preset
        elif self.settings.get("adapter_rank"):
            name = "adapters"
        else:
            name = "accurate" if self.settings.get("encoder") else "fast"
        preset = dict(self.presets[name])
        if on_sample and preset["batch_unit"] == "words" and "batch_unit" not in self.settings:
            preset |= {"batch_size": _SAMPLE_BATCH_WORDS, **_BY_EPOCHS_ALONE}
            if name == "fast":
                preset["epochs"] = _SAMPLE_EPOCHS
        if "epochs" in self.settings:
            preset |= _BY_EPOCHS_ALONE
        return preset

    def _continued(self, model: Model, given: dict[str, Any], own: dict[str, Any]) -> Config:
        """Return the settings for training on from a model."""
        old = model.config
        check_needs(old, self.data.init)
        if self.preset or self.data.vectors:
            raise SwiftjaxError("--init takes the place of --preset and --vectors")
        if (old.scorer, given.get("scorer")) == ("additive", "factored"):
            old = replace(old, scorer="factored")  # It has all the other's weights, and a few more.
        for name, value in old.by_name().items():
            is_fixed = name in NETWORK_SETTINGS or name in own
            if is_fixed and (given | own).get(name, value) != value:
                fixed = _shown(name, value)
                raise SwiftjaxError(
                    f"{self.data.init}: it has {fixed}, and --init cannot change that"
                )
        defaults = dict(self.presets[FINE_TUNING])
        if model.seen and len(model.seen.trained) <= FEW_TREES and not old.encoder:
            defaults |= self.presets[FINE_TUNING_FEW]
        if "epochs" in given or not self.data.train:
            defaults |= _BY_EPOCHS_ALONE
        return replace(old, **defaults | given)

    def _new(self, folder: Path | None) -> Run:
        config = self.config()
        folder = folder or _RUNS / f"{config.system}-{max(_numbered(config.system), default=0) + 1}"
        check_unused(folder)
        data = replace(self.data, train=self.data.train or [SAMPLE])
        checksums = data.checksums() | code_checksums(config)
        return Run(folder, config, data, checksums, self.devices, presets=self.presets)

    def _conflict(self, run: Run) -> str | None:
        """Return how a run differs from the request, or None if it does not."""
        asked = self._given()
        if self.preset:
            on_sample = not self.data.train and run.data.train == [SAMPLE]
            preset = replace(self, presets=run.presets)._preset(on_sample)
            if run.config.given_columns:
                preset |= {"splitter": False, "lemmas": run.config.lemmas}
            if not (SYSTEMS.find(run.config.system) or run.config.moves):
                return f"has {_shown('system', run.config.system)}"
            if not configured(run.config).is_projective:
                preset["pseudo_projective"] = False
            asked = {name: preset[name] for name in preset.keys() - SYSTEM_SETTINGS} | asked
        for name, value in run.config.by_name().items():
            if asked.get(name, value) != value:
                return f"has {_shown(name, value)}"
        for name in self.settings.keys() - run.config.by_name().keys():
            return f"has no {flag(name)}"
        is_upgrade = run.has_outlived_init and self.data.init in (None, run.data.init)
        for role, checksums in self._resumed(run).data.checksums().items():
            if checksums != run.checksums.get(role) and not (role == "init" and is_upgrade):
                return f"began with other --{role} data"
        return None

    def _resumed(self, run: Run) -> Run:
        """Return a run with the paths and the number of devices that the request gives."""
        data = replace(run.data, **{role: path for role, path in vars(self.data).items() if path})
        return replace(run, data=data, devices=self.devices or run.devices)


def _noting_edits(run: Run) -> Run:
    """Return the run, with a warning if the user's code has changed since it began.

    To refuse would cost the run, though the edit may be to something else in the file.
    """
    now = code_checksums(run.config)
    if any(run.checksums.get(role, digests) != digests for role, digests in now.items()):
        log.warning(f"{run.folder}: its --code has changed since the run began.")
    return run


def _shown(name: str, value: Any) -> str:
    return "other moves" if name == "moves" else f"{flag(name)} {value}"


def _numbered(system: str) -> list[int]:
    """Return the numbers N of the folders runs/SYSTEM-N."""
    names = (re.fullmatch(rf"{re.escape(system)}-(\d+)", path.name) for path in _RUNS.glob("*"))
    return [int(name[1]) for name in names if name]
