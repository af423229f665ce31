"""A run's folder: what was asked for, the checkpoints, the metrics log and the best model."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from swiftjax.config import Config, Presets, current_presets
from swiftjax.errors import SwiftjaxError
from swiftjax.storage.models import NAMED, WEIGHTS
from swiftjax.storage.settings import presets_of_release, read_config, read_presets
from swiftjax.support.files import check_format, reading, sha256, write_bytes, write_json
from swiftjax.support.locks import locked
from swiftjax.support.temporaries import PARTIAL_FILES, remove_partial_files

FORMAT_VERSION = 5
RECORD = "run.json"
METRICS = "metrics.jsonl"
CHECKPOINTS = "checkpoints"
TENSORBOARD = "tensorboard"
_LOCK = ".lock"


@dataclass(frozen=True)
class Data:
    """The files that a run learns from."""

    train: list[Path]
    dev: Path | None = None
    vectors: Path | None = None
    init: Path | None = None
    """The folder of the model to start from."""
    lexicon: Path | None = None
    special_cases: Path | None = None

    def checksums(self) -> dict[str, list[str]]:
        """Return the SHA-256 of each file, by its role."""
        return {role: [sha256(path) for path in paths] for role, paths in self.by_role().items()}

    def by_role(self) -> dict[str, list[Path]]:
        """Return the files under the names of their flags."""
        files = {"train": self.train, "dev": _listed(self.dev), "vectors": _listed(self.vectors)}
        # Absent unless used, since the names of a sweep's results hash these keys.
        others = {
            "init": _listed(self.init and self.init / WEIGHTS),
            "lexicon": _listed(self.lexicon),
            "special-cases": _listed(self.special_cases),
        }
        return files | {role: paths for role, paths in others.items() if paths}


def _listed(path: Path | None) -> list[Path]:
    return [path] if path else []


@dataclass(frozen=True)
class Run:
    """One training of one model: its folder, its settings and its data."""

    folder: Path
    config: Config
    data: Data
    checksums: dict[str, list[str]]
    devices: int | None
    """How many local devices share each batch. It affects rounding, so a resumed run keeps it."""
    is_resumed: bool = False
    presets: Presets = field(default_factory=current_presets)
    """The presets as they were when the run began, by which its command is recognised."""

    @property
    def has_bundled_init(self) -> bool:
        """Whether the run starts from one of the package's models."""
        return self.data.init in NAMED.values()

    @property
    def has_outlived_init(self) -> bool:
        """Whether the run began from one of the package's models, which an upgrade has replaced."""
        init = self.data.init if self.has_bundled_init else None
        return init is not None and self.checksums.get("init") != [sha256(init / WEIGHTS)]

    @classmethod
    def open(cls, folder: Path) -> Self:
        """Read the record of the run in a folder."""
        with reading(folder / RECORD):
            record = json.loads((folder / RECORD).read_bytes())
            check_format(record, folder / RECORD, FORMAT_VERSION)
            record = upgrade(record)
            return cls(
                folder,
                read_config(record["config"]),
                _read_data(record["files"]),
                record["sha256"],
                record["devices"],
                is_resumed=True,
                presets=read_presets(record["presets"]),
            )

    @contextmanager
    def claimed(self, devices: int) -> Iterator[None]:
        """Lock the folder for this process, and write the run's record in it."""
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
                "presets": self.presets,
            }
            write_json(self.folder / RECORD, record)
            yield

    def write_metrics(self, history: list[dict[str, Any]]) -> None:
        """Write the metrics log, with a line for each finished epoch."""
        lines = "".join(json.dumps(epoch) + "\n" for epoch in history)
        write_bytes(self.folder / METRICS, lines.encode())


def upgrade(record: dict[str, Any]) -> dict[str, Any]:
    """Bring a run's record to today's format."""
    if record["format_version"] < 5:
        return record | {"presets": presets_of_release(record)}
    return record


def _read_data(files: dict[str, list[str]]) -> Data:
    def single(role: str) -> Path | None:
        return Path(files[role][0]) if files.get(role) else None

    init_weights = single("init")
    return Data(
        train=[Path(name) for name in files["train"]],
        dev=single("dev"),
        vectors=single("vectors"),
        init=init_weights and _folder_of(init_weights),
        lexicon=single("lexicon"),
        special_cases=single("special-cases"),
    )


def _folder_of(weights: Path) -> Path:
    """Return the folder of a model. An upgrade may have moved the package, and its models."""
    ours = {folder.parts[-3:]: folder for folder in NAMED.values()}
    return ours.get(weights.parent.parts[-3:], weights.parent)


def holds_files(folder: Path) -> bool:
    """Tell whether a folder has any files, apart from a lock and what a killed writer left."""
    paths = folder.iterdir() if folder.exists() else ()
    return any(path.name != _LOCK and not path.match(PARTIAL_FILES) for path in paths)


def check_unused(folder: Path) -> None:
    """Refuse a folder that is neither new nor empty."""
    if (folder / RECORD).exists():
        raise SwiftjaxError(
            f"{folder}: it already holds a run; add --resume, or choose another --out"
        )
    if holds_files(folder):
        raise SwiftjaxError(f"{folder}: it is not empty; choose another --out")
