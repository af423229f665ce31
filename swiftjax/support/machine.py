"""Facts about the processor. Asking for them does not import JAX."""

import os
import platform
import re
from pathlib import Path


def allowed_cores() -> list[int]:
    """Return the cores that this process may use, or none where the system does not say."""
    return sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else []


def core_count() -> int:
    return len(allowed_cores()) or os.cpu_count() or 1


def processor_name() -> str:
    info = Path("/proc/cpuinfo")  # On Linux, `platform` knows only the architecture.
    name = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return name[1] if name else platform.processor() or platform.machine()
