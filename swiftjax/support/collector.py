"""Hold off Python's collector of cycles while making many objects that have none."""

import gc
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_pausing = threading.Lock()


@contextmanager
def collector_paused() -> Iterator[None]:
    """It would look through all that JAX has imported, several times in one call.

    Only the first thread to come pauses it, so that overlapping calls cannot keep it off for ever.
    """
    is_first = _pausing.acquire(blocking=False)
    pauses = is_first and gc.isenabled()
    try:
        if pauses:
            gc.disable()
        yield
    finally:
        if pauses:
            gc.enable()
        if is_first:
            _pausing.release()
