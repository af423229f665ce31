"""Notices on standard error, and one line for a user's mistake."""

import logging
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from swiftjax.errors import SwiftjaxError


@contextmanager
def reporting(command: str) -> Iterator[None]:
    """Send notices to standard error, and turn a user's mistake into one line and exit status 1."""
    log, handler = logging.getLogger("swiftjax"), logging.StreamHandler()
    log.setLevel(logging.INFO)
    log.propagate = False
    log.addHandler(handler)
    # Orbax logs hundreds of lines about a failure that we report in one.
    logging.getLogger("absl").setLevel(logging.CRITICAL)
    # Unwinding on `kill` removes half-written temporary files.
    old_handler = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
        sys.stdout.flush()
    except BrokenPipeError:
        # Python flushes again at exit, which would fail again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(128 + 13)
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    except SwiftjaxError as error:
        sys.exit(f"{command}: {error}")
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        sys.exit(f"{command}: {place}{error.strerror or error}")
    finally:
        signal.signal(signal.SIGTERM, old_handler)
        log.removeHandler(handler)
