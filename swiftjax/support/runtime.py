"""Process-wide JAX settings. Importing the library changes none."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import jax
import platformdirs

from swiftjax.errors import SwiftjaxError
from swiftjax.support.machine import core_count

_LONGEST_WAIT_MS = 7 * 24 * 3600 * 1000
_parsing_process: int | None = None


def use_compile_cache() -> None:
    """Keep compiled programs in the user's cache folder, unless JAX was told of another place."""
    if jax.config.values["jax_compilation_cache_dir"] is None:
        jax.config.update("jax_compilation_cache_dir", platformdirs.user_cache_dir("swiftjax"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)


def split_cpu(devices: int) -> None:
    """Make the CPU count as several devices. This must come before any computation."""
    jax.config.update("jax_num_cpu_devices", devices)


def use_every_core() -> None:
    """Give each core a device, since one device runs one batch at a time.

    JAX is left as it is if the user has chosen a number of devices, or if it has already started.
    """
    is_chosen = jax.config.values["jax_num_cpu_devices"] > 0 or "device_count" in os.getenv(
        "XLA_FLAGS", ""
    )
    if not is_chosen:
        with suppress(RuntimeError):
            split_cpu(core_count())


def check_not_forked() -> None:
    """JAX's threads do not outlive a fork, and the child would wait for them for ever."""
    global _parsing_process
    _parsing_process = _parsing_process or os.getpid()
    if _parsing_process != os.getpid():
        raise SwiftjaxError(
            "this process was forked after its parent had parsed; "
            "start workers with multiprocessing.get_context('spawn')"
        )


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


@contextmanager
def together(name: str) -> Iterator[None]:
    """Leave the block only when every process has, even after an error, so that none is stranded."""
    try:
        yield
    except Exception:
        _wait_for_all(name)
        raise
    _wait_for_all(name)


def _wait_for_all(name: str) -> None:
    if jax.process_count() > 1:
        # The coordinator's barrier, unlike a collective, waits as long as the slowest share takes.
        from orbax.checkpoint.multihost import get_barrier_sync_fn

        get_barrier_sync_fn()(key=name, timeout_ms=_LONGEST_WAIT_MS)


def default_cpu_devices(has_large_products: bool) -> int:
    """XLA shares only large products well between cores. Otherwise training splits the batch."""
    return 1 if has_large_products else min(core_count(), 4)
