"""Keep other processes out of a folder while one works in it."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import filelock

from swiftjax.errors import SwiftjaxError


@contextmanager
def locked(path: Path, refusal: str | None = None) -> Iterator[None]:
    """Wait for the lock, or with a `refusal` fail at once. Where there are no locks, go on without."""
    # A soft lock is a marker file, which would outlive a kill and keep the restart out.
    lock = filelock.FileLock(path, fallback_to_soft=False)
    with ExitStack() as held:
        try:
            held.enter_context(lock.acquire(blocking=refusal is None))
        except filelock.Timeout:
            raise SwiftjaxError(refusal) from None
        except (OSError, NotImplementedError):
            path.touch()  # If the folder is at fault, this says so.
        yield
