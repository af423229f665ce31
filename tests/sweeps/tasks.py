"""Stand-ins for a sweep's jobs, which a worker can import quickly."""

import os
import time

from swiftjax.errors import SwiftjaxError
from swiftjax.support.locks import locked


def say_where(job):
    print(job, os.getpid(), os.getenv("CUDA_VISIBLE_DEVICES"))
    if job == "bad":
        raise SwiftjaxError("no luck")


def hold_lock_once(folder):
    """Hold a lock for a minute the first time, and end at once the second."""
    with locked(folder / "lock"):
        if not (folder / "pids").exists():
            (folder / "pids.new").write_text(f"{os.getppid()} {os.getpid()}")
            (folder / "pids.new").rename(folder / "pids")
            time.sleep(60)
