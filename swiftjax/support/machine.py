"""The processor and the memory that this process may use. Nothing here imports JAX."""

import os
import platform
import re
from collections.abc import Collection
from contextlib import suppress
from functools import cache
from pathlib import Path

_GPU_MEMORY_SETTINGS = (
    "XLA_PYTHON_CLIENT_PREALLOCATE",
    "XLA_PYTHON_CLIENT_ALLOCATOR",
    "XLA_PYTHON_CLIENT_MEM_FRACTION",
    "XLA_CLIENT_MEM_FRACTION",
)
_CPU_QUOTAS = (Path("/sys/fs/cgroup/cpu.max"), Path("/sys/fs/cgroup/cpu/cpu.cfs_quota_us"))

_core_limit: int | None = None


def allowed_cores() -> list[int]:
    """Return the cores that this process may use, or none where the system does not say."""
    return sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else []


def core_count() -> int:
    """Count the cores that this process may use, within a container's quota."""
    cores = len(allowed_cores()) or os.cpu_count() or 1
    # With no quota, these say `max` or `-1`, and importing loky would only slow the start.
    if cores > 1 and any(path.exists() and path.read_text()[:1].isdigit() for path in _CPU_QUOTAS):
        import loky

        cores = loky.cpu_count()
    return min(cores, _core_limit or cores)


def limit_cores(cores: int) -> None:
    """Cap `core_count` and XLA's threads at a number of cores. Call this before JAX starts."""
    global _core_limit
    _core_limit = cores
    os.environ["PJRT_NPROC"] = str(core_count())  # The size of XLA's thread pools.


def keep_to_cores(cores: Collection[int]) -> None:
    """Run on some of the allowed cores, and take the same share of a container's quota."""
    share = core_count() * len(cores) // len(allowed_cores())
    os.sched_setaffinity(0, cores)
    limit_cores(max(1, share))


def processor_name() -> str:
    """Return the processor's model name."""
    info = Path("/proc/cpuinfo")  # On Linux, `platform` knows only the architecture.
    name = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return name[1] if name else platform.processor() or platform.machine()


@cache
def processor_features() -> tuple[str, ...]:
    """Return the processor's extensions, such as `avx2`, or none where the system does not say."""
    info = Path("/proc/cpuinfo")
    flags = re.search(r"(?:flags|Features)\s*: (.*)", info.read_text()) if info.exists() else None
    return tuple(sorted(flags[1].split())) if flags else ()


def has_bfloat16() -> bool:
    """Tell whether the processor has instructions for products of bfloat16 matrices."""
    return not {"avx512_bf16", "amx_bf16"}.isdisjoint(processor_features())


def memory_bytes(root: Path = Path("/")) -> int:
    """Return the installed memory, or the tightest limit of a container or of Slurm."""
    import psutil  # Importing it would slow the start of commands that never ask.

    limits = [psutil.virtual_memory().total]
    membership = root / "proc/self/cgroup"
    lines = membership.read_text(errors="replace") if membership.exists() else ""
    for controller, group in re.findall(r"^\d+:(memory|):/(.*)", lines, re.MULTILINE):
        name = "memory.limit_in_bytes" if controller else "memory.max"  # Versions 1 and 2.
        for above in (Path(group), *Path(group).parents):
            with suppress(OSError, ValueError):  # No limit is "max".
                limits.append(int((root / "sys/fs/cgroup" / controller / above / name).read_text()))
    return min(limits)


def take_gpu_memory_as_needed() -> None:
    """Turn off JAX's preallocation of GPU memory, unless the user has chosen a setting.

    JAX would take 75% of each card as it starts, and leave no room for a second process.
    """
    if not any(map(os.getenv, _GPU_MEMORY_SETTINGS)):
        os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"


def is_out_of_memory(error: BaseException) -> bool:
    """Tell whether an error says that the host or a device ran out of memory.

    XLA has no type for it. Its message starts with another code if an allocation fails in a running
    program, and the autotuner gives each of its failures on a later line.
    """
    is_from_xla = isinstance(error, RuntimeError | ValueError) and re.match(
        r"RESOURCE_EXHAUSTED|[A-Z_]+: .*(RESOURCE_EXHAUSTED|Out of memory)", str(error), re.DOTALL
    )
    return isinstance(error, MemoryError) or bool(is_from_xla)
