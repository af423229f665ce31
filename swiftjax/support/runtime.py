"""Process-wide JAX settings. Importing the library changes none."""

import os
import threading
from contextlib import suppress
from functools import cache

import jax

from swiftjax.errors import SwiftjaxError
from swiftjax.support.machine import core_count, take_gpu_memory_as_needed

_parsing_process: int | None = None
_lock = threading.Lock()


def split_cpu(devices: int) -> None:
    """Make the CPU count as several devices. This must come before any computation."""
    jax.config.update("jax_num_cpu_devices", devices)


def use_every_core() -> None:
    """Give each core a CPU device, and turn off the preallocation of GPU memory.

    One device runs only one batch at a time. What the user has chosen is left as it is, and so is
    everything once JAX has started.
    """
    with _lock:
        _set_defaults()


@cache
def _set_defaults() -> None:
    if has_started():
        return
    take_gpu_memory_as_needed()
    is_in_flags = "device_count" in os.getenv("XLA_FLAGS", "")
    if not (is_in_flags or jax.config.values["jax_num_cpu_devices"] > 0):
        with suppress(RuntimeError):  # Another thread may have just started JAX.
            split_cpu(core_count())


def has_started() -> bool:
    """Tell whether JAX has started its back ends.

    The only public sign of that is that it refuses another number of devices.
    """
    devices = jax.config.values["jax_num_cpu_devices"]
    try:
        split_cpu(devices - 1 if devices < 0 else devices + 1)  # Any negative number means unset.
        split_cpu(devices)
    except RuntimeError:
        return True
    return False


def check_not_forked() -> None:
    """Refuse to parse in a process that was forked after its parent had parsed.

    JAX's threads do not outlive a fork, and the child would wait for them for ever.
    """
    global _parsing_process
    _parsing_process = _parsing_process or os.getpid()
    if _parsing_process != os.getpid():
        raise SwiftjaxError(
            "this process was forked after its parent had parsed; "
            "start workers with multiprocessing.get_context('spawn'), "
            "or for spaCy's n_process call multiprocessing.set_start_method('spawn') first"
        )


def default_cpu_devices(has_large_products: bool) -> int:
    """Return how many CPU devices training should split a batch over.

    XLA shares only large matrix products well between cores, and those need just one device.
    """
    return 1 if has_large_products else min(core_count(), 4)
