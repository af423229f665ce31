"""Keep other processes out of a folder while one works in it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from swiftjax.errors import SwiftjaxError


@contextmanager
def locked(path: Path, refusal: str | None = None) -> Iterator[None]:
    """Hold an exclusive lock on a file.

    If another process has it, wait for it, or fail at once with the message `refusal` if given.
    """
    import filelock

    try:
        # A soft lock is a marker file, which would outlive a kill and keep the restart out.
        lock = filelock.FileLock(path, fallback_to_soft=False).acquire(blocking=refusal is None)
    except filelock.Timeout:
        raise SwiftjaxError(refusal) from None
    except (OSError, NotImplementedError) as error:
        raise SwiftjaxError(
            f"{path}: cannot lock it ({getattr(error, 'strerror', None) or error}); "
            "use a writable folder on a file system that has locks"
        ) from None
    with lock:
        yield
