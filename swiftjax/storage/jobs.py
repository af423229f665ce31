"""The `job.json` of a restartable parse, which keeps every other job out of its folder."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from swiftjax.errors import SwiftjaxError
from swiftjax.formats.records import Fields
from swiftjax.storage.old_parts import convert_parts
from swiftjax.support.files import check_format, reading, write_json
from swiftjax.support.locks import locked
from swiftjax.support.temporaries import remove_partial_files

FORMAT_VERSION = 5
NO_LEXICON = ""
_RECORD, _LOCK = "job.json", ".lock"
_EARLIER_MODELS = {693087951: "en-fast", 161088005: "en-fast", 3012957447: "en-accurate"}
"""The fingerprints of the package's models when jobs did not record their names."""


@dataclass(frozen=True)
class JobRecord:
    """All that decides a job's output, apart from its inputs."""

    settings: dict[str, Any]
    """The model's fingerprint and the options. The names of the job's parts hash these."""
    model_name: str | None = None
    """The model's name, if it is one of the package's."""
    defaults: dict[str, Any] = field(default_factory=dict)
    """What options that are not given meant when the job began, if that has changed."""
    lexicon: str | None = None
    """The SHA-256 of the lexicon file, `NO_LEXICON`, or None if the record is too old to say."""

    def differences(self, other: "JobRecord") -> list[str]:
        """Return the names of the settings in which another job differs from this saved one."""
        # A lexicon and special cases change the model's fingerprint too, so they are named first.
        found = ["lexicon"] if self.lexicon not in (None, other.lexicon) else []
        keys = {"special cases": None} | other.settings | self.settings
        return found + [key for key in keys if self.settings.get(key) != other.settings.get(key)]


def write_job(folder: Path, record: JobRecord) -> None:
    write_json(folder / _RECORD, {"format_version": FORMAT_VERSION, **asdict(record)})


def read_job(folder: Path) -> JobRecord | None:
    """Return the record in a job's folder, or None if it has none.

    The first call may upgrade the folder, so the process that has claimed the folder must make it.
    """
    if not (path := folder / _RECORD).exists():
        return None
    with reading(path):
        saved = json.loads(path.read_bytes())
        check_format(saved, path, FORMAT_VERSION)
        if (version := saved.pop("format_version")) < FORMAT_VERSION:
            return upgrade(saved, version, folder)
        return JobRecord(**saved)


@contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Make the folder this job's own, and keep a second copy of the job out."""
    folder.mkdir(parents=True, exist_ok=True)
    with locked(folder / _LOCK, f"{folder}: another process is running a job there"):
        if not (folder / _RECORD).exists() and any(folder.glob("part-*")):
            raise SwiftjaxError(
                f"{folder}: it holds parts of an unknown job; choose another --work-dir"
            )
        remove_partial_files(folder)
        yield


def upgrade(saved: dict[str, Any], version: int, folder: Path) -> JobRecord:
    """Return an older record in today's form. Up to format 3, it and its parts are saved anew."""
    if version == 4:  # It lacks only the lexicon, and its parts only their inputs' checksums.
        return JobRecord(**saved)
    if version == 1:
        saved |= {"input formats": ["conllu"] * len(saved["inputs"]), "tags": ["upos"]}
        saved |= {"k-best": None, "confidence": False, "keep-heads": False}
    if version <= 2:
        saved |= dict.fromkeys(("ranges", "offsets", "newdoc"), False)
        saved |= {"output format": "conllu", "fields": []}
    saved["fields"] = next(iter(saved["fields"]), [*Fields()])
    inputs = list(zip(saved.pop("inputs"), saved.pop("input formats"), strict=True))
    converted = convert_parts(inputs, saved, folder)
    defaults: dict[str, Any] = {"beam": 1, "ranges": False}
    if saved["output format"] == "conllu":
        defaults["tags"] = "upos"
    write_job(folder, record := JobRecord(saved, _EARLIER_MODELS.get(saved["model"]), defaults))
    for path in converted:
        path.unlink()
    return record
