"""Orbax checkpoints, one for each finished epoch. Only the newest is kept."""

import shutil
from pathlib import Path
from typing import Any

import jax
from orbax.checkpoint import v1 as ocp

from swiftjax.files import check_format, reading
from swiftjax.training.learner import Progress

FORMAT_VERSION = 1
History = list[dict[str, Any]]


def save(folder: Path, progress: Progress, history: History) -> None:
    """Write a new checkpoint, and only then remove the others. Call it from process 0 alone."""
    folder.mkdir(exist_ok=True)
    # Orbax renames too, but our own rename is the one mark of a whole checkpoint on any file system.
    unfinished, finished = folder.resolve() / "unfinished", folder / f"epoch-{len(history)}"
    for leftover in folder.glob("unfinished*"):
        shutil.rmtree(leftover)
    with _alone():
        notes = {"format_version": FORMAT_VERSION, "history": history}
        ocp.save(unfinished, _by_name(progress), custom_metadata=notes)
    unfinished.rename(finished)
    for older in folder.glob("epoch-*"):
        if older != finished:
            shutil.rmtree(older)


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
    with reading(path, Exception), _alone():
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


def _alone() -> ocp.Context:
    """Keep Orbax from waiting for other processes: each holds all the weights."""
    context = ocp.Context()
    context.multiprocessing.primary_host = jax.process_index()
    context.multiprocessing.active_processes = {jax.process_index()}
    context.multiprocessing.barrier_sync_key_prefix = f"process-{jax.process_index()}"
    return context
