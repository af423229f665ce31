"""Orbax checkpoints, one for each finished epoch. Only the newest is kept."""

import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import jax
from orbax.checkpoint import v1 as ocp

from swiftjax.errors import SwiftjaxError
from swiftjax.support.files import check_format, reading
from swiftjax.support.runtime import together
from swiftjax.training.learner import Progress

FORMAT_VERSION = 1
History = list[dict[str, Any]]


def save(folder: Path, progress: Progress, history: History) -> None:
    """Write a new checkpoint, and only then remove the others. Every process must call this."""
    # Orbax renames too, but our own rename is the one mark of a whole checkpoint on any file system.
    unfinished, finished = folder.resolve() / "unfinished", folder / f"epoch-{len(history)}"
    is_first = jax.process_index() == 0
    with together(f"before {finished.name}"):
        if is_first:
            folder.mkdir(exist_ok=True)
            _remove(folder.glob("unfinished*"))
    notes: Any = {"format_version": FORMAT_VERSION, "history": history}
    context = ocp.Context()
    context.array.saving.use_ocdbt = False  # It reads brackets in a folder's name as a pattern.
    try:
        with context:
            ocp.save(unfinished, _by_name(progress), custom_metadata=notes)
    except ValueError as error:
        cause = str(error).splitlines()[0][:200]
        raise SwiftjaxError(f"{folder}: could not write a checkpoint ({cause})") from None
    with together(f"after {finished.name}"):
        if is_first:
            unfinished.rename(finished)
            _remove(set(folder.glob("epoch-*")) - {finished})


def _remove(folders: Iterable[Path]) -> None:
    for folder in list(folders):
        shutil.rmtree(folder)


def load_latest(folder: Path, like: Progress) -> tuple[Progress, History] | None:
    """Read the newest checkpoint into host memory, so that it suits any devices."""
    paths = [
        path
        for path in folder.resolve().glob("epoch-*")
        if path.name.removeprefix("epoch-").isdecimal()
    ]
    if not paths:
        return None
    path = max(paths, key=lambda path: int(path.name.removeprefix("epoch-")))
    with reading(path, Exception):
        notes: Any = ocp.metadata(path).custom_metadata
        check_format(notes, path, FORMAT_VERSION)
        template = _by_name(like)
        arrays = ocp.load(path, template)
        return jax.tree.unflatten(
            jax.tree.structure(like), [arrays[name] for name in template]
        ), notes["history"]


def _by_name(progress: Progress) -> dict[str, Any]:
    leaves = jax.tree.leaves_with_path(progress)
    return {jax.tree_util.keystr(path, simple=True, separator="-"): array for path, array in leaves}
