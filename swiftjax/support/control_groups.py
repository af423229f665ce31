"""The share of the processor and the memory that Linux's control groups, and so containers, allow."""

import math
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath


def cpu_quota(process: Path = Path("/proc/self")) -> int | None:
    """Return the tightest limit on this process in cores, rounded up, or None if it has none."""
    try:
        return min(filter(None, map(_limit, _groups(process, "cpu"))), default=None)
    except (OSError, ValueError):
        return None


def memory_limit(process: Path = Path("/proc/self")) -> int | None:
    """Return the tightest limit on this process in bytes, or None if it has none."""
    names = ("memory.max", "memory.limit_in_bytes")  # Versions 2 and 1.
    try:
        files = (group / name for group in _groups(process, "memory") for name in names)
        limits = [file.read_text().strip() for file in files if file.exists()]
    except (OSError, ValueError):
        return None
    return min((int(limit) for limit in limits if limit.isdecimal()), default=None)


def _groups(process: Path, controller: str) -> Iterator[Path]:
    """Yield the folders of the process's groups and of those above, whose limits bind it too."""
    places = {}
    for line in (process / "cgroup").read_text(errors="replace").splitlines():
        _, controllers, place = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            places["cgroup" if controllers else "cgroup2"] = PurePosixPath(place)
    for line in (process / "mountinfo").read_text(errors="replace").splitlines():
        mount, _, file_system = line.partition(" - ")
        if group := places.get(file_system.partition(" ")[0]):
            # A container's mount may show only a subtree, which starts at `root`.
            root, folder = mount.split()[3:5]
            inner = group.relative_to(root) if group.is_relative_to(root) else PurePosixPath()
            yield from (Path(folder, above) for above in (inner, *inner.parents))


def _limit(group: Path) -> int | None:
    for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):  # Versions 2 and 1.
        with suppress(OSError):
            quota, period = " ".join((group / name).read_text() for name in names).split()
            if quota.isdecimal():  # No limit is "max" or -1.
                return math.ceil(int(quota) / int(period))
    return None
