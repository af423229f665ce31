"""Orbax checkpoints, after each epoch and inside long ones. Only the newest is kept."""

import json
import re
import shutil
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import jax
import numpy as np
import tensorstore
from orbax.checkpoint import v1 as ocp

from swiftjax.errors import SwiftjaxError
from swiftjax.storage.models import checksum
from swiftjax.support.cluster import together
from swiftjax.support.files import check_format, reading

FORMAT_VERSION = 3
PyTree = TypeVar("PyTree")
History = list[dict[str, Any]]
"""The loss and the dev scores of each finished epoch, as in the metrics log."""
_NAME = re.compile(r"epoch-(\d+)(?:-plus-(\d+))?")


@dataclass(frozen=True)
class Position:
    """How far a run has come: its finished epochs, then its totals so far in the next one."""

    history: History = field(default_factory=list)
    batches: int = 0
    loss: float = 0.0
    seconds: float = 0.0

    def __str__(self) -> str:
        epochs = len(self.history)
        return f"batch {self.batches} of epoch {epochs + 1}" if self.batches else f"epoch {epochs}"


@contextmanager
def saving(folder: Path) -> Iterator[Callable[[Any, Position], None]]:
    """Yield a function that saves a checkpoint in a folder. Every process must call it.

    The older checkpoints are then removed in the background, since their hundreds of files can keep
    a disk busy for a second. They are gone before the next is saved, and when the block ends.
    """
    removals: list[Future[None]] = []

    def finish_removals() -> None:
        while removals:
            removals.pop().result()

    def save_and_remove(progress: Any, position: Position) -> None:
        with together(f"removals before {position}"):
            finish_removals()
        save(folder, progress, position)
        if jax.process_index() == 0:
            older = set(folder.glob("epoch-*")) - {latest(folder)}
            removals.extend(remover.submit(shutil.rmtree, old) for old in older)

    with ThreadPoolExecutor(1, "swiftjax-remover") as remover:
        yield save_and_remove
        finish_removals()


def save(folder: Path, progress: Any, position: Position) -> None:
    """Write a new checkpoint beside any others. Every process must call this."""
    name = f"epoch-{len(position.history)}"
    if position.batches:
        name += f"-plus-{position.batches}"
    # Orbax's Checkpointer would do this, but it finds only folders that are named by one number.
    unfinished = folder.resolve() / "unfinished"
    finished = folder / name
    is_first = jax.process_index() == 0
    with together(f"before {name}"):
        if is_first:
            folder.mkdir(exist_ok=True)
            for old in list(folder.glob("unfinished*")):
                shutil.rmtree(old)
    arrays = _by_name(progress)
    notes: Any = {"format_version": FORMAT_VERSION, "checksum": _checksum(position, arrays)}
    context = ocp.Context()
    context.array.saving.use_ocdbt = False  # It reads brackets in a folder's name as a pattern.
    try:
        with context:
            ocp.save(unfinished, arrays, custom_metadata=notes | asdict(position))
    except ValueError as error:
        cause = str(error).splitlines()[0][:200]
        raise SwiftjaxError(f"{folder}: could not write a checkpoint ({cause})") from None
    with together(f"after {name}"):
        if is_first:
            unfinished.rename(finished)


def latest(folder: Path) -> Path | None:
    """Return the newest checkpoint in a folder, if there is one."""
    places = {
        tuple(map(int, name.groups("0"))): path
        for path in folder.glob("epoch-*")
        if (name := _NAME.fullmatch(path.name))
    }
    return places[max(places)] if places else None


def load(path: Path, like: PyTree) -> tuple[PyTree, Position]:
    """Return a checkpoint's arrays, in the structure of `like`, and its position.

    The arrays are in host memory, so that they suit any devices.
    """
    with reading(path, Exception):
        notes = json.loads((path / "_CHECKPOINT_METADATA").read_bytes())["custom_metadata"]
        check_format(notes, path, FORMAT_VERSION)
        arrays = {name: _read(path, name, old.shape) for name, old in _by_name(like).items()}
        if notes["format_version"] > 1 and notes["checksum"] != _checksum(_position(notes), arrays):
            raise SwiftjaxError(f"{path}: it is damaged (the checksum does not match)")
        position = _position(upgrade(notes, arrays))
    return jax.tree.unflatten(jax.tree.structure(like), arrays.values()), position


def _position(notes: dict[str, Any]) -> Position:
    return Position(**{name: notes[name] for name in vars(Position())})


def _read(path: Path, name: str, shape: tuple[int, ...]) -> np.ndarray:
    """Read one array of a checkpoint with TensorStore.

    Orbax opens all the arrays at once, and if one fails, each of the others prints a traceback.
    """
    files = {"driver": "file", "path": str(path.resolve() / "state" / name)}
    # The default is to read a missing chunk as zeros.
    spec = {"driver": "zarr3", "kvstore": files, "fill_missing_data_reads": False}
    return np.asarray(tensorstore.open(spec, shape=shape).result().read().result())


def upgrade(notes: dict[str, Any], arrays: dict[str, np.ndarray]) -> dict[str, Any]:
    """Bring a checkpoint's metadata to today's format.

    Format 1 came only at the end of an epoch. It has no checksum, so its numbers must be finite.
    """
    if notes["format_version"] == FORMAT_VERSION:
        return notes
    if notes["format_version"] == 1:
        if not all(np.isfinite(array).all() for array in arrays.values()):
            raise ValueError("some numbers are not finite")
        notes = asdict(Position(notes["history"]))
    history = [
        {"dev_words" if name == "words" else name: value for name, value in epoch.items()}
        for epoch in notes["history"]
    ]
    return notes | {"history": history}


def _checksum(position: Position, arrays: dict[str, np.ndarray]) -> int:
    # JSON promises no order of keys.
    history = [sorted(epoch.items()) for epoch in position.history]
    return checksum(asdict(position) | {"history": history}, arrays)


def _by_name(progress: Any) -> dict[str, Any]:
    """Return a pytree's arrays, by their paths."""
    leaves = jax.tree.leaves_with_path(progress)
    return {jax.tree_util.keystr(path, simple=True, separator="-"): array for path, array in leaves}
