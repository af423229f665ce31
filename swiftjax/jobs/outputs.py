"""Decide which inputs go to which output file, and refuse an output that would do harm."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from swiftjax.errors import SwiftjaxError
from swiftjax.formats.detection import SUFFIXES
from swiftjax.formats.sources import Source
from swiftjax.formats.streams import (
    STANDARD_STREAM,
    is_compressed,
    refuse_to_replace,
    uncompressed_name,
)
from swiftjax.support.files import check_writable

_OTHER_FORMATS = (
    ".csv .tsv .json .jsonl .ndjson .xml .yaml .yml .html .htm .svg .pdf .md .xls .xlsx .docx "
    ".arrow .feather .orc .avro .pq .db .sqlite .duckdb .spacy .pkl .npy .npz .h5 .tok .tokens .lines "
    ".gz .xz .bz2 .zst .zstd .gzip .zip .tar .tgz .7z .rar .lz4 .lzma .br"
).split()


class Output(NamedTuple):
    """An output file, and the inputs that go to it."""

    path: Path | None
    """None for standard output."""
    sources: Sequence[Source]
    words_per_file: int | None = None
    """If given, `path` is a folder, and the table is divided between files of about this size."""

    @property
    def is_table(self) -> bool:
        return self.path is not None and self.path.suffix.lower() == ".parquet"


def one_output(path: Path | None, sources: Sequence[Source]) -> list[Output]:
    """Return a single output for all the inputs. Its name must not promise a format that we lack."""
    for source in sources:
        refuse_to_replace(source.path, path)
    if path not in (None, STANDARD_STREAM):
        check_writable(path)
        suffix = uncompressed_name(path).suffix.lower()
        if suffix == ".parquet" and is_compressed(path):
            raise SwiftjaxError(f"{path}: Parquet is compressed already; end the name in .parquet")
        if suffix in _OTHER_FORMATS:
            raise SwiftjaxError(
                f"{path}: it would not be {suffix}; end the name in .parquet, or in .conllu "
                "with .gz, .xz, .bz2 or .zst after it if you like"
            )
    return [Output(path, sources)]


def table_in_files(path: Path, sources: Sequence[Source], words_per_file: int) -> list[Output]:
    """Return a single output for all the inputs, which is a new folder of Parquet files."""
    if os.path.lexists(path):  # A folder may hold anything, so it is never replaced.
        raise SwiftjaxError(f"{path}: it exists; remove it, or name another folder")
    check_writable(path)
    return [Output(path, sources, words_per_file)]


def outputs_in(folder: Path, sources: Sequence[Source]) -> list[Output]:
    """Give each input a file of its own in a folder, which mirrors any input folder's tree."""
    inputs = {source.path.resolve() for source in sources}
    taken: dict[Path, Source] = {}
    for source in sources:
        mirrored = source.path.parent.relative_to(source.in_folder) if source.in_folder else ""
        path = folder / mirrored / _output_name(source.path)
        if source.path == STANDARD_STREAM:
            raise SwiftjaxError("--output-dir needs files as inputs, to name its files after")
        if path in taken:
            raise SwiftjaxError(
                f"{taken[path].path} and {source.path} would both be written to {path}"
            )
        if path.resolve() in inputs:
            raise SwiftjaxError(f"{path}: it is an input; choose another --output-dir")
        # In a UD release, `x.txt` lies beside the gold trees in `x.conllu`.
        if path.exists() and path.parent.samefile(source.path.parent):
            raise SwiftjaxError(f"{path}: it exists beside its input; choose another --output-dir")
        taken[path] = source
    for path in taken:
        path.parent.mkdir(parents=True, exist_ok=True)
        check_writable(path)
    return [Output(path, [source]) for path, source in taken.items()]


def _output_name(path: Path) -> str:
    """Return the name of an input's output, such as `news.conllu.gz` for `news.txt.gz`."""
    name = uncompressed_name(path)
    stem = name.stem if name.suffix.lower() in SUFFIXES else name.name
    return f"{stem}.conllu{path.suffix}" if is_compressed(path) else f"{stem}.conllu"
