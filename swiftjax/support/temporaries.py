"""Temporary files for atomic writes, and their removal after a writer is stopped or killed.

A draft is a file or a folder that is still being written. Each lies in a hidden folder of its own,
beside its destination, with a lock that shows whether its writer is alive.
"""

import platform
import shutil
import tempfile
import time
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import lru_cache
from pathlib import Path

from swiftjax.errors import SwiftjaxError
from swiftjax.support.locks import locked

PARTIAL_FILES = ".swiftjax-*.partial"
"""Matches what a killed writer leaves behind: a folder, with a draft and its writer's lock."""

_PREFIX = f".swiftjax-{zlib.crc32(platform.node().encode()):08x}-"
"""Says which host wrote a draft."""
_WEEK_IN_SECONDS = 7 * 24 * 3600
_in_use: set[Path] = set()


@contextmanager
def draft_in(folder: Path) -> Iterator[Path]:
    """Yield a free path for a file or a folder. Whatever is not moved away from it is removed."""
    _clear_after_dead_writers(folder)
    scratch = Path(tempfile.mkdtemp(".partial", _PREFIX, folder))
    _in_use.add(scratch)
    try:
        with ExitStack() as held:
            with suppress(SwiftjaxError):  # It only keeps off cleaners, which need locks too.
                held.enter_context(locked(scratch / "lock"))
            yield scratch / "draft"
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
        _in_use.discard(scratch)


def remove_drafts() -> None:
    """Remove this process's drafts. A signal ends a command without unwinding, so it calls this."""
    for scratch in _in_use.copy():
        shutil.rmtree(scratch, ignore_errors=True)


def remove_partial_files(folder: Path) -> None:
    """Remove the drafts that any host's killed writers left in a folder that the caller has locked."""
    for scratch in folder.glob(PARTIAL_FILES):
        _remove_unless_locked(scratch)


def _remove_unless_locked(scratch: Path) -> None:
    with suppress(OSError, SwiftjaxError):
        if scratch.is_dir():
            with locked(scratch / "lock", "its writer lives"):
                pass  # On NFS, a folder cannot go while a file in it is open.
            shutil.rmtree(scratch)
        else:
            scratch.unlink()


@lru_cache(maxsize=1024)
def _clear_after_dead_writers(folder: Path) -> None:
    """Remove a folder's abandoned drafts. It looks only once, since there may be very many files."""
    for scratch in folder.glob(PARTIAL_FILES):
        with suppress(OSError):
            # Some network file systems show a lock only on the host that took it.
            is_lock_visible = scratch.name.startswith(_PREFIX) and (scratch / "draft").exists()
            written = max(path.stat().st_mtime for path in (scratch, *scratch.glob("*")))
            if is_lock_visible or time.time() - written > _WEEK_IN_SECONDS:
                _remove_unless_locked(scratch)
