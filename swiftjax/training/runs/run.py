"""A run's folder: what was asked for, the checkpoints, the metrics log and the best model."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from swiftjax.config import Config
from swiftjax.errors import SwiftjaxError
from swiftjax.storage.models import BUNDLED, WEIGHTS
from swiftjax.support.files import (
    check_format,
    reading,
    remove_partial_files,
    sha256,
    write_bytes,
    write_json,
)
from swiftjax.support.locks import locked
from swiftjax.support.temporaries import PARTIAL_FILES

FORMAT_VERSION = 3
RECORD, METRICS, CHECKPOINTS, _LOCK = "run.json", "metrics.jsonl", "checkpoints", ".lock"
TENSORBOARD = "tensorboard"


@dataclass(frozen=True)
class Data:
    train: list[Path]
    dev: Path | None
    vectors: Path | None
    init: Path | None = None
    """The folder of the model to start from."""

    def checksums(self) -> dict[str, list[str]]:
        return {role: [sha256(path) for path in paths] for role, paths in self.by_role().items()}

    def by_role(self) -> dict[str, list[Path]]:
        optional = {"dev": self.dev, "vectors": self.vectors}
        files = {role: [path] if path else [] for role, path in optional.items()}
        # Absent unless used, so that the names of earlier sweeps' results stay as they are.
        return (
            {"train": self.train} | files | ({"init": [self.init / WEIGHTS]} if self.init else {})
        )


@dataclass(frozen=True)
class Run:
    folder: Path
    config: Config
    data: Data
    checksums: dict[str, list[str]]
    devices: int | None
    """How many local devices share each batch. It affects rounding, so a resumed run keeps it."""
    is_resumed: bool = False
    format_version: int = FORMAT_VERSION
    """Before format 2 `fast` did no lifting, and before 3 it was the one in `FIRST_PRESETS`."""

    @property
    def has_outlived_init(self) -> bool:
        """Tell whether it began from the bundled model, which an upgrade has since replaced."""
        return bool(
            self.data.init
            and self.data.init.resolve() == BUNDLED.resolve()
            and any((self.folder / CHECKPOINTS).glob("epoch-*"))
            and self.checksums.get("init") != [sha256(BUNDLED / WEIGHTS)]
        )

    @classmethod
    def open(cls, folder: Path) -> Self:
        with reading(folder / RECORD):
            record = json.loads((folder / RECORD).read_bytes())
            check_format(record, folder / RECORD, FORMAT_VERSION)
            train, dev, vectors = (
                [*map(Path, record["files"][role])] for role in ("train", "dev", "vectors")
            )
            init = Path(record["files"]["init"][0]).parent if "init" in record["files"] else None
            data = Data(train, next(iter(dev), None), next(iter(vectors), None), init)
            return cls(
                folder,
                Config(**record["config"]),
                data,
                record["sha256"],
                record["devices"],
                is_resumed=True,
                format_version=record["format_version"],
            )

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
                "config": self.config.saved,
                "files": files,
                "sha256": self.checksums,
                "devices": devices,
            }
            write_json(self.folder / RECORD, {"format_version": self.format_version} | record)
            yield

    def write_metrics(self, history: list[dict[str, Any]]) -> None:
        write_bytes(
            self.folder / METRICS, "".join(json.dumps(epoch) + "\n" for epoch in history).encode()
        )


def check_unused(folder: Path) -> None:
    if (folder / RECORD).exists():
        raise SwiftjaxError(
            f"{folder}: it already holds a run; add --resume, or choose another --out"
        )
    if folder.exists() and any(
        path.name != _LOCK and not path.match(PARTIAL_FILES) for path in folder.iterdir()
    ):
        raise SwiftjaxError(f"{folder}: it is not empty; choose another --out")
