"""A run's folder: what was asked for, the checkpoints, the metrics log and the best model."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from swiftjax.config import Config
from swiftjax.errors import SwiftjaxError
from swiftjax.storage.models import NAMED, WEIGHTS
from swiftjax.support.files import check_format, reading, sha256, write_bytes, write_json
from swiftjax.support.locks import locked
from swiftjax.support.temporaries import PARTIAL_FILES, remove_partial_files

FORMAT_VERSION = 4
RECORD, METRICS, CHECKPOINTS, _LOCK = "run.json", "metrics.jsonl", "checkpoints", ".lock"
TENSORBOARD = "tensorboard"

Unset = dict[str, list[str]]
"""For each preset, the settings that it did not yet have when a run or a sweep began."""
INIT = "init"
"""In `Unset`, it stands for the settings that `--init` changes."""


@dataclass(frozen=True)
class Data:
    train: list[Path]
    dev: Path | None = None
    vectors: Path | None = None
    init: Path | None = None
    """The folder of the model to start from."""
    lexicon: Path | None = None

    def checksums(self) -> dict[str, list[str]]:
        return {role: [sha256(path) for path in paths] for role, paths in self.by_role().items()}

    def by_role(self) -> dict[str, list[Path]]:
        files = {"train": self.train, "dev": _listed(self.dev), "vectors": _listed(self.vectors)}
        # Absent unless used, since the names of a sweep's results hash these keys.
        others = {
            "init": _listed(self.init and self.init / WEIGHTS),
            "lexicon": _listed(self.lexicon),
        }
        return files | {role: paths for role, paths in others.items() if paths}


def _listed(path: Path | None) -> list[Path]:
    return [path] if path else []


@dataclass(frozen=True)
class Run:
    folder: Path
    config: Config
    data: Data
    checksums: dict[str, list[str]]
    devices: int | None
    """How many local devices share each batch. It affects rounding, so a resumed run keeps it."""
    is_resumed: bool = False
    unset: Unset = field(default_factory=dict)
    verbatim: bool = False
    """Whether it began with no cleaning of words and no look for repeated files, and so goes on."""

    @property
    def has_bundled_init(self) -> bool:
        return self.data.init in NAMED.values()

    @property
    def has_outlived_init(self) -> bool:
        """Tell whether it began from one of the package's models, which an upgrade has replaced."""
        init = self.data.init if self.has_bundled_init else None
        return init is not None and self.checksums.get("init") != [sha256(init / WEIGHTS)]

    @classmethod
    def open(cls, folder: Path) -> Self:
        with reading(folder / RECORD):
            record = json.loads((folder / RECORD).read_bytes())
            check_format(record, folder / RECORD, FORMAT_VERSION)
            record = upgrade(record)
            files = record["files"]
            single = (files.get(role) for role in ("dev", "vectors", "init", "lexicon"))
            dev, vectors, init, lexicon = (Path(names[0]) if names else None for names in single)
            data = Data(
                [*map(Path, files["train"])], dev, vectors, init and _folder_of(init), lexicon
            )
            kept = {name: record[name] for name in ("devices", "unset", "verbatim")}
            config = Config(**record["config"])
            return cls(folder, config, data, record["sha256"], is_resumed=True, **kept)

    @contextmanager
    def claimed(self, devices: int) -> Iterator[None]:
        """Make the folder this process's own, and record the run in it."""
        self.folder.mkdir(parents=True, exist_ok=True)
        with locked(self.folder / _LOCK, f"{self.folder}: another process is training there"):
            if not self.is_resumed:
                check_unused(self.folder)
            remove_partial_files(self.folder)
            files = {
                role: [str(path.resolve()) for path in paths]
                for role, paths in self.data.by_role().items()
            }
            record = {
                "format_version": FORMAT_VERSION,
                "config": vars(self.config),
                "files": files,
                "sha256": self.checksums,
                "devices": devices,
                "unset": self.unset,
                "verbatim": self.verbatim,
            }
            write_json(self.folder / RECORD, record)
            yield

    def write_metrics(self, history: list[dict[str, Any]]) -> None:
        lines = "".join(json.dumps(epoch) + "\n" for epoch in history)
        write_bytes(self.folder / METRICS, lines.encode())


def upgrade(record: dict[str, Any]) -> dict[str, Any]:
    if (version := record["format_version"]) == FORMAT_VERSION:
        return record
    return record | {"unset": unset_in(version), "verbatim": True}


def unset_in(version: int) -> Unset:
    """Runs and sweeps number their first three formats alike."""
    later, fast = ["agreement"], ["architecture"]
    if version < 3:
        later += ["splitter", "lemmas", "once_only"] + ["pseudo_projective"] * (version == 1)
        fast += ["scorer", "tag_columns", "epoch_updates", "patience", "sparse_updates"]
    return {"fast": later + fast, "accurate": later, "adapters": ["agreement"], INIT: ["lemmas"]}


def _folder_of(weights: Path) -> Path:
    """An upgrade may put the package, and so its models, in another place."""
    ours = {folder.parts[-3:]: folder for folder in NAMED.values()}
    return ours.get(weights.parent.parts[-3:], weights.parent)


def holds_files(folder: Path) -> bool:
    """A lock, and what a killed writer left, do not count."""
    paths = folder.iterdir() if folder.exists() else ()
    return any(path.name != _LOCK and not path.match(PARTIAL_FILES) for path in paths)


def check_unused(folder: Path) -> None:
    if (folder / RECORD).exists():
        raise SwiftjaxError(
            f"{folder}: it already holds a run; add --resume, or choose another --out"
        )
    if holds_files(folder):
        raise SwiftjaxError(f"{folder}: it is not empty; choose another --out")
