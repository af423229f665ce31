"""Process-wide JAX settings. The commands make them; importing the library changes none."""

import os

import jax
import platformdirs
from jax.experimental import multihost_utils

from swiftjax.errors import SwiftjaxError


def core_count() -> int:
    """Return how many cores this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def use_compile_cache() -> None:
    """Keep compiled programs in the user's cache folder, unless JAX was told of another place."""
    if jax.config.values["jax_compilation_cache_dir"] is None:
        jax.config.update("jax_compilation_cache_dir", platformdirs.user_cache_dir("swiftjax"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)


def split_cpu(devices: int) -> None:
    """Make the CPU count as several devices. This must come before any computation."""
    jax.config.update("jax_num_cpu_devices", devices)


def join(coordinator: str | None, processes: int | None, process_id: int | None) -> None:
    """Join a job of several processes. With no arguments, JAX asks Slurm or the TPU runtime."""
    try:
        # Without a bind address, the coordinator would listen on every interface.
        jax.distributed.initialize(
            coordinator, processes, process_id, coordinator_bind_address=coordinator
        )
    except (ValueError, RuntimeError) as error:
        cause = str(error).splitlines()[0]
        raise SwiftjaxError(f"could not join the other processes: {cause}") from None


def wait_for_all(name: str) -> None:
    """Return once every process has come to this point."""
    if jax.process_count() > 1:
        multihost_utils.sync_global_devices(name)


def default_cpu_devices() -> int:
    """XLA gains little from more cores on one small batch, so training splits the batch instead."""
    return min(core_count(), 4)
