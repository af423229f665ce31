"""Files that are still being written, and how they go when their writer is stopped or killed."""

import os
import platform
import secrets
import shutil
import sys
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO

PARTIAL_FILES = ".swiftjax-*.partial"
"""Matches the temporary files that a killed writer leaves behind."""

_HOST = f"{zlib.crc32(platform.node().encode()):08x}"
_WEEK = 7 * 24 * 3600
_in_use: set[Path] = set()


@contextmanager
def temporary(path: Path) -> Iterator[Path]:
    """Remove a file or folder when the block ends, or when a signal ends the program."""
    _in_use.add(path)
    try:
        yield path
    finally:
        remove(path)
        _in_use.discard(path)


def remove_temporaries() -> None:
    for path in _in_use.copy():
        remove(path)


def remove(path: Path) -> None:
    shutil.rmtree(path, ignore_errors=True)
    with suppress(OSError):
        path.unlink()


@contextmanager
def replacement(target: Path) -> Iterator[BinaryIO]:
    """Open a file that takes the place of `target` once the block ends without an error."""
    _clear_after_dead_writers(target.parent)
    name = PARTIAL_FILES.replace("*", f"{_HOST}-{secrets.token_hex(8)}")
    with temporary(target.with_name(name)) as partial:
        unnamed = _open_unnamed(target.parent)
        with unnamed or _open_named(partial) as stream:
            yield stream
            stream.flush()
            if unnamed is None or _link(unnamed, partial):
                _put_in_place(stream, partial, target)
            else:
                with _open_named(partial) as copy:
                    unnamed.seek(0)
                    shutil.copyfileobj(unnamed, copy)
                    _put_in_place(copy, partial, target)


def _open_unnamed(folder: Path) -> BinaryIO | None:
    """A file with no name vanishes with its writer. macOS and NFS, among others, have none."""
    if hasattr(os, "O_TMPFILE"):
        with suppress(OSError):
            return open(os.open(folder, os.O_TMPFILE | os.O_RDWR, 0o666), "r+b")
    return None


def _link(unnamed: BinaryIO, path: Path) -> bool:
    """Give the file a name. That needs /proc, and a file system with hard links."""
    os.fsync(unnamed.fileno())  # The slow step, so it comes while a kill leaves nothing.
    _lock(unnamed, wait=True)
    try:
        # Before 3.13, Python follows the link in /proc only when it is given a descriptor.
        os.link(f"/proc/self/fd/{unnamed.fileno()}", path, src_dir_fd=unnamed.fileno())
    except OSError:
        return False
    return True


def _open_named(path: Path) -> BinaryIO:
    while True:
        stream = path.open("xb")
        _lock(stream, wait=True)
        if path.exists():  # Until it was locked, another process could take it for a leftover.
            return stream
        stream.close()


def _put_in_place(stream: BinaryIO, partial: Path, target: Path) -> None:
    stream.flush()
    os.fsync(stream.fileno())
    if sys.platform == "win32":  # It renames no open file. Elsewhere, the lock must outlast this.
        stream.close()
    if target.exists():
        shutil.copymode(target, partial)
    partial.replace(target)


def _lock(stream: BinaryIO, wait: bool) -> bool | None:
    """A writer holds this lock while it lives. Return None where there are no locks."""
    if sys.platform == "win32":
        return None
    import fcntl

    try:
        fcntl.flock(stream, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
    except BlockingIOError:
        return False
    except OSError:
        return None
    return True


@lru_cache(maxsize=1024)
def _clear_after_dead_writers(folder: Path) -> None:
    """Look once, since a folder may hold very many files."""
    for path in folder.glob(PARTIAL_FILES):
        with suppress(OSError), path.open("r+b") as stream:
            # Some network file systems show a lock only on the host that took it.
            is_lock_visible = f"-{_HOST}-" in path.name
            is_forgotten = time.time() - path.stat().st_mtime > _WEEK
            if (is_lock_visible or is_forgotten) and _lock(stream, wait=False):
                path.unlink()


def remove_partial_files(folder: Path) -> None:
    """Clear a folder that the caller has claimed of any host's files, unless they are locked."""
    for path in folder.glob(PARTIAL_FILES):
        with suppress(OSError):
            with path.open("r+b") as stream:
                is_live = _lock(stream, wait=False) is False
            if not is_live:
                path.unlink()
