"""Process-wide JAX settings. Importing the library changes none."""

import os
from contextlib import suppress

import jax
from jax._src.xla_bridge import backends_are_initialized

from swiftjax.errors import SwiftjaxError
from swiftjax.support.machine import core_count, take_gpu_memory_as_needed

_parsing_process: int | None = None


def split_cpu(devices: int) -> None:
    """Make the CPU count as several devices. This must come before any computation."""
    jax.config.update("jax_num_cpu_devices", devices)


def use_every_core() -> None:
    """Give each core a device, since one device runs one batch at a time, and share the GPUs.

    What the user has chosen is left as it is, and so is everything once JAX has started.
    """
    if backends_are_initialized():
        return
    take_gpu_memory_as_needed()
    is_in_flags = "device_count" in os.getenv("XLA_FLAGS", "")
    if not (is_in_flags or jax.config.values["jax_num_cpu_devices"] > 0):
        with suppress(RuntimeError):  # Another thread may have just started JAX.
            split_cpu(core_count())


def check_not_forked() -> None:
    """JAX's threads do not outlive a fork, and the child would wait for them for ever."""
    global _parsing_process
    _parsing_process = _parsing_process or os.getpid()
    if _parsing_process != os.getpid():
        raise SwiftjaxError(
            "this process was forked after its parent had parsed; "
            "start workers with multiprocessing.get_context('spawn'), "
            "or for spaCy's n_process call multiprocessing.set_start_method('spawn') first"
        )


def default_cpu_devices(has_large_products: bool) -> int:
    """XLA shares only large products well between cores. Otherwise training splits the batch."""
    return 1 if has_large_products else min(core_count(), 4)
