"""Find the input files in a folder."""

import logging
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NoReturn

from swiftjax.errors import SwiftjaxError
from swiftjax.formats.detection import SUFFIXES
from swiftjax.formats.streams import uncompressed_name

log = logging.getLogger(__name__)


def files_in(folder: Path, takes_any: bool, own_folders: set[Path]) -> list[Path]:
    """Return the files at any depth, in the order of their paths.

    Unless it `takes_any`, a file needs the suffix of a format. Hidden files are left out, and so are
    the command's `own_folders`, which are resolved paths.
    """
    files = sorted(_walk(folder, own_folders))
    wanted = [
        path for path in files if takes_any or uncompressed_name(path).suffix.lower() in SUFFIXES
    ]
    if not files:
        raise SwiftjaxError(f"{folder}: it has no files")
    if not wanted:
        raise SwiftjaxError(
            f"{folder}: no file in it has a suffix such as .txt; to read them all, give --input-format"
        )
    if others := sorted({*files} - {*wanted}):
        log.warning(
            f"Files left out for their suffix: {len(others):,}, such as {others[0]}. "
            "To read every file, give --input-format."
        )
    return wanted


def _walk(folder: Path, own_folders: set[Path]) -> Iterator[Path]:
    def fail(error: OSError) -> NoReturn:  # Or a folder that cannot be read would be passed over.
        raise error

    for parent, folders, names in os.walk(folder, onerror=fail):
        paths = [Path(parent, name) for name in folders if not name.startswith(".")]
        folders[:] = [path.name for path in paths if path.resolve() not in own_folders]
        for path in paths:
            if path.is_symlink():
                log.warning(f"{path}: a link to a folder is not followed; name it as an input")
        files = (Path(parent, name) for name in names if not name.startswith("."))
        yield from (path for path in files if path.is_file())
